"""Sixteen Nexmark queries with checkpoints, on each backend, beside Flink."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from harness import chart, nexmark
from harness.cache import CACHE, CHECKOUT, BenchError
from harness.inputs import Input
from harness.measure import Contender, Usage, finished, medians
from harness.nexmark import Digest
from harness.session import Session

ANSWERS = CHECKOUT / "tests/data/nexmark-answers.txt"
MEAN_TARGETS = {"hashmap": 4, "rocksdb": 2}
GROWING_STATE = {"q3", "q15", "q16", "q17", "q18", "q19", "q20"}
"""These keep something for every person, auction or bid of the day."""


def add_arguments(options: argparse._ArgumentGroup) -> None:
    options.add_argument("--queries", type=_queries, default=nexmark.QUERIES, metavar="Q,Q", help="default: all")
    options.add_argument("--backend", choices=nexmark.BACKENDS, help="default: both")
    options.add_argument("--events", type=_events, default=10_000_000, metavar="N", help="default: 10000000")
    options.add_argument("--chart", type=Path, default=CACHE / "nexmark.svg", metavar="FILE", help="for the ratios")
    options.add_argument(
        "--mode",
        choices=["race", "growth", "check", "record"],
        default="race",
        help="race: beside Flink (default); growth: Tidemill on a tenth of the events and on all; "
        "check: only compare the outputs; record: check on the tests' events, and rewrite the tests' answers",
    )


def _queries(text: str) -> list[str]:
    if unknown := [query for query in text.split(",") if query not in nexmark.QUERIES]:
        raise argparse.ArgumentTypeError(f"there is no query {unknown[0]!r}: choose from {','.join(nexmark.QUERIES)}")
    return list(dict.fromkeys(text.split(",")))


def _events(text: str) -> int:
    if not text.isdecimal() or int(text) < 100_000:
        raise argparse.ArgumentTypeError("give a whole number, of at least 100000")
    return int(text)


def run(session: Session) -> None:
    options = session.options
    if options.mode == "record":
        _record()
        return
    source = nexmark.events(options.events)
    series = {}
    for backend in [options.backend] if options.backend else nexmark.BACKENDS:
        queries = [query for query in options.queries if backend == "hashmap" or query not in nexmark.STATELESS]
        if not queries:
            print(f"  {backend}: none of the queries has state")
        elif options.mode == "check":
            _check(queries, backend, source)
        elif options.mode == "growth":
            _growth(session, queries, backend, source)
        else:
            ratios = _race(session, queries, backend, source)
            series[f"{backend}: geometric mean {geometric_mean(ratios.values()):.1f}x"] = ratios
    if series:
        title = f"Nexmark, {source.records:,} events: Flink's time over Tidemill's"
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(chart.ratios(title, series))
        print(f"  chart: {options.chart}")


def _race(session: Session, queries: Sequence[str], backend: str, source: Input) -> dict[str, float]:
    print(f"  {f'{backend}, {source.records:,} events':29}{'':7}{'CPU s':>17}{'peak RSS MiB':>18}")
    print(
        f"  {'':5}{'Flink s':>11}{'Tidemill s':>12}{'ratio':>8}" + f"{'Flink':>8}{'Tidemill':>10}" * 2 + "  equal lines"
    )
    ratios = {}
    for query in queries:
        contenders = [nexmark.flink([query], backend, source), nexmark.tidemill(query, backend, source)]
        (flink, ours), digest = _take_turns(contenders, query, session.runs)
        ratios[query] = flink.seconds / ours.wall
        print(
            f"  {query:5}{flink.seconds:11.2f}{ours.wall:12.2f}{ratios[query]:7.2f}x{flink.cpu:8.1f}{ours.cpu:10.1f}"
            f"{flink.rss_mib:8.0f}{ours.rss_mib:10.0f}{digest.lines:13,}",
            flush=True,
        )
    session.at_least(f"{backend}, geometric mean", geometric_mean(ratios.values()), MEAN_TARGETS[backend], "x")
    if backend == "hashmap":
        session.at_least(f"{backend}, lowest ratio", min(ratios.values()), 2, "x")
    return ratios


def _growth(session: Session, queries: Sequence[str], backend: str, source: Input) -> None:
    tenth = nexmark.events(source.records // 10)
    print(f"  {backend}, from {tenth.records:,} events to {source.records:,}")
    print(f"  {'':5}{'seconds':>24}{'peak RSS MiB':>24}  state")
    slowdowns, swellings = [], []
    for query in queries:
        small, large = (
            _take_turns([nexmark.tidemill(query, backend, each)], query, session.runs)[0][0] for each in (tenth, source)
        )
        slowdowns.append(large.wall / small.wall)
        swelling = large.rss_mib / small.rss_mib
        if query not in GROWING_STATE:
            swellings.append(swelling)
        print(
            f"  {query:5}{small.wall:8.2f}{large.wall:8.2f}{slowdowns[-1]:7.1f}x"
            f"{small.rss_mib:8.0f}{large.rss_mib:8.0f}{swelling:7.1f}x"
            f"  {'grows' if query in GROWING_STATE else 'bounded'}",
            flush=True,
        )
    session.at_most(f"{backend}, largest growth in time", max(slowdowns), 12, "x")
    if swellings:
        session.at_most(f"{backend}, largest growth in peak RSS with bounded state", max(swellings), 1.5, "x")


def _check(queries: Sequence[str], backend: str, source: Input) -> dict[str, Digest]:
    with finished(nexmark.flink(queries, backend, source)) as (_, output):
        answers = {query: Digest.of(output / query) for query in queries}
    different = []
    for query, answer in answers.items():
        _, ours = _take_turns([nexmark.tidemill(query, backend, source)], query, 1)
        print(f"  {backend}, {query}: {ours.lines:,} lines, {'equal' if ours == answer else 'DIFFERENT'}", flush=True)
        if ours != answer:
            different.append(query)
    if different:
        raise BenchError(f"outputs differ in {', '.join(different)}")
    return answers


def _record() -> None:
    # As in tests/e2e/nexmark.rs.
    answers = _check(nexmark.QUERIES, "hashmap", nexmark.events(100_000, per_second=500))
    ANSWERS.write_text("".join(f"{query} {it.lines} {it.crc_sum}\n" for query, it in answers.items()))
    print(f"  wrote {ANSWERS}")


def _take_turns(contenders: Sequence[Contender], query: str, runs: int) -> tuple[list[Usage], Digest]:
    """Their medians and their output, which must be the same in every run."""
    expected = None
    samples: list[list[Usage]] = [[] for _ in contenders]
    for _ in range(runs):
        for contender, taken in zip(contenders, samples, strict=True):
            with finished(contender) as (usage, output):
                digest = Digest.of(output / query)
            if digest.lines == 0:
                raise BenchError(f"{query}: {contender.name} wrote no output")
            expected = expected or digest
            if digest != expected:
                raise BenchError(f"{query}: {contender.name} gave {digest}, and the first run {expected}")
            taken.append(usage)
    return [medians(taken) for taken in samples], digest
