"""Writes and checks Avro messages with fastavro. Usage: avro_peers.py FUNCTION REGISTRY ARGUMENT...

Messages go in and out as JSON, with a character for each byte.
"""

import json
import sys
import urllib.request
from copy import deepcopy
from io import BytesIO

import fastavro
from orders import assert_printed, assert_same, expected, orders

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(path, body=None):
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
    request = urllib.request.Request(f"{sys.argv[2]}/{path}", body and json.dumps(body).encode(), headers)
    return json.load(OPENER.open(request))


def register(subject, schema, **more):
    return ask(f"subjects/{subject}/versions", {"schema": json.dumps(schema), **more})["id"]


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": of} for name, of in fields.items()]}


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


ADDRESS = record("shop.Address", zip=["int", "null"], city="string")
FIELDS = {
    "id": "long",
    "writer": "string",
    "customer_name": "string",
    "at": logical("long", "timestamp-micros"),
    "day": logical("int", "date"),
    "price": logical("bytes", "decimal", precision=12, scale=2),
    "weight": ["null", "double"],
    "paid": "boolean",
    "status": {"type": "enum", "name": "Status", "symbols": ["LOST", "SHIPPED", "OPEN"]},
    "photo": "bytes",
    "tags": {"type": "array", "items": ["null", "string"]},
    "counts": {"type": "map", "values": "int"},
    "address": ["null", ADDRESS],
    "items": {
        "type": "array",
        "items": record(
            "Item", sku="string", price=logical("fixed", "decimal", name="P", size=20, precision=9, scale=4)
        ),
    },
}
TREE = record("Tree", leaves={"type": "map", "values": ["float", "bytes"]}, children={"type": "array", "items": "Tree"})
EVOLVED = {name: of for name, of in reversed(FIELDS.items()) if name != "customer_name"} | {
    "at": logical("long", "timestamp-millis"),
    "status": "string",
    "paid": ["string", "boolean"],
    "unread": TREE,
    "client": ["null", "string"],
    "note": ["null", "string"],
}


def message(number, schema, row):
    body = BytesIO()
    fastavro.schemaless_writer(body, schema, row)
    return (b"\0" + number.to_bytes(4, "big") + body.getvalue()).decode("latin-1")


def write_orders(subject):
    first, evolved = record("shop.Order", **FIELDS), record("shop.Order", **EVOLVED)
    register(f"{subject}-address", ADDRESS)
    references = [{"name": "shop.Address", "subject": f"{subject}-address", "version": 1}]
    referring = record("shop.Order", **FIELDS | {"address": ["null", "shop.Address"], "added": "null"})
    writers = {
        "first": (register(f"{subject}-1", first), first),
        "evolved": (register(f"{subject}-2", evolved), evolved),
        "referring": (register(f"{subject}-3", referring, references=references), first),
    }
    tree = {"leaves": {"a": 1.0}, "children": [{"leaves": {"b": b"x"}, "children": []}]}
    rows = [order | {"unread": tree, "client": order["customer_name"], "note": None} for order in orders()]
    print(json.dumps([message(*how, row | {"writer": writer}) for row in rows for writer, how in writers.items()]))


def check_orders(subject):
    given, wanted, rows = json.load(sys.stdin), expected(["first", "evolved", "referring"]), []
    assert_printed(given["printed"].splitlines(), wanted)
    latest = ask(f"subjects/{subject}/versions/latest")
    schema = json.loads(latest["schema"])
    for value in given["values"]:
        body = BytesIO(value.encode("latin-1"))
        assert body.read(5) == b"\0" + latest["id"].to_bytes(4, "big")
        rows.append(fastavro.schemaless_reader(body, schema))
        assert body.read() == b""
    extras = {json.dumps([row.pop("channel"), row.pop("limits")]) for row in rows if "channel" in row}
    assert_same(rows, wanted)
    print(schema["name"], latest["version"], *extras)


def register_ours(subject, *without):
    """A schema that someone else keeps, with other names, widths and orders, and fields that have defaults."""
    fields = {name: of for name, of in reversed(FIELDS.items()) if name not in without}
    schema = record("shop.Theirs", **fields | {"note": ["int", "string"], "at": logical("long", "timestamp-millis")})
    schema["fields"] += [
        {"name": "channel", "type": ["string", "null"], "default": "web"},
        {"name": "limits", "type": {"type": "map", "values": "double"}, "default": {"day": 1.5}},
    ]
    register(subject, schema)
    OPENER.open(
        urllib.request.Request(
            f"{sys.argv[2]}/config/{subject}",
            b'{"compatibility": "BACKWARD"}',
            {"Content-Type": "application/json"},
            method="PUT",
        )
    )


def write_misfits(subject):
    row, schema = next(orders()) | {"writer": "w", "address": None}, record("shop.Order", **FIELDS)
    number = register(f"{subject}-1", schema)
    good = message(number, schema, row)
    nested = deepcopy(schema)
    nested["fields"][12]["type"][1]["fields"][0]["type"] = "string"
    lacking = record("shop.Order", **{name: of for name, of in FIELDS.items() if name != "day"})
    misfits = [
        message(register(f"{subject}-2", nested), nested, row),
        message(register(f"{subject}-3", lacking), lacking, row),
        message(number, schema, row | {"status": "LOST"}),
        message(987654, schema, row),
        '{"id": 1}',
        good[:20],
        good + "x",
    ]
    print(json.dumps([good, *misfits, good]))


globals()[sys.argv[1]](*sys.argv[3:])
