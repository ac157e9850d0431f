// The scenarios with windows.

import { SideOutput, t, Tumbling } from "tidemill";
import type { Aggregate, Assigner, Infer, KeyedStream, Stream, Windowed, WindowedStream } from "tidemill";

import type { Row } from "./row.js";

/** How windows hold their rows. The lines are the same. */
export type Form = "aggregate" | "any-order" | "rows";

const Totals = t.record({ inputs: t.int(), count: t.int(), sum: t.bigint() });
type Totals = Infer<typeof Totals>;
type Firing = Windowed<string, Totals, bigint>;

/** Over rows, or over the firings of a first stage. */
function totals<T>(countOf: (input: T) => number, sumOf: (input: T) => bigint, form: Form): Aggregate<T, Totals> {
  const merge = (into: Totals, { inputs, count, sum }: Totals): void => {
    into.inputs += inputs;
    into.count += count;
    into.sum += sum;
  };
  return {
    type: Totals,
    anyOrder: form === "any-order",
    create: () => ({ inputs: 0, count: 0, sum: 0n }),
    add: (into, input) => merge(into, { inputs: 1, count: countOf(input), sum: sumOf(input) }),
    merge,
  };
}

const Run = t.record({ first: t.bigint().optional(), last: t.bigint(), count: t.int(), sum: t.bigint() });

/** The totals of a count window, with its first and last timestamps. They depend on the order of its rows. */
const run: Aggregate<Row, Infer<typeof Run>> = {
  type: Run,
  create: () => ({ first: null, last: 0n, count: 0, sum: 0n }),
  add(into, { ts, value }) {
    into.first ??= ts;
    into.last = ts;
    into.count++;
    into.sum += value;
  },
};

function summarise<K, T, A>(
  windows: WindowedStream<K, T, bigint>,
  aggregate: Aggregate<T, A>,
  form: Form,
): Stream<Windowed<K, A, bigint>> {
  if (form !== "rows") return windows.aggregate(aggregate);
  return windows.process(function* (key, window, rows) {
    const value = aggregate.create();
    for (const row of rows) aggregate.add(value, row);
    yield { key, ...window, value };
  });
}

/** The firings, and the `window` and `late` lines. */
export function inTime(
  rows: KeyedStream<string, Row>,
  assigner: Assigner,
  allowedLateness: bigint,
  form: Form,
): { firings: Stream<Firing>; lines: Stream<string> } {
  const late = new SideOutput<Row>("late");
  const windows = rows.window(assigner, { allowedLateness, lateTo: late, exactTimes: true });
  const firings = summarise(
    windows,
    totals<Row>(
      () => 1,
      (row) => row.value,
      form,
    ),
    form,
  ).id("window");
  const lines = firings
    .map(({ key, start, end, value }) => `window,${key},${start},${end},${value.count},${value.sum}`)
    .union(firings.sideOutput(late).map((row) => `late,${row.key},${row.ts},${row.value}`));
  return { firings, lines };
}

export function secondStage(firings: Stream<Firing>, size: bigint, form: Form): Stream<string> {
  const groups = firings.keyBy((firing) => firing.value.count % 3).window(Tumbling.of(size), { exactTimes: true });
  return summarise(
    groups,
    totals<Firing>(
      (firing) => firing.value.count,
      (firing) => firing.value.sum,
      form,
    ),
    form,
  )
    .id("second-window")
    .map(({ key, start, end, value }) => `total,${key},${start},${end},${value.inputs},${value.count},${value.sum}`);
}

export function byCount(rows: KeyedStream<string, Row>, assigner: Assigner, form: Form): Stream<string> {
  return summarise(rows.window(assigner, { exactTimes: true }), run, form)
    .id("window")
    .map(({ key, value }) => `count,${key},${value.first},${value.last},${value.count},${value.sum}`);
}
