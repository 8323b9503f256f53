"""One system's part of speed.py, in a process of its own: peers.py SYSTEM FOLDER WORKLOAD.json [--first-search]

All three use all-MiniLM-L6-v2 the way their own documentation sets it up, store on disk, and call no LLM.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOP_K = 10
NO_TELEMETRY = {
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class Memshelf:
    def __init__(self, folder):
        from memshelf import Memory

        self.memory = Memory({"notes": {}}, store=folder)

    def load(self, texts):
        self.memory.archive.insert_many(texts)

    def insert(self, text):
        self.memory.archive.insert(text)

    def search(self, query):
        return [hit.text for hit in self.memory.archive.search(query, TOP_K)]

    def settle(self):
        self.memory.archive.maintain()


class LangGraph:
    def __init__(self, folder):
        import sqlite3

        from langgraph.store.sqlite import SqliteStore
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(MODEL)
        index = {"dims": 384, "embed": lambda texts: model.encode(list(texts)).tolist(), "fields": ["text"]}
        connection = sqlite3.connect(folder / "store.db", check_same_thread=False, isolation_level=None)
        self.store = SqliteStore(connection, index=index)
        self.store.setup()

    def load(self, texts):
        from langgraph.store.base import PutOp

        for start in range(0, len(texts), 500):
            self.store.batch([PutOp(("agent",), uuid4().hex, {"text": text}) for text in texts[start : start + 500]])

    def insert(self, text):
        self.store.put(("agent",), uuid4().hex, {"text": text})

    def search(self, query):
        return [item.value["text"] for item in self.store.search(("agent",), query=query, limit=TOP_K)]

    def settle(self):
        """It defers nothing."""


class Mem0:
    def __init__(self, folder):
        os.environ["MEM0_DIR"] = str(folder)
        from mem0 import Memory

        vectors = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": 384}
        self.memory = Memory.from_config(
            {
                "embedder": {"provider": "huggingface", "config": {"model": MODEL}},
                "vector_store": {"provider": "qdrant", "config": vectors},
                "llm": {"provider": "openai", "config": {"api_key": "unused"}},  # infer=False never calls it
                "history_db_path": str(folder / "history.db"),
            }
        )

    def load(self, texts):
        self.memory.add([{"role": "user", "content": text} for text in texts], user_id="agent", infer=False)

    def insert(self, text):
        self.load([text])

    def search(self, query):
        return [
            item["memory"] for item in self.memory.search(query, filters={"user_id": "agent"}, top_k=TOP_K)["results"]
        ]

    def settle(self):
        """It defers nothing."""


SYSTEMS = {"memshelf": Memshelf, "langgraph": LangGraph, "mem0": Mem0}


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def median_ms(action, inputs):
    return 1_000 * median(seconds(action, each) for each in inputs)


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts at the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def measure(system, work):
    def load(texts):
        system.load(texts)
        assert texts[-1] in system.search(texts[-1])

    def insert_and_find(text):
        system.insert(text)
        assert text in system.search(text), f"not found: {text}"

    results = {}
    load(work["first"])
    system.settle()
    results["search_small"] = median_ms(system.search, work["small_queries"])
    results["bulk"] = seconds(load, work["rest"]) * 1_000 / len(work["rest"])
    system.settle()
    results["search_large"] = median_ms(system.search, work["large_queries"])
    results["insert_search"] = median_ms(insert_and_find, work["findable"])
    results["insert"] = median_ms(system.insert, work["inserts"])
    system.settle()
    return results | {"memory": peak_megabytes()}


if __name__ == "__main__":
    os.environ |= NO_TELEMETRY  # before any of them is imported
    name, folder, workload = sys.argv[1:4]
    system = SYSTEMS[name](Path(folder))
    if "--first-search" in sys.argv:
        assert system.search("What did they do last summer?")
        print(json.dumps(time.time()))
    else:
        print(json.dumps(measure(system, json.loads(Path(workload).read_bytes()))))
