"""The orders that the tests write and expect back, and the comparison of what comes back."""

import json
import math
import random
from base64 import b64decode
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

COUNT = 120


def orders():
    rng = random.Random(1)
    times = [datetime(1969, 12, 31, 23, 59, 59, 999000, UTC), datetime(1970, 1, 1, tzinfo=UTC)]
    for number in range(COUNT):
        at = datetime(2024, 2, 29, tzinfo=UTC) + timedelta(milliseconds=rng.randrange(10**10))
        yield {
            "id": rng.choice([number, -(2**63) + number, 2**63 - 1 - number]),
            "customer_name": rng.choice(["", "a", "naïve 東京 🙂", 'x"\n,' * 9]),
            "at": rng.choice([at, at, *times]),
            "day": rng.choice([at.date(), date(1900, 1, 1), date(9999, 12, 31)]),
            "price": Decimal(rng.choice([0, -5, 128, -129, rng.randrange(10**12)])).scaleb(-2),
            "weight": rng.choice([None, rng.random(), -1e300, 3.0, math.inf, -math.inf, math.nan]),
            "paid": rng.random() < 0.5,
            "status": rng.choice(["OPEN", "SHIPPED"]),
            "photo": rng.randbytes(rng.randrange(20)),
            "tags": [rng.choice([None, "new", "sale"]) for _ in range(rng.randrange(4))],
            "counts": {f"k{key}": rng.randrange(-99, 99) for key in range(rng.randrange(3))},
            "address": rng.choice([None, {"city": "Oslo", "zip": None}, {"city": "Lima", "zip": number}]),
            "items": [
                {"sku": f"s{number}", "price": Decimal(rng.randrange(-(10**8), 10**8)).scaleb(-4)}
                for _ in range(rng.randrange(3))
            ],
        }


def expected(writers):
    return [{**order, "writer": writer, "note": "none"} for writer in writers for order in orders()]


def assert_same(actual, wanted):
    def comparable(rows):
        rows = ({**row, "weight": repr(row["weight"])} for row in rows)
        return sorted(rows, key=lambda row: (row["writer"], row["id"]))

    assert len(actual) == len(wanted) > 0, (len(actual), len(wanted))
    for got, row in zip(comparable(actual), comparable(wanted), strict=True):
        assert got == row, f"\n{got}\n{row}"


def assert_printed(lines, wanted):
    def parse(line):
        row = json.loads(line)
        return row | {
            "at": datetime.fromisoformat(row["at"]),
            "day": date.fromisoformat(row["day"]),
            "price": Decimal(row["price"]),
            "weight": None if row["weight"] is None else float(row["weight"]),
            "photo": b64decode(row["photo"]) if isinstance(row["photo"], str) else bytes(row["photo"]),
            "items": [item | {"price": Decimal(item["price"])} for item in row["items"]],
        }

    # JSON has only finite numbers.
    finite = [row if math.isfinite(row["weight"] or 0) else row | {"weight": None} for row in wanted]
    assert_same(list(map(parse, lines)), finite)
