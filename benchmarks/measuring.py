"""What the benchmarks share: a clock that they move, a stopwatch, and Markdown tables."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import chain
from statistics import median


class Clock:
    now = datetime(2025, 1, 1, tzinfo=UTC)

    def __call__(self) -> datetime:
        return self.now


def call(memory, tool: str, **arguments) -> str:
    result = memory.call(tool, arguments)
    assert not result.is_error, result.text
    return result.text


def milliseconds(work: Callable, *arguments, **options) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return 1_000 * (time.perf_counter() - start)


def median_ms(work: Callable, inputs: Iterable) -> float:
    return median(milliseconds(work, each) for each in inputs)


def print_table(header: list[str], rows: Iterable[Iterable]) -> None:
    """A Markdown table. Each row appears as soon as it is measured, if `rows` is a generator."""
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
