"""Peak RSS with 2 GiB of state in one slot of 128 MiB on rocksdb."""

from harness.checkpointing import checkpointed, numbers, strain
from harness.session import Session

BUDGET_MIB = 128
WORDS_A_KIB = 128


def run(session: Session) -> None:
    keys = session.scaled(2 << 20)
    settings = {"state.backend.type": "rocksdb", "taskmanager.memory.managed.size": f"{BUDGET_MIB}mb"}
    job = checkpointed(
        strain("recall", keys, WORDS_A_KIB, 1, 2, parallelism=1), f"{keys >> 10:,} MiB of state", settings
    )
    (usage,) = session.race([job], 2 * keys, numbers(range(keys)))
    session.at_most(f"Peak RSS over the slot's {BUDGET_MIB} MiB", usage.rss_mib / BUDGET_MIB, 1.5, "x")
