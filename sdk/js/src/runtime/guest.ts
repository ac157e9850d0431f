/**
 * The component's exports. The component is the same for every job, so it is built and compiled once. A job is a
 * script in the package's files, which runs afresh in each instance: nothing of it is frozen at build time.
 */

import * as imports from "tidemill:job/host@1.0.0";

import { version } from "../../package.json";
import { Help, UsageError } from "../api/args.js";
import { jobsOf } from "../api/job.js";
import { fromUtf8 } from "../codec/bytes.js";
import { parseExact, stringifyExact } from "../codec/json.js";
import type { JobGraph } from "../graph.js";
import * as sdk from "../index.js";
import { BUNDLE_NAME, explain, type Positions } from "./errors.js";
import type { Host } from "./operator.js";
import { Task, type TaskDocument } from "./task.js";

type Planned = { tag: "ok"; val: string } | { tag: "err"; val: { tag: "help" | "error"; val: string } };

/** What tools/bundle.js writes, after a line of {@link Positions}. */
type Script = (tidemill: typeof sdk, provide: (exported: unknown) => void) => Promise<void>;

const VERSION = 1;
const NEWLINE = 0x0a;

let jobs: JobGraph[] = [];
let task: Task;

function positions(): Positions {
  const files = imports.files();
  return JSON.parse(fromUtf8(files.subarray(0, files.indexOf(NEWLINE)))) as Positions;
}

const host: Host = {
  emit: (output, val) => imports.emit(output, { tag: "bytes", val }),
  report: (val) => imports.report({ tag: "bytes", val }),
  get: (cell, state, val, now) => imports.get(cell, state, { tag: "bytes", val }, now),
  scan: (cell, state, val, reverse, limit, now) =>
    imports.scan(cell, state, { tag: "bytes", val }, reverse, limit, now),
  moreRows: () => imports.moreRows(),
  fail: (operator, error) => imports.fail(operator, explain(error, positions)),
};

for (const [name, remedy] of [
  ["setTimeout", "use ctx.setTimer in a keyed process function"],
  ["setInterval", "use ctx.setTimer in a keyed process function"],
  ["fetch", "a job reaches the world only through its sources and sinks"],
]) {
  Reflect.set(globalThis, name, () => {
    throw new Error(`${name} is not available in a job: ${remedy}`);
  });
}

async function load(): Promise<unknown> {
  const files = imports.files();
  if (files.length === 0) throw new Error("this package holds no job: build it with `tidemill build`");
  const source = fromUtf8(files.subarray(files.indexOf(NEWLINE) + 1));
  const script = (0, eval)(`${source}\n//# sourceURL=${BUNDLE_NAME}`) as Script;
  let exported: unknown;
  await script(sdk, (value) => (exported = value));
  return exported;
}

export const guest = {
  async plan(args: string[]): Promise<Planned> {
    try {
      jobs = jobsOf(await load(), args);
      const plan = { version: VERSION, sdk: { language: "javascript", version }, jobs: jobs.map((job) => job.plan()) };
      return { tag: "ok", val: stringifyExact(plan) };
    } catch (error) {
      if (error instanceof Help) return { tag: "err", val: { tag: "help", val: error.text } };
      const val = error instanceof UsageError ? error.message : explain(error, positions);
      return { tag: "err", val: { tag: "error", val } };
    }
  },

  open(text: string): void {
    try {
      const document = parseExact(text) as TaskDocument;
      if (document.version !== VERSION) throw new Error(`the task has version ${document.version}, not ${VERSION}`);
      task = new Task(jobs[document.job], document, host);
    } catch (error) {
      host.fail(undefined, error);
    }
  },

  process(_operator: number, frame: Uint8Array): bigint {
    task.process(frame);
    // The engine does not tell how much of its heap is live.
    return 0n;
  },
};
