// Saving and restoring, step by step: the SDK's runtime runs in Node, and the test plays the host.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { buildSync } from "esbuild";

import { root } from "./support.js";

// The engine has these, and Node 20 does not.
Uint8Array.fromBase64 ??= (text) => new Uint8Array(Buffer.from(text, "base64"));
Uint8Array.prototype.toBase64 ??= function () {
  return Buffer.from(this).toString("base64");
};

const contents = ["index", "api/job", "runtime/task", "codec/bytes", "codec/keys"].map(
  (name) => `export * from "./${name}.ts";`,
);
const stdin = { contents: contents.join("\n"), resolveDir: join(root, "sdk/js/src") };
const [bundle] = buildSync({ stdin, bundle: true, format: "esm", write: false }).outputFiles;
const sdk = await import(`data:text/javascript;base64,${Buffer.from(bundle.text).toString("base64")}`);
const { Columns, EndOfInput, t, Ttl } = sdk;

const STEP = { watermark: 0, record: 1, fire: 3, load: 9, save: 10, sweep: 11, restore: 14, checkpoint: 15 };
const REPORT = { 6: "value", 7: "release", 12: "state" };
const MIN = -(2n ** 63n);

function blobs(texts) {
  let end = 0;
  return [Uint32Array.from(texts, (text) => (end += Buffer.byteLength(text))), Buffer.from(texts.join(""))];
}

/** Opens the job's last operator as a task. Returns a function that runs steps, and gives what came back. */
function open(declare) {
  const [job] = sdk.jobsOf(
    sdk.job((env) => void declare(env.fromIter([])).print()),
    [],
  );
  const operator = job.nodes.length - 2;
  let emitted, reported;
  const host = {
    emit: (_, frame) => emitted.push(...new Columns(frame).strings(0).map((text) => JSON.parse(text))),
    report(frame) {
      const columns = new Columns(frame);
      const [ports, cells, times, values] = [
        columns.u8(1),
        columns.u32(2),
        columns.view(3, BigInt64Array),
        columns.strings(6),
      ];
      columns
        .u8(0)
        .forEach((op, i) =>
          reported.push({ op: REPORT[op], port: ports[i], cell: cells[i], time: times[i], saved: values[i] }),
        );
    },
    fail(_, error) {
      throw error;
    },
  };
  const outputs = [{ operator: operator + 1, input: 0 }];
  const task = new sdk.Task(
    job,
    { subtask: 0, parallelism: 1, operators: [operator], outputs, "batch-records": 2 },
    host,
  );
  return (...steps) => {
    [emitted, reported] = [[], []];
    const column = (type, pick) => type.from(steps, pick);
    const frame = sdk.writeFrame([
      BigInt64Array.of(0n, MIN, -1n),
      new Uint8Array(),
      column(Uint8Array, ({ op }) => STEP[op]),
      column(Uint8Array, ({ port = 0 }) => port),
      column(Uint32Array, ({ cell = 0 }) => cell),
      column(Uint32Array, (_, index) => index),
      column(Uint32Array, () => 0),
      column(BigInt64Array, ({ time = MIN }) => time),
      ...blobs(steps.map(({ record = null }) => `${JSON.stringify(record)},`)),
      ...blobs(["\x02k\0"]),
      ...blobs(steps.map(({ saved = "null" }) => saved)),
      BigInt64Array.of(0n, 10n),
    ]);
    task.process(frame);
    return { emitted, reported };
  };
}

/** A keyed function that passes its value state and each record to `act`. */
const withValue = (options, act) =>
  open((stream) =>
    stream.keyBy(String).process((states) => {
      const state = states.value("value", options);
      return { onRecord: (record) => void act(state, record) };
    }),
  );

function saveAndLoad(value, before, after) {
  const { reported } = withValue(before, (state) => state.set(value))({ op: "record" }, { op: "save" });
  let loaded;
  withValue(after, (state) => (loaded = state.get()))(
    { ...reported[0], op: "load", cell: 5 },
    { op: "record", cell: 5 },
  );
  return loaded;
}

test("keys have the bytes of the shared fixtures", () => {
  const text = readFileSync(join(root, "tests/fixtures/keys.json"), "utf8").replace(
    /(-?\d{16,}),/g,
    '{"digits": "$1"},',
  );
  const fixtures = JSON.parse(text, (_, value) => (value?.digits ? BigInt(value.digits) : value));
  const hexOf = (key) => Buffer.from(sdk.encodeKey(key), "latin1").toString("hex");
  for (const { key, hex } of fixtures) assert.equal(hexOf(key), hex);
  for (let bits = 0; bits < 53; bits++) {
    for (const n of [2 ** bits, 2 ** bits - 1, -(2 ** bits), 1 - 2 ** bits]) assert.equal(hexOf(n), hexOf(BigInt(n)));
  }
});

test("a saved value comes back with the same types", () => {
  const value = { at: new Date(5), big: 2n ** 63n, map: new Map([[1, new Set("é")]]), raw: Uint8Array.of(1), nan: NaN };
  assert.deepEqual(saveAndLoad(value, {}, {}), value);
  const type = t.record({ at: t.timestamp(), big: t.bigint(), map: t.any(), raw: t.bytes(), nan: t.float() });
  assert.deepEqual(saveAndLoad(value, { type }, { type }), value);
});

test("a saved value survives added, removed, renamed and widened fields", () => {
  const before = t.record({ kept: t.int(), dropped: t.string(), old: t.string(), narrow: t.int() });
  const after = t.record({
    added: t.list(t.int()).default([1]),
    constructor: t.string().optional(),
    renamed: t.string().alias("old"),
    narrow: t.bigint(),
    kept: t.int().optional(),
  });
  const loaded = saveAndLoad({ kept: 1, dropped: "x", old: "y", narrow: 2 }, { type: before }, { type: after });
  assert.deepEqual(loaded, { added: [1], constructor: null, renamed: "y", narrow: 2n, kept: 1 });
});

test("a saved value that lacks a required field is refused by name", () => {
  const [before, after] = [{ type: t.record({ a: t.int() }) }, { type: t.record({ a: t.int(), b: t.int() }) }];
  assert.throws(() => saveAndLoad({ a: 1 }, before, after), /the stored field b should be a whole number/);
});

test("an evicted cell is empty but not released, and an emptied one is released once", () => {
  const run = withValue({}, (state, record) => (record === null ? state.clear() : state.set(record)));
  assert.deepEqual(
    run({ op: "record", record: "a" }, { op: "save", port: 1 }).reported.map(({ op }) => op),
    ["value"],
  );
  assert.deepEqual(run({ op: "save" }).reported, []);
  const { reported } = run(
    { op: "record", cell: 1 },
    { op: "record", cell: 1 },
    { op: "record", cell: 2, record: "b" },
  );
  assert.deepEqual(
    reported.map(({ op, cell }) => [op, cell]),
    [["release", 1]],
  );
});

test("a value keeps its time of writing across a save, and is swept when it expires", () => {
  const start = () => withValue({ ttl: Ttl.eventTime(100) }, (state, record) => state.set(record));
  const [saved] = start()({ op: "record", record: "a", time: 7n }, { op: "save" }).reported;
  assert.equal(saved.time, 7n);
  const run = start();
  assert.deepEqual(run({ ...saved, op: "load" }, { op: "watermark", time: 106n }, { op: "sweep" }).reported, []);
  assert.deepEqual(
    run({ op: "watermark", time: 107n }, { op: "sweep" }).reported.map(({ op }) => op),
    ["release"],
  );
});

test("an aggregate goes on from where it was saved", () => {
  const start = () => open((stream) => stream.keyBy(String).window(EndOfInput).count());
  const [saved] = start()({ op: "record" }, { op: "record" }, { op: "save" }).reported;
  const { emitted } = start()({ ...saved, op: "load" }, { op: "record" }, { op: "fire", port: 1 });
  assert.deepEqual(emitted, [{ key: "k", start: 0, end: 10, value: 3 }]);
});

test("operator state is saved after onCheckpoint, and restored", () => {
  const start = () =>
    open((stream) =>
      stream.apply((states) => {
        const seen = states.list("seen");
        return { onRecord: (_, ctx) => ctx.emit([...seen].map(Number)), onCheckpoint: (id) => seen.push(new Date(id)) };
      }),
    );
  const run = start();
  run({ op: "checkpoint", time: 1n });
  const restores = run({ op: "checkpoint", time: 2n }).reported.map((entry) => ({ ...entry, op: "restore" }));
  assert.deepEqual(start()(...restores, { op: "record" }).emitted, [[1, 2]]);
});

test("broadcast state is saved as pairs, and restored", () => {
  const start = () =>
    open((stream) =>
      stream
        .keyBy(String)
        .connectBroadcast(stream)
        .process((states) => {
          states.value("first");
          const rules = states.broadcast("rules", { type: t.record({ limit: t.int() }) });
          return {
            onBroadcast: (key) => rules.set(key, { limit: 3 }),
            onRecord: (key, ctx) => ctx.emit(rules.get(key)),
          };
        }),
    );
  const { reported } = start()({ op: "record", port: 1, record: "a" }, { op: "checkpoint", time: 1n });
  assert.deepEqual(reported, [{ op: "state", port: 1, cell: 1, time: MIN, saved: '["a",{"limit":3}]' }]);
  assert.deepEqual(start()({ ...reported[0], op: "restore" }, { op: "record", record: "a" }).emitted, [{ limit: 3 }]);
});
