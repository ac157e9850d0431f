/** Keeps what a job's metrics have yet to report. */

import { METRIC, type Report } from "./report.js";

const NAME = /^\w{1,64}$/;

const changed: Pending[] = [];

export class Pending {
  /** As in the report: one number and, for a histogram, its bounds and then its counts. */
  private readonly numbers: Float64Array;
  private hasChanged = false;

  constructor(
    private readonly kind: number,
    private readonly name: string,
    bounds: readonly number[],
  ) {
    if (typeof name !== "string" || !NAME.test(name)) {
      throw new RangeError(`a metric's name is 1 to 64 ASCII letters, digits and underscores, not '${name}'`);
    }
    this.numbers = new Float64Array(bounds.length === 0 ? 1 : 2 * bounds.length + 2);
    this.numbers.set(bounds, 1);
  }

  change(): Float64Array {
    if (!this.hasChanged) {
      this.hasChanged = true;
      changed.push(this);
    }
    return this.numbers;
  }

  reportTo(report: Report): void {
    const { numbers } = this;
    report.addData(METRIC, this.kind, 0, 0, String.fromCharCode(...new Uint8Array(numbers.buffer)), this.name);
    numbers.fill(0, numbers.length >> 1)[0] = 0;
    this.hasChanged = false;
  }
}

export function reportMetrics(report: Report): void {
  if (changed.length > 0) changed.splice(0).forEach((metric) => metric.reportTo(report));
}
