from math import nan

from tidemill import Counter, Gauge, Histogram, Stream

NUMBERS = Counter("numbers")
LATEST = Gauge("latest")
SIZES = Histogram("sizes", [10, 2000])


def measure(numbers: Stream[int]) -> None:
    def note(number: int) -> None:
        NUMBERS.inc()
        # Metrics of one name are one.
        Counter("sum").inc(number)
        for value in (number, nan):
            LATEST.set(-value)
            SIZES.observe(value)

    numbers.rebalance().for_each(note)
