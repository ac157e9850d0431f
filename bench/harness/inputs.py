"""The inputs, which are the same on every machine. Each is written once."""

import gzip
import random
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from harness.cache import CHECKOUT, prepared

FLIGHTS = CHECKOUT / "tests/data/departures-2013.csv.gz"
FLIGHTS_A_YEAR = 336_776

_VOCABULARY = 200_000
_URN_BITS = 23
_WORDS_A_BLOCK = 500_000


@dataclass(frozen=True)
class Input:
    folder: Path
    records: int


def year() -> Input:
    """The real departures of 2013, in one file."""

    def write(folder: Path) -> None:
        (folder / "2013.csv").write_bytes(gzip.decompress(FLIGHTS.read_bytes()))

    return _input("year", FLIGHTS_A_YEAR, write)


def departures(years: int) -> Input:
    """2013 over and over, 366 days apart, in one file of even flight numbers and one of odd."""

    def write(folder: Path) -> None:
        header, *rows = gzip.decompress(FLIGHTS.read_bytes()).decode().splitlines(keepends=True)
        days = {row[:10] for row in rows}
        for parity, name in enumerate(["even.csv", "odd.csv"]):
            half = [row for row in rows if int(row.split(",")[2]) % 2 == parity]
            with (folder / name).open("w") as file:
                file.write(header)
                for repeat in range(years):
                    later = {day: str(date.fromisoformat(day) + timedelta(366 * repeat)) for day in days}
                    file.writelines(later[row[:10]] + row[10:] for row in half)

    return _input(f"departures-{years}", years * FLIGHTS_A_YEAR, write)


def words(millions: int) -> Input:
    """Two files of text whose words follow Zipf's law, 6 to 18 a line."""

    def write(folder: Path) -> None:
        urn = _urn()
        for part in range(2):
            rng = random.Random(100 + part)
            with (folder / f"part-{part}.txt").open("w") as file:
                for _ in range(millions * 1_000_000 // 2 // _WORDS_A_BLOCK):
                    file.writelines(_block_of_lines(urn, rng))

    return _input(f"words-{millions}", millions * 1_000_000, write)


def heartbeats(keys: int, rounds: int) -> Input:
    """Rows for examples/semantics, a millisecond apart. Each round has every key once, in a new order."""

    def write(folder: Path) -> None:
        rng, order = random.Random(1), list(range(keys))
        with (folder / "rows.csv").open("w") as file:
            file.write("stream,key,ts,value\n")
            for start in range(0, rounds * keys, keys):
                rng.shuffle(order)
                file.writelines(f"a,device-{key},{time},1\n" for time, key in enumerate(order, start))

    return _input(f"heartbeats-{keys}x{rounds}", keys * rounds, write)


def _input(name: str, records: int, write: Callable[[Path], None]) -> Input:
    return written(name, [Path(__file__), FLIGHTS], records, write)


def written(name: str, sources: list[Path], records: int, write: Callable[[Path], None]) -> Input:
    """An input in the page cache, which is written afresh if any of `sources` has changed."""
    folder = prepared(name, sources, write)
    # Read it through, so that the first engine does not pay for a cold page cache.
    for path in folder.iterdir():
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    return Input(folder, records)


def _vocabulary() -> list[str]:
    """Distinct words by rank: the frequent ones are short, and every hundredth is a number."""
    rng = random.Random(1)
    found: dict[str, None] = {}
    while (rank := len(found) + 1) <= _VOCABULARY:
        symbols = "eeeeetttaaaoooiiinnnsssrrhhllddcumfpgwybvkxjqz" if rank % 100 else "0123456789"
        size = len(str(rank)) + 1 + int(4 * rng.random())
        found["".join(symbols[int(len(symbols) * rng.random())] for _ in range(size))] = None
    return list(found)


def _urn() -> list[str]:
    """Each word in proportion to 1/rank. Of its copies, a sixteenth each are capitalised or end in `,` or `.`."""
    # Not `sum`, whose rounding changed in Python 3.12.
    total = 0.0
    for rank in range(1, _VOCABULARY + 1):
        total += 1 / rank
    urn: list[str] = []
    filled = 0.0
    for rank, word in enumerate(_vocabulary(), 1):
        filled += 1 / rank / total
        end = round(filled * 2**_URN_BITS)
        sixteenth = (end - len(urn)) // 16
        urn += [word.capitalize()] * sixteenth + [f"{word},"] * sixteenth + [f"{word}."] * sixteenth
        urn += [word] * (end - len(urn))
    return urn


def _block_of_lines(urn: list[str], rng: random.Random) -> Iterator[str]:
    drawn = [urn[bits >> (32 - _URN_BITS)] for bits in array("I", rng.randbytes(4 * _WORDS_A_BLOCK))]
    end = 0
    while end < len(drawn):
        start, end = end, end + 6 + int(13 * rng.random())
        yield " ".join(drawn[start:end]) + "\n"
