// Runs one conformance scenario: a small job whose every output line can be compared with Apache Flink's.

import { Count, Files, job, Print, Session, Sliding, t, Tumbling, Watermarks } from "tidemill";
import type { Args, Assigner, Joined, KeyedStream, Stream } from "tidemill";

import { asOf, running, timeout } from "./functions.js";
import { Row } from "./row.js";
import { byCount, inTime, secondStage } from "./windows.js";

const args = {
  input: t.string().help("A CSV file, or a folder of them"),
  output: t.string().optional().help("A folder for the lines. Without it, they are printed"),
  rate: t.float().optional().help("The most rows to read a second"),
  scenario: t.enum(
    ...(["tumbling", "sliding", "session", "count", "running", "timeout", "two-stage"] as const),
    ...(["interval-join", "window-join", "co-process"] as const),
  ),
  windows: t.enum("aggregate", "any-order", "rows").default("aggregate").help("How windows hold their rows"),
  lag: t.bigint().default(0n),
  size: t.bigint().optional(),
  size2: t.bigint().optional(),
  slide: t.bigint().optional(),
  offset: t.bigint().default(0n),
  gap: t.bigint().optional(),
  lateness: t.bigint().default(0n),
  timeout: t
    .bigint()
    .refine((duration) => duration > 0n, "it must be positive")
    .optional(),
  repeat: t.int().default(0),
  lower: t.bigint().optional(),
  upper: t.bigint().optional(),
};

const description = "Runs a conformance scenario over rows of stream,key,ts,value. Durations are milliseconds";

export default job({ description, args }, (env, given) => {
  const rows = env
    .read(Files.csv(given.input, Row, { rate: given.rate }))
    .id("rows")
    .parallelism(1)
    .eventTime((row) => row.ts, Watermarks.lag(given.lag))
    .id("row-time")
    .parallelism(1);
  scenario(rows, given)
    .write(given.output === null ? Print.text() : Files.text(given.output))
    .id("lines");
});

function scenario(rows: Stream<Row>, given: Args<typeof args>): Stream<string> {
  const { offset, lateness, windows: form } = given;
  const need = (name: "size" | "size2" | "slide" | "gap" | "timeout" | "lower" | "upper"): bigint => {
    const value = given[name];
    if (value === null) throw new Error(`this scenario needs --${name}`);
    return value;
  };
  const keyed = byKey(rows);
  const side = (stream: Row["stream"]): KeyedStream<string, Row> =>
    byKey(rows.filter((row) => row.stream === stream).parallelism(1));
  const windowLines = (assigner: Assigner): Stream<string> => inTime(keyed, assigner, lateness, form).lines;

  switch (given.scenario) {
    case "tumbling":
      return windowLines(Tumbling.of(need("size"), { offset }));
    case "sliding":
      return windowLines(Sliding.of(need("size"), need("slide"), { offset }));
    case "session":
      return windowLines(Session.withGap(need("gap")));
    case "count":
      return byCount(keyed, Count.of(need("size"), { slide: given.slide ?? need("size") }), form);
    case "two-stage": {
      const { firings, lines } = inTime(keyed, Tumbling.of(need("size")), 0n, form);
      return lines.union(secondStage(firings, need("size2"), form));
    }
    case "running":
      return keyed.process(running).id("running");
    case "timeout":
      return keyed.process((states) => timeout(states, need("timeout"), given.repeat)).id("timeout");
    case "interval-join":
      return joinLines(side("a").intervalJoin(side("b"), { lower: need("lower"), upper: need("upper") }));
    case "window-join":
      return joinLines(side("a").windowJoin(side("b"), Tumbling.of(need("size"))));
    case "co-process":
      return side("a").connect(side("b")).process(asOf).id("as-of");
  }
}

function byKey(rows: Stream<Row>): KeyedStream<string, Row> {
  return rows.keyBy((row) => row.key);
}

function joinLines(joined: Joined<Row, Row>): Stream<string> {
  return joined
    .map((a, b) => `join,${a.key},${a.ts},${a.value},${b.ts},${b.value}`)
    .id("join")
    .process<string>((pair, ctx) => ctx.emit(`${pair},${ctx.exactTimestamp}`));
}
