"""The modes of ../src/main.rs that show an SDK's own part: whole messages, bytes and dead letters."""

import re
from dataclasses import dataclass

from tidemill import BadRecord, Env, Kafka, Message, SideOutput


@dataclass
class Args:
    mode: str
    brokers: str
    input: str
    output: str
    dead_letters: str = ""


@dataclass
class Order:
    id: int
    item: str


def traced(message: Message[bytes], *more: tuple[str, str]) -> Message[bytes]:
    headers = [*message.headers, ("from", f"{message.topic}/{message.partition}/{message.offset}"), *more]
    return Message(message.value, key=message.key, headers=headers, timestamp=message.timestamp)


def main(env: Env, args: Args) -> None:
    mode, source, sink = args.mode, args.input, args.output
    kafka = Kafka([args.brokers], properties={"linger.ms": 1, "check.crcs": True})
    topics = re.compile(source[1:]) if source.startswith("~") else source.split(",")
    if mode == "messages":
        messages = env.read(kafka.bytes(topics).messages().start(0).end("latest"))
        messages.rebalance().map(traced).write(kafka.bytes(sink).messages())
    else:
        bad = SideOutput[BadRecord]("bad")
        orders = env.read(kafka.json(topics, Order).end("latest").dead_letters_to(bad))
        orders.write(kafka.csv(sink, delimiter=";"))
        letters = orders.side_output(bad).filter_map(lambda it: it.message and traced(it.message, ("error", it.error)))
        letters.write(kafka.bytes(args.dead_letters).messages())
