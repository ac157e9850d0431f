/** What a task and its operators know of each other. */

import type { Codec } from "../codec/values.js";
import type { Node } from "../graph.js";
import type { Time } from "../time.js";
import type { Frame } from "./frame.js";
import type { Report } from "./report.js";

export const WATERMARK = 0;
export const RECORD = 1;
export const MERGE = 2;
export const FIRE = 3;
export const FREE = 4;
export const LATE = 5;
export const ROWS = 6;
export const PAIR = 7;
export const ADVANCE = 8;
export const LOAD = 9;
export const SAVE = 10;
export const SWEEP = 11;
export const TYPED = 12;
export const POLL = 13;
export const RESTORE = 14;
export const CHECKPOINT = 15;
export const COMMIT = 16;
export const END = 17;

export type Emit = (record: unknown, time: Time) => void;

/** Runs the step at `index` of the frame. */
export type Step = (frame: Frame, index: number, time: Time) => void;

export interface Clock {
  watermark: Time;
}

/** An event-time operator's clock. */
export interface SourceClock extends Clock {
  highest: Time;
  cap: Time;
  limit: Time;
  ahead: number;
}

/** The imports of wit/job.wit. */
export interface Host {
  emit(output: number, frame: Uint8Array): void;
  report(frame: Uint8Array): void;
  get(cell: number, state: number, key: Uint8Array, now: bigint): Uint8Array | undefined;
  scan(cell: number, state: number, range: Uint8Array, reverse: boolean, limit: number, now: bigint): Uint8Array;
  moreRows(): Uint8Array;
  /** Fails the task with what was thrown. */
  fail(operator: number | undefined, error: unknown): never;
}

/** What all operators of a task share. */
export interface Shared {
  readonly host: Host;
  readonly report: Report;
  readonly subtask: number;
  readonly parallelism: number;
  /** The processing time of this call. */
  now: number;
}

export interface Wiring {
  readonly node: Node;
  readonly task: Shared;
  /** By output number. */
  readonly outputs: readonly Emit[];
  /** The clock of the operator's input. */
  readonly clock: Clock;
  /** Its own, for an event-time operator. */
  readonly sourceClock: SourceClock | undefined;
  /** By port, if it heads the chain. */
  readonly codecs: readonly Codec[];
  /** Blames this operator. Each calls it where the error arises, so that no `catch` upstream can swallow it. */
  readonly fail: (error: unknown) => never;
}

export interface Operator {
  /** By port, for an operator that can be fused. */
  readonly receive?: readonly Emit[];
  /** By `op`, for the head of a chain. */
  readonly steps?: Readonly<Record<number, Step>>;
  /** Before and after each call, for the head of a chain. */
  begin?(frame: Frame): void;
  finish?(frame: Frame): void;
  restore?(state: number, parsed: unknown): void;
  checkpoint?(id: number): void;
  commit?(id: number): void;
  end?(): void;
}
