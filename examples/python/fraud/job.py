"""Checks each account's card payments against rules that arrive on a second stream."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tidemill import BroadcastContext, BroadcastProcess, BroadcastState, Env, Files, KeyedContext, ListState, Print, Ttl

HISTORY = timedelta(days=1)
"""How long a payment is remembered, and so the furthest that a rule can look back."""


@dataclass
class Args:
    """Alerts when an account spends too much too fast: account,at,rule,payments,cents"""

    input: str = field(
        default="examples/fraud/data/transactions.csv",
        metadata={"help": "a CSV file of transactions, in the order of their times"},
    )
    rules: str = field(
        default="examples/fraud/data/rules.csv",
        metadata={"help": "a CSV file or pipe of rules. A rule replaces an earlier one of its name"},
    )
    output: str | None = field(default=None, metadata={"help": "a folder for the alerts, which are otherwise printed"})
    rate: float | None = field(default=None, metadata={"help": "the most transactions to read a second"})


@dataclass(slots=True)
class Transaction:
    at: datetime
    account: str
    category: str
    cents: int


@dataclass(slots=True)
class Rule:
    name: str
    category: str | None
    """Without one, all payments count."""
    minutes: int
    max_cents: int
    ready: bool
    """Marks the last of the initial rules. Transactions wait for it."""

    def covers(self, payment: Transaction) -> bool:
        return self.category in (None, payment.category)


@dataclass(slots=True)
class Alert:
    account: str
    at: datetime
    rule: str
    payments: int
    cents: int


class Detector(BroadcastProcess[str, Transaction, Rule, Alert]):
    def __init__(self) -> None:
        self.rules = BroadcastState("rules", str, Rule)
        self.recent = ListState("recent", Transaction, ttl=Ttl.event_time(HISTORY))

    def on_broadcast(self, rule: Rule, ctx: BroadcastContext) -> None:
        self.rules[rule.name] = rule
        if rule.ready:
            ctx.ready()

    def on_record(self, payment: Transaction, ctx: KeyedContext[str]) -> Iterator[Alert]:
        self.recent.append(payment)
        recent = list(self.recent)
        for rule in self.rules.values():
            if not rule.covers(payment):
                continue
            since = payment.at - min(timedelta(minutes=rule.minutes), HISTORY)
            counted = [each.cents for each in recent if each.at > since and rule.covers(each)]
            cents = sum(counted)
            # Only the payment that crosses the limit raises an alert.
            if cents - payment.cents <= rule.max_cents < cents:
                yield Alert(payment.account, payment.at, rule.name, len(counted), cents)


def main(env: Env, args: Args) -> None:
    # One reader for each, since the order of the rules and of an account's payments matters.
    rules = env.read(Files.csv(args.rules, Rule)).id("rules").parallelism(1)
    alerts = (
        env.read(Files.csv(args.input, Transaction).rate(args.rate))
        .id("transactions")
        .parallelism(1)
        .event_time(lambda payment: payment.at, lag=0)
        .key_by(lambda payment: payment.account)
        .connect_broadcast(rules)
        .wait_until_ready()
        .process(Detector())
        .id("detector")
    )
    alerts.write(Files.csv(args.output) if args.output else Print.csv()).id("alerts")
