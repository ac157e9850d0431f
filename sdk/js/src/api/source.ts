/** Sources written in the job. */

import type { Schema } from "../schema.js";
import { checkDuration, type Duration } from "../time.js";

export class Wait {
  declare private readonly brand: undefined;

  constructor(readonly duration: Duration) {}
}

const END: unique symbol = Symbol("Next.end");

/** What a source returns when it has no record. */
export const Next = {
  /** Ask this split again after so long. */
  wait: (duration: Duration): Wait => new Wait(checkDuration(duration, "a wait")),
  /** This split has ended. */
  end: END,
} as const;

export interface Source<Split extends object, T> {
  /** Each split's first position. They are shared among the subtasks. */
  splits(): Split[];
  /** Moves `split` on, in place. A checkpoint saves it, so it must say all that is needed to go on. */
  next(split: Split): T | Wait | typeof END;
  /** The most records a second, over all subtasks. */
  rate?: number;
  /** Of the records. */
  type?: Schema<T>;
  splitType?: Schema<Split>;
}

/** After a restore it skips to the saved place, so the items must be the same in every run. */
export function iterating<T>(items: Iterable<T>): Source<{ read: number }, T> {
  const iterator = items[Symbol.iterator]();
  let taken = 0;
  return {
    splits: () => [{ read: 0 }],
    next(split) {
      for (;;) {
        const { done, value } = iterator.next();
        if (done) return END;
        if (taken++ === split.read) {
          split.read++;
          return value;
        }
      }
    },
  };
}
