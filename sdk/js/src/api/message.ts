/** Whole Kafka messages. */

import { Schema, t } from "../schema.js";
import type { Instant } from "../time.js";

/** What a Kafka source reads after `messages()`. */
export interface Message<T> {
  topic: string;
  partition: number;
  offset: number;
  /** The start of 1970 if it has none. */
  timestamp: Date;
  key: Uint8Array | null;
  headers: [string, Uint8Array][];
  /** Null for a tombstone. */
  value: T | null;
}

/** What a Kafka sink takes after `messages()`. A {@link Message} is one. Strings are written as UTF-8. */
export interface NewMessage<T = unknown> {
  /** Null for a tombstone. */
  value: T | null;
  /** The partition is chosen by it, as Kafka's Java client does. */
  key?: Uint8Array | string | null;
  headers?: readonly (readonly [string, Uint8Array | string])[] | Readonly<Record<string, Uint8Array | string>>;
  /** By default, the time at which it is sent. */
  timestamp?: Instant;
}

export const messageOf = <T>(value: Schema<T>): Schema<Message<T>> =>
  t.record({
    topic: t.string(),
    partition: t.int(),
    offset: t.int(),
    timestamp: t.timestamp(),
    key: t.bytes().optional(),
    headers: t.list(t.tuple(t.string(), t.bytes())),
    // A default would be a member of the message, and the host knows none.
    value: new Schema<T | null>(value.optional().shape, { aliases: [], checks: value.optional().traits.checks }),
  });

const encoder = new TextEncoder();

/** Bytes reach the host as base64, for which it would take any string. */
export function toBytes(value: unknown, what: string): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (typeof value === "string") return encoder.encode(value);
  throw new TypeError(`${what} must be a string or a Uint8Array`);
}

export function toSent(record: unknown, ofValue: (value: unknown) => unknown): unknown {
  if (typeof record !== "object" || record === null || !("value" in record)) {
    throw new TypeError("this sink takes whole messages: map each record to { key, value }");
  }
  const { value = null, key = null, headers = [], timestamp } = record as NewMessage;
  const pairs: readonly (readonly [string, unknown])[] = Array.isArray(headers) ? headers : Object.entries(headers);
  return {
    timestamp: timestamp === undefined ? null : new Date(Number(timestamp)),
    key: key === null ? null : toBytes(key, "a message's key"),
    headers: pairs.map(([name, each]) => [name, toBytes(each, "a header's value")]),
    value: value === null ? null : ofValue(value),
  };
}
