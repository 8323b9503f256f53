"""The cost of add, export and import, and whether Letta's agent files come in with all their text.

python benchmarks/transfer.py [AGENT_FILES] [--passages N]

AGENT_FILES is a folder of .af files. The script reads them itself, apart from the importer, and fails if a line of an
attached block is neither in that block nor in the archive. Times leave out embedding.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import milliseconds, print_table

from memshelf import Memory
from memshelf.transfer import add_files, export_memory, import_memory


def attached_blocks(path: Path) -> list[list[dict]]:
    data = json.loads(path.read_bytes())
    data = json.loads(data) if isinstance(data, str) else data
    if "agents" not in data:
        return [data["core_memory"]]
    blocks = {block["id"]: block for block in data["blocks"]}
    return [[blocks[block_id] for block_id in agent["block_ids"]] for agent in data["agents"]]


def account_for(path: Path, folder: Path) -> list[int]:
    """Counts of agents, blocks, their lines in a block, in the archive and lost, and limits or budgets passed."""
    imported = import_memory(path, folder / "store", config=folder / "blocks.yaml")
    counts = [len(imported.agents), 0, 0, 0, 0, 0]
    for (agent, config), blocks in zip(imported.files.items(), attached_blocks(path), strict=True):
        with Memory(config, folder / "store", agent, embedder="none") as memory:
            counts[1] += len(blocks)
            counts[5] += memory.report().tokens > memory.report().budget
            for block, ours in zip(blocks, memory.blocks.values(), strict=True):
                kept = set(ours.value.split("\n"))
                archived = {
                    line for each in memory.archive if each.block == ours.label for line in each.text.split("\n")
                }
                counts[5] += len(ours.value) > ours.limit
                for line in filter(str.strip, block["value"].split("\n")):
                    counts[2 if line in kept else 3 if line in archived or line.strip() in archived else 4] += 1
    return counts


def check_agent_files(source: Path, scratch: Path) -> bool:
    counts = {}
    for path in sorted(source.glob("*.af")):
        (folder := scratch / path.name).mkdir()
        counts[path.name] = account_for(path, folder)
    header = ["Agent file", "Agents", "Blocks", "Lines in a block", "In the archive", "Lost", "Over a limit"]
    print_table(header, ([name, *each] for name, each in counts.items()))
    return bool(counts) and all(each[4:] == [0, 0] for each in counts.values())


def time_moves(count: int, scratch: Path) -> Iterator[list[str]]:
    def timed(name: str, job: Callable[[], object]) -> list[str]:
        seconds = milliseconds(job) / 1_000
        return [name, f"{seconds:.2f}", f"{count / seconds:,.0f}"]

    pick = random.Random(0)
    words = ["".join(pick.choices("etaoinshrdlu", k=pick.randint(2, 9))) for _ in range(5_000)]
    table, backup = scratch / "notes.csv", scratch / "backup.jsonl"
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "date", "author", "tags"])
        for number in range(count):
            at = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1_700_000_000 + 60 * number))
            writer.writerow([" ".join(pick.choices(words, k=25)), at, pick.choice(words[:5]), pick.choice(words[:20])])

    with Memory({"embedder": "none", "blocks": {}}, scratch / "old") as memory:
        yield timed("`add` a CSV file", lambda: add_files(memory, table))
        memory.maintain()
        yield timed("`add` it again", lambda: add_files(memory, table))
        yield timed("`export`, from LanceDB", lambda: export_memory(backup, scratch / "old"))
    yield timed("`import`", lambda: import_memory(backup, scratch / "new"))
    with Memory(None, scratch / "new") as restored:
        assert len(restored.archive) == count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("agent_files", type=Path, nargs="?")
    parser.add_argument("--passages", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        header = [f"{arguments.passages:,} passages of 25 words", "Seconds", "Passages a second"]
        print_table(header, time_moves(arguments.passages, Path(scratch)))
        if arguments.agent_files and not check_agent_files(arguments.agent_files, Path(scratch)):
            sys.exit("There are no agent files, or one did not come in whole.")


if __name__ == "__main__":
    main()
