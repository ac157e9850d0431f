/** Streams, and the operators that need no key. */

import { checkCount, checkFunction, checkHandlers, Node } from "../graph.js";
import type { Definition, Flow, Partitioning, Settings } from "../graph.js";
import * as functions from "../runtime/functions.js";
import { lookup } from "../runtime/lookup.js";
import type { Emit, Wiring } from "../runtime/operator.js";
import { StateTable } from "../runtime/states.js";
import { checkSchema, type Schema } from "../schema.js";
import type { Instant } from "../time.js";
import { Watermarks } from "./assigners.js";
import { BAD_RECORD, Print, type Writable } from "./connectors.js";
import type { Context, Emitted, SideOutput, StreamFunction } from "./functions.js";
import { KeyedStream } from "./keyed.js";
import { Lookup, type LookupFunctions } from "./lookup.js";
import type { DecodedKey, Key, OperatorStates } from "./state.js";

type Callback = (record: unknown) => unknown;

/** The settings of the operator that was added last. */
class Configurable {
  /** @internal */
  constructor(protected readonly node: Node | undefined) {}

  /** For people: it is shown in plans, progress and errors. */
  name(name: string): this {
    return this.set({ name });
  }

  /** What its state follows from one version of the job to the next, and what tests call it. */
  id(id: string): this {
    return this.set({ id });
  }

  parallelism(subtasks: number): this {
    return this.set({ parallelism: checkCount(subtasks, "a parallelism") });
  }

  maxParallelism(subtasks: number): this {
    return this.set({ "max-parallelism": checkCount(subtasks, "a parallelism") });
  }

  slotSharingGroup(group: string): this {
    return this.set({ "slot-sharing-group": group });
  }

  startNewChain(): this {
    return this.set({ chaining: "new-chain" });
  }

  disableChaining(): this {
    return this.set({ chaining: "disabled" });
  }

  protected operator(): Node {
    if (this.node !== undefined) return this.node;
    throw new Error("this must follow an operator, not a union, a side output or a partitioning");
  }

  private set(settings: Partial<Settings>): this {
    Object.assign(this.operator().settings, settings);
    return this;
  }
}

export class Sink extends Configurable {}

export class Stream<T> extends Configurable {
  declare private readonly record: T;

  private constructor(
    /** @internal */
    readonly flow: Flow,
    node?: Node,
  ) {
    super(node);
  }

  /** @internal */
  static of<T>(node: Node, type?: Schema): Stream<T> {
    return new Stream({ job: node.job, edges: [{ from: node, output: 0 }], type }, node);
  }

  /** Gives the records a schema, by which they are checked and encoded when they are stored or change tasks. */
  typed(type: Schema<T>): Stream<T> {
    return new Stream({ ...this.flow, type: checkSchema(type, "a stream's type") }, this.node);
  }

  map<Out>(change: (record: T) => Out): Stream<Out> {
    return this.simple("map", change, functions.map);
  }

  filter<Kept extends T>(keep: (record: T) => record is Kept): Stream<Kept>;
  filter(keep: (record: T) => boolean): Stream<T>;
  filter(keep: (record: T) => boolean): Stream<T> {
    return this.simple("filter", keep, functions.filter, this.flow.type);
  }

  /** Drops the record if `change` gives null or undefined. */
  filterMap<Out>(change: (record: T) => Out | null | undefined): Stream<Out> {
    return this.simple("filter-map", change, functions.filterMap);
  }

  flatMap<Out>(expand: (record: T) => Iterable<Out> & object): Stream<Out> {
    return this.simple("flat-map", expand, functions.flatMap);
  }

  forEach(act: (record: T) => void): Sink {
    return new Sink(this.simple("for-each", act, functions.map).node);
  }

  process<Out>(onRecord: (record: T, ctx: Context<Out>) => Emitted<Out>): Stream<Out> {
    checkFunction(onRecord, "process's argument");
    return this.apply<Out>(() => ({ onRecord })).name("process");
  }

  /** A function with operator state, or one that needs to know of checkpoints and the end of the input. */
  apply<Out>(create: (states: OperatorStates) => StreamFunction<T, Out>): Stream<Out> {
    const table = new StateTable();
    const states = { list: table.operatorList.bind(table) } as OperatorStates;
    const handlers = checkFunction(create, "apply's argument")(states);
    checkHandlers(handlers, ["onRecord"], ["onCheckpoint", "onCommit", "onEnd"]);
    return this.add("apply", {
      kind: { function: { states: table.plan } },
      start: (wiring) => functions.streamFunction(handlers as StreamFunction<unknown, unknown>, table, wiring),
      emitsToAnyTag: true,
    });
  }

  /** Asks a service about each record, many at once, and turns the record and its answer into another. */
  lookup<Asked, Answer, Out>(
    service: Lookup<Asked, Answer>,
    handlers: LookupFunctions<T, NoInfer<Asked>, Answer, Out>,
  ): Stream<Out> {
    if (!(service instanceof Lookup)) throw new TypeError("lookup takes a service first, such as Http.json(url, type)");
    checkHandlers(handlers, ["request", "combine"], ["onFailure"]);
    return this.add("lookup", lookup(service as Lookup<unknown, unknown>, handlers));
  }

  eventTime(timeOf: (record: T) => Instant, watermarks: Watermarks): Stream<T> {
    checkFunction(timeOf, "eventTime's first argument");
    if (!(watermarks instanceof Watermarks)) throw new TypeError("eventTime also needs Watermarks.lag(duration)");
    const { plan } = watermarks;
    const start: Definition["start"] = (wiring) => ({
      receive: [functions.eventTime(timeOf as Callback, plan.lag, wiring)],
    });
    return this.add("event-time", { kind: { "event-time": plan }, start }, this.flow.type);
  }

  keyBy<K>(keyOf: (record: T) => K, options: { type: Schema<K> }): KeyedStream<K, T>;
  keyBy<const K extends Key>(keyOf: (record: T) => K): KeyedStream<DecodedKey<K>, T>;
  keyBy(keyOf: (record: T) => unknown, options?: { type: Schema }): KeyedStream<unknown, T> {
    const key = {
      of: checkFunction(keyOf, "keyBy's argument") as Callback,
      type: options && checkSchema(options.type, "a key's type"),
    };
    const edges = this.flow.edges.map((edge) => ({ ...edge, partitioning: "hash" as const, key }));
    return new KeyedStream({ ...this.flow, edges }, key.type);
  }

  union(...others: Stream<T>[]): Stream<T> {
    const flows = [this, ...others].map(flowOf);
    if (flows.some((flow) => flow.job !== this.flow.job))
      throw new Error("streams of different jobs cannot be combined");
    const type = flows.every((flow) => flow.type === this.flow.type) ? this.flow.type : undefined;
    return new Stream({ job: this.flow.job, edges: flows.flatMap((flow) => flow.edges), type });
  }

  connect<Right>(other: Stream<Right>): Connected<T, Right> {
    return new Connected(this.flow, flowOf(other));
  }

  /** To the subtask with the same number. */
  forward(): Stream<T> {
    return this.partition("forward");
  }

  /** To all subtasks in turn. */
  rebalance(): Stream<T> {
    return this.partition("rebalance");
  }

  /** To a few subtasks in turn. */
  rescale(): Stream<T> {
    return this.partition("rescale");
  }

  /** Each record to every subtask. */
  broadcast(): Stream<T> {
    return this.partition("broadcast");
  }

  /** To the first subtask. */
  global(): Stream<T> {
    return this.partition("global");
  }

  sideOutput<Side>(tag: SideOutput<Side>): Stream<Side> {
    const from = this.operator();
    if (!from.tags.includes(tag)) {
      if (!from.definition.emitsToAnyTag) {
        throw new Error(`${from.settings.name} has no side output "${tag?.name}": ask the operator that emits to it`);
      }
      from.tags.push(tag);
    }
    const output = from.tags.indexOf(tag) + 1;
    const passedOn = from.ports.length === 0 ? BAD_RECORD : from.ports[output - 1]?.type;
    const type = tag.type ?? (from.definition.tags?.includes(tag) ? passedOn : undefined);
    return new Stream({ job: from.job, edges: [{ from, output }], type });
  }

  write(connector: Writable): Sink {
    if (typeof connector?.sink !== "function") throw new TypeError("write takes a sink such as Files.text(folder)");
    const definition = { kind: connector.sink(this.flow.type), convert: connector.convert };
    return new Sink(new Node(this.flow.job, "write", [this.flow], definition));
  }

  /** A line for each record: a string as it is, and anything else as JSON. */
  print(): Sink {
    return this.write(Print.text()).name("print");
  }

  private add<Out>(name: string, definition: Definition, type?: Schema): Stream<Out> {
    return Stream.of(new Node(this.flow.job, name, [this.flow], definition), type);
  }

  private simple<Out>(
    name: string,
    callback: (record: T) => unknown,
    wire: (callback: Callback, wiring: Wiring) => Emit,
    type?: Schema,
  ): Stream<Out> {
    checkFunction(callback, `${name}'s argument`);
    const start: Definition["start"] = (wiring) => ({ receive: [wire(callback as Callback, wiring)] });
    return this.add(name, { kind: { function: {} }, start }, type);
  }

  private partition(partitioning: Partitioning): Stream<T> {
    return new Stream({ ...this.flow, edges: this.flow.edges.map((edge) => ({ ...edge, partitioning })) });
  }
}

export function flowOf<T>(stream: Stream<T>): Flow {
  if (stream instanceof Stream) return stream.flow;
  throw new TypeError("a stream without keys is needed here");
}

/** Two streams on their way to one operator. */
export class Connected<Left, Right> {
  /** @internal */
  constructor(
    private readonly left: Flow,
    private readonly right: Flow,
  ) {}

  map<Out>(onLeft: (record: Left) => Out, onRight: (record: Right) => Out): Stream<Out> {
    const callbacks = [onLeft, onRight].map((callback) => checkFunction(callback, "each argument of map") as Callback);
    const node = new Node(this.left.job, "map", [this.left, this.right], {
      kind: { function: {} },
      start: (wiring) => ({ receive: callbacks.map((callback) => functions.map(callback, wiring)) }),
    });
    return Stream.of(node);
  }
}
