"""Copies orders, which have a field of every type, and prints them as JSON: the same as ../src."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from tidemill import Alias, Env, Files


@dataclass
class Args:
    input: str
    output: str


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


def main(env: Env, args: Args) -> None:
    orders = env.read(Files.parquet(args.input, Order))
    orders.print()
    orders.write(Files.parquet(args.output, compression="gzip", decimals={"price": (12, 2)}).partition_by("writer"))
