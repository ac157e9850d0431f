import json
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntFlag
from fractions import Fraction
from typing import Annotated, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from conftest import ROOT

from tidemill import Alias
from tidemill._codecs import frames, keys, text, wire
from tidemill._codecs.copies import snapshot
from tidemill._codecs.shapes import ANY, shape_of
from tidemill._codecs.stored import Codec

NOON = datetime(2013, 1, 1, 12, 0, 0, 123456, UTC)


class Colour(Enum):
    RED = "red"
    BLUE = 2


class Mode(IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Day:
    on: date
    colour: Colour


@dataclass
class Order:
    price: Decimal
    tags: set[str]
    lines: list[Point]
    by_day: dict[Day, bytes]
    pair: tuple[int, float]
    parent: "Order | None" = None
    seen: int = field(default=0, init=False)


@dataclass
class Derived:
    text: str

    def __post_init__(self):
        self.words = self.text.split()


def local_instance():
    @dataclass(slots=True, kw_only=True)
    class Local:
        at: datetime

    return Local(at=NOON)


ORDER = Order(Decimal("1.50"), {"a"}, [Point(1, NOON)], {Day(date(2020, 2, 29), Colour.BLUE): b"\0\xff"}, (1, 2.0))
ORDER.seen = 3
LOCAL = local_instance()
VALUES = [
    *(None, True, 1, -(2**200), 1.0, float("inf"), "", "zürich \ud800", b"\0", 2j, Decimal("1E+3"), Fraction(1, 3)),
    *(NOON, NOON.replace(tzinfo=None), NOON.replace(year=9999), NOON.astimezone(timezone(timedelta(hours=-5)))),
    *(
        datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        date.min,
        time(1, 2),
        timedelta(-1, 2, 3),
    ),
    *(UUID(int=7), Colour.RED, Mode.READ | Mode.WRITE, (), (1, NOON), [1, (2, {3})], frozenset({(1, 2)})),
    *({"a": 1}, {1: "a"}, {"$py": "set"}, deque([1], 2), Counter("aab"), OrderedDict(a=1), defaultdict(list, a=[1])),
    *(Point(1), ORDER, Order(1, [], (), None, (1,), ORDER), Derived("a b"), LOCAL, [LOCAL], {"k": [ORDER]}),
]


def over_the_wire(values):
    return wire.decode(len(values), memoryview(b"".join(wire.encode(values))))


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(value):
    assert repr(over_the_wire([value, value])) == repr([value, value])
    assert repr(snapshot(value)) == repr(value)
    for shape in ANY, shape_of(type(value)), shape_of(datetime | None), shape_of(dict[str, Order]):
        stored = Codec(shape).encode(value)
        json.loads(stored, parse_constant=pytest.fail)
        assert repr(Codec(shape).decode(stored)) == repr(value)


def test_a_mixed_batch_keeps_its_order():
    assert repr(over_the_wire(VALUES * 2)) == repr(VALUES * 2)


def test_attributes_that_are_not_fields_travel_too():
    value = Derived("a b")
    value.words.append("c")
    assert over_the_wire([value])[0].words == snapshot(value).words == ["a", "b", "c"]


def test_a_declared_type_is_stored_bare_with_fields_by_name():
    assert Codec(shape_of(list[Point])).encode([Point(1, NOON)]) == b'[{"x":1,"at":"2013-01-01T12:00:00.123456Z"}]'


def test_a_stored_record_survives_added_removed_and_renamed_fields():
    @dataclass
    class Now:
        total: Annotated[Decimal, Alias("sum")]
        note: str | None
        seen: list[int] = field(default_factory=list)

    codec = Codec(shape_of(Now))
    assert codec.decode(b'{"sum":"1.5","gone":1}') == Now(Decimal("1.5"), None, [])
    with pytest.raises(ValueError, match="a stored Now has no field 'total'"):
        codec.decode(b"{}")


def test_what_cannot_be_stored_sent_or_written_is_named():
    with pytest.raises(TypeError, match="a object cannot be stored"):
        Codec(ANY).encode([object()])
    with pytest.raises(TypeError, match="a generator cannot be sent"):
        wire.encode([(each for each in "")])
    with pytest.raises(TypeError, match="a object cannot be written"):
        text.encode([(1, object())])


def test_sinks_get_the_same_json_alone_and_in_a_batch():
    rows = [Day(date(2020, 1, 2), Colour.RED), (NOON, "é%s\n", None, float("nan"), Decimal("1E+3"), b"a"), Point(1)]
    expected = [
        '{"on":"2020-01-02","colour":"red"}',
        '["2013-01-01T12:00:00.123456Z","é%s\\n",null,null,"1000","YQ=="]',
        '{"x":1,"at":null}',
    ]
    assert [line.decode() for line in text.encode(rows)] == expected
    assert [text.encode([row])[0].decode() for row in rows] == expected


def as_tuples(key):
    return tuple(map(as_tuples, key)) if isinstance(key, list) else key


def test_keys_are_those_of_every_sdk():
    encode_all = keys.encoder(ANY)
    for case in json.loads((ROOT / "tests/fixtures/keys.json").read_text()):
        key, data = as_tuples(case["key"]), bytes.fromhex(case["hex"])
        assert keys.encode(case["key"]) == encode_all([key])[0] == data
        assert repr(keys.decoder(ANY)(data)) == repr(key)


@pytest.mark.parametrize("batch", [["a", "", "é\2"], ["a", "\1"], ["\0", "a"], [1, True], [(1,), (True,)], ["a", 1]])
def test_keys_in_a_batch_are_as_they_are_alone(batch):
    assert keys.encoder(ANY)(batch) == [keys.encode(key) for key in batch]


def test_a_key_of_a_known_type_comes_back_as_that_type():
    key = (Day(date(1969, 1, 1), Colour.RED), NOON.replace(microsecond=0), UUID(int=1), None)
    shape = shape_of(tuple[Day, datetime, UUID, Any])
    assert keys.decode(keys.encode(key, shape), shape) == key


@pytest.mark.parametrize(("key", "reason"), [(1.0, "float cannot"), (2**64, "64 bits"), ((NOON,), "Give its type")])
def test_a_bad_key_is_refused(key, reason):
    encode_all = keys.encoder(ANY)
    encode_all([1])
    with pytest.raises((TypeError, ValueError), match=reason):
        encode_all([key])


def test_frames_are_cut_by_count_and_by_size():
    big = bytes(frames.SEND_BYTES)
    assert list(frames.cuts(2, [], [b"a"] * 3)) == [slice(0, 2), slice(2, 3)]
    assert list(frames.cuts(9, [b"k"] * 3, [big, big, b""])) == [slice(0, 1), slice(1, 2), slice(2, 3)]
