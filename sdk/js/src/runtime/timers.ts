/** The timers that are local to a call. */

import { readTime } from "../codec/bytes.js";
import { MIN, type Time } from "../time.js";
import type { Frame } from "./frame.js";
import { DELETE_TIMER, SET_TIMER, type Report } from "./report.js";

export interface LocalTimer {
  readonly time: Time;
  readonly cell: number;
  readonly keyIndex: number;
  /** False once it has fired or been deleted. It leaves its queue later. */
  live: boolean;
}

export class Timers {
  private domain = -1;
  private until: Time = MIN;
  /** Those lent by the host are in order already, so only those set meanwhile need the heap. */
  private lent: LocalTimer[] = [];
  private nextLent = 0;
  private heap: LocalTimer[] = [];
  /** Most cells have one timer, and are spared a map of their own. */
  private readonly oneByCell = new Map<number, LocalTimer>();
  private readonly moreByCell = new Map<number, Map<Time, LocalTimer>>();

  constructor(private readonly report: Report) {}

  begin({ header, columns }: Frame): void {
    this.until = readTime(header, 1);
    this.domain = Number(readTime(header, 2));
    const cells = columns.u32(15);
    const keyIndexes = columns.u32(16);
    const times = columns.words(17);
    for (let i = 0, count = cells.length; i < count; i++) {
      this.lent[i] = this.makeLocal(readTime(times, i), cells[i], keyIndexes[i]);
    }
  }

  set(domain: number, time: Time, cell: number, keyIndex: number): void {
    if (domain === this.domain) {
      if (this.find(time, cell)) return;
      if (time <= this.until) return this.push(this.makeLocal(time, cell, keyIndex));
    }
    this.report.add(SET_TIMER, domain, cell, time);
  }

  delete(domain: number, time: Time, cell: number): void {
    const timer = domain === this.domain ? this.find(time, cell) : undefined;
    if (timer === undefined) this.report.add(DELETE_TIMER, domain, cell, time);
    else timer.live = false;
  }

  /** Removes the earliest timer, if it is at or before `limit`. */
  takeDue(limit: Time): LocalTimer | undefined {
    for (;;) {
      const lent = this.nextLent < this.lent.length ? this.lent[this.nextLent] : undefined;
      const timer = this.heap.length > 0 && (lent === undefined || this.heap[0].time < lent.time) ? this.heap[0] : lent;
      if (timer === undefined || timer.time > limit) return undefined;
      if (timer === lent) this.nextLent++;
      else this.pop();
      if (timer.live) {
        timer.live = false;
        this.moreByCell.get(timer.cell)?.delete(timer.time);
        return timer;
      }
    }
  }

  /** Gives the host those that did not fire. */
  finish(): void {
    const left = this.lent.slice(this.nextLent).concat(this.heap);
    for (let i = 0; i < left.length; i++) {
      if (left[i].live) this.report.add(SET_TIMER, this.domain, left[i].cell, left[i].time);
    }
    this.lent = [];
    this.heap = [];
    this.nextLent = 0;
    this.oneByCell.clear();
    this.moreByCell.clear();
  }

  private find(time: Time, cell: number): LocalTimer | undefined {
    const one = this.oneByCell.get(cell);
    if (one === undefined || (one.live && one.time === time)) return one;
    const other = this.moreByCell.get(cell)?.get(time);
    return other?.live ? other : undefined;
  }

  private makeLocal(time: Time, cell: number, keyIndex: number): LocalTimer {
    const timer = { time, cell, keyIndex, live: true };
    if (this.oneByCell.get(cell)?.live) {
      this.moreByCell.set(cell, (this.moreByCell.get(cell) ?? new Map<Time, LocalTimer>()).set(time, timer));
    } else {
      this.oneByCell.set(cell, timer);
    }
    return timer;
  }

  private push(timer: LocalTimer): void {
    const { heap } = this;
    let at = heap.length;
    for (let parent; at > 0 && heap[(parent = (at - 1) >> 1)].time > timer.time; at = parent) heap[at] = heap[parent];
    heap[at] = timer;
  }

  private pop(): void {
    const { heap } = this;
    const timer = heap.pop()!;
    const count = heap.length;
    if (count === 0) return;
    let at = 0;
    for (let child = 1; child < count; at = child, child = 2 * at + 1) {
      if (child + 1 < count && heap[child + 1].time < heap[child].time) child++;
      if (heap[child].time >= timer.time) break;
      heap[at] = heap[child];
    }
    heap[at] = timer;
  }
}
