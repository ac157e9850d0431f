import { Counter, Gauge, Histogram, type Stream } from "tidemill";

const count = new Counter("numbers");
const latest = new Gauge("latest");
const sizes = new Histogram("sizes", [10, 2000]);

export function measure(numbers: Stream<number>): void {
  numbers.rebalance().forEach((number) => {
    count.inc();
    // Metrics of one name are one.
    new Counter("sum").inc(number);
    for (const value of [number, NaN]) {
      latest.set(-value);
      sizes.observe(value);
    }
  });
}
