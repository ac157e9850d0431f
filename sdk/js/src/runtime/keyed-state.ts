/** State that belongs to a key: values in the guest's slabs, lists and maps in the host. */

import type { KeyRange, ListState, MapState, ValueState } from "../api/state.js";
import { Columns, fromBinary, fromUtf8, toBinary, writeFrame } from "../codec/bytes.js";
import { decodeKeys, keyEncoder, typedKey } from "../codec/keys.js";
import { Batch, codecOf, type Codec } from "../codec/values.js";
import type { Schema } from "../schema.js";
import { add, MIN, toBigInt, type Duration, type Time, type TimeDomain } from "../time.js";
import { APPEND, CLEAR, PUT, REMOVE, VALUE } from "./report.js";
import { NO_CELL, type Scope } from "./scope.js";

export interface Expiry {
  readonly duration: Duration;
  readonly time: TimeDomain;
}

/** A scan often wants only the first entry, so pages start small. */
const FIRST_PAGE = 16;
const LARGEST_PAGE = 1024;

abstract class KeyedState {
  protected readonly codec: Codec;

  constructor(
    protected readonly scope: Scope,
    protected readonly index: number,
    type: Schema | undefined,
    protected readonly ttl: Expiry | undefined,
  ) {
    this.codec = codecOf(type, "stored");
  }

  protected cell(): number {
    return this.scope.cell === NO_CELL ? this.scope.noKey() : this.scope.cell;
  }

  protected readTime(): Time {
    if (this.ttl === undefined) return MIN;
    return this.ttl.time === "event" ? this.scope.watermark() : this.scope.wiring!.task.now;
  }

  protected writeTime(): Time {
    const now = this.readTime();
    return this.ttl?.time === "event" && this.scope.time > now ? this.scope.time : now;
  }
}

export class Value extends KeyedState implements ValueState<unknown> {
  /** By cell. */
  readonly slab: unknown[] = [];
  private readonly written: Time[] = [];

  get(): unknown {
    const { cell } = this.scope;
    if (cell === NO_CELL) this.scope.noKey();
    if (this.ttl !== undefined) this.sweep(cell);
    return this.slab[cell];
  }

  set(value: unknown): void {
    const { cell } = this.scope;
    if (cell === NO_CELL) this.scope.noKey();
    this.slab[cell] = value;
    if (this.ttl !== undefined) this.written[cell] = this.writeTime();
  }

  update(change: (value: unknown) => unknown): void {
    this.set(change(this.get()));
  }

  take(): unknown {
    const value = this.get();
    this.clear();
    return value;
  }

  clear(): void {
    this.slab[this.cell()] = undefined;
  }

  load(cell: number, parsed: unknown, written: Time): void {
    this.slab[cell] = this.codec.decode(parsed);
    if (this.ttl !== undefined) this.written[cell] = written;
  }

  save(cell: number, evict: boolean): void {
    const value = this.slab[cell];
    if (value === undefined) return;
    const written = this.ttl === undefined ? MIN : this.written[cell];
    this.scope.wiring!.task.report.addData(VALUE, this.index, cell, written, "", this.codec.encode(value));
    if (evict) this.slab[cell] = undefined;
  }

  sweep(cell: number): void {
    if (this.ttl === undefined || this.slab[cell] === undefined) return;
    if (add(this.written[cell], this.ttl.duration) <= this.readTime()) this.slab[cell] = undefined;
  }
}

abstract class HostState extends KeyedState {
  clear(): void {
    this.change(CLEAR, "", "");
  }

  protected change(op: number, key: string, value: string): void {
    const cell = this.cell();
    this.scope.wiring!.task.report.addData(op, this.index, cell, this.writeTime(), key, value);
  }

  /** The bounds are binary strings. */
  protected *pages(least: string, greatest: string, reverse: boolean): Generator<Columns> {
    const cell = this.cell();
    const { host, report } = this.scope.wiring!.task;
    for (let limit = FIRST_PAGE; ; limit = Math.min(8 * limit, LARGEST_PAGE)) {
      if (this.scope.cell !== cell) throw new Error("an iterator over a state cannot be kept for another key's turn");
      report.beforeRead();
      const range = writeFrame([fromBinary(least), fromBinary(greatest)]);
      const page = new Columns(host.scan(cell, this.index, range, reverse, limit, toBigInt(this.readTime())));
      yield page;
      if (page.u8(4)[0] !== 1) return;
      const count = page.u32(0).length;
      if (count === 0) continue;
      const last = toBinary(page.blob(0, count - 1));
      if (reverse) greatest = last;
      else least = last + "\0";
    }
  }
}

/** The values of a page frame. */
export function pageValues(page: Columns, codec: Codec): unknown[] {
  const batch = Batch.ofBlobs(page, 2);
  const decode = batch.decoder(codec);
  const values = batch.parsed;
  for (let i = 0; i < values.length; i++) values[i] = decode(values[i]);
  return values;
}

export class List extends HostState implements ListState<unknown> {
  push(element: unknown): void {
    this.change(APPEND, "", this.codec.encode(element));
  }

  *[Symbol.iterator](): Generator<unknown> {
    for (const page of this.pages("", "", false)) {
      const values = pageValues(page, this.codec);
      for (let i = 0; i < values.length; i++) yield values[i];
    }
  }
}

export class OrderedMap extends HostState implements MapState<unknown, unknown> {
  private readonly encodeKey: (key: unknown) => string;

  constructor(
    scope: Scope,
    index: number,
    type: Schema | undefined,
    ttl: Expiry | undefined,
    private readonly keyType: Schema | undefined,
  ) {
    super(scope, index, type, ttl);
    this.encodeKey = keyEncoder(keyType);
  }

  get(key: unknown): unknown {
    const bytes = this.read(key);
    return bytes === undefined ? undefined : this.codec.decode(JSON.parse(fromUtf8(bytes)));
  }

  has(key: unknown): boolean {
    return this.read(key) !== undefined;
  }

  set(key: unknown, value: unknown): void {
    this.change(PUT, this.encodeKey(key), this.codec.encode(value));
  }

  delete(key: unknown): void {
    this.change(REMOVE, this.encodeKey(key), "");
  }

  *range({ from, to, through, reverse = false }: KeyRange<unknown> = {}): Generator<[unknown, unknown]> {
    if (to !== undefined && through !== undefined) throw new TypeError("a range takes `to` or `through`, not both");
    const least = from === undefined ? "" : this.encodeKey(from);
    const greatest =
      to !== undefined ? this.encodeKey(to) : through !== undefined ? this.encodeKey(through) + "\0" : "";
    if (greatest !== "" && least >= greatest) return;
    for (const page of this.pages(least, greatest, reverse)) {
      const keys = decodeKeys(page, 0);
      const values = pageValues(page, this.codec);
      for (let i = 0; i < keys.length; i++) yield [typedKey(this.keyType, keys[i]), values[i]];
    }
  }

  [Symbol.iterator](): Generator<[unknown, unknown]> {
    return this.range();
  }

  private read(key: unknown): Uint8Array | undefined {
    const cell = this.cell();
    const { host, report } = this.scope.wiring!.task;
    report.beforeRead();
    return host.get(cell, this.index, fromBinary(this.encodeKey(key)), toBigInt(this.readTime()));
  }
}
