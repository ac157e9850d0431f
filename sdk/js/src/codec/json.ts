/** Values without a schema, as JSON: tagged where they must come back as they were, plain where others read them. */

import { SAFE } from "../time.js";
import { fromBase64, toBase64 } from "./bytes.js";

type Members = Record<string, unknown>;
type Convert = (value: unknown, depth: number) => unknown;

const MAX_DEPTH = 100;

/** Text without this needs no {@link unpack}. */
export const TAG = '{"$":';

const rawJson = (digits: string): unknown => (JSON as JSON & { rawJSON(text: string): unknown }).rawJSON(digits);

export function asyncError(): TypeError {
  return new TypeError("a job's functions cannot be async or return a Promise: remove `async` and `await`");
}

function isPlain(value: object): boolean {
  if (value.constructor === Object) return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw new RangeError(`a value contains itself, or is nested more than ${MAX_DEPTH} deep`);
}

/** Copies the object only if `convert` changes a member. */
function convertObject(object: Members, convert: Convert, depth: number): Members {
  if (depth > MAX_DEPTH) checkDepth(depth);
  let result = object;
  for (const name in object) {
    const member = object[name];
    if (typeof member === "string" || (typeof member === "number" && member - member === 0)) continue;
    const converted = convert(member, depth + 1);
    if (converted === member) continue;
    if (result === object) result = { ...object };
    result[name] = converted;
  }
  return result;
}

/** Copies the array only if `convert` changes an element. */
function convertArray(array: unknown[], convert: Convert, depth: number): unknown[] {
  if (depth > MAX_DEPTH) checkDepth(depth);
  let result = array;
  for (let i = 0; i < array.length; i++) {
    const element = array[i];
    if (typeof element === "string" || (typeof element === "number" && element - element === 0)) continue;
    const converted = convert(element, depth + 1);
    if (converted === element) continue;
    if (result === array) result = array.concat();
    result[i] = converted;
  }
  return result;
}

function refuse(value: unknown, action: string): never {
  if (value instanceof Promise) throw asyncError();
  const what = typeof value === "object" ? `an instance of ${value?.constructor?.name}` : `a ${typeof value}`;
  throw new TypeError(`${what} cannot be ${action}: use plain objects, arrays, Date, bigint, Map, Set or Uint8Array`);
}

/** Replaces what JSON lacks with `{"$": kind, "value": ...}`. */
export function pack(value: unknown, depth = 0): unknown {
  if (typeof value === "object") {
    if (value === null) return value;
    if (Array.isArray(value)) return convertArray(value, pack, depth);
    if (value.constructor === Object || isPlain(value)) {
      if (!("$" in value)) return convertObject(value as Members, pack, depth);
      return { $: "object", value: pack(Object.entries(value), depth) };
    }
    if (value instanceof Date) return { $: "date", value: pack(value.getTime()) };
    if (value instanceof Map) return { $: "map", value: pack(Array.from(value), depth) };
    if (value instanceof Set) return { $: "set", value: pack(Array.from(value), depth) };
    if (value instanceof Uint8Array) return { $: "bytes", value: toBase64(value) };
  }
  if (typeof value === "number") return value - value === 0 ? value : { $: "number", value: String(value) };
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint") return { $: "bigint", value: String(value) };
  if (value === undefined) return { $: "undefined" };
  return refuse(value, "stored or sent to another task");
}

export function unpack(packed: unknown): unknown {
  if (typeof packed !== "object" || packed === null) return packed;
  if (Array.isArray(packed)) return convertArray(packed, unpack, 0);
  const { $: kind, value } = packed as Members;
  switch (kind) {
    case undefined:
      return convertObject(packed as Members, unpack, 0);
    case "date":
      return new Date(unpack(value) as number);
    case "bigint":
      return BigInt(value as string);
    case "undefined":
      return undefined;
    case "number":
      return Number(value);
    case "map":
      return new Map(unpack(value) as [unknown, unknown][]);
    case "set":
      return new Set(unpack(value) as unknown[]);
    case "bytes":
      return fromBase64(value as string);
    case "object":
      return Object.fromEntries(unpack(value) as [string, unknown][]);
    default:
      throw new TypeError(`a stored value has the kind ${JSON.stringify(kind)}, which this SDK does not know`);
  }
}

/** What a sink is given. `undefined` becomes null so that a CSV row keeps its columns. */
export function plain(value: unknown, depth = 0): unknown {
  if (typeof value === "object") {
    if (value === null) return value;
    if (Array.isArray(value)) return convertArray(value, plain, depth);
    if (value.constructor === Object) return convertObject(value as Members, plain, depth);
    if (value instanceof Date) return value.toISOString().replace(".000Z", "Z");
    if (value instanceof Map) return plain(objectOf(value), depth);
    if (value instanceof Set) return plain(Array.from(value), depth);
    if (value instanceof Uint8Array) return toBase64(value);
    if (value instanceof Promise) throw asyncError();
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== "function") return convertObject({ ...value }, plain, depth);
    checkDepth(depth);
    return plain(toJSON.call(value), depth + 1);
  }
  if (typeof value === "bigint") return rawJson(String(value));
  if (typeof value === "function" || typeof value === "symbol") refuse(value, "written to a sink");
  return value ?? null;
}

function objectOf(map: Map<unknown, unknown>): Members {
  const name = (key: unknown): string => {
    const written = typeof key === "object" ? plain(key) : String(key);
    return typeof written === "string" ? written : JSON.stringify(written);
  };
  return Object.fromEntries(Array.from(map, ([key, value]) => [name(key), value]));
}

/** Writes bigints as JSON integers, and leaves out what is undefined. */
export function stringifyExact(document: unknown): string {
  return JSON.stringify(document, (_, value: unknown) => (typeof value === "bigint" ? rawJson(String(value)) : value));
}

/** Reads integers that a number cannot hold as bigints. */
export function parseExact(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) => {
    const rounded = typeof value === "number" && (value > SAFE || value < -SAFE);
    return rounded && context?.source !== undefined && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
  });
}
