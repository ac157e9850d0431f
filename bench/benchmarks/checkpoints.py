"""What a checkpoint every second costs departures and wordcount."""

from harness import engines, inputs
from harness.cache import BenchError
from harness.checkpointing import Run, checkpointed, watched
from harness.session import Session

from benchmarks import departures, wordcount


def run(session: Session) -> None:
    flights, text = inputs.departures(years=session.scaled(60)), inputs.words(millions=session.scaled(50))
    jobs = [
        ("departures", flights, ["--lag-minutes", "1440"], departures.EXPECTED),
        ("wordcount", text, [], wordcount.EXPECTED),
    ]
    for example, source, args, expected in jobs:
        runs: list[Run] = []
        plain = engines.tidemill("Rust", example, source.folder, *args)
        contenders = [plain, watched(checkpointed(plain, "The same with checkpoints"), runs)]
        without, with_them = session.race(contenders, source.records, expected if session.scale == 1 else None)
        fewest = min(len(each.with_status("COMPLETED")) for each in runs)
        print(f"  at least {fewest} checkpoints were seen to complete in each run")
        if fewest < int(with_them.wall) // 2:
            raise BenchError("that is too few for one every second")
        session.at_most(f"Throughput of {example} lost", 100 * (1 - without.wall / with_them.wall), 10, "%")
