/** An operator's declared states, and those that belong to a subtask rather than to a key. */

import type { BroadcastState, MapStateOptions, OperatorState, StateOptions } from "../api/state.js";
import { keyEncoder } from "../codec/keys.js";
import { codecOf, type Codec } from "../codec/values.js";
import { checkOptions } from "../graph.js";
import { checkSchema, describe, t, type Schema } from "../schema.js";
import { MIN } from "../time.js";
import { List, OrderedMap, Value } from "./keyed-state.js";
import { STATE } from "./report.js";
import { Scope } from "./scope.js";

/** Saved whole at each checkpoint. */
interface SubtaskState {
  readonly codec: Codec;
  restore(element: unknown): void;
  [Symbol.iterator](): Iterator<unknown>;
}

class SubtaskList implements OperatorState<unknown>, SubtaskState {
  private elements: unknown[] = [];

  constructor(
    private readonly scope: Scope,
    readonly codec: Codec,
  ) {}

  get length(): number {
    return this.elements.length;
  }

  push(element: unknown): void {
    // It would be added again beside its restored copy on every restart.
    if (this.scope.wiring === undefined) throw new Error("state can be written only once the job runs");
    this.elements.push(element);
  }

  clear(): void {
    this.elements = [];
  }

  restore(element: unknown): void {
    this.elements.push(element);
  }

  [Symbol.iterator](): Iterator<unknown> {
    return this.elements.values();
  }
}

class Broadcast implements BroadcastState<unknown, unknown>, SubtaskState {
  private readonly byKey = new Map<string, [unknown, unknown]>();

  constructor(
    private readonly scope: Scope,
    readonly codec: Codec,
    private readonly encodeKey: (key: unknown) => string,
  ) {}

  get size(): number {
    return this.byKey.size;
  }

  get(key: unknown): unknown {
    return this.byKey.get(this.encodeKey(key))?.[1];
  }

  has(key: unknown): boolean {
    return this.byKey.has(this.encodeKey(key));
  }

  set(key: unknown, value: unknown): void {
    this.writable().set(this.encodeKey(key), [key, value]);
  }

  delete(key: unknown): void {
    this.writable().delete(this.encodeKey(key));
  }

  clear(): void {
    this.writable().clear();
  }

  restore(element: unknown): void {
    const entry = element as [unknown, unknown];
    this.byKey.set(this.encodeKey(entry[0]), entry);
  }

  [Symbol.iterator](): Iterator<[unknown, unknown]> {
    return this.byKey.values();
  }

  private writable(): Map<string, [unknown, unknown]> {
    if (this.scope.broadcasting) return this.byKey;
    throw new Error("a broadcast state can be changed only in onBroadcast, so that it is the same in every subtask");
  }
}

type Options = MapStateOptions<unknown, unknown>;

export class StateTable {
  readonly scope = new Scope();
  /** The plan's `states`. */
  readonly plan: { name: string }[] = [];
  /** By state number. */
  readonly values = new Map<number, Value>();
  private readonly subtaskStates = new Map<number, SubtaskState>();

  value(name: string, options: StateOptions<unknown> = {}): Value {
    const index = this.declare(name, "value", checkOptions(options, ["type", "ttl"]));
    const state = new Value(this.scope, index, options.type, options.ttl);
    this.values.set(index, state);
    return state;
  }

  list(name: string, options: StateOptions<unknown> = {}): List {
    const index = this.declare(name, "list", checkOptions(options, ["type", "ttl"]));
    return new List(this.scope, index, options.type, options.ttl);
  }

  map(name: string, options: Options = {}): OrderedMap {
    const index = this.declare(name, "map", checkOptions(options, ["key", "type", "ttl"]));
    return new OrderedMap(this.scope, index, options.type, options.ttl, options.key);
  }

  operatorList(name: string, options: StateOptions<unknown> = {}): SubtaskList {
    const index = this.declare(name, "operator", checkOptions(options, ["type"]));
    const state = new SubtaskList(this.scope, codecOf(options.type, "stored"));
    this.subtaskStates.set(index, state);
    return state;
  }

  broadcast(name: string, options: Options = {}): Broadcast {
    const { key, type } = checkOptions(options, ["key", "type"]);
    const entry = t.tuple(key ?? t.any(), type ?? t.any());
    const state = new Broadcast(this.scope, codecOf(entry, "stored"), keyEncoder(key));
    this.subtaskStates.set(this.declare(name, "broadcast", { type: entry }), state);
    return state;
  }

  restore(index: number, parsed: unknown): void {
    const state = this.subtaskStates.get(index)!;
    state.restore(state.codec.decode(parsed));
  }

  checkpoint(): void {
    const { node, task } = this.scope.wiring!;
    for (const [index, state] of this.subtaskStates) {
      for (const element of state) task.report.addData(STATE, index, node.index, MIN, "", state.codec.encode(element));
    }
  }

  private declare(name: string, kind: string, { key, type, ttl }: Options): number {
    if (this.scope.wiring !== undefined) throw new Error("declare states before returning the handlers, not in them");
    if (this.plan.some((state) => state.name === name)) throw new Error(`the state "${name}" is declared twice`);
    const described = (schema: Schema | undefined): unknown =>
      describe(schema && checkSchema(schema, "a state's type"));
    const state = {
      name,
      kind,
      codec: "json",
      type: described(type),
      key: kind === "map" ? described(key) : undefined,
      ttl,
    };
    return this.plan.push(state) - 1;
  }
}
