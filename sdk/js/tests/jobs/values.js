import { Count, EndOfInput, Files, Print, SideOutput, t } from "tidemill";

/** Shows a value's JavaScript types, which a sink's JSON would hide. */
function show(value) {
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Date) return `Date(${value.getTime()})`;
  if (Symbol.iterator in value) return `${value.constructor.name}(${Array.from(value, show).join()})`;
  return `{${Object.entries(value).map(([name, member]) => `${name}:${show(member)}`)}}`;
}

const Everything = t.record({
  yes: t.bool(),
  small: t.int(),
  large: t.bigint(),
  unsigned: t.bigint({ signed: false }),
  real: t.float(),
  price: t.decimal(),
  text: t.string(),
  raw: t.bytes(),
  at: t.timestamp(),
  day: t.date(),
  colour: t.enum("red", "green"),
  free: t.any(),
  maybe: t.list(t.record({ n: t.int().optional() })).optional(),
  counts: t.map(t.list(t.string())),
  pair: t.tuple(t.string(), t.float()),
  tags: t.list(t.string()).default(["none"]),
  renamed: t.int().alias("former"),
});

/** Passes each record through a shuffle, a list, a map and a window's rows. */
function throughEverything(stream, type) {
  const stored = stream
    .keyBy(() => 0)
    .process((states) => {
      const [list, map] = [states.list("list", { type }), states.map("map", { type })];
      return {
        *onRecord(record) {
          list.clear();
          list.push(record);
          map.set("only", [...list][0]);
          yield map.get("only");
        },
      };
    });
  return (type ? stored.typed(type) : stored)
    .keyBy(() => 0)
    .window(Count.of(1))
    .process((_key, _window, rows) => rows.take(1));
}

export function typed(env, input) {
  const records = throughEverything(env.read(Files.jsonLines(input, Everything)).id("in"), Everything);
  records.write(Print.jsonLines()).id("plain");
  return records.map(show);
}

const ODD = [
  { at: new Date(-1), invalid: new Date(NaN), big: -(2n ** 70n), none: undefined, nothing: null },
  [NaN, Infinity, -Infinity, 1e300, 0.1, true],
  new Map([[{ a: 1 }, new Set([1n, "x"])]]),
  new Uint8Array([0, 255, 7]),
  { $: "date", value: 5, nested: { $: 0, partial: 1 }, constructor: "x" },
  JSON.parse('{"__proto__": {"a": 1}}'),
  'zürich 😀 \0 \ud800 "\n, {"$":',
  5n,
  null,
];

export function untyped(env) {
  let index = 0;
  return throughEverything(env.fromIter(ODD)).map((value) => [show(value), show(ODD[index++])]);
}

export function written(env) {
  class Money {
    toJSON = () => "$5";
  }
  class Point {
    x = 2n ** 64n;
  }
  const record = { at: new Date(1500), map: new Map([[1, new Set([NaN])]]), gone: undefined, money: new Money() };
  return env.fromIter([{ ...record, point: new Point(), constructor: 1 }]);
}

export function keys(env, input) {
  return env
    .read(Files.jsonLines(input))
    .id("in")
    .keyBy((record) => record.key)
    .window(EndOfInput)
    .count()
    .map(({ key, value }) => ({ key, value }));
}

export function keyOrder(env, input) {
  return env
    .read(Files.jsonLines(input))
    .id("in")
    .keyBy(() => null)
    .process((states) => {
      const seen = states.map("seen");
      return {
        *onRecord({ key, hex, last }) {
          seen.set(key, hex);
          if (last) for (const entry of seen) yield { key: entry[0], hex: entry[1] };
        },
      };
    });
}

export function typedKeys(env) {
  const type = t.record({ id: t.bigint(), at: t.timestamp(), raw: t.bytes().optional() });
  const [at, raw] = [new Date(5), new Uint8Array([0, 1])];
  return env
    .fromIter([
      { id: 1n, at, raw },
      { raw, at, id: 1n },
      { id: 2n ** 62n, at },
    ])
    .keyBy((record) => record, { type })
    .window(EndOfInput)
    .count()
    .map(({ key, start, end, value }) => show([key, start, end, value]));
}

export function deadLetters(env, input) {
  const bad = new SideOutput("bad");
  const Order = t.record({ id: t.int(), amount: t.float().refine((amount) => amount > 0, "it must be positive") });
  const orders = env.read(Files.csv(input, Order, { deadLettersTo: bad }));
  orders.sideOutput(bad).write(Print.jsonLines()).id("bad");
  return orders;
}

const [loadedAt, drawnOnLoad] = [Date.now(), Math.random()];

export function ordinary(env) {
  return env
    .fromIter([0])
    .broadcast()
    .process((_, ctx) => {
      console.log("logged", { subtask: ctx.subtask });
      console.error("warned");
      ctx.emit({
        random: [drawnOnLoad, Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(2)).join()],
        times: [loadedAt, Date.now(), ctx.processingTime],
        parsed: new Date("2013-01-31T09:00:00+01:00"),
        matched: /(?<word>\p{L}+)/u.exec("12 żółw").groups.word,
        host: new URL("https://example.com/a?b=1").searchParams.get("b"),
        text: new TextDecoder().decode(new TextEncoder().encode("é")),
        json: JSON.stringify({ at: new Date(0) }),
      });
    });
}
