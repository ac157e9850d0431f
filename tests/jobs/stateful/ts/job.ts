// Jobs for the tests of state and upgrades: the same as in ../src, where they are described.

import { job, Next, t, type Source, type Stream } from "tidemill";
import { everything } from "./everything.js";
import { large } from "./large.js";
import { fleeting, hooks, timers, ttl } from "./lifetimes.js";
import { measure } from "./metrics.js";
import { args, timed, type Options } from "./shared.js";
import { upgrade } from "./upgrade.js";

function counting({ count, splits, pauseAt }: Options): Source<{ next: number; step: number }, number> {
  const paused = new Set<number>();
  return {
    type: t.int(),
    splits: () => Array.from({ length: splits }, (_, next) => ({ next, step: splits })),
    next(split) {
      const number = split.next;
      if (number >= pauseAt) {
        if (!paused.has(number)) console.error("paused");
        paused.add(number);
        return Next.wait(100);
      }
      split.next += split.step;
      return number < count ? number : Next.end;
    },
  };
}

export default job({ args }, (env, options) => {
  const numbers = (): Stream<number> => timed(env.source(counting(options)).id("numbers"));
  const scenarios = {
    everything: () => everything(env, numbers(), options),
    upgrade: () => upgrade(numbers(), options),
    large: () => large(numbers(), options),
    ttl: () => ttl(numbers(), options),
    fleeting: () => fleeting(env, options),
    timers: () => timers(numbers(), options),
    hooks: () => hooks(numbers()),
    metrics: () => measure(numbers()),
  };
  scenarios[options.scenario]();
});
