"""Times whole commands, start-up included, on the demo's memory and with a long history.

python benchmarks/commands.py [CHANGES]
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measuring import print_table
from sqlalchemy import insert, select, update

from memshelf import Memory
from memshelf.base.store.schema import history, owners

RUNS = 5
COMMANDS = [
    "--help",
    "check",
    "render",
    "report",
    "history",
    "call memory_status",
    "report --html page.html",
    "search key",
]


def run(folder: Path, command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "memshelf", *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def lengthen_history(folder: Path, changes: int) -> None:
    """Repeat the demo's changes, each round before the last."""
    with Memory(None, folder / ".memshelf") as memory, memory.core.store.write() as connection:
        rows = [dict(row) for row in connection.execute(select(history).order_by(history.c.revision)).mappings()]
        revisions, seconds = rows[-1]["revision"], rows[-1]["at"] - rows[0]["at"]
        rounds = -(-changes // len(rows))
        connection.execute(history.delete())
        for turn in range(rounds):
            earlier = (rounds - 1 - turn) * seconds
            again = [row | {"revision": row["revision"] + turn * revisions, "at": row["at"] - earlier} for row in rows]
            connection.execute(insert(history), again)
        connection.execute(update(owners).values(revision=rounds * revisions))


def main() -> None:
    changes = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with TemporaryDirectory() as parent:
        run(Path(parent), "demo --keep demo")
        folder = Path(parent, "demo")
        short = [median(run(folder, command) for _ in range(RUNS)) for command in COMMANDS]
        lengthen_history(folder, changes)
        long = [median(run(folder, command) for _ in range(RUNS)) for command in COMMANDS]
        print_table(
            ["Command", "The demo's memory", f"With {changes:,} changes"],
            (
                [f"`memshelf {command}`", *(f"{each:.2f} s" for each in seconds)]
                for command, *seconds in zip(COMMANDS, short, long, strict=True)
            ),
        )
        print(f"The page for {changes:,} changes takes {(folder / 'page.html').stat().st_size / 1000:,.0f} kB.")


if __name__ == "__main__":
    main()
