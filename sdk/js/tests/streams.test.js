import assert from "node:assert/strict";
import { test } from "node:test";

import { jobs, scenario, sorted, succeeds } from "./support.js";

test("functions without keys, side outputs and connect", async () => {
  const { out, stdout } = await scenario("simple");
  assert.deepEqual(sorted(out), ["even 10", "even 2", "even 20", "even 30", "even 4", "odd 1", "odd 3"]);
  assert.equal(stdout, "each 10\neach 2\neach 20\neach 30\neach 4\n");
});

test("each partitioning sends records where it says", async () => {
  const { out } = await scenario("partitions", { parallelism: 2 });
  const subtasks = (name) =>
    out
      .filter((row) => row[0] === name)
      .map((row) => `${row[2]}/${row[3]}`)
      .sort()
      .join(" ");
  assert.equal(subtasks("broadcast"), "0/2 0/2 0/2 0/2 1/2 1/2 1/2 1/2");
  assert.equal(subtasks("global"), "0/2 0/2 0/2 0/2");
  assert.equal(subtasks("forward"), "0/1 0/1 0/1 0/1");
  assert.equal(subtasks("rebalance"), "0/2 0/2 1/2 1/2");
  assert.equal(subtasks("rescale"), "0/2 0/2 1/2 1/2");
});

test("settings reach the plan", () => {
  const { stdout } = succeeds(["plan", jobs, "--scenario", "settings"]);
  for (const expected of [/first/, /second/, /apart/]) assert.match(stdout, expected);
  assert.doesNotMatch(stdout, /unused|one.*two|two.*three|from-iter.*print/);
});

test("a source written in the job keeps its splits' positions across waits", async () => {
  const { out } = await scenario("splits", { parallelism: 2 });
  assert.deepEqual(sorted(out), ["a0", "a1", "a2", "b0", "b1", "b2", "c0", "c1", "c2"]);
});

test("a function is told of the end, the last checkpoint and its commit", async () => {
  const { out, stdout } = await scenario("lifecycle");
  assert.deepEqual(out, [{ pending: [10, 20], length: 2, watermark: 19, timestamp: 20 }]);
  assert.match(stdout, /^checkpoint (\d+)\ncommit \1\n$/);
});

test("reduce may change its result in place, even in overlapping windows", async () => {
  const expected = [
    ...[1, 3, 14].map((sum) => ["running", sum]),
    ...[
      ["sliding", -10, 10, 3],
      ["sliding", 0, 20, 14],
      ["sliding", 10, 30, 11],
    ],
    ...[
      ["session", 1, 7, 3],
      ["session", 11, 16, 11],
    ],
  ];
  assert.deepEqual(sorted((await scenario("reduces")).out), sorted(expected));
});

test("the combiner changes no count and no late row", async () => {
  let seed = 7;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const rows = Array.from({ length: 3000 }, (_, n) => ({
    key: `k${random(4)}`,
    at: Math.floor(n / 5) - 300 - random(45),
  }));
  const counts = new Map();
  const late = [];
  let highest = -Infinity;
  for (const row of rows) {
    const start = Math.floor((row.at - 3) / 10) * 10 + 3;
    const id = `${row.key} ${start}`;
    if (start + 9 <= highest - 21) late.push(row);
    else counts.set(id, [row.key, start, (counts.get(id)?.[2] ?? 0) + 1]);
    highest = Math.max(highest, row.at);
  }
  assert.ok(late.length > 100);
  for (const size of [7, 1024]) {
    const config = { "execution.batch-size": size };
    const { out, records } = await scenario("combined", {
      inputs: { in: rows },
      capture: ["late"],
      parallelism: 2,
      config,
    });
    assert.deepEqual(sorted(out), sorted([...counts.values()]));
    assert.deepEqual(sorted(records("late")), sorted(late));
  }
});

test("a window's rows come in pages, and its function has side outputs", async () => {
  assert.deepEqual(sorted((await scenario("manyRows")).out), [0, 15_000 ** 2]);
});

test("each side of a join has its own late rows", async () => {
  assert.deepEqual(sorted((await scenario("lateJoin")).out), ["left 1", "pair 5 5", "pair 500 500", "right 1"]);
});

test("a timestamp too far ahead does not move the watermark", async () => {
  assert.deepEqual((await scenario("ahead")).out, ["-Infinity", "9", "9"]);
});
