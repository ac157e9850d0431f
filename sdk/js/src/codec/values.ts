/** Codecs for records in flight and for stored values. */

import type { Schema } from "../schema.js";
import { SAFE } from "../time.js";
import { fromBase64, toBase64, type Columns } from "./bytes.js";
import { Compiler, member, quote } from "./compile.js";
import { asyncError, pack, TAG, unpack } from "./json.js";

export type Decode = (parsed: unknown) => unknown;

export interface Codec {
  readonly encode: (value: unknown) => string;
  /** Takes parsed JSON, and leaves it unchanged. */
  readonly decode: Decode;
}

/** Stored records have their fields by name. In flight, where only this package reads them, they go by position. */
export type Layout = "stored" | "in-flight";

const same: Decode = (parsed) => parsed;

const UNTYPED: Codec = {
  encode(value) {
    if (typeof value === "number" && value - value === 0) return "" + value;
    return JSON.stringify(typeof value === "string" ? value : pack(value));
  },
  decode: unpack,
};

export function codecOf(schema: Schema | undefined, layout: Layout): Codec {
  if (schema === undefined || schema.shape.kind === "any") return UNTYPED;
  const compiler = new Compiler();
  const encode = `return JSON.stringify(${encoding(compiler, layout, schema, "x", "")});`;
  const decode = `return ${decoding(compiler, layout, schema, "x", "")};`;
  return { encode: compiler.compile("x", encode), decode: compiler.compile("x", decode) };
}

/** Values that were parsed together. */
export class Batch {
  readonly parsed: unknown[];
  private readonly tagged: boolean;

  /** `text` has commas between the values. */
  constructor(text: string) {
    this.parsed = JSON.parse(`[${text}]`) as unknown[];
    this.tagged = text.includes(TAG);
  }

  static ofBlobs(columns: Columns, column: number): Batch {
    return new Batch(columns.joined(column, 0x2c));
  }

  decoder(codec: Codec): Decode {
    return codec === UNTYPED && !this.tagged ? same : codec.decode;
  }
}

const EXPECTED = {
  bool: "a boolean",
  int: "a whole number within 2^53 (t.bigint() holds more)",
  bigint: "a bigint",
  float: "a number",
  decimal: "a string",
  string: "a string",
  bytes: "a Uint8Array",
  timestamp: "a valid Date",
  date: "a string",
  enum: "one of its enum's names",
  list: "an array",
  map: "a Map",
  tuple: "an array",
  record: "an object",
  any: "",
  optional: "",
};

function mismatch(value: unknown, place: string, expected: string): never {
  if (value instanceof Promise) throw asyncError();
  const quoted = typeof value === "string" ? quote(value.slice(0, 60)) : String(value).slice(0, 60);
  throw new TypeError(`${place} should be ${expected}, but is ${quoted}${typeof value === "bigint" ? "n" : ""}`);
}

function each(array: unknown[], convert: Decode): unknown[] {
  const converted = [];
  for (let i = 0; i < array.length; i++) converted[i] = convert(array[i]);
  return converted;
}

const entries = (pairs: Iterable<[string, unknown]>, convert: Decode): [string, unknown][] =>
  Array.from(pairs, ([name, value]) => [name, convert(value)]);

const own = (object: Record<string, unknown>, name: string): unknown =>
  Object.hasOwn(object, name) ? object[name] : undefined;

const within = (path: string, name: string | number): string => (path === "" ? `${name}` : `${path}.${name}`);

function failure(compiler: Compiler, schema: Schema, place: string): string {
  return `${compiler.constant(mismatch)}(v, ${quote(place)}, ${quote(EXPECTED[schema.shape.kind])})`;
}

/** An expression that checks `x` and gives what is stringified for it. */
function encoding(compiler: Compiler, layout: Layout, schema: Schema, x: string, path: string): string {
  const { shape } = schema;
  const bad = failure(compiler, schema, path === "" ? "by its schema, the value" : `by its schema, the field ${path}`);
  const checked = (test: string, result = "v"): string => `(v = ${x}, ${test} ? ${result} : ${bad})`;
  const inner = (of: Schema, y: string, at = path): string => encoding(compiler, layout, of, y, at);
  switch (shape.kind) {
    case "bool":
      return checked(`typeof v === "boolean"`);
    case "int":
      return checked(`typeof v === "number" && v % 1 === 0 && v <= ${SAFE} && v >= -${SAFE}`);
    case "bigint":
      return checked(`typeof v === "bigint"`, `(v <= ${SAFE} && v >= -${SAFE} ? Number(v) : "" + v)`);
    case "float":
      return checked(`typeof v === "number"`, `(v - v === 0 ? v : "" + v)`);
    case "decimal":
    case "string":
    case "date":
      return checked(`typeof v === "string"`);
    case "enum":
      return checked(`${compiler.constant(new Set(shape.names))}.has(v)`);
    case "bytes":
      return checked("v instanceof Uint8Array", `${compiler.constant(toBase64)}(v)`);
    case "timestamp":
      return checked("v instanceof Date && (v = v.getTime()) === v");
    case "any":
      return `${compiler.constant(pack)}(${x})`;
    case "optional":
      return `(${x} == null ? null : ${inner(shape.of, x)})`;
    case "list":
      return checked("Array.isArray(v)", `${compiler.constant(each)}(v, (x) => (${inner(shape.of, "x")}))`);
    case "map": {
      const pairs = `${compiler.constant(entries)}(v, (x) => (${inner(shape.of, "x")}))`;
      return checked("v instanceof Map", layout === "stored" ? `Object.fromEntries(${pairs})` : pairs);
    }
    case "tuple": {
      const members = shape.members.map((of, index) => inner(of, `${x}[${index}]`, within(path, index)));
      return checked("Array.isArray(v)", `[${members.join()}]`);
    }
    case "record": {
      const fields = shape.fields.map(([name, of]) => {
        const value = inner(of, `${x}[${quote(name)}]`, within(path, name));
        return layout === "stored" ? member(name, value) : value;
      });
      const literal = layout === "stored" ? `{${fields.join()}}` : `[${fields.join()}]`;
      return checked(`typeof v === "object" && v !== null`, literal);
    }
  }
}

/** An expression that gives the value of the parsed JSON `x`. What is stored may be older than the schema. */
function decoding(compiler: Compiler, layout: Layout, schema: Schema, x: string, path: string): string {
  const { shape } = schema;
  const bad = failure(compiler, schema, path === "" ? "the stored value" : `the stored field ${path}`);
  const checked = (test: string, result: (value: string) => string = (value) => value): string =>
    layout === "stored" ? `(v = ${x}, ${test} ? ${result("v")} : ${bad})` : result(x);
  const inner = (of: Schema, y: string, at = path): string => decoding(compiler, layout, of, y, at);
  const numeric = `(typeof v === "number" || typeof v === "string")`;
  const object = `typeof v === "object" && v !== null`;
  switch (shape.kind) {
    case "bool":
      return checked(`typeof v === "boolean"`);
    case "int":
      return checked(`typeof v === "number"`);
    case "bigint":
      return checked(numeric, (value) => `BigInt(${value})`);
    case "float":
      return checked(numeric, (value) => `+${value}`);
    case "decimal":
    case "string":
    case "date":
    case "enum":
      return checked(`typeof v === "string"`);
    case "bytes":
      return checked(`typeof v === "string"`, (value) => `${compiler.constant(fromBase64)}(${value})`);
    case "timestamp":
      return checked(`typeof v === "number"`, (value) => `new Date(${value})`);
    case "any":
      return `${compiler.constant(unpack)}(${x})`;
    case "optional":
      return `(${x} == null ? null : ${inner(shape.of, x)})`;
    case "list":
      return checked(
        "Array.isArray(v)",
        (list) => `${compiler.constant(each)}(${list}, (x) => (${inner(shape.of, "x")}))`,
      );
    case "map":
      return checked(object, (map) => {
        const pairs = layout === "stored" ? `Object.entries(${map})` : map;
        return `new Map(${compiler.constant(entries)}(${pairs}, (x) => (${inner(shape.of, "x")})))`;
      });
    case "tuple": {
      const members = shape.members.map((of, index) => inner(of, `${x}[${index}]`, within(path, index)));
      return checked("Array.isArray(v)", () => `[${members.join()}]`);
    }
    case "record": {
      const read = (name: string): string =>
        name in Object.prototype ? `${compiler.constant(own)}(${x}, ${quote(name)})` : `${x}[${quote(name)}]`;
      const fields = shape.fields.map(([name, of], index) => {
        if (layout === "in-flight") return member(name, inner(of, `${x}[${index}]`));
        const { aliases, fallback } = of.traits;
        const found = aliases.reduce(
          (first, alias) => `(${first} !== undefined ? ${first} : ${read(alias)})`,
          read(name),
        );
        const value = inner(of, found, within(path, name));
        return member(
          name,
          fallback ? `(${found} === undefined ? ${compiler.constant(fallback)}() : ${value})` : value,
        );
      });
      return checked(object, () => `{${fields.join()}}`);
    }
  }
}
