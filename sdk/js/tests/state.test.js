import assert from "node:assert/strict";
import { test } from "node:test";

import { scenario, sorted } from "./support.js";

test("values, lists and maps belong to their key, and are read in order across pages", async () => {
  const expected = (key) => ({
    fresh: [null, [], []],
    taken: [2, null],
    listInOrder: 3000,
    mapInOrder: 2999,
    ranges: [[-1, 0, 2], [3, 2, 0], []],
    read: [`${key}1000`, null, true, false],
    cleared: [[], []],
  });
  assert.deepEqual((await scenario("collections")).out, [expected("a"), expected("b")]);
});

test("state expires exactly when the watermark reaches its TTL", async () => {
  assert.deepEqual((await scenario("eventTtl")).out, [
    [0, null, [], 0, false],
    [100, 0, [0], 1, true],
    [201, null, [], 0, false],
  ]);
});

test("timers fire and state expires in processing time", async () => {
  assert.deepEqual((await scenario("processingTime")).out, [
    ["set", "kept"],
    ["processing", "k", true, false],
    ["look", null],
  ]);
});

for (const name of ["rulesToEnd", "rulesToReady"]) {
  test(`keyed records wait for broadcast state: ${name}`, async () => {
    const { out } = await scenario(name, { parallelism: 2 });
    assert.deepEqual(sorted(out), [
      ["a", 1, 2],
      ["b", null, 2],
      ["c", 3, 2],
    ]);
  });
}
