/** Keyed user code with state and timers. */

import type { BroadcastContext, KeyedContext, Timer } from "../api/functions.js";
import type { Schema } from "../schema.js";
import { MIN } from "../time.js";
import type { Frame } from "./frame.js";
import { ADVANCE, LOAD, RECORD, SAVE, SWEEP, type Operator, type Wiring } from "./operator.js";
import { READY, RELEASE } from "./report.js";
import { createContext, createKeyedContext, FiredTimer, NO_CELL, settle } from "./scope.js";
import type { StateTable } from "./states.js";
import { Timers } from "./timers.js";

type Handler<Given, Ctx = KeyedContext<unknown, unknown>> = (given: Given, context: Ctx) => unknown;

export interface ProcessHandlers {
  /** By port. */
  readonly keyed: readonly Handler<unknown>[];
  readonly onBroadcast: Handler<unknown, BroadcastContext<unknown>> | undefined;
  readonly onTimer: Handler<Timer> | undefined;
}

const SET_CLOCK = 0;
const PROCESSING_TIME = 2;

export function keyedProcess(
  { keyed, onBroadcast, onTimer }: ProcessHandlers,
  states: StateTable,
  keyType: Schema | undefined,
  wiring: Wiring,
): Operator {
  const { scope } = states;
  const { clock, task } = wiring;
  const { report } = task;
  scope.wiring = wiring;
  const timers = new Timers(report);
  const context = createKeyedContext(scope, wiring, keyType, timers);
  if (onTimer === undefined) {
    context.setTimer = () => {
      throw new Error("a timer was set, but there is no onTimer to handle it");
    };
  }
  const broadcastContext = Object.assign(createContext(scope, wiring), { ready: () => report.add(READY, 0, 0, MIN) });
  const keyedPorts = keyed.length;
  const values = Array.from(states.values.values());
  const slabs = values.map((value) => value.slab);
  /** The cells of this call that have been released or evicted. */
  const settled = new Set<number>();

  function releaseIfEmpty(cell: number): void {
    for (let i = 0; i < slabs.length; i++) if (slabs[i][cell] !== undefined) return;
    if (settled.has(cell)) return;
    settled.add(cell);
    report.add(RELEASE, 0, cell, MIN);
  }

  function finish({ ops, ports, cells, columns }: Frame): void {
    scope.cell = NO_CELL;
    scope.frame = undefined;
    timers.finish();
    for (let i = 0, count = ops.length; i < count; i++) {
      const op = ops[i];
      if (op === RECORD ? ports[i] < keyedPorts : op === SWEEP) releaseIfEmpty(cells[i]);
    }
    const timerCells = columns.u32(15);
    for (let i = 0, count = timerCells.length; i < count; i++) releaseIfEmpty(timerCells[i]);
    settled.clear();
  }

  return {
    begin(frame) {
      scope.frame = frame;
      timers.begin(frame);
    },
    finish,
    restore: (state, parsed) => states.restore(state, parsed),
    checkpoint: () => states.checkpoint(),
    steps: {
      [RECORD](frame, index, time) {
        const port = frame.ports[index];
        const record = frame.decoders[port](frame.values[frame.valueIndexes[index]]);
        scope.time = time;
        if (port < keyedPorts) {
          scope.cell = frame.cells[index];
          scope.keyIndex = frame.keyIndexes[index];
          const returned = keyed[port](record, context);
          if (returned !== undefined) settle(returned, scope);
        } else {
          scope.cell = NO_CELL;
          scope.broadcasting = true;
          settle(onBroadcast!(record, broadcastContext), scope);
          scope.broadcasting = false;
        }
      },
      [ADVANCE](frame, index, time) {
        const port = frame.ports[index];
        const processing = port === PROCESSING_TIME;
        if (!processing) scope.advancedTo = time;
        for (let timer = timers.takeDue(time); timer !== undefined; timer = timers.takeDue(time)) {
          scope.cell = timer.cell;
          scope.keyIndex = timer.keyIndex;
          if (processing) scope.takeUnlateTime();
          else scope.time = timer.time;
          const returned = onTimer?.(new FiredTimer(timer.time, processing ? "processing" : "event"), context);
          if (returned !== undefined) settle(returned, scope);
        }
        if (port === SET_CLOCK) clock.watermark = time;
      },
      [LOAD]: (frame, index, time) =>
        states.values.get(frame.ports[index])!.load(frame.cells[index], frame.saved(index), time),
      [SAVE](frame, index) {
        const cell = frame.cells[index];
        const evict = frame.ports[index] === 1;
        for (let i = 0; i < values.length; i++) values[i].save(cell, evict);
        if (evict) settled.add(cell);
      },
      [SWEEP](frame, index) {
        for (let i = 0; i < values.length; i++) values[i].sweep(frame.cells[index]);
      },
    },
  };
}
