/** Asking an outside service about each record. */

import { asyncError, plain } from "../codec/json.js";
import { checkOptions } from "../graph.js";
import { checkSchema, describe, t, type Infer, type Schema } from "../schema.js";
import { checkDuration, checkOptionalDuration, type Duration } from "../time.js";
import { retryPlan, type Retry } from "./retry.js";

export interface LookupOptions {
  /** The most calls that each subtask has under way. By default 64 to HTTP and 8 to PostgreSQL. */
  concurrency?: number;
  /** `false` lets a record whose answer has come overtake others, but never a watermark. */
  ordered?: boolean;
  /** For each attempt. By default 10 seconds. */
  timeout?: Duration;
  retry?: Retry;
  /** Answers equal requests with one call, for `ttl` after its answer came. Each subtask has its own. */
  cache?: { ttl: Duration; maxEntries?: number };
  /** A longer answer is a failure. By default 1 MiB, and at most 16 MiB. */
  maxAnswerBytes?: number;
}

/** Why a lookup has no answer for a record. */
export interface Failure {
  kind: "timeout" | "unavailable" | "refused" | "bad-request" | "bad-answer";
  /** The HTTP status or the SQLSTATE, if the service gave one. */
  code: string | null;
  message: string;
}

export interface LookupFunctions<In, Asked, Answer, Out> {
  /** Null or undefined skips the call. */
  request(record: In): Asked | null | undefined;
  /** `answer` is null if the call was skipped, or the service has no such thing. */
  combine(record: In, answer: Answer | null): Out;
  /** Without it, a call that has failed fails the job. */
  onFailure?(record: In, failure: Failure): Out;
}

const OPTIONS = ["concurrency", "ordered", "timeout", "retry", "cache", "maxAnswerBytes"];

/** What `stream.lookup` takes: a service that is asked with `Asked`. */
export class Lookup<Asked, Answer> {
  /** @internal */
  readonly plan: unknown;

  /** @internal */
  constructor(
    service: unknown,
    readonly type: Schema<Answer>,
    /** Gives the request as the host reads it. */
    readonly encode: (request: Asked) => unknown,
    options: LookupOptions = {},
  ) {
    const { concurrency, ordered, timeout, retry, cache, maxAnswerBytes } = checkOptions(options, OPTIONS);
    this.plan = {
      service,
      type: describe(checkSchema(type, "the type of a lookup's answers")),
      concurrency,
      ordered,
      timeout: checkOptionalDuration(timeout, "timeout"),
      retry: retryPlan(retry),
      cache: cache && {
        ttl: checkDuration(checkOptions(cache, ["ttl", "maxEntries"]).ttl, "a cache's ttl"),
        "max-entries": cache.maxEntries,
      },
      "max-answer-bytes": maxAnswerBytes,
    };
  }
}

type Text = string | number | bigint | boolean | Date;
/** Those that are null or undefined are left out, and a list repeats its name. */
type Pairs = Readonly<Record<string, Text | readonly Text[] | null | undefined>>;

/** What an HTTP service is asked. Whatever is given is escaped, and stays text. */
export interface HttpRequest {
  /** By default POST if there is `json` or a `body`, and otherwise GET. */
  method?: string;
  /** Segments to add to the path of the service's URL. */
  path?: readonly Text[];
  query?: Pairs;
  headers?: Pairs;
  json?: unknown;
  body?: string;
}

const RESPONSE = t.record({ status: t.int(), headers: t.map(t.string()), body: t.bytes() });

/** A successful response of `Http.raw`. The names of its headers are in lower case. */
export type HttpResponse = Infer<typeof RESPONSE>;

function text(value: Text): string {
  if (value instanceof Date) return plain(value) as string;
  if (typeof value !== "object" && value !== undefined) return String(value);
  throw new TypeError(`a request's path, query and headers hold text and numbers, not ${String(value)}`);
}

const pairs = (given: Pairs = {}): string[][] =>
  Object.entries(given).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, text(value)]));

function encodeRequest(request: HttpRequest): unknown {
  if (request instanceof Promise) throw asyncError();
  if (typeof request !== "object") throw new TypeError("an HTTP request must be an object, such as { path: [id] }");
  const known = ["method", "path", "query", "headers", "json", "body"];
  const { method, path = [], query, json, ...rest } = checkOptions(request, known);
  if (!Array.isArray(path)) throw new TypeError("a request's path must be an array of segments");
  if (json !== undefined && rest.body !== undefined) throw new TypeError("give a request json or a body, not both");
  const [headers, body] = [pairs(rest.headers), json === undefined ? rest.body : JSON.stringify(plain(json))];
  if (json !== undefined && !headers.some(([name]) => name.toLowerCase() === "content-type")) {
    headers.push(["content-type", "application/json"]);
  }
  const usual = body === undefined ? "GET" : "POST";
  return { method: method ?? usual, path: path.map(text), query: pairs(query), headers, body };
}

/** An HTTP service at a URL. Requests add to its path and query, and never leave its host and port. */
export const Http = {
  /** A service whose bodies are the JSON of this type. */
  json: <Answer>(url: string, type: Schema<Answer>, options?: LookupOptions): Lookup<HttpRequest, Answer> =>
    new Lookup({ http: { url, format: "json" } }, type, encodeRequest, options),
  /** A service whose responses the job reads itself. */
  raw: (url: string, options?: LookupOptions): Lookup<HttpRequest, HttpResponse> =>
    new Lookup({ http: { url, format: "raw" } }, RESPONSE, encodeRequest, options),
};
