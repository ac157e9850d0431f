"""When to look for cycles of garbage."""

import gc
from time import monotonic

# A batch holds thousands of short-lived objects, which Python's own threshold of 2,000 would have it search in vain.
_OBJECTS = 20_000
# Counting objects misses a few large ones, so a fixed share of the time also goes to collections between batches.
_SHARE = 0.02


class Collector:
    def __init__(self) -> None:
        gc.freeze()
        gc.set_threshold(_OBJECTS)
        self._due = monotonic()

    def between_batches(self) -> None:
        if (start := monotonic()) >= self._due:
            gc.collect()
            self._due = start + (monotonic() - start) / _SHARE
