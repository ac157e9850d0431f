/** State as user code sees it. */

import type { Schema } from "../schema.js";
import { checkDuration, type Duration, type TimeDomain } from "../time.js";

/** What can be a key without a schema. A number must be whole. */
export type Key = string | number | bigint | boolean | null | Date | Uint8Array | readonly Key[];

/** A key's bytes do not say whether it was a number, a bigint or a Date. A schema does. */
export type DecodedKey<K> = K extends bigint
  ? number | bigint
  : K extends Date
    ? number
    : K extends readonly unknown[]
      ? { -readonly [I in keyof K]: DecodedKey<K[I]> }
      : K;

/** How long an entry lasts after it was last written. */
export class Ttl {
  private constructor(
    readonly duration: Duration,
    readonly time: TimeDomain,
  ) {}

  static eventTime(duration: Duration): Ttl {
    return new Ttl(checkDuration(duration, "a TTL"), "event");
  }

  static processingTime(duration: Duration): Ttl {
    return new Ttl(checkDuration(duration, "a TTL"), "processing");
  }
}

export interface StateOptions<T> {
  /** Checks what is stored, and lets a later version of the job add, remove or rename fields. */
  type?: Schema<T>;
  ttl?: Ttl;
}

export interface MapStateOptions<K, V> extends StateOptions<V> {
  key?: Schema<K>;
}

/** One value for each key. It is a live object: changing it in place changes the state, but does not renew a TTL. */
export interface ValueState<T> {
  get(): T | undefined;
  set(value: T): void;
  update(change: (value: T | undefined) => T): void;
  /** Gets and clears. */
  take(): T | undefined;
  clear(): void;
}

/** A list for each key. Elements are copied in and out. */
export interface ListState<T> extends Iterable<T> {
  push(element: T): void;
  clear(): void;
}

export interface KeyRange<K> {
  /** Inclusive. */
  from?: K;
  /** Exclusive. */
  to?: K;
  /** Inclusive, in place of `to`. */
  through?: K;
  reverse?: boolean;
}

/** A map for each key, in the order of its own keys. Values are copied in and out. */
export interface MapState<K, V, Read = K> extends Iterable<[Read, V]> {
  get(key: K): V | undefined;
  has(key: K): boolean;
  set(key: K, value: V): void;
  delete(key: K): void;
  clear(): void;
  /** Reads as far as it is iterated. */
  range(range?: KeyRange<K>): Generator<[Read, V], void, undefined>;
}

/** A list for each subtask. Its elements are dealt out again when the parallelism changes. */
export interface OperatorState<T> extends Iterable<T> {
  readonly length: number;
  push(element: T): void;
  clear(): void;
}

/** A map that is the same in every subtask. It can be changed only in `onBroadcast`. */
export interface BroadcastState<K, V> extends Iterable<[K, V]> {
  readonly size: number;
  get(key: K): V | undefined;
  has(key: K): boolean;
  set(key: K, value: V): void;
  delete(key: K): void;
  clear(): void;
}

export interface KeyedStates {
  value<T>(name: string, options?: StateOptions<T>): ValueState<T>;
  list<T>(name: string, options?: StateOptions<T>): ListState<T>;
  map<K, V>(name: string, options: MapStateOptions<K, V> & { key: Schema<K> }): MapState<K, V>;
  map<K extends Key, V>(name: string, options?: StateOptions<V>): MapState<K, V, DecodedKey<K>>;
}

export interface BroadcastStates extends KeyedStates {
  broadcast<K, V>(name: string, options?: { key?: Schema<K>; type?: Schema<V> }): BroadcastState<K, V>;
}

export interface OperatorStates {
  list<T>(name: string, options?: { type?: Schema<T> }): OperatorState<T>;
}
