/** Windowed streams. */

import { asyncError } from "../codec/json.js";
import { codecOf } from "../codec/values.js";
import { checkFunction, checkHandlers, Node, type Definition, type Flow, type Fold } from "../graph.js";
import { aggregateWindow, rowsWindow, type RowsHandler, type WindowTypes } from "../runtime/windows.js";
import { describe, t, type Schema } from "../schema.js";
import { checkDuration, type Duration } from "../time.js";
import type { Assigner } from "./assigners.js";
import type { Aggregate, Context, Emitted, SideOutput } from "./functions.js";
import { checkReduced, stored } from "./keyed.js";
import { Stream } from "./stream.js";

export interface WindowOptions<T> {
  /** For how long after it is due a window is kept, and fires again for each further row. */
  allowedLateness?: Duration;
  /** Where rows go that are later still. By default they are counted and dropped. */
  lateTo?: SideOutput<T>;
  /** Gives `start` and `end` as bigints, for times beyond 2^53. */
  exactTimes?: boolean;
}

/** Milliseconds since 1970, or row numbers in a count window. `end` is exclusive. */
export interface Window<Bound = number> {
  start: Bound;
  end: Bound;
}

export interface Windowed<K, V, Bound = number> extends Window<Bound> {
  key: K;
  value: V;
}

function notAsync(value: unknown): unknown {
  if (value instanceof Promise) throw asyncError();
  return value;
}

export class WindowedStream<K, T, Bound = number> {
  private readonly types: WindowTypes;

  /** @internal */
  constructor(
    private readonly flow: Flow,
    keyType: Schema | undefined,
    private readonly assigner: Assigner,
    private readonly options: WindowOptions<T>,
  ) {
    this.types = { key: keyType, exactTimes: options.exactTimes === true };
  }

  aggregate<Accumulator, Out = Accumulator>(
    aggregate: Aggregate<T, Accumulator, Out>,
  ): Stream<Windowed<K, Out, Bound>> {
    const given = checkHandlers(aggregate, ["create", "add"], ["merge", "result"]) as Aggregate<unknown, unknown>;
    if (given.merge === undefined && (given.anyOrder || this.assigner.kind === "session")) {
      throw new TypeError(`an aggregate needs merge() ${given.anyOrder ? "to be anyOrder" : "in a session window"}`);
    }
    const fold: Fold = {
      first(record) {
        const created = notAsync(given.create());
        if (created === undefined) throw new TypeError("create() must return an accumulator");
        const added = notAsync(given.add(created, record));
        if (Array.isArray(created) && typeof added === "number") {
          throw new TypeError("add() returned a number for an array, as push does: return the array, or nothing");
        }
        return added === undefined ? created : added;
      },
      add: given.add.bind(given),
      merge: (accumulator, later) => notAsync(given.merge!(accumulator, later)),
      type: given.type,
    };
    const result = (accumulator: unknown): unknown =>
      given.result ? notAsync(given.result(accumulator)) : accumulator;
    return this.folding(fold, result, given.anyOrder === true);
  }

  count(): Stream<Windowed<K, number, Bound>> {
    const merge = (count: unknown, later: unknown): number => (count as number) + (later as number);
    return this.folding({ first: () => 1, add: (count) => (count as number) + 1, merge, type: t.int() }, Number, true);
  }

  reduce(combine: (result: T, record: T) => T): Stream<Windowed<K, T, Bound>> {
    checkFunction(combine, "reduce's argument");
    const add = (result: unknown, record: unknown): unknown => checkReduced(combine(result as T, record as T));
    // Overlapping windows get the same record, and `combine` may change its first argument.
    const { encode, decode } = codecOf(this.flow.type, "in-flight");
    const first = (record: unknown): unknown => decode(JSON.parse(encode(record)));
    return this.folding({ first, add, merge: add, type: this.flow.type }, (result) => result, false);
  }

  /** `rows` come in the order of their timestamps, and can be read once. */
  process<Out>(
    handle: (key: K, window: Window<Bound>, rows: Generator<T, void, undefined>, ctx: Context<Out>) => Emitted<Out>,
  ): Stream<Out> {
    const handler = checkFunction(handle, "process's argument") as unknown as RowsHandler;
    const start: Definition["start"] = (wiring) => rowsWindow(handler, this.types, wiring);
    return this.add({ rows: stored(this.flow) }, { storesRows: true, emitsToAnyTag: true, start });
  }

  private folding<Out>(fold: Fold, result: (accumulator: unknown) => unknown, anyOrder: boolean): Stream<Out> {
    const { kind, parameters } = this.assigner;
    const tumbling = kind === "tumbling" ? { size: parameters.size, offset: parameters.offset } : undefined;
    return this.add(
      { aggregate: { codec: "json", type: describe(fold.type), "any-order": anyOrder } },
      {
        start: (wiring) => aggregateWindow(fold, result, this.types, wiring),
        combine: anyOrder && (kind === "tumbling" || kind === "end-of-input") ? { fold, tumbling } : undefined,
      },
    );
  }

  private add<Out>(contents: unknown, definition: Omit<Definition, "kind">): Stream<Out> {
    const { allowedLateness = 0, lateTo } = this.options;
    const window = {
      key: describe(this.types.key),
      assigner: this.assigner.plan(),
      lateness: checkDuration(allowedLateness, "allowedLateness"),
      contents,
    };
    return Stream.of(
      new Node(this.flow.job, "window", [this.flow], { ...definition, kind: { window }, tags: [lateTo] }),
    );
  }
}
