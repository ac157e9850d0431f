"""Copies orders, which have a field of every type, and prints them as JSON: the same as ../src."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from tidemill import Alias, Env, Files, Kafka, Message


@dataclass
class Args:
    input: str
    output: str
    brokers: str | None = None
    registry: str | None = None


@dataclass
class Address:
    city: str
    zip: int | None


@dataclass
class Item:
    sku: str
    price: Decimal


@dataclass
class Order:
    id: int
    writer: str
    customer_name: Annotated[str, Alias("client")]
    at: datetime
    day: date
    price: Decimal
    weight: float | None
    paid: bool
    status: Literal["OPEN", "SHIPPED"]
    photo: bytes
    tags: list[str | None]
    counts: dict[str, int]
    address: Address | None
    items: list[Item]
    note: str = "none"


def keyed(order: Order) -> Message[Order]:
    return Message(order, key=str(order.id))


def main(env: Env, args: Args) -> None:
    if args.brokers:
        kafka = Kafka(args.brokers, schema_registry=args.registry)
        orders = env.read(kafka.avro(args.input, Order).end("latest"))
        orders.print()
        topic = kafka.avro(args.output, record_name="shop.Copy", decimals={"price": (12, 2)})
        orders.map(keyed).write(topic.messages())
        return
    orders = env.read(Files.parquet(args.input, Order))
    orders.print()
    orders.write(Files.parquet(args.output, compression="gzip", decimals={"price": (12, 2)}).partition_by("writer"))
