"""Hourly delays of 20 million flights, beside Flink."""

from harness import engines, inputs
from harness.measure import Lines
from harness.session import Session

EXPECTED = {"hourly": Lines(1_169_160, "14f719038eab187d84234dafac703efdd21187a024f6a6884c9d923bee76b323")}


def run(session: Session) -> None:
    flights = inputs.departures(years=60)
    contenders = [
        engines.flink("Departures", flights.folder, "1440", "fast"),
        engines.tidemill("Rust", "departures", flights.folder, "--lag-minutes", "1440"),
    ]
    flink, tidemill = session.race(contenders, flights.records, EXPECTED)
    session.at_least("Flink's net time over Tidemill's whole process", flink.seconds / tidemill.wall, 3.5, "x")
    session.at_most("Tidemill's peak RSS", tidemill.rss_mib, 256, " MiB")
