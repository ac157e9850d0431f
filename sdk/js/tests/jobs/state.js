import { Next, t, Ttl, Watermarks } from "tidemill";

/** Gives the steps in turn: records, pauses, and the end. */
const scripted = (env, script) =>
  env.source({ splits: () => [{ at: 0 }], next: (split) => script[split.at++] ?? Next.end }).parallelism(1);

export function collections(env) {
  return env
    .fromIter(["a", "b"])
    .keyBy((key) => key)
    .process((states) => {
      const [value, list, map] = [states.value("value"), states.list("list"), states.map("map")];
      const keysOf = (range) => Array.from(map.range(range), ([key]) => key);
      return {
        *onRecord(key) {
          const fresh = [value.get() ?? null, [...list], [...map]];
          for (let n = 0; n < 3000; n++) {
            list.push(n);
            map.set(n - 1000, `${key}${n}`);
          }
          map.delete(1);
          value.update((before = 1) => before + 1);
          const [all, reversed] = [keysOf(), keysOf({ reverse: true })];
          yield {
            fresh,
            taken: [value.take(), value.get() ?? null],
            listInOrder: [...list].filter((n, index) => n === index).length,
            mapInOrder: all.filter((n, index) => n === reversed.at(-1 - index) && !(all[index - 1] >= n)).length,
            ranges: [
              { from: -1, to: 3 },
              { from: 0, through: 3, reverse: true },
              { from: 3, to: 3 },
            ].map(keysOf),
            read: [map.get(0), map.get(1) ?? null, map.has(2), map.has(1)],
            cleared: [list.clear(), map.clear(), [...list], [...map]].slice(2),
          };
        },
      };
    });
}

export function eventTtl(env) {
  return env
    .fromIter([
      ["a", 0],
      ["b", 100],
      ["a", 100],
      ["b", 201],
      ["a", 201],
    ])
    .eventTime(([, at]) => at, Watermarks.lag(0))
    .keyBy(([key]) => key)
    .process((states) => {
      const ttl = Ttl.eventTime(100);
      const [value, list, map] = [states.value("v", { ttl }), states.list("l", { ttl }), states.map("m", { ttl })];
      return {
        *onRecord([key, at]) {
          if (key === "a") yield [at, value.get() ?? null, [...list], [...map].length, map.has(0)];
          value.set(at);
          list.push(at);
          map.set(at, true);
        },
      };
    });
}

export function processingTime(env) {
  return scripted(env, ["set", Next.wait(2000), "look"])
    .keyBy(() => "k")
    .process((states) => {
      const brief = states.value("brief", { ttl: Ttl.processingTime(200) });
      return {
        *onRecord(step, ctx) {
          if (step === "set") {
            brief.set("kept");
            ctx.setTimer(ctx.processingTime + 50, "processing");
            ctx.setTimer(new Date(ctx.processingTime + 60), "processing");
            ctx.deleteTimer(ctx.processingTime + 60, "processing");
          }
          yield [step, brief.get() ?? null];
        },
        *onTimer({ time, domain }, ctx) {
          yield [domain, ctx.key, ctx.processingTime >= time, ctx.hasTimestamp];
        },
      };
    });
}

function withRules(env, rules, waitUntil) {
  return env
    .fromIter(["a", "b", "c"])
    .keyBy((key) => key)
    .connectBroadcast(rules, { waitUntil })
    .process((states) => {
      const limits = states.broadcast("limits", { key: t.string(), type: t.int() });
      return {
        onBroadcast([key, limit], ctx) {
          if (key === "ready") ctx.ready();
          else if (limit === null) limits.delete(key);
          else limits.set(key, limit);
        },
        onRecord: (key, ctx) => ctx.emit([key, limits.get(key) ?? null, limits.size]),
      };
    });
}

const RULES = [Next.wait(300), ["a", 1], ["b", 2], ["c", 3], ["b", null]];

export const rulesToEnd = (env) => withRules(env, scripted(env, RULES), "end");

export const rulesToReady = (env) =>
  withRules(env, scripted(env, [...RULES, ["ready"], Next.wait(2000), ["a", 100]]), "ready");
