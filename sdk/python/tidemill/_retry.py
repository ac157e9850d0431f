"""What connectors do about a failure that may pass."""

from dataclasses import dataclass
from typing import Any

from ._time import Duration, span


@dataclass(frozen=True)
class Retry:
    """How often a call to an outside service is tried, the first time included.

    The waits in between double from `backoff` up to `max_backoff`, each shortened at random by up to half.
    """

    attempts: int = 5
    backoff: Duration = 200
    max_backoff: Duration = 10_000

    def _plan(self) -> dict[str, Any]:
        return {"attempts": self.attempts, "backoff": span(self.backoff), "max-backoff": span(self.max_backoff)}
