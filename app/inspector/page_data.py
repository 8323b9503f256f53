"""Everything that the page shows, as plain data. Times are seconds since the epoch."""

from dataclasses import asdict
from math import isfinite
from typing import Any

from memshelf.base.errors import MemshelfError
from memshelf.blocks.api.health import BlockSize, Report, leaving_order
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import Draft
from memshelf.blocks.model.record import score_of
from memshelf.blocks.monitor.rotate import next_due
from memshelf.inspector.changes import clipped, read_changes
from memshelf.inspector.timeline import read_timeline
from memshelf.memory import Memory

_CONVERSATIONS = 5
_PASSAGES = 30
_TAGS = 40


def gather(memory: Memory) -> dict[str, Any]:
    core, report = memory.core, memory.report()
    snapshot = core.read()
    definitions = snapshot.view.definitions
    draft = core.new_draft(snapshot)
    with core.store.snapshot() as connection:
        timeline = read_timeline(connection, snapshot.view.owners)
        changes = read_changes(connection, snapshot.view, timeline.points)
    return {
        "agent": report.agent,
        "now": draft.now,
        "timezone": definitions.timezone,
        "tokens": report.tokens,
        "budget": report.budget,
        "window": report.context_window,
        "reserve": definitions.reserve,
        "health": report.health,
        "conversations": _conversations(memory),
        "blocks": [_block(draft, snapshot.blocks[size.label], size) for size in report.blocks],
        "warnings": report.warnings,
        "timeline": timeline,
        "changes": changes,
        "archive": _archive(memory, report),
    }


def _conversations(memory: Memory) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for id, *_ in memory.conversations()[:_CONVERSATIONS]:
        try:
            inspection = memory.conversation(id).inspect()
        except MemshelfError as error:
            found.append({"id": id, "error": str(error)})
        else:
            found.append({name: getattr(inspection, name) for name in ("id", "tokens", "reply", "messages", "shown")})
    return found


def _block(draft: Draft, block: Block, size: BlockSize) -> dict[str, Any]:
    settings = block.settings
    turns = {entry.id: turn for turn, entry in enumerate(leaving_order(draft, block), 1)}
    due = next_due(block, draft.definitions.zone)
    entries = [
        {
            "text": entry.text,
            "at": entry.at,
            "score": round(score_of(entry, draft.now), 5),
            "pinned": entry.pinned,
            "expires": entry.expires,
            "tags": entry.tags,
            "turn": turns.get(entry.id),
        }
        for entry in block.entries
    ]
    return asdict(size) | {
        "entries": entries,
        "threshold": settings.threshold_share if settings.overflow and not settings.rejects else None,
        "overflow": settings.overflow,
        "rotate": settings.rotate and dict(settings.rotate),
        "due": due if isfinite(due) else None,
    }


def _archive(memory: Memory, report: Report) -> dict[str, Any]:
    tags = list(report.archive.tags.items())
    figures = report.archive._asdict() | {"tags": tags[:_TAGS], "other_tags": len(tags[_TAGS:]), "latest": []}
    try:
        latest = memory.archive.latest(_PASSAGES)
    except MemshelfError as error:  # the rest of the page needs only the SQL store
        return figures | {"error": str(error)}
    return figures | {
        "latest": [
            {
                "id": each.id,
                "text": clipped(each.text),
                "at": each.at.timestamp(),
                "block": each.block,
                "author": each.author,
                "tags": each.tags,
            }
            for each in latest
        ]
    }
