// Checks each account's card payments against rules that arrive on a second stream.

import { days, Files, job, minutes, Print, t, Ttl, Watermarks } from "tidemill";
import type { BroadcastProcess, BroadcastStates, Infer } from "tidemill";

/** How long a payment is remembered, and so the furthest that a rule can look back. */
const HISTORY = days(1);

const Transaction = t.record({ at: t.timestamp(), account: t.string(), category: t.string(), cents: t.int() });
type Transaction = Infer<typeof Transaction>;

const Rule = t.record({
  name: t.string(),
  /** Without one, all payments count. */
  category: t.string().optional(),
  minutes: t.int(),
  max_cents: t.int(),
  /** Marks the last of the initial rules. Transactions wait for it. */
  ready: t.bool(),
});
type Rule = Infer<typeof Rule>;

interface Alert {
  account: string;
  at: Date;
  rule: string;
  payments: number;
  cents: number;
}

const covers = (rule: Rule, payment: Transaction): boolean =>
  rule.category === null || rule.category === payment.category;

function detector(states: BroadcastStates): BroadcastProcess<string, Transaction, Rule, Alert> {
  const rules = states.broadcast("rules", { key: t.string(), type: Rule });
  const history = states.list("recent", { type: Transaction, ttl: Ttl.eventTime(HISTORY) });
  return {
    onBroadcast(rule, ctx) {
      rules.set(rule.name, rule);
      if (rule.ready) ctx.ready();
    },
    onRecord(payment, ctx) {
      history.push(payment);
      const recent = [...history];
      for (const [name, rule] of rules) {
        if (!covers(rule, payment)) continue;
        const since = payment.at.getTime() - Math.min(minutes(rule.minutes), HISTORY);
        const counted = recent.filter((each) => each.at.getTime() > since && covers(rule, each));
        const cents = counted.reduce((sum, each) => sum + each.cents, 0);
        // Only the payment that crosses the limit raises an alert.
        if (cents > rule.max_cents && cents - payment.cents <= rule.max_cents) {
          ctx.emit({ account: payment.account, at: payment.at, rule: name, payments: counted.length, cents });
        }
      }
    },
  };
}

export default job(
  {
    description: "Alerts when an account spends too much too fast: account,at,rule,payments,cents",
    args: {
      input: t
        .string()
        .default("examples/fraud/data/transactions.csv")
        .help("A CSV file of transactions, in the order of their times"),
      rules: t
        .string()
        .default("examples/fraud/data/rules.csv")
        .help("A CSV file or pipe of rules. A rule replaces an earlier one of its name"),
      output: t.string().optional().help("A folder for the alerts, which are otherwise printed"),
      rate: t.float().optional().help("The most transactions to read a second"),
    },
  },
  (env, args) => {
    // One reader for each, since the order of the rules and of an account's payments matters.
    const rules = env.read(Files.csv(args.rules, Rule)).id("rules").parallelism(1);
    env
      .read(Files.csv(args.input, Transaction, { rate: args.rate }))
      .id("transactions")
      .parallelism(1)
      .eventTime((payment) => payment.at, Watermarks.lag(0))
      .keyBy((payment) => payment.account)
      .connectBroadcast(rules, { waitUntil: "ready" })
      .process(detector)
      .id("detector")
      .write(args.output === null ? Print.csv() : Files.csv(args.output))
      .id("alerts");
  },
);
