import os
import tempfile
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings

# Hypothesis makes the same examples in every run, unless SEED chooses others, as `make stress` does.
SEED = os.environ.get("SEED") or None
settings.register_profile("seeded", deadline=None, derandomize=SEED is None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.hypothesis_seed = SEED


class MovingClock:
    def __init__(self):
        self.now = datetime(2026, 3, 2, 9, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return MovingClock()


@pytest.fixture
def new_place(tmp_path):
    """Makes places for stores: folders or, under services/with_services.sh, PostgreSQL schemas and S3 prefixes."""
    server = os.environ.get("MEMSHELF_TEST_STORE")
    if not server:
        return lambda: {"store": tempfile.mkdtemp(dir=tmp_path)}
    import psycopg

    from memshelf.archival.upkeep import runtime

    def make():
        runtimes = runtime._processes.pop(os.getpid(), runtime._Process()).runtimes
        for (store, *_), earlier in runtimes.items():  # or the earlier stores' connections would add up
            earlier.worker.stop()
            store.close()
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(server) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        archive = f"{os.environ['MEMSHELF_TEST_ARCHIVE']}/{name}"
        return {"store": f"{server}?options=-csearch_path%3D{name}", "archive": archive}

    return make


@pytest.fixture
def place(tmp_path, new_place, monkeypatch):
    """Where a test's store lives, as keyword arguments for `Memory`."""
    if not os.environ.get("MEMSHELF_TEST_STORE"):
        return {"store": tmp_path / "store"}
    made = new_place()
    monkeypatch.setenv("MEMSHELF_ARCHIVE", made["archive"])
    return made


@pytest.fixture
def open_memory(place, clock):
    """Opens a `Memory` on the test's store and clock. Call it again for a restart or another agent."""
    from memshelf import Memory

    opened = []

    def open_one(definitions=None, **options):
        opened.append(
            Memory({"notes": {}} if definitions is None else definitions, **{**place, "clock": clock, **options})
        )
        return opened[-1]

    yield open_one
    for memory in opened:
        memory.close()
