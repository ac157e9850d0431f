// State that expires, timers, and a sink that commits in two phases.

import { Session, Stdin, t, Ttl, Tumbling } from "tidemill";
import type { Env, KeyedProcess, KeyedStates, Stream } from "tidemill";
import { END, joined, timed, type Options } from "./shared.js";

function expiring(states: KeyedStates, options: Options, writesBelow: number): KeyedProcess<number, number, string> {
  const ttl = { event: Ttl.eventTime(options.millis), processing: Ttl.processingTime(options.millis) }[options.ttlIn];
  const value = states.value<number>("v", { ttl });
  const list = states.list<number>("l", { ttl });
  const map = states.map<number, number>("m", { ttl });
  return {
    onRecord(number, ctx) {
      const entries = joined([...map].map((entry) => entry[1]));
      ctx.emit(`${number} value=${value.get() ?? ""} list=${joined(list)} map=${entries} entry=${map.get(0) ?? ""}`);
      if (number >= writesBelow) return;
      value.set(number);
      list.push(number);
      map.set(number % 2, number);
    },
  };
}

export function ttl(numbers: Stream<number>, options: Options): void {
  const keyed = numbers.keyBy((number) => number % 3);
  keyed
    .process((states) => expiring(states, options, 30))
    .id("expiring")
    .print();
}

export function fleeting(env: Env, options: Options): void {
  const keyed = timed(env.read(Stdin.jsonLines(t.int())).id("numbers")).keyBy((number) => number);
  keyed.process((states) => expiring(states, options, END)).id("expiring");
  keyed.window(Session.withGap(options.millis)).count().id("sessions");
  keyed
    .window(Tumbling.of(options.millis))
    .process(() => undefined)
    .id("rows");
}

export function timers(numbers: Stream<number>, { millis }: Options): void {
  numbers
    .keyBy((number) => number)
    .process<string>(() => ({
      onRecord(number, ctx) {
        ctx.setTimer(number + 15);
        ctx.setTimer(ctx.processingTime + (number % 2) * millis, "processing");
      },
      onTimer: (timer, ctx) => ctx.emit(`${timer.domain} ${ctx.key}`),
    }))
    .id("timers")
    .print();
}

export function hooks(numbers: Stream<number>): void {
  numbers
    .apply((states) => {
      const open: number[] = [];
      const prepared = states.list("prepared", { type: t.tuple(t.int(), t.int()) });
      return {
        onRecord: (number) => void open.push(number),
        onCheckpoint: (id) => open.splice(0).forEach((number) => prepared.push([id, number])),
        onCommit(id) {
          const all = [...prepared];
          prepared.clear();
          for (const each of all) {
            if (each[0] <= id) console.log(`committed ${each[1]}`);
            else prepared.push(each);
          }
        },
      };
    })
    .id("sink");
}
