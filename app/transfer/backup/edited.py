"""Checks the rows of an export that was edited, where the checksum no longer vouches for them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from memshelf.archival.storage.record import ROW_FIELDS, Key, StoredRecord
from memshelf.archival.storage.record_queries import from_row
from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.base.store.access import agent_owner, is_agent, is_shared
from memshelf.base.store.layout import Layout
from memshelf.base.store.whole_owners import Row
from memshelf.base.text import check_tags, check_text
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.definitions.validation import explain
from memshelf.blocks.engine.storage.block_table import decode_block
from memshelf.blocks.engine.storage.delta import UNDONE_FIELDS, Delta
from memshelf.blocks.model.block import Block, Status
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.view import View
from memshelf.conversations.providers.incoming import read_incoming

_TIMES = ("at", "expires", "used_at", "superseded", "recalled")
_NEEDED_IN_ENTRY = {"id", "text", "used_at"}
_ALLOWED_IN_ENTRY = {"id", "owner", *StoredRecord._fields[len(ROW_FIELDS) :]}  # the rest is its record's to say


class EditedRows:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._owners: dict[str, Row] = {}
        self._views: dict[str, View] = {}
        self._shares: set[tuple[str, str]] = set()  # the active ones
        self._blocks: defaultdict[str, dict[str, Block]] = defaultdict(dict)
        self._needed: dict[Key, str] = {}  # the entries that must have a record, with their labels
        self._recorded: set[Key] = set()
        self._last_position: defaultdict[str, int] = defaultdict(int)
        self._unseen: dict[tuple[str, str], range] = {}  # each conversation's positions that are still to come

    def check(self, table: str, row: Row) -> None:
        checks = {
            self._layout.owners_table: self._owner,
            "shares": self._share,
            "blocks": self._block,
            "history": self._change,
            self._layout.records_table: self._record,
            self._layout.conversations_table: self._conversation,
            "messages": self._message,
        }
        try:
            check_times(row.get(name) for name in _TIMES)
            if table in checks:
                checks[table](row[self._layout.owner_key(table)], row)
        except InputError:
            raise
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"At {'.'.join(map(str, fault['loc']))}: {explain(fault)}") from None
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError, OSError) as error:
            raise InputError(f"This is not a row of {table} as memshelf writes it ({error!s:.100}).") from None

    def finish(self) -> None:
        for key in sorted(self._needed.keys() - self._recorded):
            raise InputError(
                f"The entry {key[1]!r:.40} of {self._needed[key]} has no row of records. "
                "Add one, or take the entry out."
            )
        for name, row in self._owners.items():
            if row["agent"] is not None and agent_owner(row["agent"]) not in self._owners:
                raise InputError(f"{name!r:.80} belongs to the agent {row['agent']!r:.80}, which the file lacks.")
        self._check_shares()
        for (_, conversation), positions in self._unseen.items():
            if positions:
                raise InputError(f"The conversation {conversation!r} lacks message {positions[0]:,}.")
        for view in self._views.values():
            blocks = [block for owner in view.owners for block in self._blocks[owner].values()]
            if excess := Meter().excess(blocks, view.definitions.token_budget):
                raise InputError(f"The blocks of {view.agent} are {excess:,} tokens over its budget. Shorten them.")

    def _owner(self, name: str, row: Row) -> None:
        if is_agent(name) and name != agent_owner(row["agent"]):
            raise InputError(f"The agent of {name!r:.80} cannot be {row['agent']!r:.80}.")
        self._owners[name] = row
        if row["definitions"] is not None:
            self._views[name] = View(row["agent"], "", Definitions.model_validate_json(row["definitions"]))

    def _share(self, owner: str, row: Row) -> None:
        if row["active"]:
            self._shares.add((owner, row["shared"]))

    def _block(self, owner: str, row: Row) -> None:
        self._check_counter(owner, row, "revision", "revision")
        block = self._read_block(owner, row)
        check_types(tuple[Status, int, float], [block.status, block.order, block.used_at])
        if twice := [id for id, count in Counter(entry.id for entry in block.entries).items() if count > 1]:
            raise InputError(f"Two entries of {block.label} have the id {twice[0]!r:.40}. Give each its own.")
        if view := self._views.get(owner):
            block = replace(block, settings=view.definitions.blocks.get(block.label, block.settings))
        size, limit = len(check_text(block.value, block.label, blank=True)), block.settings.limit
        if size > limit:
            raise InputError(f"{block.label} holds {size:,} characters, over its limit of {limit:,}. Shorten it.")
        self._blocks[owner][block.label] = block

    def _change(self, owner: str, row: Row) -> None:
        self._check_counter(owner, row, "revision", "revision")
        if row["label"] not in self._blocks[owner]:
            raise InputError(f"No row of blocks above this one has the label {row['label']!r:.80}.")
        self._check_delta(owner, row["delta"])

    def _record(self, owner: str, row: Row) -> None:
        check_importance(row["importance"])
        check_types(tuple[list[str], dict[str, Any]], [json.loads(row["tags"]), json.loads(row["metadata"])])
        record = self._read_record(owner, row)
        check_tags(record.tags)
        self._recorded.add(record.key)
        if not (row["position"] is None) == (row["revision"] is None) == (row["text"] is None):
            raise InputError("An archived record has a position, a revision and a text, and any other has none.")
        if row["position"] is not None:
            self._check_counter(owner, row, "position", self._layout.archive_counter)
            self._check_counter(owner, row, "revision", self._layout.archive_counter)
            if row["position"] <= self._last_position[owner]:
                raise InputError("Its position must be above that of the passage before it.")
            self._last_position[owner] = row["position"]
            if check_text(row["text"], "The passage").count("\n") < len({each.line for each in record.headings}):
                raise InputError("Its text must start with a line for each of its headings.")

    def _conversation(self, owner: str, row: Row) -> None:
        self._unseen[owner, row["id"]] = range(1, row["length"] + 1)

    def _message(self, owner: str, row: Row) -> None:
        read_incoming(json.loads(row["body"]), UTC)
        positions = self._unseen.get(key := (owner, row["conversation"]))
        if not positions or positions[0] != row["position"]:
            raise InputError("A conversation's messages count from 1 to its length. Change their text, but keep each.")
        self._unseen[key] = positions[1:]

    def _check_counter(self, owner: str, row: Row, key: str, counter: str) -> None:
        """A later write takes its owner's next number, and must not meet a row that has it already."""
        most = self._owners[owner][counter]
        if not 0 <= row[key] <= most:
            raise InputError(f"Its {key} must not pass the {counter} of its owner, which is {most:,}.")

    # What follows differs between formats.

    def _read_block(self, owner: str, row: Row) -> Block:
        _check_keys(json.loads(row["entries"]))
        block = decode_block(owner, row["label"], row["header"], row["entries"])
        _check_entries(block.entries)
        text_owner = owner if is_shared(owner) else agent_owner(self._owners[owner]["agent"])
        for entry in block.entries:
            if entry.owner == text_owner:
                self._needed[entry.key] = block.label
            # Shared text that was recalled may have changed owner since. Then the block just leaves it out.
            elif is_shared(owner) or not is_shared(entry.owner):
                raise InputError(f"{block.label} cannot show an entry whose owner is {entry.owner!r:.80}.")
        return block

    def _check_delta(self, owner: str, text: str) -> None:
        """Its entries need no records: a text that has changed owner has none under the old one."""
        data = json.loads(text)
        _check_keys(data["removed"] + data["added"], "index")
        delta = Delta.from_json(text, owner)
        check_types(Delta, delta)
        check_actions(delta.actions)
        _check_entries([entry for _, entry in delta.removed + delta.added])
        for _, id, before, after in delta.effects:
            if (before or {}).keys() != (after or {}).keys() or not set(before or ()) <= set(UNDONE_FIELDS):
                raise InputError(f"An effect has the same keys before and after, out of {', '.join(UNDONE_FIELDS)}.")
            _check_entries(StoredRecord(owner, id)._replace(**side) for side in (before, after) if side)

    def _read_record(self, owner: str, row: Row) -> StoredRecord:
        record = from_row([row[name] for name in ROW_FIELDS])
        check_types(StoredRecord, record)
        return record

    def _check_shares(self) -> None:
        """A purge and the budgets go by the shares, so they must say what the definitions say."""
        defined = {(name, shared) for name, view in self._views.items() for shared in view.shared}
        for name, shared in sorted(defined ^ self._shares):
            raise InputError(f"{name} must have an active row of shares for {shared} if, and only if, it defines that.")


def check_actions(actions: list[dict[str, Any]]) -> None:
    for action in actions:
        values = [action[key] for key in ("kind", "label", "reason", "to", "ids")]
        check_types(tuple[str, str, str, str | None, list[str]], values)


def check_importance(importance: float | None) -> None:
    if importance is not None and not 0 < importance <= 1:
        raise InputError("An importance must be above 0 and up to 1.")


def check_times(times: Iterable[float | None]) -> None:
    for seconds in times:
        to_datetime(seconds or 0)


def check_types(shape: Any, value: object) -> None:
    _adapter(shape).validate_json(json.dumps(value), strict=True)


def _check_keys(entries: list[dict[str, Any]], *also_needed: str) -> None:
    needed = _NEEDED_IN_ENTRY.union(also_needed)
    for entry in entries:
        if odd := (needed - entry.keys()) | (entry.keys() - _ALLOWED_IN_ENTRY - needed):
            key = min(odd)
            raise InputError(f"An entry {'needs' if key in needed else 'has no'} {key!r:.60}.")


def _check_entries(entries: Iterable[StoredRecord]) -> None:
    for entry in entries:
        try:
            check_types(StoredRecord, entry)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"At {StoredRecord._fields[int(fault['loc'][0])]}: {explain(fault)}") from None
        check_times(getattr(entry, name) for name in _TIMES)
        check_importance(entry.importance)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
