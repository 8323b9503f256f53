"""Ten times the input takes about ten times the work. Work is counted in lines of Python, not in time."""

import sys

import pytest

from memshelf import Memory


def lines(count, shape="Support ticket number {} is open."):
    return "\n".join(shape.format(number) for number in range(count))


def open_memory(store, agent="default", **blocks):
    return Memory({"embedder": "none", "context_window": "10m", "blocks": blocks}, store, agent)


def lines_beside_fixed_text(store, count):
    block = open_memory(store, notes={"value": "Name: Ada", "limit": 200}).blocks["notes"]
    return lambda: block.insert(lines(count))


def oversized_lines(store, count):
    block = open_memory(store, notes={"limit": 40}).blocks["notes"]
    return lambda: block.insert(lines(count, "Line {} " + "x" * 50))


def sections(store, count):
    block = open_memory(store, notes={"limit": 200}).blocks["notes"]
    return lambda: block.insert(lines(count, "## Day {0}\nTicket {0} was closed."))


def replaced_lines_and_their_undo(store, count):
    block = open_memory(store, notes={"limit": 1_000_000}).blocks["notes"]
    block.insert(lines(count))
    return lambda: (block.replace(lines(count), lines(count, "Support ticket number {} is shut.")), block.undo())


def purge_matches(store, count):
    memory = open_memory(store, notes={"limit": 1_000_000})
    closed = lines(count, "Support ticket number {} was closed.").split("\n")
    memory.archive.insert_many({"text": text, "tags": "old"} for text in closed)
    memory.blocks["notes"].insert(lines(count))
    return lambda: (memory.purge(tag="old"), memory.purge(text="is open"))


def sharing_agents(store, count):
    agents = [open_memory(store, f"agent {number}", plan={"shared": True}) for number in range(count // 10)]
    return lambda: agents[0].blocks["plan"].insert("Ship on Friday.")


def work_of(call):
    steps = 0

    def count(frame, event, argument):
        nonlocal steps
        steps += 1
        return count if "memshelf" in frame.f_globals.get("__name__", "") else None

    sys.settrace(count)
    try:
        call()
    finally:
        sys.settrace(None)
    return steps


@pytest.mark.parametrize(
    "prepare",
    [lines_beside_fixed_text, oversized_lines, sections, replaced_lines_and_their_undo, purge_matches, sharing_agents],
)
def test_ten_times_the_input_takes_about_ten_times_the_work(tmp_path, prepare):
    prepare(tmp_path / "first", 10)()  # so that imports are not counted
    small, large = (work_of(prepare(tmp_path / str(count), count)) for count in (100, 1_000))
    assert large < 12 * small
