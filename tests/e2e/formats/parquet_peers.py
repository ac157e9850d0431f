"""Writes and checks Parquet with pyarrow and DuckDB. Usage: parquet_peers.py FUNCTION ARGUMENT..."""

import json
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from orders import assert_printed, assert_same, expected, orders

# No extension may be fetched.
DUCK = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
TYPES = {
    "id": pa.int64(),
    "unread": pa.list_(pa.struct({"a": pa.int8(), "b": pa.string()})),
    "customer_name": pa.string(),
    "at": pa.timestamp("us", "UTC"),
    "day": pa.date32(),
    "price": pa.decimal128(12, 2),
    "weight": pa.float64(),
    "paid": pa.bool_(),
    "status": pa.string(),
    "photo": pa.binary(),
    "tags": pa.list_(pa.string()),
    "counts": pa.map_(pa.string(), pa.int32()),
    "address": pa.struct({"unread": pa.bool_(), "zip": pa.int16(), "city": pa.string()}),
    "items": pa.list_(pa.struct({"sku": pa.string(), "unread": pa.float32(), "price": pa.decimal128(9, 4)})),
}
DELTA = {"id": "DELTA_BINARY_PACKED", "customer_name": "DELTA_BYTE_ARRAY", "weight": "BYTE_STREAM_SPLIT"}
PYARROW = {
    "default": ({}, {}),
    "millis": ({"at": pa.timestamp("ms"), "status": pa.dictionary(pa.int8(), pa.string())}, {"compression": "gzip"}),
    "nanos": ({"at": pa.timestamp("ns", "Asia/Tokyo"), "price": pa.decimal256(50, 2)}, {"compression": "lz4"}),
    "large": ({"tags": pa.large_list(pa.large_string())}, {"compression": "none", "use_compliant_nested_type": False}),
    "pages-v2": (
        {},
        {"compression": "zstd", "data_page_version": "2.0", "use_dictionary": False, "column_encoding": DELTA},
    ),
    "small-pages": ({}, {"row_group_size": 50, "data_page_size": 1, "write_batch_size": 7, "write_page_index": True}),
    "as spark/3": ({}, {"flavor": "spark", "version": "1.0", "store_decimal_as_integer": True, "store_schema": False}),
}
DUCKDB = {"duckdb": "", "duckdb-v2": ", compression zstd, parquet_version v2"}
WRITERS = [*PYARROW, *DUCKDB]


def table(rows=None, **types):
    return pa.Table.from_pylist(rows or list(orders()), pa.schema(TYPES | types))


def write_orders(folder):
    def path(writer):
        partition = Path(folder, "writer=" + writer.replace(" ", "%20").replace("/", "%2F"))
        partition.mkdir(parents=True)
        return partition / "data.parquet"

    for writer, (types, options) in PYARROW.items():
        name = {"millis": "client", "nanos": "customerName"}.get(writer, "customer_name")
        pq.write_table(table(**types).rename_columns({"customer_name": name}), path(writer), **options)
    DUCK.register("source", table())
    for writer, options in DUCKDB.items():
        DUCK.execute(f"copy source to '{path(writer)}' (format parquet {options})")
    pq.write_table(table().slice(0, 0), path("no rows"))
    Path(folder, "_SUCCESS").touch()


def check_orders(folder):
    wanted = expected(WRITERS)
    assert_printed(sys.stdin, wanted)
    by_pyarrow = pq.read_table(folder)
    for name in ("id", "at", "day", "price", "paid", "photo"):
        assert by_pyarrow.schema.field(name) == pa.field(name, TYPES[name], nullable=False), by_pyarrow.schema
    assert_same(by_pyarrow.to_pylist(maps_as_pydicts="strict"), wanted)
    by_duckdb = DUCK.execute("from read_parquet(?)", [f"{folder}/**/*.parquet"]).to_arrow_table()
    assert_same(by_duckdb.to_pylist(maps_as_pydicts="strict"), wanted)
    print(*{pq.read_metadata(path).row_group(0).column(0).compression for path in Path(folder).rglob("*.parquet")})


def write_rare_types(folder):
    far = pa.array([datetime(9999, 12, 31, 23, 59, 59, 999999)], pa.timestamp("us"))
    pq.write_table(pa.table({"int96": far}), f"{folder}/1.parquet", use_deprecated_int96_timestamps=True)
    columns = {
        "seconds": pa.array([86400], pa.timestamp("s")),
        "nanos": pa.array([-1], pa.timestamp("ns")),
        "half": pa.array([1.5], pa.float32()).cast(pa.float16()),
        "fixed": pa.array([b"ab"], pa.binary(2)),
        "nothing": pa.nulls(1),
        "time": pa.array([3_600_001], pa.time32("ms")),
        "pairs": pa.array([[1, 2]], pa.list_(pa.uint8(), 2)),
    }
    pq.write_table(pa.table(columns), f"{folder}/2.parquet")
    DUCK.execute(f"""copy (select
        '00010203-0405-0607-0809-0a0b0c0d0e0f'::uuid as uuid, '{{"a":[1]}}'::json as json, 'b'::enum('a', 'b') as enum,
        18446744073709551615::ubigint as unsigned, -0.05::decimal(4, 2) as small, map {{7: [[1], []]}} as map
    ) to '{folder}/3.parquet'""")


def write_misfits(folder):
    rows = list(orders())[:5]
    pq.write_table(table(rows).drop_columns("day"), f"{folder}/missing.parquet")
    pq.write_table(table(rows), f"{folder}/brotli.parquet", compression="brotli")
    zips = [row | {"address": {"city": "x", "zip": "N1"}} for row in rows]
    nested = table(zips, address=pa.struct({"city": pa.string(), "zip": pa.string()}))
    pq.write_table(nested, f"{folder}/nested.parquet")
    rows[1]["items"] = [{"sku": "a", "price": Decimal(1)}, {"sku": None, "price": Decimal(2)}]
    rows[3]["status"] = "LOST"
    pq.write_table(table(rows), f"{folder}/rows.parquet", row_group_size=2)


def from_csv(source, target, group_rows):
    pq.write_table(pyarrow.csv.read_csv(source), target, row_group_size=int(group_rows))


def check_visits(clicks, folder):
    visits = []
    for click in sorted(map(json.loads, Path(clicks).read_text().splitlines()), key=lambda it: (it["user"], it["at"])):
        at = datetime.fromisoformat(click["at"])
        last = visits[-1] if visits else None
        if not last or last["user"] != click["user"] or at - last["views"][-1]["at"] > timedelta(minutes=30):
            visits.append({"user": click["user"], "country": click["country"], "start": at, "views": [], "spent": None})
        visit = visits[-1]
        visit["views"].append({"at": at, "page": click["page"]})
        visit["seconds"] = (at - visit["start"]).seconds
        visit["date"] = (at + timedelta(minutes=30, milliseconds=-1)).astimezone(UTC).date()
        if "cents" in click:
            visit["spent"] = (visit["spent"] or 0) + Decimal(click["cents"]) / 100
    found = DUCK.execute("from read_parquet(?) order by user, start", [f"{folder}/**/*.parquet"]).to_arrow_table()
    assert found.to_pylist() == visits
    print(len(visits))


globals()[sys.argv[1]](*sys.argv[2:])
