/** Kafka, to read or write. */

import { checkOptions } from "../graph.js";
import { checkSchema, Schema, t, writtenType } from "../schema.js";
import { checkOptionalDuration, fromInstant, type Duration, type Instant } from "../time.js";
import { READ_OPTIONS, sourcePlan } from "./connectors.js";
import type { Decimals, Readable, ReadOptions, Writable } from "./connectors.js";
import { messageOf, toBytes, toSent, type Message } from "./message.js";
import { retryPlan, type Retry } from "./retry.js";

export interface KafkaOptions {
  /** Client properties, such as `compression.type`. */
  properties?: Readonly<Record<string, string | number | boolean>>;
  /** Its URL, for Avro. By default that of the connection. */
  schemaRegistry?: string;
}

/** A pattern is for the whole name, and also finds the topics that are made later. */
export type Topics = string | readonly string[] | RegExp;

export interface KafkaReadOptions extends ReadOptions {
  /** The consumer group that is told the offsets at each checkpoint, for tools that show lag. */
  group?: string;
  /** Where a job without state begins. By default at the earliest offsets. */
  start?: "earliest" | "latest" | "committed" | Instant;
  /** Ends before there, as found when the job is submitted. By default it never ends. */
  end?: "latest" | Instant;
  /** How often to look for new partitions and topics. By default every 30 s. */
  discoveryInterval?: Duration;
  /** By default the job fails if messages were deleted before they could be read. */
  skipMissingOffsets?: boolean;
}

export interface KafkaWriteOptions {
  /** Writes each checkpoint's output in transactions once it is complete. By default a restart may repeat some. */
  exactlyOnce?: boolean;
  /** What the transactional ids and groups start with. By default `tidemill`. */
  transactionalIdPrefix?: string;
}

export interface AvroOptions {
  /** For requests to the schema registry. The others are for sinks. */
  retry?: Retry;
  /** By default `TOPIC-value`. */
  subject?: string;
  /** The full name of the record in the schema, such as `shop.Order`. By default `Record`. */
  recordName?: string;
  /** Writes by the subject's latest schema, and registers none. */
  latestSchema?: boolean;
  decimals?: Decimals;
}

export interface KafkaSource<T> extends Readable<T> {
  /** Reads whole messages, with their keys, headers and timestamps, and not only their values. */
  messages(): Readable<Message<T>>;
}

export interface KafkaSink extends Writable {
  /** Takes a `NewMessage` for each record, which can have a key, headers and a timestamp. */
  messages(): Writable;
}

/** Values to read or to write. */
export interface KafkaTopic<T> extends Readable<T>, Writable {
  /** Reads or writes whole messages, with their keys, headers and timestamps, and not only their values. */
  messages(): Readable<Message<T>> & Writable;
}

type Options = KafkaReadOptions & KafkaWriteOptions & AvroOptions & { delimiter?: string };
type Format = "json-lines" | "avro" | "csv" | "text" | "bytes";

const SOURCE_OPTIONS = [...READ_OPTIONS, "group", "start", "end", "discoveryInterval", "skipMissingOffsets"];
const SINK_OPTIONS = ["exactlyOnce", "transactionalIdPrefix"];
const FORMAT_OPTIONS: Partial<Record<Format, string[]>> = {
  csv: ["delimiter"],
  avro: ["retry", "subject", "recordName", "latestSchema", "decimals"],
};

const offset = (at: string | Instant | undefined): unknown =>
  at === undefined || typeof at === "string" ? at : { timestamp: fromInstant(at) };

function subscription(topics: Topics): object {
  if (!(topics instanceof RegExp)) return { topics: typeof topics === "string" ? [topics] : topics };
  if (!/^i?u?$/.test(topics.flags)) throw new TypeError("a pattern for topics takes only the flags i and u");
  return { pattern: (topics.ignoreCase ? "(?i)" : "") + topics.source };
}

class Connector<T> implements KafkaTopic<T> {
  constructor(
    private readonly cluster: object,
    private readonly topics: Topics,
    private readonly format: Format,
    private readonly schema: Schema | undefined,
    private readonly options: Options,
    private readonly whole = false,
  ) {}

  get type(): Schema<T> {
    const value = this.schema ?? (this.format === "csv" ? checkSchema(this.schema!, "a CSV source's type") : t.any());
    return (this.whole ? messageOf(value) : value) as Schema<T>;
  }

  messages(): Connector<Message<T>> {
    return new Connector(this.cluster, this.topics, this.format, this.schema, this.options, true);
  }

  source(): { kind: Record<string, unknown>; tags: object[] } {
    const options = this.checked(SOURCE_OPTIONS);
    const kafka = {
      cluster: this.cluster,
      ...subscription(this.topics),
      messages: this.whole,
      group: options.group,
      start: offset(options.start),
      end: offset(options.end),
      "discovery-interval": checkOptionalDuration(options.discoveryInterval, "discoveryInterval"),
      "skip-missing-offsets": options.skipMissingOffsets,
    };
    return sourcePlan({ kafka }, this.formatPlan(), this.type, options);
  }

  sink(streamType?: Schema): Record<string, unknown> {
    if (typeof this.topics !== "string") throw new TypeError("a sink writes to one topic, given by its name");
    const { exactlyOnce, transactionalIdPrefix } = this.checked(SINK_OPTIONS);
    const kafka = {
      cluster: this.cluster,
      topic: this.topics,
      messages: this.whole,
      delivery: exactlyOnce ? "exactly-once" : "at-least-once",
      "transactional-id-prefix": transactionalIdPrefix,
    };
    const isAvro = this.format === "avro";
    const type = isAvro ? writtenType(this.schema, this.valuesOf(streamType), "an Avro sink") : undefined;
    return { sink: { connector: { kafka }, format: this.formatPlan(), codec: "json", type } };
  }

  get convert(): ((record: unknown) => unknown) | undefined {
    const bytes = this.format === "bytes" ? (value: unknown) => toBytes(value, "a value for a bytes sink") : undefined;
    const ofValue = bytes ?? ((value: unknown) => value);
    return this.whole ? (record) => toSent(record, ofValue) : bytes;
  }

  private valuesOf(streamType: Schema | undefined): Schema | undefined {
    if (!this.whole) return streamType;
    const value = streamType?.shape.kind === "record" ? new Map(streamType.shape.fields).get("value") : undefined;
    return value?.shape.kind === "optional" ? value.shape.of : value;
  }

  private checked(known: string[]): Options {
    return checkOptions(this.options, [...known, ...(FORMAT_OPTIONS[this.format] ?? [])]);
  }

  private formatPlan(): unknown {
    const { delimiter, retry, subject, recordName, latestSchema, decimals } = this.options;
    if (this.format !== "avro") return { [this.format]: { delimiter } };
    const schema = { subject, "record-name": recordName, "latest-schema": latestSchema, decimals };
    return { avro: { retry: retryPlan(retry), ...schema } };
  }
}

/** A cluster. To read, give topics and the values' schema. To write, give one topic. */
export class Kafka {
  private readonly cluster: object;

  private constructor(address: { brokers: string } | { connection: string }, options: KafkaOptions) {
    const { properties = {}, schemaRegistry } = checkOptions(options, ["properties", "schemaRegistry"]);
    this.cluster = {
      ...address,
      "schema-registry": schemaRegistry,
      properties: Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, String(value)])),
    };
  }

  /** The cluster of these brokers, each as `HOST:PORT`. */
  static brokers(brokers: string | readonly string[], options: KafkaOptions = {}): Kafka {
    return new Kafka({ brokers: typeof brokers === "object" ? brokers.join() : brokers }, options);
  }

  /** A cluster that the job has been granted under this name. Its address and credentials stay out of the job. */
  static connection(name: string, options: KafkaOptions = {}): Kafka {
    return new Kafka({ connection: name }, options);
  }

  /** Each value is JSON. */
  json<T>(topics: Topics, type: Schema<T>, options?: KafkaReadOptions): KafkaSource<T>;
  json(topics: Topics, options?: KafkaReadOptions & KafkaWriteOptions): KafkaTopic<unknown>;
  json(topics: Topics, type?: Schema | Options, options?: Options): KafkaTopic<unknown> {
    return this.connector(topics, "json-lines", type, options);
  }

  /** Each value is one row of CSV, with the record's fields in order. */
  csv<T>(topics: Topics, type: Schema<T>, options?: KafkaReadOptions & { delimiter?: string }): KafkaSource<T>;
  csv(topic: string, options?: KafkaWriteOptions & { delimiter?: string }): KafkaSink;
  csv(topics: Topics, type?: Schema | Options, options?: Options): KafkaTopic<unknown> {
    return this.connector(topics, "csv", type, options);
  }

  /**
   * Each value is Avro, in Confluent's wire format. A source resolves the writer's schema against `type`, and a sink
   * registers a schema that it makes from `type`, or the stream's.
   */
  avro<T>(topics: Topics, type: Schema<T>, options?: KafkaReadOptions & KafkaWriteOptions & AvroOptions): KafkaTopic<T>;
  avro(topics: Topics, options?: KafkaReadOptions & KafkaWriteOptions & AvroOptions): KafkaTopic<unknown>;
  avro(topics: Topics, type?: Schema | Options, options?: Options): KafkaTopic<unknown> {
    return this.connector(topics, "avro", type, options);
  }

  /** Each value is UTF-8. A record that is not a string is written as JSON. */
  text(topics: Topics, options?: KafkaReadOptions & KafkaWriteOptions): KafkaTopic<string> {
    return this.connector(topics, "text", t.string(), options);
  }

  /** Each value as it is. */
  bytes(topics: Topics, options?: KafkaReadOptions & KafkaWriteOptions): KafkaTopic<Uint8Array> {
    return this.connector(topics, "bytes", t.bytes(), options);
  }

  private connector<T>(topics: Topics, format: Format, type?: Schema<T> | Options, options?: Options): Connector<T> {
    if (type instanceof Schema) return new Connector(this.cluster, topics, format, type, options ?? {});
    if (Object.values(type ?? {}).some((option) => option instanceof Schema)) {
      throw new TypeError("wrap the fields in t.record({ ... })");
    }
    return new Connector(this.cluster, topics, format, undefined, type ?? options ?? {});
  }
}
