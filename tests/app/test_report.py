from io import StringIO

import pytest
import rich
from rich.cells import cell_len
from rich.console import Console

from memshelf.blocks.api.health import health_of


def signs(memory):
    return {(warning.sign, warning.action) for warning in memory.report().warnings}


@pytest.fixture
def report(open_memory):
    blocks = {
        "persona": {"read_only": True, "value": "Kind."},
        "a_customer_profile_with_a_long_label": {"limit": 2000, "value": "x" * 1900},
        "会议记录": {"limit": 1_000_000, "parked": True},
        "working": {"kind": "working", "max_tokens": 100},
    }
    memory = open_memory({"embedder": "none", "blocks": blocks})
    memory.remember("The database is PostgreSQL. " * 5, tags="db")
    return memory.report()


@pytest.mark.parametrize("width", [60, 80, 200])
def test_every_figure_is_whole_at_any_width(report, width):
    console = Console(file=StringIO(), width=width)
    console.print(report)
    text = console.file.getvalue()
    assert max(map(cell_len, text.splitlines())) <= width
    for figure in ("1,900/2,000", "95%", "0/1,000,000", "25,600", "near the limit", "next out", "db (1)"):
        assert figure in text


def test_print_and_rich_print_show_the_same(report, capsys):
    rich.print(report)
    assert capsys.readouterr().out.split() == str(report).split()
    assert "\x1b" not in str(report)


def test_health_levels_end_at_50_80_and_95_percent():
    levels = [health_of(share) for share in (0.5, 0.51, 0.8, 0.81, 0.95, 0.96)]
    assert levels == ["healthy", "warning", "warning", "critical", "critical", "full"]


def test_old_events_are_stale_and_lasting_facts_are_not(open_memory, clock):
    memory = open_memory()
    memory.blocks["notes"].insert("Name: Ada")
    clock.advance(days=90)
    assert signs(memory) == set()
    memory.blocks["notes"].insert("2026-03-01: Called about the invoice.")
    assert signs(memory) == {("stale entries", "rotate")}


def test_a_block_that_keeps_old_events_on_purpose_is_not_stale(open_memory):
    memory = open_memory({"notes": {"rotate": {"older_than": "1 year"}}})
    memory.blocks["notes"].insert("2026-01-01: Called about the invoice.")
    assert signs(memory) == set()


def test_a_filling_block_shows_its_signs(open_memory):
    memory = open_memory({"embedder": "none", "context_window": 115, "blocks": {"notes": {"limit": 200}}})
    for topic in ("Travel", "Health"):
        memory.blocks["notes"].insert(f"# {topic}")
        for number in range(3):
            memory.blocks["notes"].insert(f"{topic} note number {number} here")
    assert {sign for sign, _ in signs(memory)} == {"near the limit", "several topics", "growing fast", "least used"}


@pytest.mark.parametrize("rule", [{}, {"rotate": {"keep_last": 2}}])
def test_the_entry_named_as_next_out_is_the_one_that_leaves(open_memory, clock, rule):
    memory = open_memory({"embedder": "none", "blocks": {"notes": {"limit": 100 if rule else 25, **rule}}})
    memory.blocks["notes"].insert("old vital", importance="critical")
    clock.advance(hours=1)
    memory.blocks["notes"].insert("new trivia", importance="low")
    named = memory.report().blocks[0].next_out[0].text
    (action,) = memory.blocks["notes"].insert("one more").actions
    assert [entry.text for entry in action.entries] == [named]
