import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { folderOf, write } from "./support.js";

const JOB = `
import { Files, job, t, Watermarks } from "tidemill";
const Flight = t.record({ at: t.int(), origin: t.string().optional() });
export default job((env) => {
  env
    .read(Files.jsonLines("in", Flight, { watch: 50, skipMissingFiles: true }))
    .eventTime((flight) => flight.at, Watermarks.lag(0))
    .write(Files.csv("out", { partitionByTime: "day=%F", partitionBy: ["origin"], maxOpenFiles: 1 }));
});`;

test("a watched folder is written in partitions", { timeout: 900_000 }, async ({ signal }) => {
  const cwd = folderOf({ "job.js": JOB, "in/first.jsonl": { at: 0, origin: "a/b" }, "out/_": "" });
  const settings = ["-Dexecution.checkpointing.interval=100ms", "-Dexecution.checkpointing.dir=checkpoints"];
  const stdio = ["ignore", "ignore", "inherit"];
  const job = spawn(process.env.TIDEMILL || "tidemill", ["run", ...settings, "."], { cwd, stdio });
  const ended = once(job, "exit");
  async function published(count) {
    for (; ; await setTimeout(50, undefined, { signal })) {
      assert.equal(job.exitCode, null);
      const parts = readdirSync(join(cwd, "out"), { recursive: true }).filter((path) => path.includes("/part-"));
      const entry = (part) => [dirname(part), readFileSync(join(cwd, "out", part), "utf8")];
      if (parts.length >= count) return Object.fromEntries(parts.map(entry));
    }
  }
  try {
    await published(1);
    write(cwd, { "in/second.jsonl": { at: 86_400_000 } });
    assert.deepEqual(await published(2), {
      "day=1970-01-01/origin=a%2Fb": "0,a/b\n",
      "day=1970-01-02/origin=__HIVE_DEFAULT_PARTITION__": "86400000,\n",
    });
  } finally {
    job.kill("SIGKILL");
    await ended;
  }
});
