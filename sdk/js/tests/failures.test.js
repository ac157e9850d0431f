import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { fails, folderOf, jobs, scenario, tidemill } from "./support.js";

const source = readFileSync(join(jobs, "failures.ts"), "utf8").split("\n");
const lineOf = (comment) => source.findIndex((line) => line.endsWith(`// ${comment}`)) + 1;
const failure = (name, ...args) => fails(["run", "-p", "1", jobs, "--scenario", name, ...args]);

test("an exception names its operator and the user's lines, and cannot be caught upstream", () => {
  const { status, stdout, stderr } = tidemill(["run", "-p", "1", jobs, "--scenario", "throwsInChain"]);
  assert.equal(status, 1);
  assert.match(stderr, /checker.*RangeError: order 2 is bad/s);
  assert.match(
    stderr,
    new RegExp(`at check \\(failures.ts:${lineOf("thrown")}\\)\\n\\s+at failures.ts:${lineOf("called")}\\n`),
  );
  assert.match(stderr, /caused by: Error: the cause/);
  for (const frame of stderr.match(/^\s+at .*/gm)) assert.match(frame, /failures\.ts:\d+/);
  assert.doesNotMatch(stdout, /swallowed/);
});

test("the test kit rejects with the engine's message", () =>
  assert.rejects(scenario("throwsInChain"), /order 2 is bad/));

test("an integer too large for a number is refused, not rounded", () => {
  const input = join(folderOf({ "ids.csv": "id\n9007199254740993\n" }), "ids.csv");
  assert.match(failure("readsLargeInt", "--input", input), /ids\.csv.*2.*id.*9007199254740993/s);
});

for (const [name, expected] of Object.entries({
  throwsInCombiner: /totals.*order 2 is bad/s,
  throwsInMain: new RegExp(`order 2 is bad.*failures.ts:${lineOf("thrown")}`, "s"),
  throwsText: /"only text" was thrown/,
  recurses: /recursion|stack/,
  asyncFunction: /cannot be async.*failures\.ts:\d+/s,
  promiseFromFilter: /filter.*cannot be async/s,
  promiseFromHandler: /process.*cannot be async/s,
  returnedRecord: /pass records to ctx\.emit/,
  usesSetTimeout: /setTimeout is not available.*ctx\.setTimer/,
  floatKey: /0\.5 cannot be a key/,
  missingKey: /a key is undefined/,
  sendsInstance: /an instance of URL cannot be stored or sent/,
  sendsCycle: /contains itself/,
  outgrowsInt: /the field id should be a whole number within 2\^53/,
  textAsTime: /a time must be a Date or milliseconds since 1970, not "noon"/,
  noTimestamp: /call eventTime/,
  farTimestamp: /1152921504606846976.*ctx\.exactTimestamp/,
  farWindow: /1152921504606846976.*exactTimes/,
  sessionWithoutMerge: /needs merge\(\) in a session window/,
  returnsPush: /add\(\) returned a number for an array/,
  misspeltHandler: /onTimr would never be called/,
  misspeltOption: /gzip is not an option here/,
  wrongSideOutput: /map has no side output "late"/,
  misnamedMetric: /a metric's name is .* not 'late rows'.*failures\.ts:\d+/s,
  unorderedBounds: /the histogram sizes needs .* in rising order/,
  fallingCounter: /lowers.*not -1\. Use a Gauge/s,
  metricForEachRecord: /'order_64' is over a task's limit of 64 metrics/,
  writesBroadcast: /only in onBroadcast/,
})) {
  test(`a clear error: ${name}`, () => assert.match(failure(name), expected));
}
