"""The steps that save and restore state, driven by hand, since a run to the end does not send them all."""

import sys
from dataclasses import dataclass
from decimal import Decimal
from unittest.mock import MagicMock

import pytest

from tidemill import (
    BroadcastProcess,
    BroadcastState,
    EndOfInput,
    Env,
    Function,
    KeyedProcess,
    OperatorState,
    Ttl,
    Tumbling,
    ValueState,
)
from tidemill._codecs import frames, wire
from tidemill._time import MAX, MIN

sys.modules.setdefault("wit_world.imports", MagicMock())

from tidemill._runtime import core, host  # noqa: E402
from tidemill._runtime.chain import Chain  # noqa: E402


class Driver:
    """Runs one chain, whose last operator feeds `target`."""

    def __init__(self, env, operators, target, **output):
        document = {"subtask": 0, "parallelism": 1, "operators": operators, "clocks": [], "batch-records": 1024}
        document |= {"outputs": [{"operator": target, "input": 0, **output}], "combiner-entries": 3}
        self.chain, self.head = Chain(env._job, document), operators[0]

    def call(self, *steps, values=(), saved=()):
        """A step is op, port, cell, value and time. Keeps the reports and the records that come of them."""
        self.reports, self.emitted = [], []
        ops, ports, cells, places, times = zip(*steps, strict=True)
        columns = [frames.pack("q", [0, MIN, -1]), b"", bytes(ops), bytes(ports), frames.pack("I", cells)]
        columns += frames.pack("I", places), frames.pack("I", [0] * len(ops)), frames.pack("q", times)
        for blobs in wire.encode(values) if values else [], [b"\2k\0"], saved:
            columns += frames.pack_blobs(blobs)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(host, "report", self._report)
            patch.setattr(host, "emit", self._emit)
            self.chain.process(self.head, frames.write(*columns, frames.pack("q", [0, 10])))

    def _report(self, frame):
        columns = frames.read(frame)
        numbers = map(frames.numbers, columns[:4], "BBIq")
        self.reports += zip(*numbers, frames.blobs(*columns[6:8]), strict=True)

    def _emit(self, _, frame):
        columns = frames.read(frame)
        values = wire.decode(len(columns[0]) // 4, columns[1])
        self.emitted += zip(values, frames.numbers(columns[3], "q") or [MIN] * len(values), strict=True)

    @property
    def records(self):
        return [value for value, _ in self.emitted]


@dataclass
class Total:
    sum: Decimal


class Summing(KeyedProcess):
    def __init__(self):
        self.total = ValueState("total", Total, ttl=Ttl.event_time(100))

    def on_record(self, amount, ctx):
        yield self.total.update(lambda total: Total(total.sum + amount), Total(Decimal(0)))


def summing():
    env = Env()
    env.from_iter([]).key_by(str).process(Summing()).map(str)
    return Driver(env, [1], 2)


def test_a_value_is_saved_and_loaded_with_its_time_of_writing():
    first = summing()
    first.call((core.RECORD, 0, 5, 0, 40), (core.SAVE, 0, 5, 0, 0), (core.SAVE, 0, 6, 0, 0), values=[Decimal("1.5")])
    assert first.reports == [(core.VALUE, 0, 5, 40, b'{"sum":"1.5"}')]

    second = summing()
    second.call((core.LOAD, 0, 9, 0, 40), (core.RECORD, 0, 9, 0, 50), values=[1], saved=[first.reports[0][4]])
    assert second.records == [Total(Decimal("2.5"))]


def test_an_evicted_cell_is_emptied_but_not_released():
    driver = summing()
    driver.call((core.RECORD, 0, 5, 0, 40), (core.SAVE, 1, 5, 0, 0), values=[1])
    assert [report[0] for report in driver.reports] == [core.VALUE]
    driver.call((core.RECORD, 0, 5, 0, 40), values=[2])
    assert driver.records == [Total(2)]


def test_a_sweep_releases_a_cell_once_its_value_has_expired():
    driver = summing()
    driver.call((core.RECORD, 0, 5, 0, 40), (core.ADVANCE, 0, 0, 0, 139), (core.SWEEP, 0, 5, 0, 0), values=[1])
    assert driver.reports == []
    driver.call((core.ADVANCE, 0, 0, 0, 140), (core.SWEEP, 0, 5, 0, 0))
    assert driver.reports == [(core.RELEASE, 0, 5, 0, b"")]


def test_an_aggregate_is_saved_and_loaded():
    env = Env()
    env.from_iter([]).key_by(str).window(Tumbling(10)).count().map(str)
    driver = Driver(env, [1], 2)
    driver.call((core.LOAD, 0, 1, 0, MIN), (core.RECORD, 0, 1, 0, 3), (core.SAVE, 0, 1, 0, 0), values=[0], saved=[b"7"])
    assert driver.reports == [(core.VALUE, 0, 1, MIN, b"8")]
    driver.call((core.FIRE, 1, 1, 0, 9), (core.SAVE, 0, 1, 0, 0))
    assert ([window.value for window in driver.records], driver.reports) == ([8], [])


class Batching(Function):
    def __init__(self):
        self.held = OperatorState("held", int)
        self.committed = []

    def on_record(self, record, ctx):
        self.held.append(record)

    def on_checkpoint(self, checkpoint, ctx):
        yield self.held.pop(0)

    def on_commit(self, checkpoint):
        self.committed.append(checkpoint)


def test_a_checkpoint_reaches_each_function_after_what_those_upstream_emit_for_it():
    env, last = Env(), Batching()
    env.from_iter([]).apply(Batching()).apply(last).map(str)
    driver = Driver(env, [1, 2], 3)
    steps = (core.RESTORE, 0, 1, 0, 0), (core.RESTORE, 0, 2, 1, 0), (core.RECORD, 0, 0, 0, 0)
    driver.call(*steps, (core.CHECKPOINT, 0, 0, 0, 4), (core.COMMIT, 0, 0, 0, 4), values=[3], saved=[b"1", b"2"])
    assert driver.records == [2]
    assert driver.reports == [(core.STATE, 0, 1, 0, b"3"), (core.STATE, 0, 2, 0, b"1")]
    assert last.committed == [4]


class Rules(BroadcastProcess):
    def __init__(self):
        self.rules = BroadcastState("rules", str, Decimal)

    def on_record(self, record, ctx):
        yield self.rules[record]

    def on_broadcast(self, record, ctx):
        self.rules[record] = Decimal(2)
        ctx.ready()


def test_broadcast_state_is_restored_and_saved_as_pairs():
    env = Env()
    env.from_iter([]).key_by(str).connect_broadcast(env.from_iter([])).process(Rules()).map(str)
    driver = Driver(env, [2], 3)
    steps = (core.RESTORE, 0, 2, 0, 0), (core.RECORD, 1, 0, 1, 0), (core.RECORD, 0, 1, 0, 0)
    driver.call(*steps, (core.CHECKPOINT, 0, 0, 0, 1), values=["a", "b"], saved=[b'["a","1"]'])
    assert driver.records == [Decimal(1)]
    assert [(op, value) for op, *_, value in driver.reports] == [
        (core.READY, b""),
        (core.STATE, b'["a","1"]'),
        (core.STATE, b'["b","2"]'),
        (core.RELEASE, b""),
    ]


def combining(assigner, **output):
    env = Env()
    env.from_iter([]).map(str).key_by(str).window(assigner).count()
    return Driver(env, [1], 2, combine=True, **output)


def sent(driver):
    return [(getattr(value, "value", value), mark) for value, mark in driver.emitted]


def row(time, value=0):
    return core.RECORD, 0, 0, value, time


def test_the_combiner_sends_partials_before_a_late_row_and_at_a_checkpoint():
    driver = combining(Tumbling(10))
    driver.call(row(1), row(2), row(15), (core.WATERMARK, 0, 0, 0, 12), row(3), values=["a"])
    assert sent(driver) == [(2, 8), ("a", 12)]
    driver.call((core.CHECKPOINT, 0, 0, 0, 1))
    assert sent(driver) == [(1, 12)]


def test_the_combiner_keeps_to_its_floor_and_its_size():
    driver = combining(Tumbling(10), floor=9)
    driver.call(row(1), row(11), values=["a"])
    assert sent(driver) == [("a", MIN)]

    driver = combining(EndOfInput())
    driver.call(row(MIN), row(MIN), row(MAX - 1, 1), row(0, 2), row(0), values=["a", "b", "c"])
    assert sent(driver) == [(2, MIN), (1, MIN), (1, MIN)]
