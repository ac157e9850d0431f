"""Hourly delays of 20 million flights, read from Parquet and from CSV."""

import sys
from dataclasses import replace
from pathlib import Path

from harness import engines, inputs
from harness.cache import CHECKOUT, call, prepared
from harness.session import Session

PINS = CHECKOUT / "tests/setup/formats-requirements.txt"
CONVERT = "import sys, pyarrow.csv as c, pyarrow.parquet as p; p.write_table(c.read_csv(sys.argv[1]), sys.argv[2])"


def _install(folder: Path) -> None:
    call([sys.executable, "-m", "venv", folder])
    call([folder / "bin/pip", "install", "--quiet", "--constraint", PINS, "pyarrow"])


def run(session: Session) -> None:
    years = session.scaled(60)
    flights = inputs.departures(years)

    def convert(folder: Path) -> None:
        python = prepared("pyarrow", [PINS], _install) / "bin/python"
        for csv in flights.folder.iterdir():
            call([python, "-c", CONVERT, csv, folder / f"{csv.stem}.parquet"])

    converted = prepared(f"departures-{years}.parquet", [PINS, Path(inputs.__file__), inputs.FLIGHTS], convert)
    contenders = [
        replace(engines.tidemill("Rust", "departures", folder, "--lag-minutes", "1440"), name=f"Tidemill, {name}")
        for name, folder in [("CSV", flights.folder), ("Parquet", converted)]
    ]
    csv, parquet = session.race(contenders, flights.records)
    session.at_least("The time from CSV over the time from Parquet", csv.wall / parquet.wall, 1, "x")
