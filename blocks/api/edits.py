"""What a caller can do to a block. Each edit changes the draft, and the monitor runs after it."""

from difflib import get_close_matches
from typing import Any

from sqlalchemy import select, update

from memshelf.archival.storage.inbox import change_passage
from memshelf.base import limits
from memshelf.base.clock import latest_expiry
from memshelf.base.errors import InputError
from memshelf.base.store.schema import history
from memshelf.base.text import check_name, excerpt
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.blocks.engine.core import Write
from memshelf.blocks.engine.history import Delta, read_history
from memshelf.blocks.model.block import Block, escape
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.entries import Entry
from memshelf.blocks.monitor import actions
from memshelf.blocks.monitor.actions import Room

ASKED = "on request"

_CHANGES_SEARCHED = 50
_LINES_NAMED = 10
_COMPARED_CHARACTERS = 200


def insert(draft: Draft, block: Block, text: str, line: int, **facts: Any) -> None:
    lines = block.value.split("\n") if block.entries else []
    if not -1 <= line <= len(lines):
        raise InputError(
            f"{block.label} has no line {line}. Give one up to {len(lines)}, 0 for the top, or -1 for the end."
        )
    lines.insert(len(lines) if line == -1 else line, text.rstrip("\n"))
    if joined := draft.write(block.label, "\n".join(lines), inherit=True, **facts):
        # Indented lines join the entry above them. Neither may leave sooner for that.
        old, new = {entry.id for entry in block.entries}, draft.blocks[block.label]
        expires = latest_expiry(facts["expires"], *(entry.expires for entry in joined))
        importance = max(facts["importance"], *(entry.importance for entry in joined))
        changed = [entry for entry in new.entries if entry.id not in old]
        set_facts(draft, new, changed, expires=expires, importance=importance)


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
    for entry in write.draft.write(block.label, value[:start] + new + value[start + len(old) :], inherit=True):
        if entry.archived and new.strip():  # or a recall would bring the old text back beside its correction
            change_stored(write, entry.id, forgotten=True)


def entries_with(write: Write, block: Block, text: str) -> list[Entry]:
    """The entries that are this text or among its lines, or else those that hold it."""
    framed = f"\n{text.strip()}\n"
    found = [entry for entry in block.entries if f"\n{entry.text.strip()}\n" in framed]
    if not (found := found or [entry for entry in block.entries if text.strip() in entry.text]):
        raise InputError(f"No entry of {block.label} holds that text. {_whereabouts(write, block, text)}")
    return found


def archive(write: Write, block: Block, text: str | None) -> None:
    draft = write.draft
    if text is None:
        order = sorted(actions.lowest_first(draft, block.unguarded()), key=lambda entry: entry.id in block.fixed)
        entries = actions.enough_of(draft, block, order, Room(len(block.value) // 2))
    elif not (entries := [entry for entry in entries_with(write, block, text) if not entry.pinned]):
        raise InputError(f"That entry is pinned, so it stays in {block.label}.")
    draft.move(block.label, entries, "archive", ASKED)


def set_facts(draft: Draft, block: Block, entries: list[Entry], **facts: Any) -> None:
    ids = {entry.id for entry in entries}
    changed = (entry._replace(**facts) if entry.id in ids else entry for entry in block.entries)
    draft.update(block.label, entries=tuple(changed), edited=True)


def change_stored(write: Write, id: str, **columns: object) -> bool:
    """Change the passage with that id, in whichever of the agent's archives has it."""
    scopes = [*sorted(write.view.shared, reverse=True), write.view.own]
    check_name(id, "The id")
    return any([change_passage(write.connection, scope, id, **columns) for scope in scopes])  # noqa: C419


def create(draft: Draft, label: str, settings: BlockSettings) -> Block:
    live = [block for block in draft.blocks.values() if block.status != "deleted"]
    for block in live:
        if block.label.casefold() == label.casefold():
            raise InputError(f"The block {block.label!r} exists already. Write to it, or choose another label.")
    if len(live) >= limits.BLOCKS:
        raise InputError(f"There are {limits.BLOCKS:,} blocks, which is the most allowed. Delete one first.")
    label = next((known for known in draft.definitions.blocks if known.casefold() == label.casefold()), label)
    defined = draft.definitions.blocks.get(label)
    draft.blocks[label] = Block(label, defined or settings, order=actions.next_order(draft), edited=True)
    block = draft.claim(label)
    draft.write(label, settings.value)
    return block


def delete(draft: Draft, block: Block) -> None:
    if block.settings.shared:
        raise InputError(f"{block.label} is shared, and other agents rely on it. Archive its lines instead.")
    if any(entry.pinned for entry in block.entries):
        raise InputError(f"{block.label} holds pinned entries, which never move. Remove or unpin them first.")
    draft.archive(block, block.entries, "archive", "the block was deleted")
    draft.update(block.label, entries=(), status="deleted", edited=True)


def undo(write: Write, block: Block, revision: int | None) -> str:
    """Take back the block's last change that still stands, or the given one. Returns that change's cause."""
    draft, label = write.draft, block.label
    of_block = history.c.scope == write.view.home(label), history.c.label == label
    which = history.c.undoable.is_(True) if revision is None else history.c.revision == revision
    query = select(history).where(*of_block, which).order_by(history.c.revision.desc()).limit(1)
    row = write.connection.execute(query).first()
    if row is None:
        raise InputError(f"{label} has no change {'left' if revision is None else revision} to undo. See its history.")
    write.connection.execute(
        update(history).where(*of_block, history.c.revision == row.revision).values(undoable=False)
    )

    delta = Delta.from_json(row.delta)
    if row.cause == "rename" and delta.was == "deleted":  # it is taken back under the old label
        source = next(action["label"] for action in delta.actions if action["kind"] == "move" and action["to"] == label)
        undo(write, draft.claim(source, deleted=True), row.revision)
        return "rename"
    if block.settings.kind == "state":  # it has one entry, whichever change is undone
        block = draft.update(label, entries=())
    _take_back(draft, label, {entry.id for _, entry in delta.removed})
    for action in delta.actions if row.cause == "rename" else ():
        if action["kind"] == "move" and action["label"] == label and not draft.blocks[action["to"]].entries:
            draft.update(action["to"], status="deleted")
    if row.cause in ("replace", "update", "remove"):  # these hid the archive's copy
        for _, entry in delta.removed:
            change_stored(write, entry.id, forgotten=False)
    restored = delta.reverted(block.entries)
    if delta.added and restored == block.entries:
        draft.notes.append("Its text had already left the block.")
    status = delta.was if delta.was != delta.became or block.status == "deleted" else block.status
    # Text that came from another block has no other copy, and neither has the text of a block that ends here.
    moved_in = {id for action in delta.actions if action["to"] == label for id in action["ids"]}
    ending = restored if status == "deleted" else ()
    draft.archive(
        block, [entry for entry in block.entries if entry.id in moved_in or entry in ending], "archive", "undone"
    )
    draft.update(label, entries=() if ending else restored, status=status, edited=True)
    if delta.removed and not ending:  # restored entries may now stand where they read as part of another
        draft.write(label, draft.blocks[label].value, inherit=True)
        draft.grown.discard(label)
    return str(row.cause) if row.agent == write.view.agent else f"another agent's {row.cause}"


def _take_back(draft: Draft, label: str, ids: set[str]) -> None:
    """Remove the entries from the blocks that they were moved to. A piece that this empties is deleted."""
    for other in list(draft.blocks.values()):
        if other.label == label or other.settings.read_only or ids.isdisjoint(entry.id for entry in other.entries):
            continue
        left = draft.remove(other.label, ids)
        if not left.entries and left.split_from == label:
            draft.update(other.label, status="deleted")


def _whereabouts(write: Write, block: Block, text: str) -> str:
    for other in write.draft.blocks.values():
        if text in other.value:
            return f"It is in {other.label}."
    for change in read_history(write.connection, [write.view.home(block.label)], block.label, _CHANGES_SEARCHED):
        if text in "\n".join(change.removed):
            went = "moved to the archive, where search finds it" if change.actions else f"changed by {change.cause}"
            return f"It was {went} (change {change.revision})."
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
