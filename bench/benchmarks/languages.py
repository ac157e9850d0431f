"""Hourly delays of 2 million flights in each language, beside PyFlink."""

from harness import engines, inputs
from harness.session import Session


def run(session: Session) -> None:
    flights = inputs.departures(years=6)
    contenders = [
        engines.pyflink("departures_job.py", flights.folder, "1440"),
        *(engines.tidemill(each, "departures", flights.folder, "--lag-minutes", "1440") for each in engines.EXAMPLES),
    ]
    pyflink, *ours = session.race(contenders, flights.records)
    for language, usage in zip(engines.EXAMPLES, ours, strict=True):
        what, ratio = f"PyFlink's net time over the whole process in {language}", pyflink.seconds / usage.wall
        if language == "Python":
            session.at_least(what, ratio, 2, "x")
        else:
            print(f"  {what}: {ratio:.2f}x")
