// A job in several versions, which keeps one record type in each kind of state.

import { EndOfInput, t, Tumbling, type Schema, type Stream } from "tidemill";
import { END, joined, type Options } from "./shared.js";

interface Version<T> {
  type: Schema<T>;
  of: (number: number) => NoInfer<T>;
  show: (item: NoInfer<T>) => string;
}

export function upgrade(given: Stream<number>, { change }: Options): void {
  const has = (name: string): boolean => change.includes(name);
  const numbers = has("added") ? given.map((number) => number).rebalance() : given;

  function named<T>(stream: Stream<T>, id: string): Stream<T> {
    return has("no-ids") ? stream.name(has("renamed") && id === "keep" ? "hoard" : id) : stream.id(id);
  }

  function count(id: string): void {
    const counts = numbers
      .keyBy((number) => number % 3, { type: t.int() })
      .window(EndOfInput)
      .count();
    named(counts, id)
      .map((it) => `${id} ${it.key} ${it.value}`)
      .print();
  }

  function keep<T extends { key: number }>({ type, of, show }: Version<T>): void {
    const items = numbers
      .map(of)
      .typed(type)
      .keyBy((item) => item.key, { type: t.int() });
    const kept = items.process<string>((states) => {
      // Declared first, so that the others' numbers change without it.
      const byTime = has("no-map") ? undefined : states.map("by-time", { key: t.int(), type });
      const [first, all] = [states.value("first", { type }), states.list("all", { type })];
      return {
        onRecord(item, ctx) {
          all.push(item);
          byTime?.set(ctx.timestamp, item);
          first.update((held) => held ?? item);
          ctx.setTimer(END);
        },
        onTimer(_, { key, emit }) {
          emit(`value ${key} ${show(first.get()!)}`);
          emit(`list ${key} ${joined([...all].map(show))}`);
          if (byTime) emit(`map ${key} ${joined([...byTime].map(([time, item]) => `${time}=${show(item)}`))}`);
        },
      };
    });
    named(kept, "keep").print();

    const windows = items.window(Tumbling.of(has("window") ? 50 : 40));
    const earliest = windows.reduce((earlier) => earlier);
    named(earliest, "earliest")
      .map((it) => `aggregate ${it.key} ${show(it.value)}`)
      .print();
    const rows = windows.process<string>((key, _, all, ctx) => ctx.emit(`rows ${key} ${joined([...all].map(show))}`));
    named(rows, "rows").print();
  }

  if (has("text-key")) numbers.keyBy(String, { type: t.string() }).window(EndOfInput).count().id("count");
  else if (!has("no-count")) count("count");
  if (has("new-count")) count("new-count");

  const key = t.int();
  if (has("fields")) {
    keep({
      type: t.record({ key, extra: t.int().default(7), name: t.string().alias("label"), size: t.bigint() }),
      of: (n) => ({ key: n % 3, extra: 1, name: `new${n}`, size: BigInt(n) << 32n }),
      // Fails unless an old size has become a bigint.
      show: (item) => `${item.size + 0n}:${item.name}:${item.extra}`,
    });
  } else if (has("retyped")) {
    keep({
      type: t.record({ key, size: t.string() }),
      of: (n) => ({ key: n % 3, size: `${n}` }),
      show: (it) => it.size,
    });
  } else if (has("unaliased")) {
    keep({
      type: t.record({ key, name: t.string() }),
      of: (n) => ({ key: n % 3, name: `${n}` }),
      show: (it) => it.name,
    });
  } else {
    keep({
      type: t.record({ key, size: t.int(), label: t.string(), gone: t.bool() }),
      of: (n) => ({ key: n % 3, size: n, label: `old${n}`, gone: true }),
      show: (item) => `${item.size}:${item.label}`,
    });
  }
}
