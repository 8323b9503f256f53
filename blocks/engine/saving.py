"""Saves a finished draft: blocks, history and departing passages, in the caller's one transaction."""

from collections import defaultdict
from dataclasses import replace

from sqlalchemy import Connection, bindparam, insert, update

from memshelf.archival.storage.inbox import NewPassage, add_passages
from memshelf.base.store.schema import blocks, history, scopes
from memshelf.blocks.engine.history import Delta
from memshelf.blocks.engine.snapshot import Snapshot, Version, encode_block, in_prompt_order
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.rendering import rendered_bytes
from memshelf.blocks.monitor.rotate import next_due

_UPDATE_BLOCK = update(blocks).where(blocks.c.scope == bindparam("in_scope"), blocks.c.label == bindparam("named"))
_UPDATE_SCOPE = update(scopes).where(scopes.c.name == bindparam("scope"))
_ADD_BLOCK, _ADD_HISTORY = insert(blocks), insert(history)


def changed_labels(before: Snapshot, draft: Draft) -> list[str]:
    return [label for label, block in draft.blocks.items() if block is not before.blocks.get(label)]


def save(connection: Connection, before: Snapshot, draft: Draft, cause: str) -> Snapshot:
    view = before.view
    changed = changed_labels(before, draft)
    touched = {view.home(label) for label in changed} | (set() if before.is_adopted else {view.own})
    versions = before.versions | {
        scope: Version(before.versions[scope].epoch, before.versions[scope].revision + 1) for scope in touched
    }
    for label in changed:
        scope = view.home(label)
        _save_block(connection, scope, versions[scope].revision, draft.blocks[label])
        _record(connection, before, draft, label, cause, versions[scope].revision)
    for scope in touched:
        size = rendered_bytes([block for label, block in draft.blocks.items() if view.home(label) == scope])
        row = {"scope": scope, "revision": versions[scope].revision, "size": size}
        if scope == view.own and not before.is_adopted:
            budget = view.definitions.token_budget if view.shared else None
            row |= {"definitions": view.definitions.as_json, "budget": budget}
        connection.execute(_UPDATE_SCOPE, row)

    leaving: defaultdict[str, list[NewPassage]] = defaultdict(list)
    for passage in draft.leaving:
        leaving[view.archive_for(passage.block)].append(passage)
    for scope, passages in leaving.items():
        add_passages(connection, scope, passages, draft.now)

    due = before.due | {label: next_due(draft.blocks[label], view.definitions.zone) for label in changed}
    ordered = draft.blocks if list(draft.blocks) == list(before.blocks) else in_prompt_order(view, draft.blocks)
    return replace(before, stored=view.definitions, versions=versions, blocks=ordered, due=due, settled=True)


def _save_block(connection: Connection, scope: str, revision: int, block: Block) -> None:
    row = {"revision": revision, **encode_block(block)}
    if not connection.execute(_UPDATE_BLOCK, {"in_scope": scope, "named": block.label, **row}).rowcount:
        connection.execute(_ADD_BLOCK, {"scope": scope, "label": block.label, **row})


def _is_undoable(delta: Delta, cause: str) -> bool:
    """Undo steps back past an undo, and past what is the file's to change, but not past what a new limit moved."""
    if cause == "define":
        return bool(delta.actions and delta.removed) and not delta.added
    return delta.changes_block and cause != "undo"


def _record(connection: Connection, before: Snapshot, draft: Draft, label: str, cause: str, revision: int) -> None:
    block = draft.blocks[label]
    actions = [action.as_dict() for action in draft.actions if label in (action.label, action.to)]
    delta = Delta.between(before.blocks.get(label), block, actions)
    if delta.changes_block or actions:
        row = {
            "scope": before.view.home(label),
            "revision": revision,
            "label": label,
            "at": draft.now,
            "agent": before.view.agent,
            "cause": cause,
            "characters": len(block.value),
            "undoable": _is_undoable(delta, cause),
            "delta": delta.to_json(),
        }
        connection.execute(_ADD_HISTORY, row)
