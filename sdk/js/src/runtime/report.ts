/** Buffers what the guest tells the host. */

import { encodeJoined, fromBinary, writeFrame, writeTimes } from "../codec/bytes.js";
import type { Time } from "../time.js";
import type { Host } from "./operator.js";

export const SET_TIMER = 0;
export const DELETE_TIMER = 1;
export const APPEND = 2;
export const PUT = 3;
export const REMOVE = 4;
export const CLEAR = 5;
export const VALUE = 6;
export const RELEASE = 7;
export const HIGHEST = 8;
export const AHEAD = 9;
export const SPLIT = 10;
export const REJECT = 11;
export const STATE = 12;
export const READY = 13;
export const METRIC = 15;

/** Of an output or a report. Text is counted in characters, each at most three bytes. */
export const FLUSH_SIZE = 256 * 1024;

export interface Report {
  add(op: number, port: number, cell: number, time: Time): void;
  /** `key` is a binary string. */
  addData(op: number, port: number, cell: number, time: Time, key: string, value: string): void;
  /** Sends the report if it may change a list or a map. */
  beforeRead(): void;
  flush(): void;
}

export function createReport(host: Host, capacity: number): Report {
  const ops = new Uint8Array(capacity);
  const ports = new Uint8Array(capacity);
  const cells = new Uint32Array(capacity);
  const keyEnds = new Uint32Array(capacity);
  const valueEnds = new Uint32Array(capacity);
  const times: Time[] = [];
  let keys = "";
  let values = "";
  let count = 0;
  let hasData = false;

  function flush(): void {
    if (count === 0) return;
    const ends = valueEnds.subarray(0, count);
    const frame = writeFrame([
      ops.subarray(0, count),
      ports.subarray(0, count),
      cells.subarray(0, count),
      writeTimes(times, count),
      keyEnds.subarray(0, count),
      fromBinary(keys),
      ends,
      encodeJoined(values, ends),
    ]);
    keys = values = "";
    count = 0;
    hasData = false;
    host.report(frame);
  }

  function add(op: number, port: number, cell: number, time: Time): void {
    ops[count] = op;
    ports[count] = port;
    cells[count] = cell;
    times[count] = time;
    keyEnds[count] = keys.length;
    valueEnds[count] = values.length;
    if (++count === capacity) flush();
  }

  return {
    add,
    addData(op, port, cell, time, key, value) {
      keys += key;
      values += value;
      hasData = true;
      add(op, port, cell, time);
      if (keys.length + values.length >= FLUSH_SIZE) flush();
    },
    beforeRead() {
      if (hasData) flush();
    },
    flush,
  };
}
