"""Peak RSS of departures in each language at 1, 5 and 10 million rows."""

from harness import engines, inputs
from harness.session import Session

YEARS = [3, 15, 30]


def run(session: Session) -> None:
    by_size = []
    for years in YEARS:
        flights = inputs.departures(years)
        contenders = [
            engines.tidemill(each, "departures", flights.folder, "--lag-minutes", "1440") for each in engines.EXAMPLES
        ]
        by_size.append(session.race(contenders, flights.records))
    for language, (*_, half, whole) in zip(engines.EXAMPLES, zip(*by_size, strict=True), strict=True):
        session.at_most(f"{language}, peak RSS at 10 million rows over 5", whole.rss_mib / half.rss_mib, 1.1, "x")
