/** What connectors do about a failure that may pass. */

import { checkCount, checkOptions } from "../graph.js";
import { checkOptionalDuration, type Duration } from "../time.js";

/** How often a call to an outside service is tried. The waits double, each shortened at random by up to half. */
export interface Retry {
  /** The first one included, so 1 never retries. By default 5. */
  attempts?: number;
  /** The first wait. By default 200 ms. */
  backoff?: Duration;
  /** By default 10 seconds. */
  maxBackoff?: Duration;
}

export function retryPlan(retry: Retry = {}): unknown {
  if (typeof retry !== "object") throw new TypeError("retry must be an object, such as { attempts: 3 }");
  const { attempts, backoff, maxBackoff } = checkOptions(retry, ["attempts", "backoff", "maxBackoff"]);
  return {
    attempts: attempts === undefined ? undefined : checkCount(attempts, "attempts"),
    backoff: checkOptionalDuration(backoff, "backoff"),
    "max-backoff": checkOptionalDuration(maxBackoff, "maxBackoff"),
  };
}
