import { EndOfInput, Files, Next, Print, Session, SideOutput, Sliding, t, Tumbling, Watermarks } from "tidemill";

const range = (count) => Array.from({ length: count }, (_, index) => index);

const timed = (env, times, lag = 0) => env.fromIter(times).eventTime((time) => time, Watermarks.lag(lag));

export function simple(env) {
  const odd = new SideOutput("odd");
  const evens = env
    .fromIter(range(6))
    .filter((n) => n > 0)
    .filterMap((n) => (n === 5 ? undefined : n))
    .flatMap((n) => [n, 10 * n])
    .flatMap(function* (n) {
      if (n !== 40) yield n;
    })
    .process((n, ctx) => {
      ctx.emitTo(new SideOutput("unread"), n);
      if (n % 2 === 1) ctx.emitTo(odd, n);
      else ctx.emit(n);
    });
  evens.forEach((n) => console.log(`each ${n}`));
  return evens.connect(evens.sideOutput(odd)).map(
    (n) => `even ${n}`,
    (n) => `odd ${n}`,
  );
}

export function partitions(env) {
  const numbers = env.fromIter(range(4));
  const where = (stream, name) => stream.process((n, ctx) => ctx.emit([name, n, ctx.subtask, ctx.parallelism]));
  return where(numbers.broadcast(), "broadcast").union(
    where(numbers.global(), "global"),
    where(numbers.rebalance(), "rebalance"),
    where(numbers.rescale(), "rescale"),
    where(numbers.forward(), "forward").parallelism(1),
  );
}

export function settings(env) {
  env.newJob("unused");
  env.newJob("second").disableChaining().fromIter([1]).print();
  env.name("first").parallelism(3).maxParallelism(16);
  const one = env.fromIter([1]).map(Number).name("one").maxParallelism(2).slotSharingGroup("apart");
  return one.map(Number).name("two").startNewChain().map(Number).name("three").disableChaining();
}

export function splits(env) {
  return env.source({
    splits: () => ["a", "b", "c"].map((name) => ({ name, next: 2n ** 60n, waited: false })),
    next(split) {
      if (split.next === 2n ** 60n + 3n) return Next.end;
      split.waited = !split.waited;
      return split.waited ? Next.wait(5) : `${split.name}${split.next++ % 4n}`;
    },
  });
}

export function lifecycle(env) {
  return timed(env, [10, 20]).apply((states) => {
    const pending = states.list("pending", { type: t.int() });
    return {
      onRecord: (n) => pending.push(n),
      *onEnd(ctx) {
        yield { pending: [...pending], length: pending.length, watermark: ctx.watermark, timestamp: ctx.timestamp };
      },
      onCheckpoint: (id) => console.log(`checkpoint ${id}`),
      onCommit: (id) => console.log(`commit ${id}`),
    };
  });
}

export function reduces(env) {
  const rows = timed(env, [1, 2, 11])
    .map((n) => ({ sum: n }))
    .keyBy(() => "k");
  const addInPlace = (result, row) => Object.assign(result, { sum: result.sum + row.sum });
  const windows = (assigner, name) =>
    rows
      .window(assigner)
      .reduce(addInPlace)
      .map((w) => [name, w.start, w.end, w.value.sum]);
  return rows
    .reduce(addInPlace)
    .map(({ sum }) => ["running", sum])
    .union(windows(Sliding.of(20, 10), "sliding"), windows(Session.withGap(5), "session"));
}

export function combined(env, input) {
  const late = new SideOutput("late");
  const counts = env
    .read(Files.jsonLines(input, t.record({ key: t.string(), at: t.int() })))
    .id("in")
    .parallelism(1)
    .eventTime((row) => row.at, Watermarks.lag(20))
    .keyBy((row) => [row.key, 1])
    .window(Tumbling.of(10, { offset: 3 }), { lateTo: late })
    .count();
  counts.sideOutput(late).write(Print.jsonLines()).id("late");
  return counts.map(({ key, start, value }) => [key[0], start, value]);
}

export function manyRows(env) {
  const rows = env.fromIter(range(30_000)).map((n) => ({ n, padding: "é".repeat(50) }));
  const first = new SideOutput("first");
  const sums = rows
    .keyBy(({ n }) => n % 2 === 0)
    .window(EndOfInput)
    .process((even, _window, all, ctx) => {
      // Leaving rows unread must not disturb the next window.
      if (even) ctx.emitTo(first, all.next().value.n);
      else ctx.emit(all.reduce((sum, { n }) => sum + n, 0));
    });
  return sums.union(sums.sideOutput(first));
}

export function lateJoin(env) {
  const [left, right] = [new SideOutput("left"), new SideOutput("right")];
  // The pause lets the join see the watermark of both sides before the late row.
  const script = [5, 500, Next.wait(1500), 1, Next.end];
  const times = env
    .source({ splits: () => [{ at: 0 }], next: (split) => script[split.at++] })
    .eventTime((time) => time, Watermarks.lag(0))
    .keyBy(() => 0);
  const joined = times.windowJoin(times, Tumbling.of(10), { lateTo: [left, right] }).map((a, b) => `pair ${a} ${b}`);
  return joined.union(
    joined.sideOutput(left).map((n) => `left ${n}`),
    joined.sideOutput(right).map((n) => `right ${n}`),
  );
}

export function ahead(env) {
  return env
    .fromIter([10, 2 ** 52, 20])
    .eventTime((time) => time, Watermarks.lag(0, { maxAhead: 1000, idleAfter: 60_000, maxDrift: 60_000 }))
    .process((_, ctx) => ctx.emit(String(ctx.watermark)));
}
