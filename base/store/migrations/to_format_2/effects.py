"""Works out what an old write did to records. Format 2's undo reads that, where format 1's went by the cause."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from memshelf.base.store.migrations.format_1 import Delta, Entry
from memshelf.base.store.migrations.to_format_2.old_rows import OldChange, OldWrite
from memshelf.base.store.migrations.to_format_2.sharing import Holder
from memshelf.base.store.migrations.to_format_2.texts import Text, attributes_of

Effect = dict[str, Any]

_LIKE_A_HEADING = re.compile(r"#.*|\*\*.*|__.*|.*[:：]")


class Effects:
    """Give it each of a holder's writes in turn, oldest first."""

    def __init__(self, holder: Holder, texts: dict[str, Text], state_blocks: set[tuple[str, str]]) -> None:
        self.successions: list[tuple[str, str, float | None]] = []  # an old id, the new one, and the time
        self._holder, self._texts, self._state_blocks = holder, texts, state_blocks
        self._met: set[str] = set()

    def of(self, write: OldWrite) -> list[list[Effect]]:
        """A list for each of its changes."""
        created, listed = self._created(write), []
        for change in write.changes:
            new = {id: words for id, words in _passing_through(change.delta).items() if id in created}
            effects = [
                *({"id": id} for id in new),
                *_changed_attributes(change.delta),
                *self._hidden(write, change, new),
            ]
            listed.append(list(self._with_owners(write, effects)))
        return listed

    def _created(self, write: OldWrite) -> set[str]:
        """The ids that it is the first to name, less those of texts that it only fetched from somewhere else."""
        self._met.update(entry.id for change in write.changes for _, entry in change.delta.removed)
        named = {id for change in write.changes for id in _passing_through(change.delta)}
        promoted = {id for action in write.actions if action["kind"] == "promote" for id in action["ids"]}
        first = named.difference(self._met, promoted, write.took)
        self._met |= named
        if write.cause == "remember":  # which may have been given a text that the archive had
            passages = (self._texts[id].passage for id in first if id in self._texts)
            return first - {passage.id for passage in passages if passage and passage.at != write.at}
        return set() if write.cause in ("undo", "recall") else first

    def _hidden(self, write: OldWrite, change: OldChange, new: dict[str, str]) -> Iterator[Effect]:
        """What it forgot or superseded. An archived text is left as visible, or as hidden, as it is."""
        if write.cause == "remove":
            gone = [id for action in change.delta.actions if action["reason"] == "on request" for id in action["ids"]]
            successors = {}
        elif write.cause in ("replace", "update") and (write.owner, change.label) not in self._state_blocks:
            edited = _edited_away(change.delta)
            gone = [entry.id for entry in edited]
            successors = _successors(edited, {id: words for id, words in new.items() if not self._is_filler(id, words)})
        else:
            return
        for id in filter(self._texts.__contains__, gone):
            text = self._texts[id]
            stands = change.undoable and text.last_write == (write.owner, write.revision)
            if text.in_block or text.pointer:
                continue
            before: Effect = {}
            after: Effect = {}
            if text.passage and text.passage.forgotten:
                before, after = {"forgotten": False}, {"forgotten": True}
            if stands and id in successors:
                # An archived text only gets the link to its next version, which a purge follows.
                at = None if text.passage else write.at
                self.successions.append((id, successors[id], at))
                link = {"superseded": at, "superseded_by": successors[id]}
                before, after = before | dict.fromkeys(link), after | link
            if after:
                yield {"id": id, "before": before, "after": after}

    def _is_filler(self, id: str, words: str) -> bool:
        """A blank line or a pointer is no later version of anything."""
        return id in self._texts and (self._texts[id].pointer or not words.strip())

    def _with_owners(self, write: OldWrite, effects: list[Effect]) -> Iterator[Effect]:
        """An effect that the agent may not reverse is left out, or it would block the whole undo."""
        for effect in effects:
            is_creation = "before" not in effect
            owner = self._holder.name if is_creation else self._texts[effect["id"]].owner
            if self._holder.may_write(owner):
                yield effect if owner == write.owner else {"owner": owner, **effect}


def _passing_through(delta: Delta) -> dict[str, str]:
    """The words of what was added, by id. What the same write moved on at once has only its id in the row."""
    added = {entry.id: entry.text for _, entry in delta.added}
    return added | {id: "" for action in delta.actions for id in action["ids"] if id not in added}


def _changed_attributes(delta: Delta) -> Iterator[Effect]:
    earlier = {entry.id: entry for _, entry in delta.removed}
    for entry in (entry for _, entry in delta.added if entry.id in earlier):
        old, new = attributes_of(earlier[entry.id]), attributes_of(entry)
        if names := [name for name in old if old[name] != new[name]]:
            before, after = ({name: side[name] for name in names} for side in (old, new))
            yield {"id": entry.id, "before": before, "after": after}


def _edited_away(delta: Delta) -> list[Entry]:
    """The removed entries, less those that the monitor moved, and the headings that this left bare and so dropped."""
    staying, moved = {entry.id for _, entry in delta.added}, {id for action in delta.actions for id in action["ids"]}
    edited, by_monitor = [], set()
    for index, entry in reversed(delta.removed):
        if entry.id in moved or (index + 1 in by_monitor and _LIKE_A_HEADING.fullmatch(entry.text.strip())):
            by_monitor.add(index)
        elif entry.id not in staying:
            edited.append(entry)
    return edited[::-1]


def _successors(old: list[Entry], new: dict[str, str]) -> dict[str, str]:
    """For each old id the new one that has most of its telling words, or else the one in its place."""
    found_in: dict[str, str | None] = {}  # for each word, the only new text that has it
    for id, words in new.items():
        for word in words.split():
            found_in[word] = id if found_in.get(word, id) == id else None
    ids, successors = list(new), {}
    for place, entry in enumerate(old) if ids else ():
        votes = Counter(filter(None, map(found_in.get, entry.text.split())))
        if votes or len(old) == len(ids):
            successors[entry.id] = votes.most_common(1)[0][0] if votes else ids[place]
    return successors
