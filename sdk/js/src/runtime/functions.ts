/** Operators without keys. */

import type { Context, StreamFunction } from "../api/functions.js";
import { asyncError } from "../codec/json.js";
import { add, fromInstant, SAFE, type Duration, type Instant } from "../time.js";
import type { Emit, Operator, Wiring } from "./operator.js";
import { createContext, emitAll, settle } from "./scope.js";
import type { StateTable } from "./states.js";

type Callback = (record: unknown) => unknown;

export function map(change: Callback, { outputs: [next], fail }: Wiring): Emit {
  return (record, time) => {
    try {
      const changed = change(record);
      if (changed instanceof Promise) throw asyncError();
      next(changed, time);
    } catch (error) {
      fail(error);
    }
  };
}

export function filter(keep: Callback, { outputs: [next], fail }: Wiring): Emit {
  return (record, time) => {
    try {
      const kept = keep(record);
      if (!kept) return;
      if (kept !== true && kept instanceof Promise) throw asyncError();
      next(record, time);
    } catch (error) {
      fail(error);
    }
  };
}

export function filterMap(change: Callback, wiring: Wiring): Emit {
  const [next] = wiring.outputs;
  const present: Emit = (record, time) => {
    if (record !== undefined && record !== null) next(record, time);
  };
  return map(change, { ...wiring, outputs: [present] });
}

export function flatMap(expand: Callback, { outputs: [next], fail }: Wiring): Emit {
  return (record, time) => {
    try {
      const records = expand(record);
      if (typeof records !== "object" || records === null || !(Symbol.iterator in records)) {
        if (records instanceof Promise) throw asyncError();
        throw new TypeError("flatMap's function must return an array or another iterable object, or be a generator");
      }
      emitAll(records as Iterable<unknown>, next, time);
    } catch (error) {
      fail(error);
    }
  };
}

export function eventTime(timeOf: Callback, lag: Duration, { outputs: [next], sourceClock, fail }: Wiring): Emit {
  const clock = sourceClock!;
  const behind = typeof lag === "number" && lag < SAFE ? -lag - 1 : -BigInt(lag) - 1n;
  return (record) => {
    try {
      const time = fromInstant(timeOf(record) as Instant);
      next(record, time);
      if (time > clock.limit) {
        clock.ahead++;
      } else if (time > clock.highest) {
        clock.highest = time;
        const reached = add(time, behind);
        const watermark = reached < clock.cap ? reached : clock.cap;
        if (watermark > clock.watermark) clock.watermark = watermark;
      }
    } catch (error) {
      fail(error);
    }
  };
}

export function streamFunction(
  handlers: StreamFunction<unknown, unknown>,
  states: StateTable,
  wiring: Wiring,
): Operator {
  const { scope } = states;
  scope.wiring = wiring;
  const context: Context<unknown> = createContext(scope, wiring);
  const receive: Emit = (record, time) => {
    try {
      scope.time = time;
      const returned = handlers.onRecord(record, context);
      if (returned !== undefined) settle(returned, scope);
    } catch (error) {
      wiring.fail(error);
    }
  };
  return {
    receive: [receive],
    restore: (state, parsed) => states.restore(state, parsed),
    checkpoint(id) {
      scope.takeUnlateTime();
      settle(handlers.onCheckpoint?.(id, context), scope);
      states.checkpoint();
    },
    commit(id) {
      if ((handlers.onCommit?.(id) as unknown) instanceof Promise) throw asyncError();
    },
    end() {
      scope.takeUnlateTime();
      settle(handlers.onEnd?.(context), scope);
    },
  };
}
