"""Counts of 50 million words, beside Flink."""

from harness import engines, inputs
from harness.measure import Lines
from harness.session import Session

EXPECTED = {".": Lines(200_000, "63190151e012828a1d7499a7af68d899f94a0d7c1390b31cbef588808182ca66")}


def run(session: Session) -> None:
    text = inputs.words(millions=50)
    contenders = [engines.flink("WordCount", text.folder), engines.tidemill("Rust", "wordcount", text.folder)]
    flink, tidemill = session.race(contenders, text.records, EXPECTED)
    session.at_least("Flink's net time over Tidemill's whole process", flink.seconds / tidemill.wall, 2.5, "x")
    session.at_most("Tidemill's peak RSS", tidemill.rss_mib, 256, " MiB")
