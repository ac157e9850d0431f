/** Keys in the FoundationDB tuple encoding. Encoded keys are binary strings, which are cheap to join and look up. */

import type { Schema } from "../schema.js";
import { SAFE } from "../time.js";
import { fromBinary, fromUtf8, toBinary, utf8Binary, type Columns } from "./bytes.js";
import { asyncError } from "./json.js";

const BYTES = 0x01;
const STRING = 0x02;
const TUPLE = 0x05;
const ZERO = 0x14;
const FALSE = 0x26;
const TRUE = 0x27;

const char = String.fromCharCode;

const escaped = (binary: string): string => (binary.includes("\0") ? binary.replaceAll("\0", "\0\xff") : binary);

function encodeInteger(value: bigint): string {
  const negative = value < 0n;
  let digits = "";
  for (let rest = negative ? -value : value; rest > 0n; rest >>= 8n) {
    digits = char(Number(rest & 0xffn) ^ (negative ? 0xff : 0)) + digits;
  }
  if (digits.length > 8) throw new RangeError(`the key ${value} has more than 64 bits: use a string`);
  return char(negative ? ZERO - digits.length : ZERO + digits.length) + digits;
}

function encodeNumber(value: number): string {
  if (value >>> 0 === value) {
    if (value < 0x100) return value === 0 ? "\x14" : char(ZERO + 1, value);
    if (value < 0x10000) return char(ZERO + 2, value >> 8, value & 255);
    if (value < 0x1000000) return char(ZERO + 3, value >> 16, (value >> 8) & 255, value & 255);
    return char(ZERO + 4, value >>> 24, (value >> 16) & 255, (value >> 8) & 255, value & 255);
  }
  if (!(value % 1 === 0 && value <= SAFE && value >= -SAFE)) {
    throw new TypeError(`${value} cannot be a key: use a whole number within 2^53, a bigint or a string`);
  }
  const flip = value < 0 ? 0xff : 0;
  let digits = "";
  for (let rest = flip ? -value : value; rest > 0; rest = (rest - (rest & 255)) / 256) {
    digits = char((rest & 255) ^ flip) + digits;
  }
  return char(flip ? ZERO - digits.length : ZERO + digits.length) + digits;
}

export function encodeKey(key: unknown): string {
  if (typeof key === "string") {
    let binary;
    try {
      binary = utf8Binary(key);
    } catch {
      throw new TypeError(`the key ${JSON.stringify(key)} holds half of a surrogate pair: use toWellFormed()`);
    }
    return "\x02" + escaped(binary) + "\0";
  }
  if (typeof key === "number") return encodeNumber(key);
  if (typeof key === "bigint") return encodeInteger(key);
  if (typeof key === "boolean") return char(key ? TRUE : FALSE);
  if (key === null) return "\0";
  if (Array.isArray(key)) {
    let encoded = "\x05";
    for (let i = 0; i < key.length; i++) encoded += key[i] === null ? "\0\xff" : encodeKey(key[i]);
    return encoded + "\0";
  }
  if (key instanceof Date) return encodeNumber(key.getTime());
  if (key instanceof Uint8Array) return "\x01" + escaped(toBinary(key)) + "\0";
  if (key instanceof Promise) throw asyncError();
  if (key === undefined) throw new TypeError("a key is undefined: check the field's name, or use null for no value");
  throw new TypeError(
    "an object is a key only with a schema: use an array, or give the key's type as t.record({ ... })",
  );
}

const CACHED_KEYS = 4096;
const CACHED_LENGTH = 256;

/** Encodes keys of one type, and remembers the first strings it sees: most jobs have few keys or a few hot ones. */
export function keyEncoder(schema: Schema | undefined): (key: unknown) => string {
  const cache = new Map<string, string>();
  let room = CACHED_KEYS;
  return (key) => {
    if (typeof key === "number") return encodeNumber(key);
    if (typeof key !== "string") return encodeKey(schema === undefined ? key : flatten(schema, key));
    let encoded = cache.get(key);
    if (encoded === undefined) {
      encoded = encodeKey(key);
      if (room > 0 && key.length <= CACHED_LENGTH) {
        room--;
        cache.set(key, encoded);
      }
    }
    return encoded;
  };
}

/** Turns records into arrays of their fields. */
function flatten({ shape }: Schema, key: unknown): unknown {
  if (shape.kind === "optional") return key === null || key === undefined ? null : flatten(shape.of, key);
  if (typeof key !== "object" || key === null) return key;
  if (shape.kind === "record") return shape.fields.map(([name, of]) => flatten(of, (key as never)[name]));
  if (shape.kind === "tuple") return shape.members.map((of, index) => flatten(of, (key as never)[index]));
  if (shape.kind === "list") return (key as unknown[]).map((element) => flatten(shape.of, element));
  return key;
}

/** Gives a decoded key the types that its bytes do not tell. */
export function typedKey(schema: Schema | undefined, key: unknown): unknown {
  if (schema === undefined || key === null) return key;
  const { shape } = schema;
  const members = key as unknown[];
  switch (shape.kind) {
    case "bigint":
      return BigInt(key as number);
    case "timestamp":
      return new Date(key as number);
    case "optional":
      return typedKey(shape.of, key);
    case "list":
      return members.map((element) => typedKey(shape.of, element));
    case "tuple":
      return shape.members.map((of, index) => typedKey(of, members[index]));
    case "record":
      return Object.fromEntries(shape.fields.map(([name, of], index) => [name, typedKey(of, members[index])]));
    default:
      return key;
  }
}

/** Decodes a whole blob column. An integer is a number where that is exact. */
export function decodeKeys(columns: Columns, column: number): unknown[] {
  const ends = columns.u32(column);
  const bytes = columns.u8(column + 1);
  const count = ends.length;
  let allStrings = count > 0 && bytes[0] === STRING;
  for (let i = 1; allStrings && i < count; i++) allStrings = bytes[ends[i - 1]] === STRING;
  if (allStrings && !bytes.includes(0xff)) return fromUtf8(bytes.subarray(1, bytes.length - 1)).split("\0\x02");

  let at = 0;

  function escapedBytes(): Uint8Array {
    const start = at;
    let end = bytes.indexOf(0, at);
    if (bytes[end + 1] !== 0xff) {
      at = end + 1;
      return bytes.subarray(start, end);
    }
    while (bytes[end + 1] === 0xff) end = bytes.indexOf(0, end + 2);
    at = end + 1;
    return fromBinary(toBinary(bytes.subarray(start, end)).replaceAll("\0\xff", "\0"));
  }

  function integer(length: number, flip: number): number | bigint {
    const start = at;
    let magnitude = 0;
    for (const end = at + length; at < end; at++) magnitude = magnitude * 256 + (bytes[at] ^ flip);
    if (magnitude <= SAFE) return flip ? -magnitude : magnitude;
    let exact = 0n;
    for (let i = start; i < at; i++) exact = (exact << 8n) + BigInt(bytes[i] ^ flip);
    return flip ? -exact : exact;
  }

  function next(): unknown {
    const code = bytes[at++];
    if (code >= ZERO && code <= ZERO + 8) return integer(code - ZERO, 0);
    if (code === STRING) return fromUtf8(escapedBytes());
    if (code >= ZERO - 8 && code < ZERO) return integer(ZERO - code, 0xff);
    if (code === FALSE || code === TRUE) return code === TRUE;
    if (code === BYTES) return escapedBytes().slice();
    if (code === 0) return null;
    if (code !== TUPLE) throw new TypeError(`a key has the unknown type code ${code}`);
    const members = [];
    while (bytes[at] !== 0 || bytes[at + 1] === 0xff) {
      const element = next();
      if (element === null) at++;
      members.push(element);
    }
    at++;
    return members;
  }

  const keys = [];
  for (let i = 0; i < count; i++) keys[i] = next();
  return keys;
}
