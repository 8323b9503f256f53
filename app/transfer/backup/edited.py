"""Checks the rows of an export that was edited, where the checksum no longer vouches for them."""

import json
from collections import defaultdict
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
from memshelf.base.store.whole_owners import Row
from memshelf.base.text import check_tags, check_text
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.definitions.validation import explain
from memshelf.blocks.engine.storage.block_table import decode_block
from memshelf.blocks.engine.storage.delta import Delta
from memshelf.blocks.model.block import Block, Status
from memshelf.blocks.model.rendering import Meter
from memshelf.blocks.model.view import View
from memshelf.conversations.providers.incoming import read_incoming

_TIMES = ("at", "expires", "used_at", "superseded", "recalled")


class EditedRows:
    def __init__(self) -> None:
        self._owners: dict[str, Row] = {}
        self._views: dict[str, View] = {}
        self._blocks: defaultdict[str, list[Block]] = defaultdict(list)
        self._unrecorded: dict[Key, str] = {}  # the entries whose records are still to come, with their labels
        self._last_position: defaultdict[str, int] = defaultdict(int)
        self._unseen: dict[tuple[str, str], range] = {}  # each conversation's positions that are still to come

    def check(self, table: str, row: Row) -> None:
        checks = {
            "owners": self._owner,
            "blocks": self._block,
            "history": self._change,
            "records": self._record,
            "conversations": self._conversation,
            "messages": self._message,
        }
        try:
            _check_times(row.get(name) for name in _TIMES)
            if table in checks:
                checks[table](row)
        except InputError:
            raise
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"At {'.'.join(map(str, fault['loc']))}: {explain(fault)}") from None
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError, OSError) as error:
            raise InputError(f"This is not a row of {table} as memshelf writes it ({error!s:.100}).") from None

    def finish(self) -> None:
        for (_, id), label in self._unrecorded.items():
            raise InputError(f"The entry {id!r:.40} of {label} has no row of records. Add one, or take the entry out.")
        for (_, conversation), positions in self._unseen.items():
            if positions:
                raise InputError(f"The conversation {conversation!r} lacks message {positions[0]:,}.")
        for view in self._views.values():
            blocks = [block for owner in view.owners for block in self._blocks[owner]]
            if excess := Meter().excess(blocks, view.definitions.token_budget):
                raise InputError(f"The blocks of {view.agent} are {excess:,} tokens over its budget. Shorten them.")

    def _owner(self, row: Row) -> None:
        self._owners[row["name"]] = row
        if row["definitions"] is not None:
            self._views[row["name"]] = View(row["agent"], "", Definitions.model_validate_json(row["definitions"]))

    def _block(self, row: Row) -> None:
        self._check_counter(row, "revision", "revision")
        block = decode_block(row["owner"], row["label"], row["header"], row["entries"])
        _check_types(tuple[Status, int, float], [block.status, block.order, block.used_at])
        _check_entries(block.entries)
        if view := self._views.get(row["owner"]):
            block = replace(block, settings=view.definitions.blocks.get(block.label, block.settings))
        size, limit = len(check_text(block.value, block.label, blank=True)), block.settings.limit
        if size > limit:
            raise InputError(f"{block.label} holds {size:,} characters, over its limit of {limit:,}. Shorten it.")
        self._blocks[row["owner"]].append(block)
        self._unrecorded |= {entry.key: block.label for entry in block.entries if entry.owner == block.owner}

    def _change(self, row: Row) -> None:
        self._check_counter(row, "revision", "revision")
        delta = Delta.from_json(row["delta"], row["owner"])
        _check_types(Delta, delta)
        _check_entries([entry for _, entry in delta.removed + delta.added])

    def _record(self, row: Row) -> None:
        self._unrecorded.pop((row["owner"], row["id"]), None)
        if row["importance"] is not None and not 0 < row["importance"] <= 1:
            raise InputError("Its importance must be above 0 and up to 1.")
        _check_types(tuple[list[str], dict[str, Any]], [json.loads(row["tags"]), json.loads(row["metadata"])])
        record = from_row([row[name] for name in ROW_FIELDS])
        _check_types(StoredRecord, record)
        check_tags(record.tags)
        if not (row["position"] is None) == (row["revision"] is None) == (row["text"] is None):
            raise InputError("An archived record has a position, a revision and a text, and any other has none.")
        if row["position"] is not None:
            self._check_counter(row, "position", "archive_revision")
            self._check_counter(row, "revision", "archive_revision")
            if row["position"] <= self._last_position[row["owner"]]:
                raise InputError("Its position must be above that of the passage before it.")
            self._last_position[row["owner"]] = row["position"]
            check_text(row["text"], "The passage")

    def _conversation(self, row: Row) -> None:
        self._unseen[row["owner"], row["id"]] = range(1, row["length"] + 1)

    def _message(self, row: Row) -> None:
        read_incoming(json.loads(row["body"]), UTC)
        positions = self._unseen.get(key := (row["owner"], row["conversation"]))
        if not positions or positions[0] != row["position"]:
            raise InputError("A conversation's messages count from 1 to its length. Change their text, but keep each.")
        self._unseen[key] = positions[1:]

    def _check_counter(self, row: Row, key: str, counter: str) -> None:
        """A later write takes its owner's next number, and must not meet a row that has it already."""
        most = self._owners[row["owner"]][counter]
        if not 0 <= row[key] <= most:
            raise InputError(f"Its {key} must not pass the {counter} of its owner, which is {most:,}.")


def _check_entries(entries: Iterable[StoredRecord]) -> None:
    for entry in entries:
        _check_types(StoredRecord, entry)
        _check_times(getattr(entry, name) for name in _TIMES)


def _check_times(times: Iterable[float | None]) -> None:
    for seconds in times:
        to_datetime(seconds or 0)


def _check_types(shape: Any, value: object) -> None:
    _adapter(shape).validate_json(json.dumps(value), strict=True)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
