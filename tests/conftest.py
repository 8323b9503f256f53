from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings

settings.register_profile("seeded", deadline=None, derandomize=True)
settings.load_profile("seeded")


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
def place(tmp_path):
    """Where a test's store lives, as keyword arguments for `Memory`."""
    return {"store": tmp_path / "store"}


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
