"""A million keys that each keep resetting a timer, in each language."""

from harness import engines, inputs
from harness.session import Session

KEYS = 1_000_000


def run(session: Session) -> None:
    rows = inputs.heartbeats(KEYS, rounds=4)
    # A key's rows are up to two rounds apart, so one timer in eight fires between rows and the rest are reset.
    scenario = ["--scenario", "timeout", "--timeout", str(KEYS * 3 // 2)]
    session.race(
        [engines.tidemill(each, "semantics", rows.folder, *scenario) for each in engines.EXAMPLES], rows.records
    )
