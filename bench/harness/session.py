"""What a benchmark calls: to race contenders, and to judge the figures."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from harness.cache import BenchError
from harness.measure import Contender, Output, Usage, measure, medians


class Session:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.runs: int = options.runs
        self.scale: float = options.scale
        self.targets: list[bool] = []

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def race(self, contenders: Sequence[Contender], records: int, expected: Output | None = None) -> list[Usage]:
        """Runs the contenders in turn, prints their medians and returns them.

        Every run must give the `expected` output or, without one, the same as the first.
        """
        reference = "the known answer"
        samples: list[list[Usage]] = [[] for _ in contenders]
        for run in range(1, self.runs + 1):
            for contender, taken in zip(contenders, samples, strict=True):
                usage, output = measure(contender)
                print(f"  run {run} of {self.runs}, {contender.name}: {usage.wall:.2f} s", file=sys.stderr)
                if not output:
                    raise BenchError(f"{contender.name} wrote no output")
                if expected is None:
                    reference, expected = contender.name, output
                if output != expected:
                    raise BenchError(f"outputs differ\n    {contender.name}: {output}\n    {reference}: {expected}")
                taken.append(usage)

        usages = [medians(taken) for taken in samples]
        print(f"  {f'{records:,} records':28}{'process':>10}{'net':>10}{'records/s':>12}{'CPU':>10}{'peak RSS':>12}")
        for contender, usage in zip(contenders, usages, strict=True):
            net = "" if usage.net is None else f"{usage.net:.2f} s"
            print(
                f"  {contender.name:28}{usage.wall:8.2f} s{net:>10}{records / usage.seconds:12,.0f}"
                f"{usage.cpu:8.2f} s{usage.rss_mib:8.0f} MiB"
            )
        lines = sum(folder.count for folder in (expected or {}).values())
        print(f"  all outputs equal that of {reference}: {lines:,} lines", flush=True)
        return usages

    def at_least(self, what: str, value: float, target: float, unit: str) -> None:
        self._judge(f"{what}: {value:.2f}{unit}, target at least {target:g}{unit}", value >= target)

    def at_most(self, what: str, value: float, target: float, unit: str) -> None:
        self._judge(f"{what}: {value:.2f}{unit}, target at most {target:g}{unit}", value <= target)

    def _judge(self, figure: str, met: bool) -> None:
        self.targets.append(met)
        print(f"  {figure}: {'met' if met else 'MISSED'}", flush=True)
