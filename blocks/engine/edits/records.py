"""Edits of one text by its id, wherever it is. There is one of each, and the public methods are views of them."""

from typing import Any, NamedTuple

from memshelf.archival.storage.headings import with_headings
from memshelf.archival.storage.links import add_link, delete_link, read_links
from memshelf.archival.storage.record import ARRIVING, StoredRecord, random_id
from memshelf.archival.storage.record_queries import read_records
from memshelf.base.errors import InputError, NotFoundError
from memshelf.base.store.access import is_shared
from memshelf.base.text import check_name
from memshelf.blocks.engine.core import Write
from memshelf.blocks.engine.edits.text import set_pinned
from memshelf.blocks.engine.promotion import as_entry
from memshelf.blocks.model.action import ASKED, Action
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft, find_block
from memshelf.language.entries import as_one_entry
from memshelf.language.markdown import is_heading


class Located(NamedTuple):
    record: StoredRecord
    block: Block | None  # None if it is only in the archive; then the record has no text


def no_such_id(id: str) -> NotFoundError:
    return NotFoundError(f"No passage or entry has the id {id!r}. Search to find it.")


def likeliest(records: list[StoredRecord], now: float) -> StoredRecord:
    """An agent and a shared block may each have stored one text, and so one id. A visible one is meant."""
    return min(records, key=lambda record: record.hidden_from <= now)


def locate(write: Write, id: str) -> Located:
    draft = write.draft
    if found := draft.locate(check_name(id, "The id")):
        return Located(found[1], found[0])
    # The monitor may have archived it a moment ago, in this very write.
    stored = [draft.latest(each) for each in read_records(write.connection, draft.view.access.readable, [id])]
    if archived := [record for record in stored if record.archived]:
        return Located(likeliest(archived, draft.now), None)
    raise no_such_id(id)


def update(write: Write, id: str, text: str | None, pinned: bool | None, fields: dict[str, Any]) -> str:
    """Returns the id, which is new if the text is."""
    draft, (record, block) = write.draft, locate(write, id)
    if block is not None:
        draft.claim(block.label)
    elif pinned:
        raise InputError("Only an entry in a block can be pinned. Move it to a block first.")
    if fields.get("expires") is not None and (record.pinned if pinned is None else pinned):
        raise InputError("A pinned entry never leaves, so it cannot have a time to live. Unpin it first.")
    if text is not None:
        record = _supersede(draft, record, block, text, fields)
    elif fields:
        record = draft.change(record, **fields)
    if block is not None and pinned is not None:
        set_pinned(draft, block.label, [record], pinned)
    return record.id


def _supersede(draft: Draft, old: StoredRecord, block: Block | None, text: str, fields: dict[str, Any]) -> StoredRecord:
    """A new record takes the old one's attributes and its places."""
    new = old._replace(id=random_id(), position=ARRIVING if old.archived else 0, text=text, used_at=draft.now)
    new = new._replace(headings=(), heads=old.heads and is_heading(text), pointer=False)
    new = draft.add(new._replace(**old.restored(draft.now) | fields))
    if block is not None:
        entry = new._replace(text=as_one_entry(text))
        draft.place(block.label, [entry if each.id == old.id else each for each in block.entries])
        draft.fresh.add(new.id)
        draft.grown.add(block.label)
    draft.change(old, superseded=draft.now, superseded_by=new.id)
    return new


def forget(write: Write, id: str) -> None:
    """The monitor then takes it out of the block that has it, if any."""
    record, block = locate(write, id)
    if block is not None:
        _claim_to_take_out(write.draft, block, record)
    write.draft.change(record, forgotten=True)


def restore(write: Write, id: str) -> None:
    record = locate(write, id).record
    write.draft.change(record, **record.restored(write.draft.now))


def move(write: Write, id: str, to: str | None) -> None:
    """Into the block with that label or, with None, to the archive."""
    draft, (record, source) = write.draft, locate(write, id)
    if to is None:
        if source is not None:
            _claim_to_take_out(draft, source, record)
            draft.move(source.label, [record], "archive", ASKED)
        return
    if source is not None and find_block(draft.blocks, to) is source:
        return
    target = draft.claim(to)
    if source is not None:
        draft.claim(source.label)
    if record.hidden_from <= draft.now:
        record = draft.change(record, **record.restored(draft.now))
    # To move text into a shared block, or out of one, is the explicit call that changes its owner.
    is_from_shared = source is not None and is_shared(source.owner)
    if record.owner != draft.text_owner(target) and (is_from_shared or is_shared(target.owner)):
        record = give(write, record, draft.text_owner(target), block=target.label)
    if source is not None:
        draft.move(source.label, [record], "move", ASKED, target.label)
    else:
        entry = as_entry(draft, with_archived_text(draft, record))
        draft.append(target.label, [entry])
        draft.report(Action("promote", target.label, ASKED), [entry], target)
    draft.fresh.add(id)


def give(write: Write, record: StoredRecord, owner: str, **fields: Any) -> StoredRecord:
    """Change the record's owner. Its headings are the old owner's, and do not go with it."""
    draft = write.draft
    if read_records(write.connection, [owner], [record.id]):
        raise InputError("That very text is stored there already, under the same id. Recall or insert it instead.")
    if record.archived:
        text = with_headings(with_archived_text(draft, record).text, record.headings)
        fields |= {"text": text, "position": ARRIVING}
        # This takes them off the start of its entry too, if a block has recalled it.
        draft.change(record, headings=tuple(heading._replace(withdrawn=True) for heading in record.headings))
    return draft.change(record, owner=owner, headings=(), heads=False, **fields)


def with_archived_text(draft: Draft, record: StoredRecord) -> StoredRecord:
    change = draft.records.get(record.key)
    text = change.after.text if change and change.arrives else draft.answers.archived_text(*record.key)
    if text is None:
        raise no_such_id(record.id)
    return record._replace(text=text)


def link(write: Write, id: str, other_id: str) -> None:
    """The link is shared only if both texts are, so no other agent learns a private id."""
    if id == other_id:
        raise InputError("A passage cannot be linked to itself. Give two different ids.")
    access, (owner, other_owner) = (
        write.draft.view.access,
        (locate(write, each).record.owner for each in (id, other_id)),
    )
    if owner == other_owner:
        access.check_write(owner)
    add_link(write.connection, owner if owner == other_owner else access.own, id, other_id)


def unlink(write: Write, id: str, other_id: str) -> None:
    access = write.draft.view.access
    for each in id, other_id:
        locate(write, each)
    for owner in access.readable:
        if other_id in read_links(write.connection, [owner], [id]).get(id, ()):
            access.check_write(owner)
            delete_link(write.connection, owner, id, other_id)


def _claim_to_take_out(draft: Draft, block: Block, entry: StoredRecord) -> None:
    draft.claim(block.label)
    if entry.pinned:
        raise InputError(f"That entry is pinned, so it stays in {block.label}. Unpin it first.")
