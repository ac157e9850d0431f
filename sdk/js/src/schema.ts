/** Record types: what sources parse, what state holds, and what arguments accept. */

export type Shape =
  | { kind: "bool" | "int" | "float" | "decimal" | "string" | "bytes" | "timestamp" | "date" | "any" }
  | { kind: "bigint"; signed: boolean }
  | { kind: "enum"; names: readonly string[] }
  | { kind: "optional" | "list" | "map"; of: Schema }
  | { kind: "tuple"; members: readonly Schema[] }
  | { kind: "record"; fields: readonly (readonly [string, Schema])[] };

interface Traits {
  readonly aliases: readonly string[];
  readonly fallback?: () => unknown;
  readonly checks: readonly { accepts: (value: never) => boolean; message: string }[];
  readonly help?: string;
}

/** Describes values of the type `T`. Made with {@link t}. */
export class Schema<out T = unknown> {
  /** Only for {@link Infer}. */
  declare readonly inferred: T;

  /** @internal */
  constructor(
    readonly shape: Shape,
    readonly traits: Traits = { aliases: [], checks: [] },
  ) {}

  /** Also allows `null`, which is what an empty or missing field gives. */
  optional(): Schema<T | null> {
    if (this.shape.kind === "optional") return this;
    return new Schema({ kind: "optional", of: this }, { ...this.traits, checks: [] });
  }

  /** For a field or an argument that is missing. Each use gets its own copy. */
  default(value: T): Schema<T> {
    const fallback = typeof value === "object" && value !== null ? () => structuredClone(value) : () => value;
    return new Schema(this.shape, { ...this.traits, fallback });
  }

  /** Other names under which a field is read, from a source or from saved state. */
  alias(...names: string[]): Schema<T> {
    return new Schema(this.shape, { ...this.traits, aliases: [...this.traits.aliases, ...names] });
  }

  /** Makes a source's record, or an argument, bad unless `accepts` holds. */
  refine(accepts: (value: T) => boolean, message: string): Schema<T> {
    return new Schema(this.shape, { ...this.traits, checks: [...this.traits.checks, { accepts, message }] });
  }

  /** What `--help` says of an argument. */
  help(text: string): Schema<T> {
    return new Schema(this.shape, { ...this.traits, help: text });
  }
}

/** The type of a schema's values. */
export type Infer<S extends Schema> = S["inferred"];

export type InferEach<S extends Readonly<Record<string, Schema>> | readonly Schema[]> = {
  -readonly [Name in keyof S]: S[Name] extends Schema<infer T> ? T : never;
};

export function checkSchema<S>(schema: S, what: string): S {
  if (schema instanceof Schema) return schema;
  throw new TypeError(`${what} must be a schema, such as t.string() or t.record({ ... })`);
}

export const t = {
  bool: (): Schema<boolean> => new Schema({ kind: "bool" }),
  /** A whole number that a `number` holds exactly. A larger one is refused. */
  int: (): Schema<number> => new Schema({ kind: "int" }),
  /** A 64-bit integer. */
  bigint: ({ signed = true }: { signed?: boolean } = {}): Schema<bigint> => new Schema({ kind: "bigint", signed }),
  float: (): Schema<number> => new Schema({ kind: "float" }),
  /** The digits of a decimal number, as text. */
  decimal: (): Schema<string> => new Schema({ kind: "decimal" }),
  string: (): Schema<string> => new Schema({ kind: "string" }),
  bytes: (): Schema<Uint8Array> => new Schema({ kind: "bytes" }),
  /** Kept to the millisecond. */
  timestamp: (): Schema<Date> => new Schema({ kind: "timestamp" }),
  /** A calendar day, as `2013-01-31`. */
  date: (): Schema<string> => new Schema({ kind: "date" }),
  enum: <const Name extends string>(...names: Name[]): Schema<Name> => new Schema({ kind: "enum", names }),
  /** Any value, unchecked. From a source, an integer too large for a `number` is a `bigint`. */
  any: <T = unknown>(): Schema<T> => new Schema({ kind: "any" }),
  list: <T>(element: Schema<T>): Schema<T[]> => new Schema({ kind: "list", of: checkSchema(element, "an element") }),
  map: <T>(value: Schema<T>): Schema<Map<string, T>> => new Schema({ kind: "map", of: checkSchema(value, "a value") }),
  tuple: <const Members extends readonly Schema[]>(...members: Members): Schema<InferEach<Members>> =>
    new Schema({ kind: "tuple", members: members.map((member) => checkSchema(member, "a member")) }),
  record: <Fields extends Record<string, Schema>>(fields: Fields): Schema<InferEach<Fields>> =>
    new Schema({
      kind: "record",
      fields: Object.entries(fields).map(([name, field]) => [name, checkSchema(field, `the field ${name}`)]),
    }),
};

/** The type as a plan spells it. */
export function describe(schema: Schema | undefined): unknown {
  if (schema === undefined) return "any";
  const { shape } = schema;
  switch (shape.kind) {
    case "int":
      return { int: { bits: 54 } };
    case "bigint":
      return { int: { bits: 64, signed: shape.signed } };
    case "enum":
      return { enum: shape.names };
    case "optional":
    case "list":
    case "map":
      return { [shape.kind]: describe(shape.of) };
    case "tuple":
      return { tuple: shape.members.map(describe) };
    case "record":
      return {
        record: shape.fields.map(([name, field]) => ({
          name,
          type: describe(field),
          aliases: field.traits.aliases,
          default: field.traits.fallback !== undefined,
        })),
      };
    default:
      return shape.kind;
  }
}

/** The plan's type for a sink whose output has types of its own: the one that it was given, or else its stream's. */
export function writtenType(stated: Schema | undefined, ofStream: Schema | undefined, sink: string): unknown {
  const type = stated ?? ofStream;
  if (type !== undefined) return describe(checkSchema(type, `the type of ${sink}`));
  throw new TypeError(`${sink} needs the type of its records: give it one, or call typed(type) on the stream`);
}
