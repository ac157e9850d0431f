// State of one shape that outgrows a small slot. Each long key comes twice, and the results are added up.

import { Session, t, Tumbling, type Infer, type KeyedProcess, type KeyedStates, type Stream } from "tidemill";
import { END, type Options } from "./shared.js";

const Row = t.tuple(t.string(), t.int());
type Row = Infer<typeof Row>;

const worth = (row: Row): number => Number(row[0].slice(-9)) * row[1];

function worthOfAll(rows: Iterable<Row>): number {
  let sum = 0;
  for (const row of rows) sum += worth(row);
  return sum;
}

function keep(states: KeyedStates, shape: string): KeyedProcess<string, Row, number> {
  const [value, list] = [states.value("value", { type: Row }), states.list("list", { type: Row })];
  return {
    onRecord(row, ctx) {
      if (shape === "values") {
        value.update((held) => (held ? [held[0], held[1] + 1] : row));
        ctx.emit(worth(value.get()!));
        return;
      }
      if (shape === "list") list.push(row);
      ctx.setTimer(END);
    },
    onTimer: (_, ctx) => ctx.emit(worth([ctx.key, 1]) + worthOfAll(list)),
  };
}

export function large(numbers: Stream<number>, { count, shape }: Options): void {
  const rows = numbers
    .map((number): Row => [String(number % (count / 2)).padStart(2000, "0"), 1])
    .typed(Row)
    .keyBy((row) => (shape === "list" || shape === "rows" ? "0" : row[0]));
  let results: Stream<number>;
  if (shape === "aggregates" || shape === "sessions") {
    const windows = rows.window(shape === "sessions" ? Session.withGap(END) : Tumbling.of(END));
    results = windows
      .reduce((a, b) => [a[0], a[1] + b[1]])
      .id("large")
      .map((it) => worth(it.value));
  } else if (shape === "rows") {
    results = rows.window(Tumbling.of(END)).process<number>((_key, _window, all, ctx) => ctx.emit(worthOfAll(all)));
    results.id("large");
  } else {
    results = rows.process((states) => keep(states, shape)).id("large");
  }
  results
    .apply<number>((states) => {
      const sums = states.list("sum", { type: t.int() });
      const total = (): number => [...sums].reduce((a, b) => a + b, 0);
      return {
        onRecord(number) {
          const sum = total() + number;
          sums.clear();
          sums.push(sum);
        },
        onEnd: (ctx) => ctx.emit(total()),
      };
    })
    .id("sum")
    .print();
}
