/** Adds rows to partial aggregates before a shuffle. */

import { codecOf } from "../codec/values.js";
import type { Definition } from "../graph.js";
import { add, MAX, SAFE, type Time } from "../time.js";
import type { Clock, Emit } from "./operator.js";
import type { Output } from "./output.js";

/** No record looks like this in flight: an object of the user's that has a `$` is sent in another form. */
export interface Partial {
  partial: unknown;
  $: 0;
}

interface Entry {
  readonly key: string;
  accumulator: unknown;
}

interface Pane {
  /** The window's last millisecond. */
  readonly last: number;
  /** Of one of its rows. */
  readonly time: Time;
  /** Keys that are objects go by their encoding, which a string key could equal. */
  readonly byKey: Map<unknown, Entry>;
  readonly byEncoding: Map<unknown, Entry>;
  readonly entries: Entry[];
}

export interface CombinerOptions {
  readonly combine: NonNullable<Definition["combine"]>;
  readonly output: Output;
  /** Sends a row as it is. */
  readonly sendRow: Emit;
  readonly keyOf: (record: unknown) => unknown;
  readonly encodeKey: (key: unknown) => string;
  readonly clock: Clock;
  readonly floor: Time;
  readonly capacity: number;
  /** Blames the window. */
  readonly fail: (error: unknown) => never;
}

export interface Combiner {
  readonly receive: Emit;
  sendDue(): void;
  sendAll(): void;
}

/** Times, sizes and offsets within this can be added up exactly. Rows beyond it are not combined. */
const NEAR = (SAFE + 1) / 4;

export function createCombiner(options: CombinerOptions): Combiner {
  const { combine, output, sendRow, keyOf, encodeKey, clock, floor, capacity, fail } = options;
  const { first, add: addRow, type } = combine.fold;
  const { encode } = codecOf(type, "in-flight");
  const size = Number(combine.tumbling?.size ?? MAX);
  const offset = Number(combine.tumbling?.offset ?? 0);
  const near = size < NEAR && Math.abs(offset) < NEAR ? NEAR : 0;
  const panes = new Map<number, Pane>();
  let earliest = MAX;
  let entries = 0;
  let current: Pane | undefined;

  function sendUpTo(limit: Time): void {
    if (earliest > limit) return;
    const lasts = Float64Array.from(panes.keys()).sort();
    let sent = 0;
    try {
      for (; sent < lasts.length && lasts[sent] <= limit; sent++) sendPane(panes.get(lasts[sent])!);
    } catch (error) {
      fail(error);
    }
    earliest = lasts[sent] ?? MAX;
    current = undefined;
  }

  function sendPane(pane: Pane): void {
    const beforeDue = add(pane.last, -1);
    const watermark = clock.watermark < beforeDue ? clock.watermark : beforeDue;
    for (let i = 0; i < pane.entries.length; i++) {
      const { key, accumulator } = pane.entries[i];
      output.send('{"partial":' + encode(accumulator) + ',"$":0},', pane.time, watermark, key);
    }
    entries -= pane.entries.length;
    panes.delete(pane.last);
  }

  function receive(record: unknown, time: Time): void {
    let last = MAX;
    if (size !== MAX) {
      if (typeof time === "number" && time < near && time > -near) {
        const into = (time - offset) % size;
        last = time - into + (into < 0 ? -1 : size - 1);
      } else {
        last = -MAX;
      }
    }
    if (last <= clock.watermark || last <= floor) {
      sendUpTo(clock.watermark);
      return sendRow(record, time);
    }
    let pane = current;
    if (pane === undefined || pane.last !== last) {
      pane = panes.get(last);
      if (pane === undefined) {
        pane = { last, time, byKey: new Map(), byEncoding: new Map(), entries: [] };
        panes.set(last, pane);
        if (last < earliest) earliest = last;
      }
      current = pane;
    }
    let key = keyOf(record);
    let known = pane.byKey;
    if (typeof key === "object") {
      key = encodeKey(key);
      known = pane.byEncoding;
    }
    const entry = known.get(key);
    if (entry !== undefined) {
      try {
        const accumulator = addRow(entry.accumulator, record);
        if (accumulator !== undefined) entry.accumulator = accumulator;
      } catch (error) {
        fail(error);
      }
      return;
    }
    const added: Entry = { key: known === pane.byKey ? encodeKey(key) : (key as string), accumulator: undefined };
    try {
      added.accumulator = first(record);
    } catch (error) {
      fail(error);
    }
    known.set(key, added);
    pane.entries.push(added);
    if (++entries >= capacity) sendUpTo(MAX);
  }

  return { receive, sendDue: () => sendUpTo(clock.watermark), sendAll: () => sendUpTo(MAX) };
}
