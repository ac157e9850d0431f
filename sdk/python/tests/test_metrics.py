"""What a job's own metrics refuse, and what they hand over. The e2e tests follow them to the JobManager."""

import struct
from math import inf, nan

import pytest

from tidemill import Counter, Gauge, Histogram
from tidemill._metrics import take_changes


def changes():
    return {name: struct.unpack(f"<{len(packed) // 8}d", packed) for _, packed, name in take_changes()}


def test_only_what_has_changed_since_the_last_batch_is_handed_over():
    counter, gauge, histogram = Counter("c"), Gauge("g"), Histogram("h", [1, 10])
    counter.inc(2.5)
    gauge.set(7)
    for value in (1, 11, inf):
        histogram.observe(value)
    assert changes() == {b"c": (2.5,), b"g": (7,), b"h": (12, 1, 10, 1, 0, 1)}
    histogram.observe(10)
    gauge.set(nan)
    assert changes() == {b"h": (10, 1, 10, 0, 1, 0)}


@pytest.mark.parametrize("name", ["", "late rows", "é", "a\n", "n" * 65])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ValueError, match="1 to 64 ASCII letters"):
        Gauge(name)


@pytest.mark.parametrize("bounds", [[], [2, 1], [1, 1], [1, inf], [nan], range(33)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(ValueError, match="finite bounds, in rising order"):
        Histogram("h", bounds)


@pytest.mark.parametrize("amount", [-1, inf, nan])
def test_a_counter_cannot_fall(amount):
    with pytest.raises(ValueError, match="Use a Gauge"):
        Counter("c").inc(amount)
