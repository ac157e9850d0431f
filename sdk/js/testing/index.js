// Runs a job in the real engine, with its sources and sinks replaced. index.d.ts describes it.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

// Node 20's JSON has no way to keep a large integer, so one passes through it as a string with this prefix.
const MARK = `bigint-${crypto.randomUUID()}:`;

/** @param {unknown} record */
function toLine(record) {
  const text = JSON.stringify(record, function (name, /** @type {unknown} */ value) {
    const original = this[name];
    if (original instanceof Uint8Array) return Buffer.from(original).toString("base64");
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return typeof value === "bigint" ? MARK + value : value;
  });
  return `${text.replace(new RegExp(`"${MARK}(-?\\d+)"`, "g"), "$1")}\n`;
}

/** @param {string} line */
function fromLine(line) {
  const marked = line.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** @param {string} folder */
async function readParts(folder) {
  const names = existsSync(folder) ? await readdir(folder) : [];
  const parts = names
    .filter((name) => name.startsWith("part-"))
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  const texts = await Promise.all(parts.map((name) => readFile(join(folder, name), "utf8")));
  return texts.flatMap((text) => text.split("\n").filter(Boolean).map(fromLine));
}

/**
 * @param {string[]} words
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<{ stdout: string, stderr: string }>}
 */
function tidemill(words, signal) {
  const program = process.env.TIDEMILL || "tidemill";
  return new Promise((fulfil, reject) => {
    const child = execFile(program, words, { maxBuffer: Infinity, signal }, (error, stdout, stderr) => {
      if (error === null) fulfil({ stdout, stderr });
      else if (error.code === "ENOENT") reject(new Error(`cannot find ${program}: add it to PATH, or set TIDEMILL`));
      else reject(signal?.aborted || stderr === "" ? error : new Error(stderr.trim()));
    });
    child.stdin?.end();
  });
}

/** @type {typeof import("./index.d.ts").runJob} */
export async function runJob(job, { args = [], parallelism = 1, inputs = {}, capture = [], config = {}, signal } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "tidemill-test-"));
  try {
    const settings = Object.entries(config);
    for (const [id, records] of Object.entries(inputs)) {
      const file = join(folder, `input-${settings.length}.jsonl`);
      await writeFile(file, Array.from(records, toLine).join(""));
      settings.push([`pipeline.replace-source.${id}`, file]);
    }
    const outputOf = (/** @type {string} */ id) => join(folder, `output-${capture.indexOf(id)}`);
    for (const id of capture) settings.push([`pipeline.replace-sink.${id}`, outputOf(id)]);
    const options = ["-p", String(parallelism), ...settings.flatMap(([key, value]) => ["-D", `${key}=${value}`])];
    const printed = await tidemill(
      ["run", ...options, job instanceof URL ? fileURLToPath(job) : resolve(job), ...args],
      signal,
    );
    const captured = await Promise.all(capture.map((id) => readParts(outputOf(id))));
    return {
      ...printed,
      records(id) {
        if (!capture.includes(id)) throw new Error(`the sink "${id}" was not captured: add it to \`capture\``);
        return captured[capture.indexOf(id)];
      },
    };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
