/**
 * Frames and their columns.
 *
 * The engine is an interpreter in which `for...of`, `slice` and `substring` cost about ten times a native call such
 * as `copyWithin`. Code that runs for each record avoids them, here and in the runtime.
 */

import { fromBigInt, MIN, toBigInt, type Time } from "../time.js";

// Built into the engine, but newer than TypeScript's library.
declare const Uint8Array: Uint8ArrayConstructor & { fromBase64(text: string): Uint8Array };

export const EMPTY = new Uint8Array(0);
export const WORD = 2 ** 32;
/** An i64 whose high word is strictly within this fits a number. */
export const SAFE_HIGH = 2 ** 21;
const MIN_HIGH = -(2 ** 31);

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

export const fromUtf8 = (bytes: Uint8Array): string => (bytes.length === 0 ? "" : decoder.decode(bytes));
export const fromBase64 = (text: string): Uint8Array => Uint8Array.fromBase64(text);
export const toBase64 = (bytes: Uint8Array): string => (bytes as Uint8Array & { toBase64(): string }).toBase64();

/** A binary string has one character for each byte. */
export const fromBinary = (binary: string): Uint8Array => (binary === "" ? EMPTY : fromBase64(btoa(binary)));
export const toBinary = (bytes: Uint8Array): string => atob(toBase64(bytes));
export const utf8Binary = (text: string): string => unescape(encodeURIComponent(text));

const padded = (length: number): number => (length + 7) & ~7;

export function writeFrame(columns: readonly ArrayBufferView[]): Uint8Array {
  const count = columns.length;
  let at = padded(4 + 4 * count);
  let size = at;
  for (let i = 0; i < count; i++) size += padded(columns[i].byteLength);
  const frame = new Uint8Array(size);
  const lengths = new Uint32Array(frame.buffer, 0, count + 1);
  lengths[0] = count;
  for (let i = 0; i < count; i++) {
    const { buffer, byteOffset, byteLength } = columns[i];
    if (byteLength === 0) continue;
    lengths[i + 1] = byteLength;
    frame.set(new Uint8Array(buffer, byteOffset, byteLength), at);
    at += padded(byteLength);
  }
  return frame;
}

/** Views of a frame's columns. One that the frame lacks is empty. */
export class Columns {
  private readonly buffer: ArrayBufferLike;
  private readonly starts: number[] = [];
  private readonly lengths: Uint32Array;

  constructor(frame: Uint8Array) {
    const { buffer, byteOffset } = frame;
    const count = new Uint32Array(buffer, byteOffset, 1)[0];
    this.buffer = buffer;
    this.lengths = new Uint32Array(buffer, byteOffset + 4, count);
    for (let i = 0, at = byteOffset + padded(4 + 4 * count); i < count; at += padded(this.lengths[i++])) {
      this.starts[i] = at;
    }
  }

  view<View>(
    column: number,
    type: { BYTES_PER_ELEMENT: number; new (buffer: ArrayBuffer, offset: number, length: number): View },
  ): View {
    const length = (this.lengths[column] ?? 0) / type.BYTES_PER_ELEMENT;
    return new type(this.buffer as ArrayBuffer, this.starts[column] ?? 0, length);
  }

  u8(column: number): Uint8Array {
    return this.view(column, Uint8Array);
  }

  u32(column: number): Uint32Array {
    return this.view(column, Uint32Array);
  }

  /** An i64 column as pairs of low and high words. */
  words(column: number): Int32Array {
    return this.view(column, Int32Array);
  }

  blob(column: number, index: number): Uint8Array {
    const ends = this.u32(column);
    return this.u8(column + 1).subarray(index === 0 ? 0 : ends[index - 1], ends[index]);
  }

  /** The text of all the blobs, with the character `separator` between them. */
  joined(column: number, separator: number): string {
    const ends = this.u32(column);
    if (ends.length === 0) return "";
    const bytes = new Uint8Array(ends[ends.length - 1] + ends.length - 1);
    bytes.set(this.u8(column + 1));
    for (let i = ends.length - 1, end = ends[i]; i > 0; i--) {
      const start = ends[i - 1];
      bytes.copyWithin(start + i, start, end);
      bytes[start + i - 1] = separator;
      end = start;
    }
    return fromUtf8(bytes);
  }

  strings(column: number): string[] {
    const ends = this.u32(column);
    const strings = this.joined(column, 0).split("\0");
    return strings.length === ends.length ? strings : Array.from(ends, (_, i) => fromUtf8(this.blob(column, i)));
  }
}

export function readBigInt(words: Int32Array, index: number): bigint {
  return (BigInt(words[2 * index + 1]) << 32n) + BigInt(words[2 * index] >>> 0);
}

export function readTime(words: Int32Array, index: number): Time {
  const high = words[2 * index + 1];
  if (high < SAFE_HIGH && high > -SAFE_HIGH) return high * WORD + (words[2 * index] >>> 0);
  return high === MIN_HIGH && words[2 * index] === 0 ? MIN : fromBigInt(readBigInt(words, index));
}

export function writeTimes(times: readonly Time[], count: number): Int32Array {
  const words = new Int32Array(2 * count);
  let last: Time = MIN;
  let low = 0;
  let high = MIN_HIGH;
  for (let i = 0, at = 0; i < count; i++) {
    const time = times[i];
    if (time !== last) {
      last = time;
      if (typeof time === "number" && time - time === 0) {
        low = time | 0;
        high = (time - (time >>> 0)) / WORD;
      } else if (time === MIN) {
        low = 0;
        high = MIN_HIGH;
      } else {
        const exact = toBigInt(time);
        low = Number(BigInt.asIntN(32, exact));
        high = Number(exact >> 32n);
      }
    }
    words[at++] = low;
    words[at++] = high;
  }
  return words;
}

/** Encodes texts that were joined. Their `ends` come as string offsets and are left as byte offsets. */
export function encodeJoined(text: string, ends: Uint32Array): Uint8Array {
  if (text === "") return EMPTY;
  const ascii = encoder.encode(text);
  if (ascii.length === text.length) return ascii;
  // Two halves of a surrogate pair in neighbouring texts take two bytes more apart than together.
  const bytes = new Uint8Array(ascii.length + 2 * ends.length);
  let written = 0;
  for (let i = 0, start = 0; i < ends.length; i++) {
    const end = ends[i];
    if (end > start) written += encoder.encodeInto(text.substring(start, end), bytes.subarray(written)).written;
    ends[i] = written;
    start = end;
  }
  return bytes.subarray(0, written);
}
