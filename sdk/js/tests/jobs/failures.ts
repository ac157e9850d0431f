import { Counter, EndOfInput, Files, Histogram, Session, SideOutput, t, Tumbling, Watermarks, type Env } from "tidemill";

interface Order {
  readonly id: number;
}

function check(order: Order): Order {
  if (order.id === 2) throw new RangeError(`order ${order.id} is bad`, { cause: new Error("the cause") }); // thrown
  return order;
}

const orders = (env: Env) => env.fromIter<Order>([{ id: 1 }, { id: 2 }]);
const promise = (): never => Promise.resolve(true) as never;

export const throwsInChain = (env: Env) =>
  orders(env)
    .process<Order>((order, ctx) => {
      try {
        ctx.emit(order);
      } catch {
        console.log("swallowed");
      }
    })
    .name("innocent")
    .map((order) => check(order)) // called
    .name("checker");

export const throwsInCombiner = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .window(EndOfInput)
    .aggregate({ anyOrder: true, create: () => 0, add: (_, order) => check(order).id, merge: Math.max })
    .name("totals");

export const throwsInMain = () => check({ id: 2 });
export const throwsText = (env: Env) =>
  orders(env).map(() => {
    throw "only text";
  });
export const recurses = (env: Env) =>
  orders(env).map(function deeper(): number {
    return 1 + deeper();
  });
export const asyncFunction = (env: Env) => orders(env).map(async (order) => order);
export const promiseFromFilter = (env: Env) => orders(env).filter(promise);
export const promiseFromHandler = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .process(() => ({ onRecord: promise }));
export const returnedRecord = (env: Env) => orders(env).process((order) => order as never);
export const usesSetTimeout = (env: Env) => orders(env).map(() => setTimeout(() => {}, 1));
export const floatKey = (env: Env) =>
  orders(env)
    .keyBy(() => 0.5)
    .reduce(check);
export const missingKey = (env: Env) =>
  orders(env)
    .keyBy(() => undefined as never)
    .reduce(check);
export const sendsInstance = (env: Env) =>
  orders(env)
    .map(() => new URL("https://example.com"))
    .rebalance()
    .map(String);
export const sendsCycle = (env: Env) => orders(env).map((order) => Object.assign(order, { order }));
export const outgrowsInt = (env: Env) =>
  orders(env)
    .map(() => ({ id: 2 ** 53 }))
    .typed(t.record({ id: t.int() }))
    .rebalance()
    .map(check);
export const readsLargeInt = (env: Env, input: string) => env.read(Files.csv(input, t.record({ id: t.int() })));
export const textAsTime = (env: Env) => orders(env).eventTime(() => "noon" as never, Watermarks.lag(0));
export const noTimestamp = (env: Env) => orders(env).process((_, ctx) => ctx.emit(ctx.timestamp));
export const farTimestamp = (env: Env) =>
  orders(env)
    .eventTime(() => 2n ** 60n, Watermarks.lag(0))
    .process((_, ctx) => ctx.emit(ctx.timestamp));
export const farWindow = (env: Env) =>
  orders(env)
    .eventTime(() => 2n ** 60n, Watermarks.lag(0))
    .keyBy(() => 0)
    .window(Tumbling.of(1))
    .count();
export const sessionWithoutMerge = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .window(Session.withGap(1))
    .aggregate({ create: () => 0, add: () => 0 });
export const returnsPush = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .window(EndOfInput)
    .aggregate({ create: (): Order[] => [], add: (all, order) => all.push(order) as never });
export const misspeltHandler = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .process(() => ({ onRecord() {}, onTimr() {} }));
export const misspeltOption = (env: Env) => env.read(Files.text("x", { gzip: true }));
export const wrongSideOutput = (env: Env) => orders(env).map(check).sideOutput(new SideOutput("late"));
export const writesBroadcast = (env: Env) =>
  orders(env)
    .keyBy(() => 0)
    .connectBroadcast(orders(env))
    .process((states) => {
      const rules = states.broadcast("rules");
      return { onBroadcast() {}, onRecord: () => rules.clear() };
    });

export const misnamedMetric = () => new Counter("late rows");
export const unorderedBounds = () => new Histogram("sizes", [10, 10]);
export const fallingCounter = (env: Env) =>
  orders(env)
    .map(() => new Counter("stock").inc(-1))
    .name("lowers");
export const metricForEachRecord = (env: Env) =>
  env.fromIter(Array.from({ length: 65 }, (_, id) => id)).map((id) => {
    new Counter(`order_${id}`).inc();
    return id;
  });
