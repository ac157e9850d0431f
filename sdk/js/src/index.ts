export type { Args, ArgSchemas } from "./api/args.js";
export { Count, EndOfInput, Session, Sliding, Tumbling, Watermarks } from "./api/assigners.js";
export type { Assigner, WatermarkOptions } from "./api/assigners.js";
export { Files, Print, Stdin } from "./api/connectors.js";
export type {
  BadRecord,
  CsvOptions,
  Decimals,
  FileReadOptions,
  ParquetWriteOptions,
  ReadOptions,
  Readable,
  Writable,
  WriteOptions,
} from "./api/connectors.js";
export { SideOutput } from "./api/functions.js";
export type {
  Aggregate,
  BroadcastContext,
  BroadcastProcess,
  Context,
  Emitted,
  KeyedContext,
  KeyedCoProcess,
  KeyedProcess,
  StreamFunction,
  Timer,
} from "./api/functions.js";
export { job } from "./api/job.js";
export type { Env, Job } from "./api/job.js";
export { Kafka } from "./api/kafka.js";
export type {
  AvroOptions,
  KafkaOptions,
  KafkaReadOptions,
  KafkaSink,
  KafkaSource,
  KafkaTopic,
  KafkaWriteOptions,
  Topics,
} from "./api/kafka.js";
export type { BroadcastConnected, Joined, KeyedConnected, KeyedStream } from "./api/keyed.js";
export type { Message, NewMessage } from "./api/message.js";
export { Http } from "./api/lookup.js";
export type { Failure, HttpRequest, HttpResponse, Lookup, LookupFunctions, LookupOptions } from "./api/lookup.js";
export { Counter, Gauge, Histogram } from "./api/metrics.js";
export { Postgres } from "./api/postgres.js";
export type { UpsertOptions } from "./api/postgres.js";
export type { Retry } from "./api/retry.js";
export { Next } from "./api/source.js";
export type { Source } from "./api/source.js";
export { Ttl } from "./api/state.js";
export type {
  BroadcastState,
  BroadcastStates,
  DecodedKey,
  Key,
  KeyedStates,
  KeyRange,
  ListState,
  MapState,
  MapStateOptions,
  OperatorState,
  OperatorStates,
  StateOptions,
  ValueState,
} from "./api/state.js";
export type { Connected, Sink, Stream } from "./api/stream.js";
export type { Window, Windowed, WindowedStream, WindowOptions } from "./api/windowed.js";
export { t } from "./schema.js";
export type { Infer, Schema } from "./schema.js";
export { days, hours, minutes, seconds } from "./time.js";
export type { Duration, Instant, TimeDomain } from "./time.js";
