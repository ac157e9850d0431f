// Jobs for the tests of lookups and of PostgreSQL: the same as in ../src, where they are described.

import { Files, Http, job, Postgres, SideOutput, t, Tumbling, Watermarks } from "tidemill";
import type { Failure, Infer, Lookup, Stream } from "tidemill";

const Row = t.record({ at: t.int(), text: t.string() });
const Thing = t.record({ name: t.string(), size: t.int().refine((size) => size >= 0, "a size cannot be negative") });
const Item = t.record({
  id: t.int(),
  name: t.string(),
  note: t.string().optional(),
  price: t.decimal(),
  seen: t.timestamp(),
  ratio: t.float(),
  sold: t.bool(),
  tags: t.list(t.string()),
  place: t.record({ city: t.string(), floors: t.list(t.int()) }),
  blob: t.bytes().default(new Uint8Array()),
});

type Outcome = [number, string];
const LATE = new SideOutput<Outcome>("late");

const args = {
  scenario: t.enum("enrich", "strict", "echo", "store", "fetch", "names"),
  url: t.string(),
  input: t.string(),
  output: t.string().optional(),
  rate: t.float().optional(),
  concurrency: t.int().default(8),
  unordered: t.bool().default(false),
  timeout: t.int().default(120_000),
  attempts: t.int().default(3),
  cache: t.int().optional(),
  entries: t.int().default(1_000),
  sql: t.string().default(""),
  skip: t.bool().default(false),
};

export default job({ args }, (env, { scenario, url, input, output, rate, sql, timeout, ...given }) => {
  const retry = { attempts: given.attempts, backoff: 10, maxBackoff: 1_000 };
  const cache = given.cache === null ? undefined : { ttl: given.cache, maxEntries: given.entries };
  const options = { concurrency: given.concurrency, ordered: !given.unordered, timeout, retry, cache };
  const database = url.includes(":") ? Postgres.url(url) : Postgres.connection(url);

  const rows = (): Stream<Infer<typeof Row>> =>
    env
      .read(Files.jsonLines(input, Row, { rate }))
      .id("input")
      .parallelism(1)
      .eventTime((row) => row.at, Watermarks.lag(0));
  const items = (): Stream<Infer<typeof Item>> =>
    env
      .read(Files.jsonLines(input, Item))
      .id("input")
      .parallelism(1)
      .map((item): Infer<typeof Item> => ({ ...item, blob: new TextEncoder().encode(item.name) }))
      .typed(Item);

  function outcomes<In extends { at: number } | { id: number }, Asked, Answer>(
    stream: Stream<In>,
    service: Lookup<Asked, Answer>,
    request: (record: In) => Asked | null,
    show: (answer: Answer, record: In) => string,
  ): Stream<Outcome> {
    const numberOf = (record: { at: number } | { id: number }): number => ("at" in record ? record.at : record.id);
    const onFailure = (record: In, { kind, code, message }: Failure): Outcome => {
      console.error(message);
      return [numberOf(record), `${kind}:${code ?? ""}`];
    };
    return stream.lookup(service, {
      request,
      combine: (record, answer): Outcome => [numberOf(record), answer === null ? "nothing" : show(answer, record)],
      onFailure: scenario === "strict" ? undefined : onFailure,
    });
  }

  function write<Words extends unknown[]>(words: Stream<Words>, folder: string): void {
    const lines = words.map((it) => it.join(" "));
    if (output !== null) lines.write(Files.text(`${output}/${folder}`)).id(folder);
    else if (folder === "rows") lines.print();
  }

  if (scenario === "store") {
    items().write(database.upsert(sql, { key: ["id"], batchRows: 100, retry, timeout, skipBadRecords: given.skip }));
  } else if (scenario === "echo") {
    const echoes = outcomes(
      rows(),
      Http.raw(url, options),
      ({ text }) => ({ path: [text], query: { q: text }, headers: { "x-text": text }, json: text }),
      ({ status, headers, body }) => `${status} ${headers.get("x-twice")} ${body.length}`,
    );
    write(echoes, "rows");
  } else if (scenario === "fetch") {
    const verdicts = outcomes(
      items(),
      database.query(sql, Item, options),
      (it) => [it.name, it.seen, it.tags, it.place, it.blob, it.note],
      (row, item) => (JSON.stringify(row) === JSON.stringify(item) ? "same" : JSON.stringify(row)),
    );
    write(verdicts, "rows");
  } else if (scenario === "names") {
    const names = outcomes(
      rows(),
      database.query(sql, t.list(t.string()), options),
      (row) => [row.text],
      (names) => `[${names.join()}]`,
    );
    write(names, "rows");
  } else {
    const found = outcomes(
      rows(),
      Http.json(url, Thing, options),
      ({ text }) => (text === "skip" ? null : { path: [text] }),
      ({ name, size }) => `${name}:${size}`,
    );
    const counts = found
      .keyBy((it) => it[1])
      .window(Tumbling.of(100), { lateTo: LATE })
      .count()
      .id("windows");
    write(
      counts.map((it) => [it.start, it.key, it.value]),
      "counts",
    );
    write(counts.sideOutput(LATE), "late");
    write(found, "rows");
  }
});
