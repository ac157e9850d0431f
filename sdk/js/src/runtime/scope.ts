/** What user code is running for, and the context through which it sees that. */

import type { Context, KeyedContext, Timer } from "../api/functions.js";
import { asyncError } from "../codec/json.js";
import { typedKey } from "../codec/keys.js";
import type { Schema } from "../schema.js";
import { add, fromInstant, MIN, toBigInt, toNumber, type Time, type TimeDomain } from "../time.js";
import type { Frame } from "./frame.js";
import type { Emit, Wiring } from "./operator.js";
import type { Timers } from "./timers.js";

export const NO_CELL = -1;

/** One for each operator. Its states hold it from when they are declared, and it is wired when the task opens. */
export class Scope {
  wiring: Wiring | undefined = undefined;
  frame: Frame | undefined = undefined;
  /** What emitted records get. */
  time: Time = MIN;
  /** Ahead of the clock while timers fire. */
  advancedTo: Time = MIN;
  cell = NO_CELL;
  keyIndex = 0;
  broadcasting = false;

  watermark(): Time {
    const { watermark } = this.wiring!.clock;
    return watermark > this.advancedTo ? watermark : this.advancedTo;
  }

  /** For what is emitted with no record or event-time timer behind it. */
  takeUnlateTime(): void {
    const watermark = this.watermark();
    this.time = watermark === MIN ? MIN : add(watermark, 1);
  }

  noKey(): never {
    throw new Error("there is no key here: keys, timers and keyed state exist only for a keyed record or a timer");
  }
}

export function emitAll(records: Iterable<unknown>, emit: Emit, time: Time): void {
  if (Array.isArray(records)) {
    for (let i = 0; i < records.length; i++) emit(records[i], time);
  } else {
    for (const record of records) emit(record, time);
  }
}

const ITERATOR: object = Object.getPrototypeOf(Object.getPrototypeOf([].values()));

/** Deals with what a handler returned, other than undefined. */
export function settle(returned: unknown, scope: Scope): void {
  if (typeof returned !== "object" || returned === null) return;
  if (returned instanceof Promise) throw asyncError();
  if (!Object.prototype.isPrototypeOf.call(ITERATOR, returned)) {
    throw new TypeError("a handler returned an object, which would be lost: pass records to ctx.emit, or yield them");
  }
  emitAll(returned as Iterable<unknown>, scope.wiring!.outputs[0], scope.time);
}

function timestampOf(scope: Scope): Time {
  if (scope.time === MIN) throw new Error("this record has no timestamp: call eventTime() on the stream first");
  return scope.time;
}

export function createContext(scope: Scope, { node, outputs, task }: Wiring): Context<unknown> {
  const main = outputs[0];
  const tagged = new Map(node.tags.map((tag, index) => [tag, outputs[index + 1]]));
  return {
    emit: (record) => main(record, scope.time),
    emitTo: (tag, record) => tagged.get(tag)?.(record, scope.time),
    get hasTimestamp() {
      return scope.time !== MIN;
    },
    get timestamp() {
      const { time } = scope;
      return typeof time === "number" && time !== MIN ? time : toNumber(timestampOf(scope), "use ctx.exactTimestamp");
    },
    get exactTimestamp() {
      return toBigInt(scope.time);
    },
    get watermark() {
      return toNumber(scope.watermark(), "use ctx.exactWatermark");
    },
    get exactWatermark() {
      return toBigInt(scope.watermark());
    },
    get processingTime() {
      return task.now;
    },
    subtask: task.subtask,
    parallelism: task.parallelism,
  };
}

function domainCode(domain: TimeDomain): number {
  if (domain === "event" || domain === "processing") return domain === "event" ? 0 : 1;
  throw new TypeError(`a timer is in "event" or "processing" time, not ${String(domain)}`);
}

export function createKeyedContext(
  scope: Scope,
  wiring: Wiring,
  keyType: Schema | undefined,
  timers: Timers,
): KeyedContext<unknown, unknown> {
  const keyed: Omit<KeyedContext<unknown, unknown>, keyof Context<unknown>> = {
    get key() {
      return scope.cell === NO_CELL ? scope.noKey() : typedKey(keyType, scope.frame!.key(scope.keyIndex));
    },
    setTimer: (time, domain) => {
      if (scope.cell === NO_CELL) scope.noKey();
      timers.set(domain === undefined ? 0 : domainCode(domain), fromInstant(time), scope.cell, scope.keyIndex);
    },
    deleteTimer: (time, domain) => {
      if (scope.cell === NO_CELL) scope.noKey();
      timers.delete(domain === undefined ? 0 : domainCode(domain), fromInstant(time), scope.cell);
    },
  };
  const context = Object.defineProperties(createContext(scope, wiring), Object.getOwnPropertyDescriptors(keyed));
  return context as KeyedContext<unknown, unknown>;
}

export class FiredTimer implements Timer {
  constructor(
    private readonly at: Time,
    readonly domain: TimeDomain,
  ) {}

  get time(): number {
    return toNumber(this.at, "use timer.exactTime");
  }

  get exactTime(): bigint {
    return toBigInt(this.at);
  }
}
