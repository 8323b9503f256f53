"""Plays the story through real tool calls, and tells what the memory did."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from memshelf.admin.terminal import hanging, plain
from memshelf.base.clock import system_clock
from memshelf.base.errors import MemshelfError, ModelError
from memshelf.base.text import counted
from memshelf.blocks.model.action import Action
from memshelf.cli.listings import draw_hits
from memshelf.memory import Memory

DAYS = 182
QUESTIONS = ("Where is the backup key?", "Did we ever give money back?")
KEYWORDS = ("spare key", "INV-2291")

_WIDEST = 100
_ENTRIES_SHOWN = 3
_EXPLANATIONS = {
    "rotate": "The block '{label}' keeps two weeks, so an older note went to the archive:",
    "split": "The block '{label}' was filling up with several topics, so it was split:",
    "rethink": "The block '{label}' got wordy, so repeats and finished tasks were archived:",
    "archive": "The block '{label}' was full, so its least useful entry was archived:",
}

Call = tuple[str, dict[str, Any]]


class _Calendar:
    """The demo's clock. Its last day is today, so a memory that is kept is up to date."""

    def __init__(self) -> None:
        self._start = system_clock() - timedelta(days=DAYS)
        self.day = 0

    def __call__(self) -> datetime:
        return self._start + timedelta(days=self.day)


def play(folder: Path, console: Console) -> None:
    console.width = min(console.width, _WIDEST)
    (folder / "blocks.yaml").write_bytes((files("memshelf.cli.demo") / "blocks.yaml").read_bytes())
    calendar = _Calendar()
    console.print(Text("Six months in the memory of a support agent", "bold"))
    console.print(
        "The agent is a script, not a language model. Its tool calls, the monitor that keeps the blocks within their "
        "limits, and the search are real."
    )
    # The archive is named so that $MEMSHELF_ARCHIVE cannot send the demo's text to a real one.
    place: dict[str, Any] = {"store": folder / ".memshelf", "archive": folder / ".memshelf" / "archive"}
    with Memory(folder / "blocks.yaml", **place, clock=calendar) as memory:
        has_model = _load_model(memory, console)
    with Memory(folder / "blocks.yaml", **place, clock=calendar, embedder=None if has_model else "none") as memory:
        _heading(console, "1. The agent takes notes, and the monitor makes room")
        _live(memory, calendar, console)
        _heading(console, "2. The memory today")
        console.print(memory.report())
        _heading(console, "3. What left the prompt is still found")
        for query in QUESTIONS if has_model else KEYWORDS:
            _look_back(memory, query, console)


def _load_model(memory: Memory, console: Console) -> bool:
    try:
        with console.status("Loading the embedding model, which is downloaded on first use"):
            memory.core.archive.embed(["ready"])
    except ModelError as error:
        console.print(plain(f"\n{error}\nThe demo goes on without it, and searches by keyword.", "yellow"))
        return False
    return True


def _calls(story: dict[str, Any], day: int, today: datetime) -> Iterator[Call]:
    for label in ("customer", "project", "known_issues"):
        if day in story[label]:
            yield "memory_insert", {"label": label, "new_string": story[label][day]}
    routine, cafes = story["routine"], story["cafes"]
    usual = routine[day // 2 % len(routine)].format(cafe=cafes[day // 2 % len(cafes)]) if day % 2 == 0 else None
    if contact := story["interactions"].get(day, usual):
        yield "memory_insert", {"label": "interactions", "new_string": f"{today:%Y-%m-%d}: {contact}"}
    if day in story["archive"]:
        yield "archival_memory_insert", story["archive"][day]


def _live(memory: Memory, calendar: _Calendar, console: Console) -> None:
    story = yaml.safe_load((files("memshelf.cli.demo") / "story.yaml").read_bytes())
    actions: list[Action] = []
    memory.subscribe(actions.append)
    moved: Counter[str] = Counter()
    calls = 0
    for calendar.day in range(DAYS + 1):
        for name, arguments in _calls(story, calendar.day, calendar()):
            result = memory.call(name, arguments)
            if result.is_error:
                raise MemshelfError(f"The demo's call on day {calendar.day} failed. {result.text}")
            if not calls:
                shown = ", ".join(f'{key}="{value}"' for key, value in arguments.items())
                _tell(console, calendar.day, "call", plain(f"{name}({shown})"), plain(result.text, "dim"))
            calls += 1
            for kind in _EXPLANATIONS:
                if kind not in moved and (first := [action for action in actions if action.kind == kind]):
                    _tell(console, calendar.day, kind, *_explain(first))
            moved.update(action.kind for action in actions for _ in action.entries)
            actions.clear()
    totals = ", ".join(f"{count} by {kind}" for kind, count in moved.items())
    console.print(f"Those were the first of each kind. In {calls} tool calls, {moved.total()} entries moved: {totals}.")


def _explain(actions: list[Action]) -> Iterator[RenderableType]:
    yield plain(_EXPLANATIONS[actions[0].kind].format(label=actions[0].label))
    for action in actions:
        if action.to:
            yield plain(f"to {action.to}", "cyan")
        texts = [entry.text for entry in action.entries]
        if len(texts) > _ENTRIES_SHOWN + 1:
            texts[_ENTRIES_SHOWN:] = [f"and {len(texts) - _ENTRIES_SHOWN} more"]
        yield Padding.indent(plain("\n".join(texts), "dim"), 2)


def _look_back(memory: Memory, query: str, console: Console) -> None:
    hits = memory.archive.search(query, top_k=1)
    console.print(
        Text.assemble("Search: ", (query, "bold")), draw_hits(hits, query, memory.core.view.definitions.zone), sep="\n"
    )
    for hit in hits:
        age = counted((memory.core.clock() - hit.at).days, "day")
        where = "still in" if hit.text in memory.render() else "no longer in"
        console.print(f"   That was written {age} ago, and is {where} the prompt.\n")


def _heading(console: Console, title: str) -> None:
    console.print()
    console.rule(Text(title, "bold"), align="left", style="dim")
    console.print()


def _tell(console: Console, day: int, kind: str, *lines: RenderableType) -> None:
    console.print(hanging((Text.assemble((f"Day {day + 1:<4}", "dim"), (f"{kind:<8}", "bold cyan")), Group(*lines))))
    console.print()
