// Figures of whole chains, from those of their subtasks.

import type { Chain, Subtask } from "../../api/shapes";
import { greatest, sum } from "../../format";

type Counts = Subtask["totals"];

/** From sources and from other chains. */
export const taken = (counts: Counts): number => counts["records-read"] + counts["records-in"];
/** To sinks and to other chains. */
export const given = (counts: Counts): number => counts["records-written"] + counts["records-out"];

export const total = (subtasks: Subtask[], figure: (subtask: Subtask) => number): number => sum(subtasks.map(figure));

/** A chain is as slow as its slowest subtask. */
export const busiest = ({ subtasks }: Chain): number => greatest(subtasks.map(({ busy }) => busy));
export const mostBackpressured = ({ subtasks }: Chain): number => greatest(subtasks.map((it) => it.backpressured));

export function leastWatermark({ subtasks }: Chain): number | null {
  const watermarks = subtasks.flatMap(({ watermark }) => watermark ?? []);
  return watermarks.length ? watermarks.reduce((least, watermark) => Math.min(least, watermark)) : null;
}

export const isRunning = ({ subtasks }: Chain): boolean => subtasks.some(({ status }) => status === "RUNNING");
