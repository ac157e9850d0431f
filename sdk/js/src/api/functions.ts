/** What user code implements, and what it is given. */

import type { Schema } from "../schema.js";
import type { Instant, TimeDomain } from "../time.js";

/** A tag for records that leave an operator beside its main output: late rows, dead letters, or your own. */
export class SideOutput<T> {
  /** Ties the tag to `T` in both directions. */
  declare private readonly invariant: (record: T) => T;

  constructor(
    readonly name: string,
    readonly type?: Schema<T>,
  ) {}
}

export interface Context<Out> {
  /** Emits with the timestamp of the record or timer being handled. */
  readonly emit: (record: Out) => void;
  readonly emitTo: <T>(tag: SideOutput<T>, record: T) => void;
  /** False on a stream without event time. */
  readonly hasTimestamp: boolean;
  /** Milliseconds since 1970. Throws without event time, and beyond 2^53. */
  readonly timestamp: number;
  readonly exactTimestamp: bigint;
  /** `-Infinity` at first, and `Infinity` once the input has ended. Throws beyond 2^53. */
  readonly watermark: number;
  readonly exactWatermark: bigint;
  /** The wall clock when the batch began. */
  readonly processingTime: number;
  /** From 0. */
  readonly subtask: number;
  readonly parallelism: number;
}

export interface KeyedContext<K, Out> extends Context<Out> {
  readonly key: K;
  /** In event time by default. A key's timers are a set: setting one twice fires it once. */
  setTimer: (time: Instant, domain?: TimeDomain) => void;
  deleteTimer: (time: Instant, domain?: TimeDomain) => void;
}

export interface BroadcastContext<Out> extends Context<Out> {
  /** Says that the initial records have loaded, which ends a `waitUntil: "ready"`. */
  readonly ready: () => void;
}

export interface Timer {
  /** Throws beyond 2^53. */
  readonly time: number;
  readonly exactTime: bigint;
  readonly domain: TimeDomain;
}

/** A handler emits through its context or by returning an iterator, as a generator does. */
export type Emitted<Out> = void | IteratorObject<Out, unknown, undefined>;

/** A function without keys. One that emits nothing is a sink. */
export interface StreamFunction<In, Out> {
  onRecord(record: In, ctx: Context<Out>): Emitted<Out>;
  /** Runs just before its operator state is saved. */
  onCheckpoint?(id: number, ctx: Context<Out>): Emitted<Out>;
  /** Checkpoints up to `id` are complete. */
  onCommit?(id: number): void;
  /** The input has ended. */
  onEnd?(ctx: Context<Out>): Emitted<Out>;
}

export interface KeyedProcess<K, In, Out> {
  onRecord(record: In, ctx: KeyedContext<K, Out>): Emitted<Out>;
  onTimer?(timer: Timer, ctx: KeyedContext<K, Out>): Emitted<Out>;
}

export interface KeyedCoProcess<K, Left, Right, Out> {
  onLeft(record: Left, ctx: KeyedContext<K, Out>): Emitted<Out>;
  onRight(record: Right, ctx: KeyedContext<K, Out>): Emitted<Out>;
  onTimer?(timer: Timer, ctx: KeyedContext<K, Out>): Emitted<Out>;
}

export interface BroadcastProcess<K, In, Rule, Out> extends KeyedProcess<K, In, Out> {
  onBroadcast(record: Rule, ctx: BroadcastContext<Out>): Emitted<Out>;
}

/** `add` and `merge` return the new accumulator, or change it in place and return nothing. */
export interface Aggregate<In, Accumulator, Out = Accumulator> {
  create(): Accumulator;
  add(accumulator: Accumulator, record: In): Accumulator | void;
  /** Needed for sessions and for `anyOrder`. */
  merge?(accumulator: Accumulator, later: Accumulator): Accumulator | void;
  /** By default, the accumulator. */
  result?(accumulator: Accumulator): Out;
  /** Promises that adding and merging in any order gives the same result, so rows may be combined before a shuffle. */
  anyOrder?: boolean;
  /** Of the accumulator. */
  type?: Schema<Accumulator>;
}
