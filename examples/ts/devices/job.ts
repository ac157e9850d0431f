// Notices when a device falls silent, looks up where it is, and keeps a table of outages.

import { Files, job, minutes, Postgres, t, Watermarks } from "tidemill";
import type { Infer, KeyedProcess, KeyedStates } from "tidemill";

const Heartbeat = t.record({ at: t.timestamp(), device: t.string() });
type Heartbeat = Infer<typeof Heartbeat>;

const Device = t.record({ site: t.string() });

const Outage = t.record({
  device: t.string(),
  since: t.timestamp(),
  /** Without one, the device is still silent. */
  until: t.timestamp().optional(),
  /** Without one, the device is not registered. */
  site: t.string().optional(),
});
type Outage = Infer<typeof Outage>;

function watchdog(states: KeyedStates, silence: number): KeyedProcess<string, Heartbeat, Outage> {
  const lastHeard = states.value("last-heard", { type: t.timestamp() });
  return {
    onRecord({ at, device }, ctx) {
      const since = lastHeard.get();
      if (since !== undefined) {
        ctx.deleteTimer(since.getTime() + silence);
        if (at.getTime() > since.getTime() + silence) ctx.emit({ device, since, until: at, site: null });
      }
      lastHeard.set(at);
      ctx.setTimer(at.getTime() + silence);
    },
    onTimer(timer, ctx) {
      ctx.emit({ device: ctx.key, since: new Date(timer.time - silence), until: null, site: null });
    },
  };
}

export default job(
  {
    description: "Keeps the table `outages` up to date. examples/devices/data/schema.sql makes the tables",
    args: {
      database: t.string().help("The database's URL"),
      input: t
        .string()
        .default("examples/devices/data/heartbeats.csv")
        .help("A CSV file of heartbeats, in the order of their times"),
      silenceMinutes: t.int().default(15).help("A longer silence is an outage"),
      rate: t.float().optional().help("The most heartbeats to read a second"),
    },
  },
  (env, args) => {
    const database = Postgres.url(args.database);
    // One reader, since the order of a device's heartbeats matters.
    env
      .read(Files.csv(args.input, Heartbeat, { rate: args.rate }))
      .id("heartbeats")
      .parallelism(1)
      .eventTime((heartbeat) => heartbeat.at, Watermarks.lag(0))
      .keyBy((heartbeat) => heartbeat.device)
      .process((states) => watchdog(states, minutes(args.silenceMinutes)))
      .id("watchdog")
      .lookup(database.query("SELECT site FROM devices WHERE id = $1", Device, { cache: { ttl: minutes(5) } }), {
        request: (outage) => [outage.device],
        combine: (outage, device) => ({ ...outage, site: device?.site ?? null }),
      })
      .write(database.upsert("outages", { key: ["device", "since"], type: Outage }))
      .id("outages");
  },
);
