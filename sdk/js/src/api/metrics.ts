/** A job's own metrics. Each collects what happens during a batch, and is reported when that ends. */

import { Pending } from "../runtime/metrics.js";

const MOST_BOUNDS = 32;

/** A count that only rises. Each task has its own, which starts at 0 whenever the task does. */
export class Counter {
  private readonly pending: Pending;

  constructor(name: string) {
    this.pending = new Pending(0, name, []);
  }

  inc(amount = 1): void {
    if (!(amount >= 0 && Number.isFinite(amount))) {
      throw new RangeError(`a counter rises by a finite amount, not ${amount}. Use a Gauge for what can fall`);
    }
    this.pending.change()[0] += amount;
  }
}

/** A number that is set, such as the size of a cache. Each task has its own. */
export class Gauge {
  private readonly pending: Pending;

  constructor(name: string) {
    this.pending = new Pending(1, name, []);
  }

  /** A value that is not finite is ignored. */
  set(value: number): void {
    if (Number.isFinite(value)) this.pending.change()[0] = value;
  }
}

/** Counts numbers in buckets, from which quantiles can be estimated. Each task has its own. */
export class Histogram {
  private readonly pending: Pending;
  private readonly bounds: readonly number[];

  /** `bounds` are the greatest values of all buckets but the last, which takes the rest. */
  constructor(name: string, bounds: readonly number[]) {
    const rises = bounds.every((bound, i) => Number.isFinite(bound) && (i === 0 || bounds[i - 1] < bound));
    if (!rises || bounds.length === 0 || bounds.length > MOST_BOUNDS) {
      throw new RangeError(`the histogram ${name} needs 1 to ${MOST_BOUNDS} finite bounds, in rising order`);
    }
    this.bounds = [...bounds];
    this.pending = new Pending(2, name, bounds);
  }

  /** A value that is not finite is ignored. */
  observe(value: number): void {
    if (!Number.isFinite(value)) return;
    const { bounds } = this;
    let bucket = 0;
    while (bucket < bounds.length && bounds[bucket] < value) bucket++;
    const numbers = this.pending.change();
    numbers[0] += value;
    numbers[1 + bounds.length + bucket]++;
  }
}
