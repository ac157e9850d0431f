// Hourly delays at New York's airports, from one Kafka topic to another, exactly once. See docs/kafka.md.

import { hours, job, Kafka, minutes, t, Tumbling, Watermarks } from "tidemill";
import type { Aggregate, Infer } from "tidemill";

/** A message has no header, so the fields are in the order of its row. */
const Departure = t.record({
  scheduled: t.timestamp(),
  carrier: t.string(),
  flight: t.int(),
  origin: t.string(),
  dest: t.string(),
  /** In minutes. A cancelled flight has none. */
  delay: t.int().optional(),
  distance: t.int(),
});

const Delays = t.record({ flights: t.int(), cancelled: t.int(), total: t.int() });

const delays: Aggregate<Infer<typeof Departure>, Infer<typeof Delays>> = {
  type: Delays,
  create: () => ({ flights: 0, cancelled: 0, total: 0 }),
  add(hour, { delay }) {
    hour.flights++;
    if (delay === null) hour.cancelled++;
    else hour.total += delay;
  },
  merge(hour, other) {
    hour.flights += other.flights;
    hour.cancelled += other.cancelled;
    hour.total += other.total;
  },
};

export default job(
  {
    description: "Reads rows of CSV as in examples/departures/data, and writes each airport's hours as JSON",
    args: {
      brokers: t.string().default("localhost:9092"),
      connection: t.string().optional().help("A named connection, in place of the brokers"),
      input: t.string().default("departures").help("The topic of departures"),
      output: t.string().default("hourly-delays").help("The topic for the results"),
      lagMinutes: t.int().default(60).help("How long to wait for delayed flights"),
      bounded: t.bool().default(false).help("Ends with the departures that the topic has now"),
      rate: t.float().optional().help("The most flights to read a second"),
    },
  },
  (env, { brokers, connection, input, output, lagMinutes, bounded, rate }) => {
    const kafka = connection === null ? Kafka.brokers(brokers) : Kafka.connection(connection);
    // Without a bound on its silence, one quiet partition would keep every hour open.
    const watermarks = Watermarks.lag(minutes(lagMinutes), { idleAfter: minutes(1) });

    env
      .read(kafka.csv(input, Departure, { group: "hourly-delays", end: bounded ? "latest" : undefined, rate }))
      .id("departures")
      .eventTime((departure) => departure.scheduled, watermarks)
      .id("scheduled-time")
      .keyBy((departure) => departure.origin)
      .window(Tumbling.of(hours(1)))
      .aggregate(delays)
      .id("hourly-delays")
      .map(({ key, start, value: { flights, cancelled, total } }) => ({
        key,
        value: { window_start: new Date(start), flights, cancelled, total_delay: total },
      }))
      .write(kafka.json(output, { exactlyOnce: true }).messages())
      .id("hourly");
  },
);
