/** Keyed streams: process functions and joins. */

import { asyncError } from "../codec/json.js";
import { checkFunction, checkHandlers, checkOptions, Node, type Definition, type Flow } from "../graph.js";
import { keyedProcess } from "../runtime/process.js";
import { StateTable } from "../runtime/states.js";
import { join } from "../runtime/windows.js";
import { describe, type Schema } from "../schema.js";
import { checkDuration, type Duration } from "../time.js";
import { checkAssigner, type Assigner } from "./assigners.js";
import type { BroadcastProcess, KeyedCoProcess, KeyedProcess, SideOutput } from "./functions.js";
import type { BroadcastStates, KeyedStates } from "./state.js";
import { flowOf, Stream } from "./stream.js";
import { WindowedStream, type WindowOptions } from "./windowed.js";

interface ProcessInputs {
  readonly flows: readonly Flow[];
  readonly keyType: Schema | undefined;
  /** The handlers of the keyed ports. */
  readonly keyed: string[];
  readonly broadcast?: { readonly waitUntil: "end" | "ready" | undefined };
}

function addProcess<Out>(
  inputs: ProcessInputs,
  create: (states: BroadcastStates) => object,
  type?: Schema,
): Stream<Out> {
  const { flows, keyType, keyed, broadcast } = inputs;
  const table = new StateTable();
  const states = {
    value: table.value.bind(table),
    list: table.list.bind(table),
    map: table.map.bind(table),
    ...(broadcast && { broadcast: table.broadcast.bind(table) }),
  } as unknown as BroadcastStates;
  const handlers = checkFunction(create, "process's argument")(states);
  checkHandlers(handlers, broadcast ? [...keyed, "onBroadcast"] : keyed, ["onTimer"]);
  const bound = (name: string): (() => unknown) => (handlers as Record<string, () => unknown>)[name]?.bind(handlers);
  const wired = { keyed: keyed.map(bound), onBroadcast: bound("onBroadcast"), onTimer: bound("onTimer") };
  const node = new Node(flows[0].job, "process", flows, {
    kind: { process: { key: describe(keyType), states: table.plan, "wait-for-broadcast": broadcast?.waitUntil } },
    start: (wiring) => keyedProcess(wired, table, keyType, wiring),
    emitsToAnyTag: true,
  });
  return Stream.of(node, type);
}

export interface JoinOptions<Left, Right> {
  /** Where each side's late rows go. By default they are counted and dropped. */
  lateTo?: [SideOutput<Left>, SideOutput<Right>];
}

export class KeyedStream<K, T> {
  declare private readonly types: [K, T];

  /** @internal */
  constructor(
    private readonly flow: Flow,
    private readonly keyType: Schema | undefined,
  ) {}

  /** Emits the key's result so far for each record. */
  reduce(combine: (result: T, record: T) => T): Stream<T> {
    checkFunction(combine, "reduce's argument");
    const { flow, keyType } = this;
    const create = (states: KeyedStates): KeyedProcess<K, T, T> => {
      const state = states.value("result", { type: flow.type as Schema<T> | undefined });
      return {
        onRecord(record, { emit }) {
          const before = state.get();
          const result = before === undefined ? record : checkReduced(combine(before, record));
          state.set(result);
          emit(result);
        },
      };
    };
    return addProcess<T>({ flows: [flow], keyType, keyed: ["onRecord"] }, create, flow.type).name("reduce");
  }

  /** `create` declares the states and returns the handlers. */
  process<Out>(create: (states: KeyedStates) => KeyedProcess<K, T, Out>): Stream<Out> {
    return addProcess({ flows: [this.flow], keyType: this.keyType, keyed: ["onRecord"] }, create);
  }

  window(assigner: Assigner, options: WindowOptions<T> & { exactTimes: true }): WindowedStream<K, T, bigint>;
  window(assigner: Assigner, options?: WindowOptions<T>): WindowedStream<K, T>;
  window(assigner: Assigner, options: WindowOptions<T> = {}): WindowedStream<K, T, number | bigint> {
    checkOptions(options, ["allowedLateness", "lateTo", "exactTimes"]);
    return new WindowedStream(this.flow, this.keyType, checkAssigner(assigner), options);
  }

  connect<Right>(other: KeyedStream<K, Right>): KeyedConnected<K, T, Right> {
    return new KeyedConnected({ ...this.pair(other), keyed: ["onLeft", "onRight"] });
  }

  /** `waitUntil` holds keyed records back until `rules` has ended, or until `onBroadcast` calls `ctx.ready()`. */
  connectBroadcast<Rule>(
    rules: Stream<Rule>,
    options: { waitUntil?: "end" | "ready" } = {},
  ): BroadcastConnected<K, T, Rule> {
    const { waitUntil } = checkOptions(options, ["waitUntil"]);
    const unkeyed = flowOf(rules);
    const edges = unkeyed.edges.map((edge) => ({ ...edge, partitioning: "broadcast" as const }));
    const flows = [this.flow, { ...unkeyed, edges }];
    return new BroadcastConnected({ flows, keyType: this.keyType, keyed: ["onRecord"], broadcast: { waitUntil } });
  }

  /** Pairs the records of both streams that share a key and a window. */
  windowJoin<Right>(
    other: KeyedStream<K, Right>,
    assigner: Assigner,
    options: JoinOptions<T, Right> & { allowedLateness?: Duration } = {},
  ): Joined<T, Right> {
    const { allowedLateness = 0, lateTo } = checkOptions(options, ["allowedLateness", "lateTo"]);
    const { flows, keyType } = this.pair(other);
    const window = {
      key: describe(keyType),
      assigner: checkAssigner(assigner).plan(),
      lateness: checkDuration(allowedLateness, "allowedLateness"),
      contents: { join: flows.map(stored) },
    };
    return new Joined("window-join", flows, { kind: { window }, tags: lateTo });
  }

  /** Pairs each record with those of `other` that share its key and are from `lower` to `upper` later, inclusive. */
  intervalJoin<Right>(
    other: KeyedStream<K, Right>,
    options: JoinOptions<T, Right> & { lower: Duration; upper: Duration },
  ): Joined<T, Right> {
    const { lower, upper, lateTo } = checkOptions(options, ["lower", "upper", "lateTo"]);
    const { flows, keyType } = this.pair(other);
    const interval = {
      key: describe(keyType),
      lower: checkDuration(lower, "lower"),
      upper: checkDuration(upper, "upper"),
      rows: flows.map(stored),
    };
    return new Joined("interval-join", flows, { kind: { "interval-join": interval }, tags: lateTo });
  }

  private pair<Right>(other: KeyedStream<K, Right>): Pick<ProcessInputs, "flows" | "keyType"> {
    if (!(other instanceof KeyedStream)) throw new TypeError("the other stream must be keyed too: call keyBy on it");
    return { flows: [this.flow, other.flow], keyType: this.keyType ?? other.keyType };
  }
}

export const stored = ({ type }: Flow): unknown => ({ codec: "json", type: describe(type) });

export function checkReduced<T>(result: T): T {
  if (result === undefined) throw new TypeError("reduce's function must return the result");
  if (result instanceof Promise) throw asyncError();
  return result;
}

export class KeyedConnected<K, Left, Right> {
  /** @internal */
  constructor(private readonly inputs: ProcessInputs) {}

  process<Out>(create: (states: KeyedStates) => KeyedCoProcess<K, Left, Right, Out>): Stream<Out> {
    return addProcess(this.inputs, create);
  }
}

export class BroadcastConnected<K, T, Rule> {
  /** @internal */
  constructor(private readonly inputs: ProcessInputs) {}

  process<Out>(create: (states: BroadcastStates) => BroadcastProcess<K, T, Rule, Out>): Stream<Out> {
    return addProcess(this.inputs, create);
  }
}

export class Joined<Left, Right> {
  /** @internal */
  constructor(
    private readonly name: string,
    private readonly flows: readonly Flow[],
    private readonly definition: Definition,
  ) {}

  map<Out>(combine: (left: Left, right: Right) => Out): Stream<Out> {
    const pair = checkFunction(combine, "map's argument") as (left: unknown, right: unknown) => unknown;
    const definition: Definition = { ...this.definition, storesRows: true, start: (wiring) => join(pair, wiring) };
    return Stream.of(new Node(this.flows[0].job, this.name, this.flows, definition));
  }
}
