import { t, Watermarks, type Args, type Stream } from "tidemill";

/** Later than any number. */
export const END = 1_000_000_000;

export const args = {
  scenario: t.enum("everything", "upgrade", "large", "ttl", "fleeting", "timers", "hooks", "metrics"),
  count: t.int().default(60),
  splits: t.int().default(1),
  pauseAt: t.int().default(END),
  change: t.list(t.string()),
  shape: t.string().default(""),
  ttlIn: t.string().default(""),
  millis: t.int().default(3_600_000),
};
export type Options = Args<typeof args>;

export const timed = (numbers: Stream<number>): Stream<number> => numbers.eventTime((it) => it, Watermarks.lag(0));

export const joined = (items: Iterable<unknown>): string => [...items].join(",");
