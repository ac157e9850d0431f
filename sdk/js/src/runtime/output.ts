/** Buffers the records that leave a task on one edge. */

import { EMPTY, encodeJoined, fromBinary, writeFrame, writeTimes } from "../codec/bytes.js";
import { MIN, type Time } from "../time.js";
import type { Host } from "./operator.js";
import { FLUSH_SIZE } from "./report.js";

export interface Output {
  /** `key` is a binary string, and empty unless the edge is a hash edge. */
  readonly send: (value: string, time: Time, watermark: Time, key: string) => void;
  readonly flush: () => void;
}

export function createOutput(host: Host, index: number, capacity: number): Output {
  const valueEnds = new Uint32Array(capacity);
  const keyEnds = new Uint32Array(capacity);
  const times: Time[] = [];
  const watermarks: Time[] = [];
  let values = "";
  let keys = "";
  let count = 0;
  let timed = false;

  function flush(): void {
    if (count === 0) return;
    const ends = valueEnds.subarray(0, count);
    const frame = writeFrame([
      ends,
      encodeJoined(values, ends),
      timed ? writeTimes(times, count) : EMPTY,
      timed ? writeTimes(watermarks, count) : EMPTY,
      keys === "" ? EMPTY : keyEnds.subarray(0, count),
      fromBinary(keys),
    ]);
    values = keys = "";
    count = 0;
    timed = false;
    host.emit(index, frame);
  }

  function send(value: string, time: Time, watermark: Time, key: string): void {
    const size = (valueEnds[count] = (values += value).length) + (keyEnds[count] = (keys += key).length);
    times[count] = time;
    watermarks[count] = watermark;
    if (time !== MIN || watermark !== MIN) timed = true;
    if (++count === capacity || size >= FLUSH_SIZE) flush();
  }

  return { send, flush };
}
