"""Checks the rows of an export that was edited, where the checksum no longer vouches for them."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.base.text import check_tags, check_text
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.definitions.validation import explain
from memshelf.blocks.engine.history import Delta
from memshelf.blocks.engine.snapshot import View, decode_block
from memshelf.blocks.model.block import Block, Status
from memshelf.blocks.model.entries import Entry
from memshelf.blocks.model.rendering import Meter
from memshelf.conversations.providers.incoming import read_incoming
from memshelf.transfer.backup.rows import Row

_TIMES = ("at", "expires", "used_at")


class EditedRows:
    def __init__(self) -> None:
        self._scopes: dict[str, Row] = {}
        self._views: dict[str, View] = {}
        self._blocks: defaultdict[str, list[Block]] = defaultdict(list)
        self._last_position: defaultdict[str, int] = defaultdict(int)
        self._unseen: dict[tuple[str, str], range] = {}  # each conversation's positions that are still to come

    def check(self, table: str, row: Row) -> None:
        checks = {
            "scopes": self._scope,
            "blocks": self._block,
            "history": self._change,
            "passages": self._passage,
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
        for (_, conversation), positions in self._unseen.items():
            if positions:
                raise InputError(f"The conversation {conversation!r} lacks message {positions[0]:,}.")
        for view in self._views.values():
            blocks = [block for scope in view.scopes for block in self._blocks[scope]]
            if excess := Meter().excess(blocks, view.definitions.token_budget):
                raise InputError(f"The blocks of {view.agent} are {excess:,} tokens over its budget. Shorten them.")

    def _scope(self, row: Row) -> None:
        self._scopes[row["name"]] = row
        if row["definitions"] is not None:
            self._views[row["name"]] = View(row["agent"], "", Definitions.model_validate_json(row["definitions"]))

    def _block(self, row: Row) -> None:
        self._check_counter(row, "revision", "revision")
        block = decode_block(row["label"], row["header"], row["entries"])
        _check_types(tuple[Status, int, float], [block.status, block.order, block.used_at])
        _check_entries(block.entries)
        if view := self._views.get(row["scope"]):
            block = replace(block, settings=view.definitions.blocks.get(block.label, block.settings))
        size, limit = len(check_text(block.value, block.label, blank=True)), block.settings.limit
        if size > limit:
            raise InputError(f"{block.label} holds {size:,} characters, over its limit of {limit:,}. Shorten it.")
        self._blocks[row["scope"]].append(block)

    def _change(self, row: Row) -> None:
        self._check_counter(row, "revision", "revision")
        delta = Delta.from_json(row["delta"])
        _check_types(Delta, delta)
        _check_entries([entry for _, entry in delta.removed + delta.added])

    def _passage(self, row: Row) -> None:
        self._check_counter(row, "position", "passage_revision")
        self._check_counter(row, "revision", "passage_revision")
        if row["position"] <= self._last_position[row["scope"]]:
            raise InputError("Its position must be above that of the passage before it.")
        self._last_position[row["scope"]] = row["position"]
        if not 0 < row["importance"] <= 1:
            raise InputError("Its importance must be above 0 and up to 1.")
        check_text(row["text"], "The passage")
        tags = json.loads(row["tags"])
        _check_types(tuple[list[str], dict[str, Any]], [tags, json.loads(row["metadata"])])
        check_tags(tags)

    def _conversation(self, row: Row) -> None:
        self._unseen[row["scope"], row["id"]] = range(1, row["length"] + 1)

    def _message(self, row: Row) -> None:
        read_incoming(json.loads(row["body"]), UTC)
        positions = self._unseen.get(key := (row["scope"], row["conversation"]))
        if not positions or positions[0] != row["position"]:
            raise InputError("A conversation's messages count from 1 to its length. Change their text, but keep each.")
        self._unseen[key] = positions[1:]

    def _check_counter(self, row: Row, key: str, counter: str) -> None:
        """A later write takes its scope's next number, and must not meet a row that has it already."""
        most = self._scopes[row["scope"]][counter]
        if not 0 <= row[key] <= most:
            raise InputError(f"Its {key} must not pass the {counter} of its scope, which is {most:,}.")


def _check_entries(entries: Iterable[Entry]) -> None:
    for entry in entries:
        _check_types(Entry, entry)
        _check_times(getattr(entry, name) for name in _TIMES)


def _check_times(times: Iterable[float | None]) -> None:
    for seconds in times:
        to_datetime(seconds or 0)


def _check_types(shape: Any, value: object) -> None:
    _adapter(shape).validate_json(json.dumps(value), strict=True)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
