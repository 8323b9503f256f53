"""Every tool, declared once. The docstrings are what the model reads, and each word costs context."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field

from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.base.text import check_tags
from memshelf.blocks.api import working_set
from memshelf.blocks.api.archive import ArchiveHandle
from memshelf.blocks.api.blocks import BlockHandle, Blocks
from memshelf.blocks.api.entries import Entries
from memshelf.blocks.api.health import measure
from memshelf.blocks.api.search import OUT_OF_VIEW, search
from memshelf.blocks.api.task_state import TaskState
from memshelf.blocks.definitions.settings import Definitions
from memshelf.blocks.engine.core import Core
from memshelf.conversations.log.message import ARCHIVED_ROLES, role_tag
from memshelf.tools.declaration import Effect, Group, Tool, always
from memshelf.tools.replies import list_hits, page_of, status_of

F = TypeVar("F", bound=Callable[..., object])

TOOLS: dict[str, Tool] = {}
SHORT_NAMES = {
    "archival_insert": "archival_memory_insert",
    "archival_search": "archival_memory_search",
    "rethink": "memory_rethink",
}


def tool(
    group: Group, effect: Effect, useful: Callable[[Definitions], bool] = always, *, default: bool = True
) -> Callable[[F], F]:
    def declare(function: F) -> F:
        TOOLS[function.__name__] = Tool(function, group, effect, useful, default)
        return function

    return declare


def has_writable_text(definitions: Definitions) -> bool:
    return any(not block.read_only and block.kind != "state" for block in definitions.blocks.values())


def _has_kind(kind: str) -> Callable[[Definitions], bool]:
    return lambda definitions: any(block.kind == kind for block in definitions.blocks.values())


def _unquoted(value: object) -> object:
    """Models often send a list or an object as JSON inside a string."""
    try:
        return json.loads(value) if isinstance(value, str) and value.lstrip()[:1] in ("[", "{") else value
    except (ValueError, RecursionError):
        return value


def _as_list(value: object) -> object:
    value = _unquoted(value)
    return check_tags(value) if isinstance(value, str) else value


Words = Annotated[list[str] | None, BeforeValidator(_as_list)]
Time = Annotated[str | None, Field(description="ISO 8601")]


@tool("edit", "adds", has_writable_text)
def memory_insert(
    core: Core,
    label: str,
    new_string: str,
    insert_line: Annotated[int, Field(description="After this line: 0 is the top, -1 the end")] = -1,
    importance: Annotated[str | None, Field(description="low, medium, high or critical")] = None,
    pinned: Annotated[bool, Field(description="Never move it out")] = False,
    ttl: Annotated[str | None, Field(description="Expire after, e.g. 2h")] = None,
) -> object:
    """Add a fact to a memory block, to keep it in view. One fact per line. A full block archives old lines."""
    return BlockHandle(core, label).insert(
        new_string, insert_line, importance=importance, pinned=pinned, ttl=ttl or None
    )


@tool("edit", "changes", has_writable_text)
def memory_replace(core: Core, label: str, old_string: str, new_string: str) -> object:
    """Correct text in a block. old_string must match exactly once. An empty new_string deletes it."""
    return BlockHandle(core, label).replace(old_string, new_string)


@tool("edit", "changes", has_writable_text)
def memory_rethink(core: Core, label: str, new_memory: str | None = None) -> object:
    """Rewrite a whole block as new_memory, or omit that to condense it. Dropped lines are archived."""
    return BlockHandle(core, label).rethink(new_memory)


@tool("archive", "adds")
def archival_memory_insert(core: Core, content: str, tags: Words = None) -> object:
    """Store a self-contained fact or note that need not stay in view. Search finds it later."""
    for tag in filter(lambda tag: tag.strip().startswith(role_tag("")), tags or ()):
        raise InputError(f"The tag {tag!r:.60} marks a conversation's messages. Choose another.")
    return f"Archived as {ArchiveHandle(core).insert(content, tags)}."


@tool("archive", "reads")
def archival_memory_search(
    core: Core,
    query: str,
    tags: Words = None,
    tag_match_mode: Literal["any", "all"] = "any",
    top_k: int = 10,
    start_datetime: Time = None,
    end_datetime: Time = None,
) -> object:
    """Search the archive, and all that has left the blocks, by meaning and exact words.
    Use it before saying that you don't know."""
    times: dict[str, Any] = {"start": start_datetime or None, "end": end_datetime or None}
    hits = search(core, query, top_k, blocks=OUT_OF_VIEW, tags=tags, tag_match_mode=tag_match_mode, **times)
    return list_hits(core, hits, query)


@tool("archive", "changes")
def archival_memory_forget(core: Core, id: str) -> object:
    """Hide a wrong or outdated passage from search, by its id."""
    Entries(core).remove(id.strip("[] "))
    return "Forgotten."


@tool("size", "reads")
def memory_status(core: Core) -> object:
    """Show how full each block and the whole memory are, with advice."""
    return status_of(core, measure(core))


@tool("size", "changes", has_writable_text)
def memory_split(core: Core, label: str, parts: int | None = None) -> object:
    """Split a block that mixes topics into one block per topic, at most `parts`."""
    return BlockHandle(core, label).split(parts)


@tool("size", "changes", has_writable_text)
def memory_rotate(
    core: Core,
    label: str,
    older_than: Annotated[str | None, Field(description="e.g. 2 weeks")] = None,
    keep_last: int | None = None,
) -> object:
    """Archive a log-like block's old entries, by age or count."""
    return BlockHandle(core, label).rotate(older_than or None, keep_last)


@tool("size", "changes", has_writable_text)
def memory_archive(core: Core, label: str, text: str | None = None) -> object:
    """Move the lines holding `text` from a block to the archive. With no text, the least useful half."""
    return BlockHandle(core, label).archive(text or None)


@tool("manage", "adds", default=False)
def memory_create(core: Core, label: str, description: str = "", value: str = "") -> object:
    """Make a new block for a subject that no block covers. The description says what belongs in it."""
    return Blocks(core).create(label, description, value)


@tool("manage", "changes", default=False)
def memory_delete(core: Core, label: str) -> object:
    """Remove a block that is no longer needed. Its text is archived."""
    return BlockHandle(core, label).delete()


@tool("manage", "reads")
def memory_view(core: Core, label: str, offset: int = 0) -> object:
    """Read a block, even a parked one, or an archived passage by its id, from character `offset`."""
    try:
        text = BlockHandle(core, label).value
    except NotFoundError as no_block:
        try:
            record = Entries(core).get(label.strip())
        except NotFoundError:
            raise no_block from None
        if record.state != "current":
            raise NotFoundError(f"The passage {record.id} is {record.state}.") from None
        text = record.text
    return page_of(core, text, offset)


@tool("manage", "adds")
def memory_open(core: Core, label: str) -> object:
    """Bring a parked block's text back into view."""
    block = BlockHandle(core, label)
    # Many hosts hold the prompt fixed for a run, or have none of ours, so the reply carries the text.
    outcome = block.open()
    return page_of(core, block.value, 0, preface=f"{outcome}\n")


@tool("manage", "changes", default=False)
def memory_park(core: Core, label: str) -> object:
    """Take a block's text out of view for now, to free room. memory_open brings it back."""
    return BlockHandle(core, label).park()


@tool("manage", "changes", default=False)
def memory_undo(core: Core, label: str) -> object:
    """Take back the last change to a block. Call it again to go further back."""
    return BlockHandle(core, label).undo(state=False)


@tool("working", "adds", _has_kind("working"))
def memory_recall(
    core: Core, query: str, timeframe: Annotated[str | None, Field(description="e.g. last week")] = None
) -> object:
    """Search the archive and keep the best hits in view, in the working block."""
    hits, outcome = working_set.recall(core, query, timeframe=timeframe or None)
    return list_hits(core, hits, query, preface=f"{outcome}\n")


@tool("working", "adds", default=False)
def memory_link(core: Core, id: str, other_id: str) -> object:
    """Link two archived passages, so that finding one brings the other."""
    ArchiveHandle(core).link(id, other_id)
    return "Linked."


@tool("working", "changes", _has_kind("state"))
def state_update(core: Core, label: str, fields: Annotated[dict[str, Any], BeforeValidator(_unquoted)]) -> object:
    """Set fields of a task-state block. The goal and the budget cannot be changed."""
    return TaskState(core, label, core.job.get()).update(fields)


@tool("working", "reads", default=False)
def conversation_search(
    core: Core,
    query: str,
    roles: Annotated[Words, Field(description="user, assistant or tool")] = None,
    limit: int = 10,
    start_date: Time = None,
    end_date: Time = None,
) -> object:
    """Search past messages, also those that have left the prompt."""
    wanted = [role.lower() for role in roles or ARCHIVED_ROLES]
    for role in set(wanted).difference(ARCHIVED_ROLES):
        raise InputError(f"There is no role {role!r:.40}. {suggest(role, ARCHIVED_ROLES)}")
    hits = search(core, query, limit, roles=wanted, start=start_date or None, end=end_date or None)
    return list_hits(core, hits, query)
