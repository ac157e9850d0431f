import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { runJob } from "../testing/index.js";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const jobs = fileURLToPath(new URL("jobs", import.meta.url));

const scratch = mkdtempSync(join(tmpdir(), "tidemill-js-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** A new folder with these files. */
export function folderOf(files = {}) {
  const folder = mkdtempSync(join(scratch, "job-"));
  write(folder, files);
  return folder;
}

export function write(folder, files) {
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof contents === "string" ? contents : JSON.stringify(contents));
  }
}

export function tidemill(words, options = {}) {
  const run = spawnSync(process.env.TIDEMILL || "tidemill", words, {
    encoding: "utf8",
    maxBuffer: 1 << 28,
    ...options,
  });
  assert.ifError(run.error);
  return { ...run, lines: run.stdout.split("\n").filter(Boolean) };
}

export function succeeds(words, options) {
  const run = tidemill(words, options);
  assert.equal(run.status, 0, run.stderr);
  return run;
}

/** Returns what it printed to standard error. */
export function fails(words, options) {
  const run = tidemill(words, options);
  assert.notEqual(run.status, 0, `it should have failed, but printed ${run.stdout}${run.stderr}`);
  return run.stderr;
}

/** Runs a scenario of the test job, and returns the records of its sink "out" as `out`. */
export async function scenario(name, { args = [], capture = [], ...options } = {}) {
  const result = await runJob(jobs, { args: ["--scenario", name, ...args], capture: ["out", ...capture], ...options });
  return { ...result, out: result.records("out") };
}

export const sorted = (records) => records.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
