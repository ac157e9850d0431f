/** Reads a source's records from a typed frame. */

import type { Schema } from "../schema.js";
import { MIN, SAFE, type Time } from "../time.js";
import { readBigInt, SAFE_HIGH, WORD, type Columns } from "./bytes.js";
import { Compiler, member, quote } from "./compile.js";
import { parseExact } from "./json.js";

export type ReadRecords = (
  columns: Columns,
  count: number,
  emit: (record: unknown, time: Time) => void,
  reject: (index: number, field: string, reason: string) => void,
) => void;

const DAY = 86_400_000;

class Rejection {
  constructor(
    readonly field: string,
    readonly reason: string,
  ) {}
}

function refuse(field: string, reason: string): never {
  throw new Rejection(field, reason);
}

function wideInt(words: Int32Array, index: number, field: string): number {
  const value = readBigInt(words, index);
  return value <= SAFE && value >= -SAFE ? Number(value) : refuse(field, `${value} needs t.bigint() to be exact`);
}

function dateOf(millis: number, field: string): Date {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? refuse(field, "it is outside the range of a Date") : date;
}

function wideTimestamp(words: Int32Array, index: number, field: string): Date {
  const micros = readBigInt(words, index);
  return dateOf(Number((micros < 0n ? micros - 999n : micros) / 1000n), field);
}

const day = (days: bigint, field: string): string =>
  dateOf(Number(days) * DAY, field)
    .toISOString()
    .split("T")[0];

/** An absent value's blob is empty, and so is no JSON. */
function anyValues(columns: Columns, column: number): unknown[] {
  const texts = columns.strings(column);
  for (let i = 0; i < texts.length; i++) texts[i] ||= "null";
  return parseExact(`[${texts.join()}]`) as unknown[];
}

function elements(ends: Uint32Array, index: number, element: (index: number) => unknown): unknown[] {
  const list = [];
  for (let at = index === 0 ? 0 : ends[index - 1], end = ends[index], i = 0; at < end; at++) list[i++] = element(at);
  return list;
}

export function typedReader(schema: Schema): ReadRecords {
  const compiler = new Compiler();
  const views: string[] = [];
  let nextColumn = 0;

  /** Takes the next `width` columns, and names the view that `make` gives of them. */
  function take(width: number, make: (column: number) => string): string {
    views.push(`const k${nextColumn} = ${make(nextColumn)};`);
    nextColumn += width;
    return `k${nextColumn - width}`;
  }
  const column = (method: string, width = 1): string => take(width, (at) => `columns.${method}(${at})`);
  const view = (type: string): string => take(1, (at) => `columns.view(${at}, ${type})`);
  const call = (helper: unknown, ...args: string[]): string => `${compiler.constant(helper)}(${args.join()})`;

  /** An expression for element `i`. */
  function reading(of: Schema, field: string): string {
    return of.traits.checks.reduce(
      (value, { accepts, message }) =>
        `(v = ${value}, ${call(accepts, "v")} ? v : ${call(refuse, quote(field), quote(message))})`,
      unchecked(of, field),
    );
  }

  function unchecked({ shape }: Schema, field: string): string {
    switch (shape.kind) {
      case "bool":
        return `${column("u8")}[i] !== 0`;
      case "int": {
        const words = column("words");
        const narrow = `v * ${WORD} + (${words}[2 * i] >>> 0)`;
        const wide = `v < ${SAFE_HIGH} && v > -${SAFE_HIGH} ? ${narrow} : ${call(wideInt, words, "i", quote(field))}`;
        return `((v = ${words}[2 * i + 1]) === ${words}[2 * i] >> 31 ? ${words}[2 * i] : ${wide})`;
      }
      case "bigint":
        return `${view(shape.signed ? "BigInt64Array" : "BigUint64Array")}[i]`;
      case "float":
        return `${view("Float64Array")}[i]`;
      case "timestamp": {
        // From 1970 to 2112 the division is close enough for `Date` to cut it to the right millisecond.
        const words = column("words");
        const near = `new Date((v * ${WORD} + (${words}[2 * i] >>> 0)) / 1000)`;
        return `((v = ${words}[2 * i + 1]) >>> 20 === 0 ? ${near} : ${call(wideTimestamp, words, "i", quote(field))})`;
      }
      case "date":
        return call(day, `${view("BigInt64Array")}[i]`, quote(field));
      case "string":
      case "decimal":
      case "enum":
        return `${column("strings", 2)}[i]`;
      case "bytes":
        return `columns.blob(${take(2, String)}, i).slice()`;
      case "any":
        return `${take(2, (at) => call(anyValues, "columns", `${at}`))}[i]`;
      case "optional":
        return `(${column("u8")}[i] === 0 ? null : ${reading(shape.of, field)})`;
      case "list":
        return call(elements, column("u32"), "i", `(i) => (${reading(shape.of, field)})`);
      case "map": {
        const [ends, names] = [column("u32"), column("strings", 2)];
        return `new Map(${call(elements, ends, "i", `(i) => [${names}[i], ${reading(shape.of, field)}]`)})`;
      }
      case "tuple":
        return `[${shape.members.map((of) => reading(of, field)).join()}]`;
      case "record": {
        const fields = shape.fields.map(([name, of]) => {
          const { fallback } = of.traits;
          const unlessGiven = fallback ? `${column("u8")}[i] === 0 ? ${call(fallback)} : ` : "";
          return member(name, unlessGiven + reading(of, field === "" ? name : `${field}.${name}`));
        });
        return `{${fields.join()}}`;
      }
    }
  }

  const record = reading(schema, "");
  return compiler.compile(
    "columns, count, emit, reject",
    `${views.join("\n")}
    for (let i = 0, record; i < count; i++) {
      try {
        record = ${record};
      } catch (error) {
        if (!(error instanceof ${compiler.constant(Rejection)})) throw error;
        reject(i, error.field, error.reason);
        continue;
      }
      emit(record, ${compiler.constant(MIN)});
    }`,
  );
}
