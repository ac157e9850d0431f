"""The real departures of 2013, from the start of the process to its exit, beside Flink."""

import gzip

from harness import engines, inputs
from harness.cache import CHECKOUT
from harness.measure import Lines
from harness.session import Session

HOURLY = CHECKOUT / "tests/data/departures-2013.hourly.csv.gz"
LATE = Lines(16_169, "bd4c992a8206d981ed8c33ec806d52c5afd7e06d418b9f71455e370625617071")


def run(session: Session) -> None:
    flights = inputs.year()
    contenders = [
        engines.flink("Departures", flights.folder, "60", "exact"),
        engines.tidemill("Rust", "departures", flights.folder, "--lag-minutes", "60"),
    ]
    expected = {"hourly": Lines.of(gzip.decompress(HOURLY.read_bytes()).splitlines()), "late": LATE}
    flink, tidemill = session.race(contenders, flights.records, expected)
    session.at_least("Flink's whole process over Tidemill's", flink.wall / tidemill.wall, 10, "x")
