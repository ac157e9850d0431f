"""Jobs for the tests of lookups and of PostgreSQL: the same as in ../src, where they are described."""

import sys
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from tidemill import Env, Files, Http, Postgres, Request, Retry, SideOutput, Tumbling


@dataclass
class Args:
    scenario: str
    url: str
    input: str
    output: str | None = None
    rate: float | None = None
    concurrency: int = 8
    unordered: bool = False
    timeout: int = 120_000
    attempts: int = 3
    cache: int | None = None
    entries: int = 1_000
    sql: str = ""
    skip: bool = False


@dataclass
class Row:
    at: int
    text: str


@dataclass
class Thing:
    name: str
    size: int

    def __post_init__(self):
        if self.size < 0:
            raise ValueError("a size cannot be negative")


@dataclass
class Place:
    city: str
    floors: list[int]


@dataclass
class Item:
    id: int
    name: str
    note: str | None
    price: Decimal
    seen: datetime
    ratio: float
    sold: bool
    tags: list[str]
    place: Place
    blob: bytes = b""


LATE = SideOutput[tuple[int, str]]("late")


def with_blob(item: Item) -> Item:
    return replace(item, blob=item.name.encode())


def by_text(row):
    return None if row.text == "skip" else Request(row.text)


def line(pair):
    return f"{pair[0]} {pair[1]}"


def main(env: Env, args: Args) -> None:
    retry = Retry(args.attempts, backoff=10, max_backoff=1_000)
    database = Postgres(args.url) if ":" in args.url else Postgres(connection=args.url)

    def rows():
        source = env.read(Files.json_lines(args.input, Row).rate(args.rate)).id("input").parallelism(1)
        return source.event_time(lambda row: row.at)

    def items():
        return env.read(Files.json_lines(args.input, Item)).id("input").parallelism(1).map(with_blob)

    def outcomes(stream, service, request, show):
        def number(record):
            return record.at if isinstance(record, Row) else record.id

        def failed(record, failure):
            print(failure.message, file=sys.stderr)
            return number(record), f"{failure.kind}:{failure.code or ''}"

        service.concurrency(args.concurrency).timeout(args.timeout).retry(retry)
        if args.cache is not None:
            service.cache(args.cache, max_entries=args.entries)
        return stream.lookup(
            service.unordered() if args.unordered else service,
            request,
            lambda record, answer: (number(record), "nothing" if answer is None else show(record, answer)),
            on_failure=None if args.scenario == "strict" else failed,
        )

    def write(lines, folder):
        if args.output:
            lines.write(Files.text(f"{args.output}/{folder}")).id(folder)
        elif folder == "rows":
            lines.print()

    if args.scenario == "store":
        table = database.upsert(args.sql, key="id").batch_rows(100).retry(retry).timeout(args.timeout)
        items().write(table.skip_bad_records() if args.skip else table)
        return
    if args.scenario == "echo":
        found = outcomes(
            rows(),
            Http.raw(args.url),
            lambda row: Request(row.text, query={"q": row.text}, headers={"x-text": row.text}, json=row.text),
            lambda _, it: f"{it.status} {it.headers['x-twice']} {len(it.body)}",
        )
    elif args.scenario == "fetch":
        found = outcomes(
            items(),
            database.query(args.sql, Item),
            lambda it: (it.name, it.seen, it.tags, it.place, it.blob, it.note),
            lambda item, row: "same" if row == item else repr(row),
        )
    elif args.scenario == "names":
        names = database.query(args.sql, list[str])
        found = outcomes(rows(), names, lambda row: (row.text,), lambda _, names: f"[{','.join(names)}]")
    else:
        found = outcomes(rows(), Http.json(args.url, Thing), by_text, lambda _, it: f"{it.name}:{it.size}")
        counts = found.key_by(lambda it: it[1]).window(Tumbling(100)).late_to(LATE).count().id("windows")
        write(counts.map(lambda it: f"{it.start} {it.key} {it.value}"), "counts")
        write(counts.side_output(LATE).map(line), "late")
    write(found.map(line), "rows")
