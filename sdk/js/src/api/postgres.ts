/** PostgreSQL, for lookups and as a sink. */

import { asyncError, plain } from "../codec/json.js";
import { checkOptions } from "../graph.js";
import { writtenType, type Schema } from "../schema.js";
import { checkOptionalDuration, type Duration } from "../time.js";
import type { Writable } from "./connectors.js";
import { Lookup, type LookupOptions } from "./lookup.js";
import { retryPlan, type Retry } from "./retry.js";

export interface UpsertOptions {
  /** The columns that identify a row. */
  key: readonly string[];
  /** Of the records. By default the stream's. */
  type?: Schema;
  /** The table's. By default it is found on the search path. */
  schema?: string;
  /** The most rows in one transaction. By default 1,000. */
  batchRows?: number;
  /** For each attempt at a transaction. By default 30 seconds. */
  timeout?: Duration;
  retry?: Retry;
  /** By default a record that the table does not take fails the job. */
  skipBadRecords?: boolean;
}

const OPTIONS = ["key", "type", "schema", "batchRows", "timeout", "retry", "skipBadRecords"];

function encodeParameters(values: readonly unknown[]): unknown {
  if (values instanceof Promise) throw asyncError();
  if (!Array.isArray(values)) throw new TypeError("a query's request must be an array of parameters, such as [id]");
  return values.map((value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : plain(value)));
}

/** A PostgreSQL database. */
export class Postgres {
  private constructor(private readonly database: unknown) {}

  /** The database at `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`. */
  static url(url: string): Postgres {
    return new Postgres({ url });
  }

  /** A database that the cluster has granted to the job under this name. */
  static connection(name: string): Postgres {
    return new Postgres({ connection: name });
  }

  /**
   * A query for `stream.lookup`, whose request is an array of values for `$1`, `$2` and so on. A record takes the
   * columns of the only row by name. A list takes all rows.
   */
  query<Answer>(sql: string, type: Schema<Answer>, options?: LookupOptions): Lookup<readonly unknown[], Answer> {
    return new Lookup({ postgres: { database: this.database, query: sql } }, type, encodeParameters, options);
  }

  /** A sink that inserts each record as a row, or updates the row that has the same values in the `key` columns. */
  upsert(table: string, options: UpsertOptions): Writable {
    if (!Array.isArray(options?.key)) throw new TypeError('upsert needs the table\'s key, such as { key: ["id"] }');
    const { key, type, schema, batchRows, timeout, retry, skipBadRecords } = checkOptions(options, OPTIONS);
    const postgres = {
      database: this.database,
      schema,
      table,
      key,
      "batch-rows": batchRows,
      timeout: checkOptionalDuration(timeout, "timeout"),
      retry: retryPlan(retry),
      "on-bad-record": skipBadRecords ? "skip" : "fail",
    };
    const sink = { connector: { postgres }, format: { "json-lines": {} }, codec: "json" };
    return { sink: (ofStream) => ({ sink: { ...sink, type: writtenType(type, ofStream, "a PostgreSQL sink") } }) };
  }
}
