// The scenarios with keyed state and timers.

import { t, type KeyedCoProcess, type KeyedProcess, type KeyedStates } from "tidemill";

import type { Row } from "./row.js";

const [MIN, MAX] = [-(2n ** 63n), 2n ** 63n - 1n];

const saturate = (time: bigint): bigint => (time > MAX ? MAX : time < MIN ? MIN : time);

/** The count and sum of each key's rows so far. */
export function running(states: KeyedStates): KeyedProcess<string, Row, string> {
  const totals = states.value("totals", { type: t.tuple(t.int(), t.bigint()) });
  return {
    onRecord(row, ctx) {
      const [count, sum] = totals.get() ?? [0, 0n];
      totals.set([count + 1, sum + row.value]);
      ctx.emit(`running,${row.key},${row.ts},${count + 1},${sum + row.value}`);
    },
  };
}

/** An `a` row resets its key's deadline, and a `b` row asks for a tick at the next multiple of the timeout. */
export function timeout(states: KeyedStates, duration: bigint, repeat: number): KeyedProcess<string, Row, string> {
  const count = states.value("count", { type: t.int() });
  const deadline = states.value("deadline", { type: t.record({ at: t.bigint(), repeatsLeft: t.int() }) });
  return {
    onRecord({ stream, key, ts }, ctx) {
      count.set((count.get() ?? 0) + 1);
      let at = ts + duration;
      if (stream === "b") at -= ((ts % duration) + duration) % duration;
      at = saturate(at);
      if (stream === "a") {
        const earlier = deadline.get();
        if (earlier !== undefined) ctx.deleteTimer(earlier.at);
        deadline.set({ at, repeatsLeft: repeat });
      }
      ctx.setTimer(at);
      if (at <= ctx.exactWatermark) ctx.emit(`behind,${key},${at},${ctx.exactWatermark}`);
    },
    onTimer({ exactTime }, ctx) {
      const current = deadline.get();
      const timedOut = current?.at === exactTime;
      ctx.emit(`${timedOut ? "timeout" : "tick"},${ctx.key},${exactTime},${count.get() ?? 0}`);
      if (!timedOut) return;
      if (current.repeatsLeft === 0) return deadline.clear();
      const at = saturate(exactTime + duration);
      deadline.set({ at, repeatsLeft: current.repeatsLeft - 1 });
      ctx.setTimer(at);
    },
  };
}

/** Gives each `a` row its key's latest `b` row at or before it. */
export function asOf(states: KeyedStates): KeyedCoProcess<string, Row, Row, string> {
  // The values of the `a` rows that wait for the watermark, by timestamp.
  const waiting = states.map("waiting", { key: t.bigint(), type: t.list(t.bigint()) });
  const versions = states.map("versions", { key: t.bigint(), type: t.bigint() });
  return {
    onLeft({ ts, value }, ctx) {
      waiting.set(ts, [...(waiting.get(ts) ?? []), value]);
      ctx.setTimer(ts);
    },
    onRight: ({ ts, value }) => versions.set(ts, value),
    *onTimer({ exactTime: ts }, { key }) {
      const [version = ["", ""]] = versions.range({ through: ts, reverse: true });
      for (const value of waiting.get(ts) ?? []) yield `asof,${key},${ts},${value},${version.join()}`;
      waiting.delete(ts);
    },
  };
}
