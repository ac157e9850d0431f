"""Jobs for the tests of state and upgrades: the same as in ../src, where they are described."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import everything
import large
import lifetimes
import metrics
import upgrade
from shared import Args, timed

from tidemill import END, End, Env, Source, Stream, Wait


@dataclass
class Split:
    next: int
    step: int


class Numbers(Source[Split, int]):
    def __init__(self, args: Args) -> None:
        self.args = args
        self.paused: set[int] = set()

    def splits(self) -> list[Split]:
        return [Split(first, self.args.splits) for first in range(self.args.splits)]

    def next(self, split: Split) -> int | Wait | End:
        number = split.next
        if number >= self.args.pause_at:
            if number not in self.paused:
                self.paused.add(number)
                print("paused", file=sys.stderr, flush=True)
            return Wait(100)
        split.next += split.step
        return number if number < self.args.count else END


def main(env: Env, args: Args) -> None:
    def numbers() -> Stream[int]:
        return timed(env.source(Numbers(args)).id("numbers"))

    scenarios: dict[str, Callable[[], None]] = {
        "everything": lambda: everything.describe(env, numbers(), args),
        "upgrade": lambda: upgrade.describe(numbers(), args),
        "large": lambda: large.describe(numbers(), args),
        "ttl": lambda: lifetimes.ttl(numbers(), args),
        "fleeting": lambda: lifetimes.fleeting(env, args),
        "timers": lambda: lifetimes.timers(numbers(), args),
        "hooks": lambda: lifetimes.hooks(numbers()),
        "metrics": lambda: metrics.measure(numbers()),
    }
    scenarios[args.scenario]()
