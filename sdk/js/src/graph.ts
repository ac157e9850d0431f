/** The operators and edges that a job's `main` declares, and their plan. */

import { asyncError } from "./codec/json.js";
import type { Operator, Wiring } from "./runtime/operator.js";
import type { Schema } from "./schema.js";

export type Partitioning = "forward" | "hash" | "rebalance" | "rescale" | "broadcast" | "global";

export interface Keying {
  readonly of: (record: unknown) => unknown;
  readonly type: Schema | undefined;
}

export interface Edge {
  readonly from: Node;
  readonly output: number;
  readonly partitioning?: Partitioning;
  readonly key?: Keying;
}

/** The records that come to one port of an operator. */
export interface Flow {
  readonly job: JobGraph;
  readonly edges: readonly Edge[];
  readonly type: Schema | undefined;
}

export interface Settings {
  name: string;
  id?: string;
  parallelism?: number;
  "max-parallelism"?: number;
  "slot-sharing-group"?: string;
  chaining?: "new-chain" | "disabled";
}

/** An aggregate as the runtime uses it. */
export interface Fold {
  readonly first: (record: unknown) => unknown;
  /** Gives undefined if it changed the accumulator in place, as does `merge`. */
  readonly add: (accumulator: unknown, record: unknown) => unknown;
  readonly merge: (accumulator: unknown, later: unknown) => unknown;
  readonly type: Schema | undefined;
}

export interface Definition {
  /** The plan's `kind`. */
  readonly kind: Record<string, unknown>;
  /** Absent for a sink, which runs in the host. */
  readonly start?: (wiring: Wiring) => Operator;
  /** For a sink: what the host is given in place of a record. */
  readonly convert?: (record: unknown) => unknown;
  /** The tags of the outputs from 1 on that carry dead letters, or each port's late rows. */
  readonly tags?: readonly (object | undefined)[];
  /** Whether reading any other tag makes it the next output. */
  readonly emitsToAnyTag?: boolean;
  /** Whether the host keeps the input records as they come. */
  readonly storesRows?: boolean;
  /** For a lookup: what its senders put before each record. */
  readonly requestLine?: (record: unknown) => string;
  /** For a window whose senders may combine rows. `tumbling` is absent if it ends with the input. */
  readonly combine?: { fold: Fold; tumbling?: { size: number | bigint; offset: number | bigint } };
}

export class Node {
  readonly index: number;
  readonly settings: Settings;
  readonly tags: (object | undefined)[];
  /** In the plan's order. */
  readonly inputs: readonly (Edge & { port: number })[];

  constructor(
    readonly job: JobGraph,
    name: string,
    readonly ports: readonly Flow[],
    readonly definition: Definition,
  ) {
    if (ports.some((flow) => flow.job !== job)) throw new Error("streams of different jobs cannot be combined");
    this.settings = { name };
    this.tags = [...(definition.tags ?? [])];
    this.inputs = ports.flatMap((flow, port) => flow.edges.map((edge) => ({ ...edge, port })));
    this.index = job.nodes.push(this) - 1;
  }

  plan(): unknown {
    const inputs = this.inputs.map(({ from, output, port, partitioning }) => ({
      from: from.index,
      output,
      port,
      partitioning,
    }));
    return { ...this.settings, inputs, kind: this.definition.kind };
  }
}

export class JobGraph {
  readonly nodes: Node[] = [];
  readonly settings: { name?: string; parallelism?: number; "max-parallelism"?: number; chaining?: boolean } = {};

  plan(): unknown {
    return { ...this.settings, operators: this.nodes.map((node) => node.plan()) };
  }
}

/** Refuses, while the user's line is still on the stack, what could only fail later. */
export function checkFunction<F>(given: F, what: string): F {
  if (typeof given !== "function") throw new TypeError(`${what} must be a function`);
  if (given.constructor.name.startsWith("Async")) throw asyncError();
  return given;
}

/** Checks an object's functions. Any other function whose name looks like a handler's is taken for a typing error. */
export function checkHandlers<H extends object>(handlers: H, required: string[], optional: string[]): H {
  if (handlers instanceof Promise) throw asyncError();
  const members = (typeof handlers === "object" ? (handlers ?? {}) : {}) as Record<string, unknown>;
  for (const name of required) checkFunction(members[name], `the object's ${name}`);
  for (const name of optional) if (members[name] !== undefined) checkFunction(members[name], name);
  const known = [...required, ...optional];
  const unknown = Object.keys(members).find((name) => /^on[A-Z]/.test(name) && !known.includes(name));
  if (unknown !== undefined) throw new TypeError(`${unknown} would never be called here, unlike ${known.join(", ")}`);
  return handlers;
}

/** Plain JavaScript has no compiler to catch a misspelt option. */
export function checkOptions<O extends object>(options: O, known: readonly string[]): O {
  const unknown = Object.entries(options).find(([name, value]) => value !== undefined && !known.includes(name));
  if (unknown === undefined) return options;
  throw new TypeError(`${unknown[0]} is not an option here; the options are ${known.join(", ")}`);
}

export function checkCount(count: number, what: string): number {
  if (Number.isInteger(count) && count >= 0 && count < 2 ** 32) return count;
  throw new RangeError(`${what} must be a positive whole number, not ${String(count)}`);
}
