import { Count, Next } from "tidemill";

const numbers = (env, count) =>
  env.source({ splits: () => [{ n: 0 }], next: (split) => (split.n < count ? split.n++ : Next.end) });

/** Ten million records of over 40 bytes leave one instance and enter another: a leak on either side is 400 MB. */
export function tenMillion(env) {
  const record = "a record that is long enough to matter a lot";
  return env
    .source({ splits: () => [{ n: 0 }], next: (split) => (split.n++ < 10_000_000 ? record : Next.end) })
    .rebalance()
    .apply(() => {
      let count = 0;
      return { onRecord: () => void count++, onEnd: (ctx) => ctx.emit(count) };
    });
}

/** One record becomes 400 MB within one call. */
export function oneLargeCall(env) {
  return numbers(env, 1)
    .flatMap(() => new Array(4000).fill("x".repeat(100_000)))
    .keyBy(() => 0)
    .window(Count.of(4000))
    .count()
    .map(({ value }) => value);
}

/** 400 MB come back from the host's state within a few calls. */
export function manyReads(env) {
  return numbers(env, 2)
    .keyBy(() => 0)
    .process((states) => {
      const map = states.map("map");
      return {
        *onRecord() {
          map.set(0, "x".repeat(100_000));
          let read = 0;
          for (let n = 0; n < 1000; n++) read += map.get(0).length + [...map][0][1].length;
          yield read;
        },
      };
    });
}

/** More live objects than the engine's own limit allows. */
export function largeHeap(env) {
  return numbers(env, 1).map(() => {
    const kept = [];
    for (let n = 0; n < 2_000_000; n++) kept[n] = { n, m: n };
    return kept.length;
  });
}

export function hog(env) {
  const kept = [];
  return numbers(env, Infinity)
    .map((n) => kept.push(new Array(1000).fill(n)))
    .name("hoarder")
    .filter(() => false);
}
