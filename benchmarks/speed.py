"""The archive's speed beside LangGraph's SqliteStore and mem0: one run, one model, and no query asked twice.

python benchmarks/speed.py LOCOMO [--peers PYTHON] [--passages N] [--json FILE]

PYTHON is the interpreter of an environment that has peers.txt installed. Without it, memshelf runs alone.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from datasets_public import locomo_facts, locomo_turns
from measuring import print_table

ROWS = {
    "search_small": "Search at {small:,} passages, ms",
    "search_large": "Search at {large:,} passages, ms",
    "insert": "Durable insert, ms",
    "insert_search": "Insert, then find it, ms",
    "bulk": "Bulk load, ms a passage",
    "start": "Process start to first search, s",
    "start_uncached": "The same with memshelf's cache file deleted, s",
    "memory": "Peak memory, MB",
}


def workload(locomo: Path, small: int, large: int) -> dict:
    turns, facts = locomo_turns(locomo), locomo_facts(locomo)
    texts = list(dict.fromkeys(passage["text"] for corpus in turns + facts for passage in corpus.passages))
    queries = list(dict.fromkeys(question.text for corpus in turns for question in corpus.questions))
    random.Random(0).shuffle(queries)
    return {
        "first": texts[:small],
        "rest": texts[small:large],
        "inserts": texts[-260:-60],
        "findable": texts[-60:],
        "small_queries": queries[:150],
        "large_queries": queries[150:300],
    }


def measure(python: str, system: str, work: Path) -> dict:
    folder = work.parent / system
    folder.mkdir()
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # bytecode is cached, as in any installation

    def run(*options: str, **variables: str):
        command = [python, Path(__file__).with_name("peers.py"), system, folder, work, *options]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{system} failed:\n{done.stderr}")
        return json.loads(done.stdout.splitlines()[-1])

    def first_search(*, uncached: bool = False) -> float:
        if uncached:
            shutil.rmtree(folder / "cache")
        start = time.time()
        return run("--first-search", HF_HUB_OFFLINE="1") - start  # nobody waits for the network

    results = run()
    results["start"] = median(first_search() for _ in range(3))
    if system == "memshelf":
        results["start_uncached"] = median(first_search(uncached=True) for _ in range(3))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--passages", type=int, default=6_000, help="at most 8,000; the small size is a tenth")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    sizes = {"small": options.passages // 10, "large": options.passages}
    pythons = {"memshelf": sys.executable} | dict.fromkeys(
        ["langgraph", "mem0"] if options.peers else [], options.peers
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder) / "workload.json"
        work.write_text(json.dumps(workload(options.locomo, **sizes)))
        results = {system: measure(python, system, work) for system, python in pythons.items()}

    rows = []
    for key, title in ROWS.items():
        ours, *peers = figures = [each.get(key) for each in results.values()]
        ratio = f"{min(peers) / ours:.1f}×" if peers and all(peers) else ""
        rows.append([title.format(**sizes), *(f"{figure:,.2f}" if figure else "" for figure in figures), ratio])
    print_table(["Median", *results, "Best peer ÷ memshelf"], rows)
    if options.json:
        options.json.write_text(json.dumps({"sizes": sizes, "systems": results}, indent=2))


if __name__ == "__main__":
    main()
