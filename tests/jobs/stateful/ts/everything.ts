// Every kind of state. The savepoints in tests/fixtures are of this job, so its ids and states must stay.

import { Count, Session, Sliding, t, Ttl, Tumbling } from "tidemill";
import type { BroadcastProcess, BroadcastStates, Env, KeyedStream, Stream } from "tidemill";
import { joined, type Options } from "./shared.js";

function ledger(states: BroadcastStates, delay: number): BroadcastProcess<string, number, [string, number], string> {
  const factors = states.broadcast("factors", { key: t.string(), type: t.int() });
  const total = states.value("total", { type: t.record({ sum: t.int(), last: t.string().optional() }) });
  const recent = states.list("recent", { type: t.int(), ttl: Ttl.eventTime(10) });
  const tens = states.map("tens", { key: t.tuple(t.string(), t.int()), type: t.int() });
  return {
    onBroadcast: ([key, factor]) => factors.set(key, factor),
    onRecord(number, ctx) {
      const before = total.get() ?? { sum: 0, last: null };
      const sum = before.sum + number * factors.get(ctx.key)!;
      total.set({ sum, last: `é${number}` });
      recent.push(number);
      tens.set(["ten", Math.floor(number / 10)], number);
      const latest = joined([...tens].map((entry) => entry[1]));
      ctx.emit(`ledger ${number} ${sum} ${before.last ?? "-"} ${joined(recent)} ${latest}`);
      ctx.setTimer(number + 7);
      if (number < 3) ctx.setTimer(ctx.processingTime + delay, "processing");
    },
    onTimer: (timer, ctx) => ctx.emit(timer.domain === "event" ? `timer ${ctx.key} ${timer.time}` : `alarm ${ctx.key}`),
  };
}

export function everything(env: Env, numbers: Stream<number>, { millis }: Options): void {
  const keyed = (keep: (number: number) => boolean): KeyedStream<string, number> =>
    numbers.filter(keep).keyBy((number) => `k${number % 3}`, { type: t.string() });
  const [all, evens, odds] = [keyed(() => true), keyed((it) => it % 2 === 0), keyed((it) => it % 2 === 1)];
  const factors = env.fromIter([0, 1, 2].map((key): [string, number] => [`k${key}`, key + 2])).id("factors");
  const connected = all.connectBroadcast(factors, { waitUntil: "end" });
  connected
    .process((states) => ledger(states, millis))
    .id("ledger")
    .print();

  const tumbling = all.window(Tumbling.of(16)).count().id("tumbling");
  tumbling.map((it) => `tumbling ${it.key} ${it.start} ${it.value}`).print();
  const sessions = keyed((it) => it % 20 < 14)
    .window(Session.withGap(3))
    .count()
    .id("sessions");
  sessions.map((it) => `session ${it.key} ${it.start} ${it.end} ${it.value}`).print();
  const fours = all
    .window(Count.of(4))
    .reduce((sum, number) => sum + number)
    .id("fours");
  fours.map((it) => `four ${it.key} ${it.value}`).print();
  const sliding = all.window(Sliding.of(20, 10)).process<string>((key, { start }, rows, ctx) => {
    ctx.emit(`sliding ${key} ${start} ${joined(rows)}`);
  });
  sliding.id("sliding").print();

  evens
    .intervalJoin(odds, { lower: 0, upper: 9 })
    .map((a, b) => `near ${a} ${b}`)
    .id("near")
    .print();
  evens
    .windowJoin(odds, Tumbling.of(16))
    .map((a, b) => `pair ${a} ${b}`)
    .id("pairs")
    .print();
  numbers
    .filter((it) => it % 10 === 0)
    .apply<string>((states) => {
      const held = states.list("held", { type: t.int() });
      return {
        onRecord: (number) => held.push(number),
        onEnd(ctx) {
          for (const number of held) ctx.emit(`held ${number}`);
          held.clear();
        },
      };
    })
    .id("hold")
    .print();
}
