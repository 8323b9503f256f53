"""Saves a finished draft: blocks, history and records, in the caller's one transaction."""

from dataclasses import replace
from itertools import product
from typing import Any

from memshelf.archival.storage.record import random_id
from memshelf.archival.storage.record_table import save_records
from memshelf.base.store.access import is_shared
from memshelf.base.store.owners import update_owner
from memshelf.base.store.statements import Transaction
from memshelf.blocks.engine.snapshot import Snapshot, in_prompt_order
from memshelf.blocks.engine.storage.block_table import save_block
from memshelf.blocks.engine.storage.delta import Delta, Effect
from memshelf.blocks.engine.storage.history_table import HistoryRow, add_row
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.rendering import rendered_bytes
from memshelf.blocks.monitor.rotate import next_due


def changed_blocks(before: Snapshot, draft: Draft) -> list[Block]:
    return [block for label, block in draft.blocks.items() if block is not before.blocks.get(label)]


def save(connection: Transaction, before: Snapshot, draft: Draft, cause: str) -> Snapshot:
    view, changed = before.view, changed_blocks(before, draft)
    touched = {block.owner for block in changed} | (set() if before.is_adopted else {view.own})
    versions = before.versions | {
        owner: before.versions[owner]._replace(revision=before.versions[owner].revision + 1) for owner in touched
    }
    effects, write = list(filter(None, map(Effect.of, draft.records.values()))), random_id()
    for block in changed:
        revision, old = versions[block.owner].revision, before.blocks.get(block.label)
        save_block(connection, block, revision)
        actions = _actions_on(draft, block)
        is_joint = any(action["to"] for action in actions) or (block.label in draft.undone and len(draft.undone) > 1)
        delta = Delta.between(old, block, actions, _effects_on(draft, old, block, effects), write if is_joint else None)
        if delta.changes_block or actions:
            when = draft.now, view.agent, cause, len(block.value)
            add_row(
                connection, HistoryRow(block.owner, revision, block.label, *when, _is_undoable(draft, delta), delta)
            )
    for owner in touched:
        size = rendered_bytes([block for block in draft.blocks.values() if block.owner == owner])
        columns: dict[str, object] = {"revision": versions[owner].revision, "size": size}
        if owner == view.own and not before.is_adopted:
            budget = view.definitions.token_budget if view.shared else None
            columns |= {"definitions": view.definitions.as_json, "budget": budget}
        update_owner(connection, owner, **columns)
    for owner, revision in save_records(connection, draft.records.values(), draft.now).items():
        versions[owner] = versions[owner]._replace(archive_revision=revision)

    due = before.due | {block.label: next_due(block, view.definitions.zone) for block in changed}
    ordered = draft.blocks if list(draft.blocks) == list(before.blocks) else in_prompt_order(view, draft.blocks)
    return replace(before, stored=view.definitions, versions=versions, blocks=ordered, due=due, settled=True)


def _actions_on(draft: Draft, block: Block) -> list[dict[str, Any]]:
    """Other agents read a shared block's history, so it does not name a private block."""
    actions = [action.as_dict() for action in draft.actions if block.label in (action.label, action.to)]
    for action, end in product(actions if is_shared(block.owner) else (), ("label", "to")):
        if action[end] and not is_shared(draft.blocks[action[end]].owner):
            action[end] = "a private block"
    return actions


def _effects_on(draft: Draft, old: Block | None, new: Block, effects: list[Effect]) -> list[Effect]:
    """All of them for the block that the caller edited, and else those on its own entries.

    Other agents read a shared block's history, so it has none on private text.
    """
    if new.label not in draft.targets:
        ids = {entry.id for block in (old, new) if block for entry in block.entries}
        effects = [effect for effect in effects if effect.id in ids]
    return [effect for effect in effects if effect.owner == new.owner or not is_shared(new.owner)]


def _is_undoable(draft: Draft, delta: Delta) -> bool:
    """Undo steps back past an undo, and past what is the file's to change, but not past what a new limit moved."""
    if draft.is_adoption:
        return bool(delta.actions and delta.removed) and not delta.added
    return delta.changes_block and not draft.undone
