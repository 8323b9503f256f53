"""The `blocks` table: each block's header, and the records that it shows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, bindparam, insert, select, update

from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_queries import read_records
from memshelf.base.store.schema import blocks
from memshelf.base.store.statements import Prepared
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.blocks.model.block import Block

_HEADER = ("status", "order", "used_at", "seed", "edited", "split_from")

_SINCE = select(blocks).where(blocks.c.owner == bindparam("owner"), blocks.c.revision > bindparam("since"))
_UPDATE = Prepared(update(blocks).where(blocks.c.owner == bindparam("of_owner"), blocks.c.label == bindparam("named")))
_INSERT = insert(blocks)


def read_blocks(connection: Connection, owner: str, since: int = -1) -> list[Block]:
    """Those changed after that revision. Their entries have only what the block stores: see `with_records`."""
    rows = connection.execute(_SINCE, {"owner": owner, "since": since})
    return [decode_block(owner, row.label, row.header, row.entries) for row in rows]


def with_records(connection: Connection, bare: list[Block], owners: Iterable[str]) -> list[Block]:
    """The blocks with their entries' rows. An entry is left out if none of these owners has its record."""
    known = records_of(connection, (entry for block in bare for entry in block.entries), owners)
    return [
        replace(
            block, entries=tuple([each.with_row_of(known[each.key]) for each in block.entries if each.key in known])
        )
        for block in bare
    ]


def records_of(
    connection: Connection, entries: Iterable[StoredRecord], owners: Iterable[str]
) -> dict[Key, StoredRecord]:
    """The rows of those entries that belong to these owners."""
    ids: defaultdict[str, list[str]] = defaultdict(list)
    for entry in entries:
        ids[entry.owner].append(entry.id)
    return {
        each.key: each for owner in owners if owner in ids for each in read_records(connection, [owner], ids[owner])
    }


def save_block(connection: Connection, block: Block, revision: int) -> None:
    header = {name: getattr(block, name) for name in _HEADER}
    header["settings"] = block.settings.model_dump(mode="json", exclude={"value", "pinned"}, exclude_unset=True)
    entries = [encode_entry(entry, block.owner) for entry in block.entries]
    row = {"revision": revision, "header": to_json(header).decode(), "entries": to_json(entries).decode()}
    if not _UPDATE.run(connection, {"of_owner": block.owner, "named": block.label, **row}).rowcount:
        connection.execute(_INSERT, {"owner": block.owner, "label": block.label, **row})


def relabel_block(connection: Connection, owner: str, label: str, new_label: str) -> None:
    connection.execute(update(blocks).filter_by(owner=owner, label=label).values(label=new_label))


def decode_block(owner: str, label: str, header: str, entries: str) -> Block:
    fields = from_json(header)
    settings = BlockSettings.model_validate(fields.pop("settings"))
    return Block(label, owner, settings, tuple([decode_entry(each, owner) for each in from_json(entries)]), **fields)


def encode_entry(entry: StoredRecord, block_owner: str) -> dict[str, Any]:
    """What the block knows of an entry. What is usual is left out: the block's own owner, and flags that are off."""
    stored = {"id": entry.id, "text": entry.text, "used_at": entry.used_at}
    if entry.owner != block_owner:
        stored["owner"] = entry.owner
    if entry.pinned:
        stored["pinned"] = True
    if entry.seeded:
        stored["seeded"] = True
    if entry.pointer:
        stored["pointer"] = True
    return stored


def decode_entry(stored: dict[str, Any], block_owner: str) -> StoredRecord:
    return StoredRecord(**{"owner": block_owner, **stored})
