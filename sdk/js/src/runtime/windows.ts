/** Windows and joins. The host assigns, merges and fires them; these keep and combine the values. */

import type { Context } from "../api/functions.js";
import { Columns } from "../codec/bytes.js";
import { asyncError } from "../codec/json.js";
import { typedKey } from "../codec/keys.js";
import { codecOf } from "../codec/values.js";
import type { Fold } from "../graph.js";
import type { Schema } from "../schema.js";
import { MIN, toBigInt, toNumber, type Time } from "../time.js";
import type { Partial } from "./combiner.js";
import type { Frame } from "./frame.js";
import { pageValues } from "./keyed-state.js";
import { FIRE, FREE, LATE, LOAD, MERGE, PAIR, RECORD, ROWS, SAVE } from "./operator.js";
import type { Operator, Step, Wiring } from "./operator.js";
import { VALUE } from "./report.js";
import { createContext, Scope, settle } from "./scope.js";

export interface WindowTypes {
  readonly key: Schema | undefined;
  readonly exactTimes: boolean;
}

const nearBound = (time: Time): number => toNumber(time, "give the window the option exactTimes");

const late =
  ({ outputs }: Wiring): Step =>
  (frame, index, time) =>
    outputs[1 + frame.ports[index]](frame.record(index), time);

export function aggregateWindow(
  { first, add, merge, type }: Fold,
  result: (accumulator: unknown) => unknown,
  types: WindowTypes,
  wiring: Wiring,
): Operator {
  const [emit] = wiring.outputs;
  const bound = types.exactTimes ? toBigInt : nearBound;
  const stored = codecOf(type, "stored");
  const decodePartial = codecOf(type, "in-flight").decode;
  const slab: unknown[] = [];

  function mergeInto(cell: number, later: unknown): void {
    const merged = slab[cell] === undefined ? later : merge(slab[cell], later);
    if (merged !== undefined) slab[cell] = merged;
  }

  return {
    steps: {
      [RECORD](frame, index) {
        const cell = frame.cells[index];
        const parsed = frame.values[frame.valueIndexes[index]] as Partial | null;
        if (typeof parsed === "object" && parsed?.$ === 0) return mergeInto(cell, decodePartial(parsed.partial));
        const record = frame.decoders[0](parsed);
        const before = slab[cell];
        const after = before === undefined ? first(record) : add(before, record);
        if (after !== undefined) slab[cell] = after;
      },
      [MERGE](frame, index) {
        const later = frame.valueIndexes[index];
        if (slab[later] !== undefined) mergeInto(frame.cells[index], slab[later]);
        slab[later] = undefined;
      },
      [FIRE](frame, index, time) {
        const cell = frame.cells[index];
        let accumulator = slab[cell];
        if (frame.ports[index] === 1) slab[cell] = undefined;
        // The window goes on changing its accumulator, and a fused operator may keep the result.
        else accumulator = stored.decode(JSON.parse(stored.encode(accumulator)));
        const key = typedKey(types.key, frame.key(frame.keyIndexes[index]));
        emit({ key, start: bound(frame.nextBound()), end: bound(frame.nextBound()), value: result(accumulator) }, time);
      },
      [FREE](frame, index) {
        slab[frame.cells[index]] = undefined;
      },
      [LATE]: late(wiring),
      [LOAD](frame, index) {
        slab[frame.cells[index]] = stored.decode(frame.saved(index));
      },
      [SAVE](frame, index) {
        const cell = frame.cells[index];
        if (slab[cell] !== undefined) wiring.task.report.addData(VALUE, 0, cell, MIN, "", stored.encode(slab[cell]));
        if (frame.ports[index] === 1) slab[cell] = undefined;
      },
    },
  };
}

export type RowsHandler = (key: unknown, window: unknown, rows: Generator<unknown>, ctx: Context<unknown>) => unknown;

export function rowsWindow(handler: RowsHandler, types: WindowTypes, wiring: Wiring): Operator {
  const bound = types.exactTimes ? toBigInt : nearBound;
  const scope = new Scope();
  scope.wiring = wiring;
  const context = createContext(scope, wiring);
  let firing = 0;

  function* rows(frame: Frame, index: number, ownFiring: number): Generator<unknown> {
    const start = frame.valueIndexes[index];
    for (let i = start, end = start + frame.cells[index]; i < end; i++) yield frame.decoders[0](frame.values[i]);
    for (let more = frame.ports[index] === 1; more;) {
      if (firing !== ownFiring) throw new Error("a window's rows must be read before its function returns");
      const page = new Columns(wiring.task.host.moreRows());
      const values = pageValues(page, wiring.codecs[0]);
      for (let i = 0; i < values.length; i++) yield values[i];
      more = page.u8(4)[0] === 1;
    }
  }

  return {
    steps: {
      [ROWS](frame, index, time) {
        scope.time = time;
        const key = typedKey(types.key, frame.key(frame.keyIndexes[index]));
        const window = { start: bound(frame.nextBound()), end: bound(frame.nextBound()) };
        settle(handler(key, window, rows(frame, index, firing), context), scope);
        firing++;
      },
      [LATE]: late(wiring),
    },
  };
}

export function join(combine: (left: unknown, right: unknown) => unknown, wiring: Wiring): Operator {
  const [emit] = wiring.outputs;
  return {
    steps: {
      [PAIR]({ decoders, values, cells, valueIndexes }, index, time) {
        const joined = combine(decoders[0](values[cells[index]]), decoders[1](values[valueIndexes[index]]));
        if (joined instanceof Promise) throw asyncError();
        emit(joined, time);
      },
      [LATE]: late(wiring),
    },
  };
}
