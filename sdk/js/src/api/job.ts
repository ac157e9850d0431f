/** A job's entry point and its sources. */

import { asyncError } from "../codec/json.js";
import { codecOf } from "../codec/values.js";
import { checkCount, checkFunction, checkHandlers, checkOptions, JobGraph, Node } from "../graph.js";
import { hostSource, jobSource } from "../runtime/sources.js";
import { parseArgs, type Args, type ArgSchemas } from "./args.js";
import type { Readable } from "./connectors.js";
import { iterating, type Source } from "./source.js";
import { Stream } from "./stream.js";

/** Declares one job. */
export class Env {
  private readonly graph = new JobGraph();

  /** @internal */
  constructor(private readonly all: JobGraph[]) {
    all.push(this.graph);
  }

  name(name: string): this {
    this.graph.settings.name = name;
    return this;
  }

  /** For operators that state none. */
  parallelism(subtasks: number): this {
    this.graph.settings.parallelism = checkCount(subtasks, "a parallelism");
    return this;
  }

  /** The number of key groups, and so the most that the job can be scaled to. */
  maxParallelism(subtasks: number): this {
    this.graph.settings["max-parallelism"] = checkCount(subtasks, "a parallelism");
    return this;
  }

  disableChaining(): this {
    this.graph.settings.chaining = false;
    return this;
  }

  /** Another job in the same package. */
  newJob(name: string): Env {
    return new Env(this.all).name(name);
  }

  read<T>(connector: Readable<T>): Stream<T> {
    if (typeof connector?.source !== "function") throw new TypeError("read takes a source such as Files.text(path)");
    const { type } = connector;
    const node = new Node(this.graph, "read", [], {
      ...connector.source(),
      start: (wiring) => hostSource(type, wiring),
    });
    return Stream.of(node, type);
  }

  /** In order, from one subtask. A generator is read as the job runs. */
  fromIter<T>(items: Iterable<T>): Stream<T> {
    if (typeof items?.[Symbol.iterator] !== "function") throw new TypeError("fromIter takes an array or an iterable");
    return this.source(iterating(items)).name("from-iter").parallelism(1);
  }

  source<Split extends object, T>(source: Source<Split, T>): Stream<T> {
    const splits = checkHandlers(source, ["splits", "next"], []).splits();
    if (!Array.isArray(splits) || splits.some((split) => typeof split !== "object" || split === null)) {
      throw new TypeError("splits() must return an array of objects, which next() changes in place");
    }
    const { encode } = codecOf(source.splitType, "stored");
    const node = new Node(this.graph, "source", [], {
      kind: { "job-source": { splits: splits.map(encode), rate: source.rate } },
      start: (wiring) => jobSource(source, wiring),
    });
    return Stream.of(node, source.type);
  }
}

/** What a job's file exports as its default. */
export class Job {
  /** @internal */
  constructor(readonly declare: (env: Env, words: string[]) => unknown) {}
}

/** `main` runs once to plan the job and again in each task, and must declare the same job each time. */
export function job(main: (env: Env) => void): Job;
export function job<Schemas extends ArgSchemas>(
  options: { description?: string; args?: Schemas },
  main: (env: Env, args: Args<Schemas>) => void,
): Job;
export function job(
  first: { description?: string; args?: ArgSchemas } | ((env: Env) => void),
  second?: (env: Env, args: never) => void,
): Job {
  const { description, args = {} } = typeof first === "function" ? {} : checkOptions(first, ["description", "args"]);
  const main = checkFunction(typeof first === "function" ? first : second!, "a job's main");
  return new Job((env, words) => main(env, parseArgs(args, description, words) as never));
}

export function jobsOf(exported: unknown, words: string[]): JobGraph[] {
  if (!(exported instanceof Job)) throw new TypeError("a job's file must have `export default job((env) => { ... })`");
  const graphs: JobGraph[] = [];
  if (exported.declare(new Env(graphs), words) instanceof Promise) throw asyncError();
  const declared = graphs.filter((graph) => graph.nodes.length > 0);
  if (declared.length === 0) throw new Error("the job has no source: call env.read, env.fromIter or env.source");
  return declared;
}
