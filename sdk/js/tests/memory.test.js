import assert from "node:assert/strict";
import { test } from "node:test";

import { scenario } from "./support.js";

const slotOf = (size) => ({ config: { "taskmanager.memory.managed.size": size, "taskmanager.numberOfTaskSlots": 1 } });

test("ten million records pass between two instances in a small slot", async () => {
  assert.deepEqual((await scenario("tenMillion", slotOf("128mb"))).out, [10_000_000]);
});

test("what one call emits is not kept until it returns", async () => {
  assert.deepEqual((await scenario("oneLargeCall", slotOf("256mb"))).out, [4000]);
});

test("what is read from state is not kept", async () => {
  assert.deepEqual((await scenario("manyReads", slotOf("192mb"))).out, [2e8, 2e8]);
});

test("the slot is the only limit on the heap", async () => {
  assert.deepEqual((await scenario("largeHeap")).out, [2_000_000]);
});

test("a job over its budget names the operator and the limit", () =>
  assert.rejects(scenario("hog", slotOf("96mb")), /hoarder.*96 MiB/s));
