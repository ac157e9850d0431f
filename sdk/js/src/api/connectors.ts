/** Sources and sinks that run in the host. */

import { checkOptions } from "../graph.js";
import { checkSchema, describe, Schema, t, writtenType, type Infer } from "../schema.js";
import { checkOptionalDuration, type Duration } from "../time.js";
import type { SideOutput } from "./functions.js";
import { messageOf } from "./message.js";

export const BAD_RECORD = t.record({
  source: t.string(),
  line: t.int(),
  field: t.string().optional(),
  error: t.string(),
  raw: t.string(),
  /** The whole of it, if it came from Kafka. `source` is then its topic, and `line` its offset. */
  message: messageOf(t.bytes()).optional(),
});

export type BadRecord = Infer<typeof BAD_RECORD>;

export interface CsvOptions {
  /** By default a source finds it in the header, and a sink writes commas. */
  delimiter?: string;
  /** By default a source expects one, and a sink writes none. */
  header?: boolean;
}

export interface ReadOptions {
  /** The most records a second, over all subtasks. */
  rate?: number | null;
  /** A longer record is a bad one. By default 1 MiB. */
  maxRecordBytes?: number;
  /** By default a bad record fails the job. */
  skipBadRecords?: boolean;
  deadLettersTo?: SideOutput<BadRecord>;
}

export interface FileReadOptions extends ReadOptions {
  /** Looks for new files at this interval, and never ends. */
  watch?: Duration;
  /** By default a file that is gone or has changed since it was listed fails the job. */
  skipMissingFiles?: boolean;
}

export interface WriteOptions {
  gzip?: boolean;
  /** Fields that each give a level of subfolders, such as `origin=EWR`. */
  partitionBy?: readonly string[];
  /** Subfolders above those, by event time in UTC, such as `date=%Y-%m-%d/hour=%H`. */
  partitionByTime?: string;
  /** For each subtask. By default 64. */
  maxOpenFiles?: number;
}

/** The fields, such as `price` or `items.price`, to write as decimals of `precision` digits, `scale` after the point. */
export type Decimals = Readonly<Record<string, { precision: number; scale: number }>>;

export interface ParquetWriteOptions extends Omit<WriteOptions, "gzip"> {
  /** By default Snappy. */
  compression?: "none" | "snappy" | "gzip" | "lz4" | "zstd";
  decimals?: Decimals;
}

/** What `env.read` takes. */
export interface Readable<T> {
  readonly type: Schema<T>;
  /** @internal */
  source(): { kind: Record<string, unknown>; tags: object[] };
}

/** What `stream.write` takes. */
export interface Writable {
  /** @internal */
  sink(streamType?: Schema): Record<string, unknown>;
  /** @internal */
  readonly convert?: (record: unknown) => unknown;
}

type Options = CsvOptions & FileReadOptions & WriteOptions & ParquetWriteOptions;
type Format = "csv" | "json-lines" | "text" | "parquet";
type Place = { path: string } | "stdin" | "print";

export const READ_OPTIONS = ["rate", "maxRecordBytes", "skipBadRecords", "deadLettersTo"];
const FILE_READ_OPTIONS = [...READ_OPTIONS, "watch", "skipMissingFiles"];
const FOLDER_OPTIONS = ["partitionBy", "partitionByTime", "maxOpenFiles"];
const WRITE_OPTIONS = ["gzip", ...FOLDER_OPTIONS];
const PARQUET_WRITE_OPTIONS = ["compression", "decimals", ...FOLDER_OPTIONS];

export function sourcePlan(
  connector: object,
  format: unknown,
  type: Schema,
  { rate, maxRecordBytes, skipBadRecords, deadLettersTo }: ReadOptions,
): { kind: Record<string, unknown>; tags: object[] } {
  if (skipBadRecords && deadLettersTo) throw new TypeError("give skipBadRecords or deadLettersTo, not both");
  const source = {
    connector,
    format,
    type: describe(type),
    "on-bad-record": deadLettersTo ? "dead-letter" : skipBadRecords ? "skip" : "fail",
    "max-record-bytes": maxRecordBytes,
    rate,
  };
  return { kind: { source }, tags: deadLettersTo ? [deadLettersTo] : [] };
}

class Connector<T> implements Readable<T>, Writable {
  private readonly schema: Schema<T> | undefined;
  private readonly options: Options;

  constructor(
    private readonly place: Place,
    private readonly format: Format,
    schemaOrOptions?: Schema<T> | Options,
    options?: Options,
  ) {
    if (typeof place === "object" && typeof place.path !== "string") throw new TypeError("a path must be a string");
    this.schema = schemaOrOptions instanceof Schema ? schemaOrOptions : undefined;
    this.options = (schemaOrOptions instanceof Schema ? options : (schemaOrOptions ?? options)) ?? {};
    if (Object.values(this.options).some((option) => option instanceof Schema)) {
      throw new TypeError("wrap the fields in t.record({ ... })");
    }
  }

  get type(): Schema<T> {
    if (this.format === "parquet") return checkSchema(this.schema!, "a Parquet source's type");
    return this.schema ?? (this.format === "csv" ? checkSchema(this.schema!, "a CSV source's type") : t.any());
  }

  source(): { kind: Record<string, unknown>; tags: object[] } {
    if (this.place === "print") throw new TypeError("Print cannot be read: use Files or Stdin");
    const known = this.place === "stdin" ? READ_OPTIONS : FILE_READ_OPTIONS;
    const options = this.checked(known);
    const watch = checkOptionalDuration(options.watch, "watch");
    const files = { "watch-interval": watch, "skip-missing-files": options.skipMissingFiles };
    const connector = this.place === "stdin" ? { stdin: {} } : { files: { ...this.place, ...files } };
    return sourcePlan(connector, this.formatPlan(), this.type, options);
  }

  sink(streamType?: Schema): Record<string, unknown> {
    if (this.place === "stdin") throw new TypeError("Stdin cannot be written: use Files or Print");
    const isParquet = this.format === "parquet";
    const options = this.checked(this.place === "print" ? [] : isParquet ? PARQUET_WRITE_OPTIONS : WRITE_OPTIONS);
    const type = isParquet ? writtenType(this.schema, streamType, "a Parquet sink") : undefined;
    const files = {
      gzip: options.gzip,
      "partition-by": options.partitionBy,
      "partition-by-time": options.partitionByTime,
      "max-open-files": options.maxOpenFiles,
    };
    const connector = this.place === "print" ? { print: {} } : { files: { ...this.place, ...files } };
    return { sink: { connector, format: this.formatPlan(), codec: "json", type } };
  }

  private checked(known: string[]): Options {
    return checkOptions(this.options, this.format === "csv" ? [...known, "delimiter", "header"] : known);
  }

  private formatPlan(): unknown {
    const { delimiter, header, compression, decimals } = this.options;
    return { [this.format]: { delimiter, header, compression, decimals } };
  }
}

export interface Files {
  csv<T>(path: string, type: Schema<T>, options?: CsvOptions & FileReadOptions): Readable<T>;
  csv(path: string, options?: CsvOptions & WriteOptions): Writable;
  jsonLines<T>(path: string, type: Schema<T>, options?: FileReadOptions): Readable<T>;
  jsonLines(path: string, options?: FileReadOptions & WriteOptions): Readable<unknown> & Writable;
  /** A source reads only the columns that `type` names. A sink makes its columns from `type`, or the stream's. */
  parquet<T>(path: string, type: Schema<T>, options?: FileReadOptions & ParquetWriteOptions): Readable<T> & Writable;
  parquet(path: string, options?: ParquetWriteOptions): Writable;
  text(path: string, options?: FileReadOptions & WriteOptions): Readable<string> & Writable;
}

/** A source reads a file, a folder or a glob. A sink writes `part-*` files in a folder. Either may be on S3. */
export const Files: Files = {
  csv: <T>(path: string, type?: Schema<T> | Options, options?: Options) =>
    new Connector({ path }, "csv", type, options),
  jsonLines: <T>(path: string, type?: Schema<T> | Options, options?: Options) =>
    new Connector({ path }, "json-lines", type, options),
  parquet: <T>(path: string, type?: Schema<T> | Options, options?: Options) =>
    new Connector({ path }, "parquet", type, options),
  text: (path, options) => new Connector({ path }, "text", t.string(), options),
};

export const Stdin = {
  csv: <T>(type: Schema<T>, options?: CsvOptions & ReadOptions): Readable<T> =>
    new Connector("stdin", "csv", type, options),
  jsonLines: <T = unknown>(type?: Schema<T>, options?: ReadOptions): Readable<T> =>
    new Connector("stdin", "json-lines", type, options),
  text: (options?: ReadOptions): Readable<string> => new Connector("stdin", "text", t.string(), options),
};

export const Print = {
  csv: (options?: CsvOptions): Writable => new Connector("print", "csv", options),
  jsonLines: (): Writable => new Connector("print", "json-lines"),
  text: (): Writable => new Connector("print", "text"),
};
