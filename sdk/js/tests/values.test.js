import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { folderOf, root, scenario, sorted } from "./support.js";

test("every type survives a source, shuffles, state, stored rows and a sink", async () => {
  const record = {
    yes: true,
    small: -(2 ** 53) + 1,
    large: -(2n ** 63n),
    unsigned: 2n ** 64n - 1n,
    real: 0.1,
    price: "12.50",
    text: "\ufeffé\0,",
    raw: "AP8=",
    at: "1969-12-31T23:59:59.999Z",
    day: "2013-01-31",
    colour: "green",
    free: { id: 2n ** 53n + 1n, list: [1.5, "9007199254740993"] },
    maybe: [{ n: 2 ** 40 }, { n: null }],
    counts: { $: ["a"], b: [] },
    pair: ["p", 2],
  };
  const other = { ...record, small: -1, text: "", at: "2200-01-01T00:00:00Z", maybe: null, free: null, tags: [] };
  const inputs = {
    in: [
      { ...record, former: 7 },
      { ...other, renamed: 8 },
    ],
  };
  const { out, records } = await scenario("typed", { inputs, capture: ["plain"] });
  assert.deepEqual(records("plain"), [
    { ...record, tags: ["none"], renamed: 7 },
    { ...other, renamed: 8 },
  ]);
  assert.equal(
    out[0],
    "{yes:true,small:-9007199254740991,large:-9223372036854775808n,unsigned:18446744073709551615n,real:0.1," +
      'price:"12.50",text:"\ufeffé\\u0000,",raw:Uint8Array(0,255),at:Date(-1),day:"2013-01-31",colour:"green",' +
      'free:{id:9007199254740993n,list:Array(1.5,"9007199254740993")},maybe:Array({n:1099511627776},{n:null}),' +
      'counts:Map(Array("$",Array("a")),Array("b",Array())),pair:Array("p",2),tags:Array("none"),renamed:7}',
  );
});

test("values without a schema come back as the same types", async () => {
  const { out } = await scenario("untyped");
  assert.equal(out.length, 9);
  for (const [after, before] of out) assert.equal(after, before);
});

test("a sink gets plain JSON", async () => {
  const { out } = await scenario("written");
  const expected = { at: "1970-01-01T00:00:01.500Z", map: { 1: [null] }, gone: null, money: "$5" };
  assert.deepEqual(out, [{ ...expected, point: { x: 2n ** 64n }, constructor: 1 }]);
});

const fixtures = JSON.parse(
  readFileSync(join(root, "tests/fixtures/keys.json"), "utf8").replace(/(-?\d{16,}),/g, '"$1n",'),
  (_, value) => (/^-?\d+n$/.test(value) ? BigInt(value.slice(0, -1)) : value),
);

test("keys come back as they were, and equal ones meet", async () => {
  const { out } = await scenario("keys", { inputs: { in: [...fixtures, ...fixtures] }, parallelism: 2 });
  assert.deepEqual(new Set(out), new Set(fixtures.map(({ key }) => ({ key, value: 2 }))));
});

test("a map state is in the order of its keys' bytes", async () => {
  const { out } = await scenario("keyOrder", { inputs: { in: [...fixtures, { ...fixtures[0], last: true }] } });
  assert.deepEqual(
    out,
    fixtures.toSorted((a, b) => (a.hex < b.hex ? -1 : 1)),
  );
});

test("a key with a schema keeps its types, whatever the order of its fields", async () => {
  assert.deepEqual(sorted((await scenario("typedKeys")).out), [
    "Array({id:1n,at:Date(5),raw:Uint8Array(0,1)},-Infinity,Infinity,2)",
    "Array({id:4611686018427387904n,at:Date(5),raw:null},-Infinity,Infinity,1)",
  ]);
});

test("records that the host or a refinement refuses become dead letters", async () => {
  const input = join(folderOf({ "orders.csv": "id,amount\n1,5\n2,-1\nx,3\n4,2\n" }), "orders.csv");
  const { out, records } = await scenario("deadLetters", { args: ["--input", input], capture: ["bad"] });
  assert.deepEqual(out, [
    { id: 1, amount: 5 },
    { id: 4, amount: 2 },
  ]);
  const [refined, unparsed] = records("bad").toSorted((a, b) => a.line - b.line);
  assert.deepEqual(refined, { source: input, line: 3, field: "amount", error: "it must be positive", raw: "2,-1", message: null });
  assert.deepEqual([unparsed.line, unparsed.field], [4, "id"]);
});

test("ordinary code works, and nothing is frozen at build time", async () => {
  const started = Date.now();
  const runs = [await scenario("ordinary", { parallelism: 2 }), await scenario("ordinary", { parallelism: 2 })];
  const outs = runs.flatMap(({ out }) => out);
  assert.equal(new Set(outs.flatMap(({ random }) => random)).size, 16);
  for (const time of outs.flatMap(({ times }) => times)) assert.ok(time >= started && time <= Date.now(), `${time}`);
  const { parsed, matched, host, text, json } = outs[0];
  assert.deepEqual([parsed, matched, host, text], ["2013-01-31T08:00:00Z", "żółw", "1", "é"]);
  assert.equal(json, '{"at":"1970-01-01T00:00:00.000Z"}');
  assert.match(runs[0].stdout, /^logged \{ subtask: 1 \}$/m);
  assert.match(runs[0].stderr, /^warned$/m);
});
