from datetime import UTC, datetime
from pathlib import Path

from job import Click, Clicks

from tidemill.testing import TestJob


def at(minute, second=0):
    return datetime(2025, 1, 1, 12, minute, second, tzinfo=UTC)


def test_a_click_that_is_a_little_late_still_counts():
    clicks = [Click(at(0, 30), "ada"), Click(at(1, 5), "ada"), Click(at(0, 59), "ada")]

    job = TestJob(Path(__file__).parent).args("--input", "clicks.csv")
    outputs = job.input("clicks", clicks).capture("counts").run()

    assert outputs.records("counts", Clicks) == [Clicks("ada", at(0), 2), Clicks("ada", at(1), 1)]
