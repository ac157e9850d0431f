// Hourly delays at New York's airports, from flights in the order that they really left.

import { Files, hours, job, minutes, Print, SideOutput, t, Tumbling, Watermarks } from "tidemill";
import type { Aggregate, Infer } from "tidemill";

const Departure = t.record({
  origin: t.string(),
  scheduled: t.timestamp(),
  /** In minutes. A cancelled flight has none. */
  delay: t.int().optional(),
});
type Departure = Infer<typeof Departure>;

const Delays = t.record({ flights: t.int(), cancelled: t.int(), total: t.int(), max: t.int().optional() });

const delays: Aggregate<Departure, Infer<typeof Delays>> = {
  type: Delays,
  anyOrder: true,
  create: () => ({ flights: 0, cancelled: 0, total: 0, max: null }),
  add(hour, { delay }) {
    hour.flights++;
    if (delay === null) {
      hour.cancelled++;
    } else {
      hour.total += delay;
      if (hour.max === null || delay > hour.max) hour.max = delay;
    }
  },
  merge(hour, other) {
    hour.flights += other.flights;
    hour.cancelled += other.cancelled;
    hour.total += other.total;
    if (other.max !== null && (hour.max === null || other.max > hour.max)) hour.max = other.max;
  },
};

const late = new SideOutput<Departure>("late");

export default job(
  {
    description: "Hourly delays at each airport: origin,window_start,flights,cancelled,total_delay,max_delay",
    args: {
      input: t
        .string()
        .default("examples/departures/data/week.csv")
        .help("A CSV file of departures, or a folder of them. If it ends in .parquet, it is Parquet"),
      output: t.string().optional().help("A folder for hourly/ and late/. Without it, the hours are printed"),
      lagMinutes: t.int().default(60).help("How long to wait for delayed flights"),
      rate: t.float().optional().help("The most flights to read a second"),
    },
  },
  (env, { input, output, lagMinutes, rate }) => {
    const isParquet = /\.parquet\/*$/.test(input);
    const windows = env
      .read(isParquet ? Files.parquet(input, Departure, { rate }) : Files.csv(input, Departure, { rate }))
      .id("departures")
      .eventTime((departure) => departure.scheduled, Watermarks.lag(minutes(lagMinutes)))
      .id("scheduled-time")
      .keyBy((departure) => departure.origin)
      .window(Tumbling.of(hours(1)), { lateTo: late })
      .aggregate(delays)
      .id("hourly-delays");

    const hourly = windows.map(({ key, start, value }) => ({
      origin: key,
      window_start: new Date(start),
      flights: value.flights,
      cancelled: value.cancelled,
      total_delay: value.total,
      max_delay: value.max,
    }));

    if (output === null) {
      hourly.write(Print.csv()).id("hourly");
    } else {
      hourly.write(Files.csv(`${output}/hourly`)).id("hourly");
      windows
        .sideOutput(late)
        .write(Files.csv(`${output}/late`))
        .id("late");
    }
  },
);
