"""Edits of a block's text."""

from difflib import get_close_matches
from typing import Any

from memshelf.archival.storage.record import StoredRecord
from memshelf.base.errors import InputError
from memshelf.base.text import excerpt
from memshelf.blocks.engine.core import Write
from memshelf.blocks.engine.storage.history_table import latest_rows
from memshelf.blocks.model.action import ASKED
from memshelf.blocks.model.block import Block, escape
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.monitor.archive import lowest_first
from memshelf.blocks.monitor.room import Room, enough_of
from memshelf.language.entries import entry_at_line, inserted, is_child_of, spliced, split_entries

_CHANGES_SEARCHED = 50
_LINES_NAMED = 10
_COMPARED_CHARACTERS = 200


def insert(draft: Draft, block: Block, text: str, line: int, **fields: Any) -> None:
    """`fields` are those of the new entries."""
    lines = block.value.count("\n") + 1 if block.entries else 0
    if not -1 <= line <= lines:
        raise InputError(f"{block.label} has no line {line}. Give one up to {lines}, 0 for the top, or -1 for the end.")
    line, text, texts = lines if line == -1 else line, text.rstrip("\n"), [entry.text for entry in block.entries]
    # An indented line joins the entry above it, but only where neither would take on the other's fate by that.
    joins = False
    if line and text[0] in " \t" and not any(fields.values()):
        above = block.entries[entry_at_line(texts, line)[0]]
        is_plain = above.lasts and not above.pointer and above.owner == draft.text_owner(block)
        joins = is_plain and is_child_of(above.text, text)
    own = {each.rstrip() for each in split_entries(text)}
    draft.write(block.label, inserted(texts, line, text, joins=joins), is_edit=True, unrelated=own, **fields)


def replace(write: Write, block: Block, old: str, new: str) -> None:
    value = block.value
    if old not in value and old in escape(value):  # copied from the prompt, where our tags are escaped
        old = old.replace("&lt;", "<")
    start = value.find(old)
    if start < 0:
        raise InputError(f"{block.label} does not hold that text. {_whereabouts(write, block, old)}")
    if value.find(old, start + 1) >= 0:
        raise InputError(
            f"{block.label} holds that text more than once, on lines {_lines_with(value, old)}. "
            "Include more of the text around the one you mean."
        )
    texts = spliced([entry.text for entry in block.entries], start, start + len(old), new)
    write.draft.write(block.label, texts, is_edit=True)


def entries_with(write: Write, block: Block, text: str) -> list[StoredRecord]:
    """The entries that are this text or among its lines, or else those that hold it."""
    given, framed = {line.strip() for line in text.split("\n")}, f"\n{text.strip()}\n"
    found = [
        entry
        for entry in block.entries
        if (whole := entry.text.strip()) in given or ("\n" in whole and f"\n{whole}\n" in framed)
        if whole
    ]
    if not (found := found or [entry for entry in block.entries if text.strip() in entry.text]):
        raise InputError(f"No entry of {block.label} holds that text. {_whereabouts(write, block, text)}")
    return found


def archive(write: Write, block: Block, text: str | None) -> None:
    draft = write.draft
    if text is None:
        order = sorted(lowest_first(draft, block.unguarded()), key=lambda entry: entry.id in block.fixed)
        ids = {entry.id for entry in enough_of(draft, block, order, Room(len(block.value) // 2))}
    elif not (ids := {entry.id for entry in entries_with(write, block, text) if not entry.pinned}):
        raise InputError(f"That entry is pinned, so it stays in {block.label}.")
    draft.move(block.label, [entry for entry in block.entries if entry.id in ids], "archive", ASKED)


def set_pinned(draft: Draft, label: str, entries: list[StoredRecord], pinned: bool) -> None:
    """A pinned entry never leaves, so pinning ends its time to live."""
    draft.change_all((entry, {"expires": None}) for entry in entries if pinned and entry.expires is not None)
    draft.mark(label, {entry.id for entry in entries}, pinned=pinned)
    draft.update(label, edited=True)


def _whereabouts(write: Write, block: Block, text: str) -> str:
    for other in write.draft.blocks.values():
        if text in other.value:
            return f"It is in {other.label}."
    for row in latest_rows(write.connection, [block.owner], _CHANGES_SEARCHED, label=block.label):
        if text in "\n".join(entry.text for _, entry in row.delta.removed):
            went = "moved to the archive, where search finds it" if row.delta.actions else f"changed by {row.cause}"
            return f"It was {went} (change {row.revision})."
    lines = [line[:_COMPARED_CHARACTERS] for line in block.value.split("\n")]
    closest = get_close_matches(text[:_COMPARED_CHARACTERS], lines[-2_000:], n=1, cutoff=0.3)
    return f'The closest line is: "{excerpt(closest[0], _COMPARED_CHARACTERS)}"' if closest else "Copy it exactly."


def _lines_with(value: str, text: str) -> str:
    lines: list[int] = []
    start = value.find(text)
    while start >= 0 and len(lines) < _LINES_NAMED:
        lines.append(value.count("\n", 0, start) + 1)
        start = value.find(text, start + 1)
    return ", ".join(map(str, lines))
