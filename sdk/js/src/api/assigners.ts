/** How records get their windows, and streams their watermarks. */

import { checkOptions } from "../graph.js";
import { checkDuration, checkOptionalDuration, type Duration } from "../time.js";

export class Assigner {
  /** @internal */
  constructor(
    readonly kind: "tumbling" | "sliding" | "session" | "count" | "end-of-input",
    readonly parameters: Readonly<Record<string, Duration>>,
  ) {}

  /** @internal */
  plan(): unknown {
    return { [this.kind]: this.parameters };
  }
}

export function checkAssigner(assigner: Assigner): Assigner {
  if (assigner instanceof Assigner) return assigner;
  throw new TypeError("a window needs an assigner, such as Tumbling.of(hours(1))");
}

const offsetOf = (options: { offset?: Duration }): Duration =>
  checkDuration(checkOptions(options, ["offset"]).offset ?? 0, "a window's offset");

export const Tumbling = {
  of: (size: Duration, options: { offset?: Duration } = {}): Assigner =>
    new Assigner("tumbling", { size: checkDuration(size, "a window's size"), offset: offsetOf(options) }),
};

export const Sliding = {
  of: (size: Duration, slide: Duration, options: { offset?: Duration } = {}): Assigner =>
    new Assigner("sliding", {
      size: checkDuration(size, "a window's size"),
      slide: checkDuration(slide, "a window's slide"),
      offset: offsetOf(options),
    }),
};

export const Session = {
  withGap: (gap: Duration): Assigner => new Assigner("session", { gap: checkDuration(gap, "a session's gap") }),
};

export const Count = {
  /** After every `slide` rows of a key (by default `size`), its last `size`. */
  of(size: number | bigint, options: { slide?: number | bigint } = {}): Assigner {
    const { slide = size } = checkOptions(options, ["slide"]);
    if (![size, slide].every((rows) => typeof rows === "bigint" || Number.isSafeInteger(rows))) {
      throw new TypeError("a count window's size and slide must be whole numbers");
    }
    return new Assigner("count", { size, slide });
  },
};

/** One window for each key, which fires when the input ends. It needs no event time. */
export const EndOfInput: Assigner = new Assigner("end-of-input", {});

export interface WatermarkOptions {
  /** A split that has been silent for this long no longer holds the watermark back. */
  idleAfter?: Duration;
  /** A reader pauses while its watermark is further than this ahead of the slowest one's. */
  maxDrift?: Duration;
  /** A timestamp further than this ahead of the wall clock does not move the watermark. */
  maxAhead?: Duration;
}

export class Watermarks {
  private constructor(
    /** @internal */
    readonly plan: { readonly lag: Duration } & Readonly<Record<string, Duration | undefined>>,
  ) {}

  /** For records that are at most `lag` out of order. */
  static lag(lag: Duration, options: WatermarkOptions = {}): Watermarks {
    const { idleAfter, maxDrift, maxAhead } = checkOptions(options, ["idleAfter", "maxDrift", "maxAhead"]);
    return new Watermarks({
      lag: checkDuration(lag, "the lag"),
      "idle-after": checkOptionalDuration(idleAfter, "idleAfter"),
      "max-drift": checkOptionalDuration(maxDrift, "maxDrift"),
      "max-ahead": checkOptionalDuration(maxAhead, "maxAhead"),
    });
  }
}
