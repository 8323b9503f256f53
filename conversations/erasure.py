"""For a purge: deletes conversations, and erases the copies that they hold of stored text.

The caller has locked the owner, and gives it a new epoch so that no process goes on showing what it has cached.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from memshelf.base.store.statements import Transaction
from memshelf.conversations.log import conversations, inserts, messages, prunings
from memshelf.conversations.log.message import Json
from memshelf.conversations.log.messages import StoredMessage
from memshelf.conversations.log.state import Seen
from memshelf.conversations.providers.reading import read_message
from memshelf.conversations.providers.rewriting import as_arguments, emptied, rewritten
from memshelf.conversations.request.withholding import ids_named

ERASED = "[erased]"

HoldsWords = Callable[[Any], bool]  # whether JSON data holds the words that are being purged
IsCopy = Callable[[str], bool]  # whether a text is a copy of purged text


def delete_conversation(connection: Transaction, owner: str, id: str) -> int:
    """Returns how many messages it had. Their passages are the caller's to delete."""
    conversations.delete_one(connection, owner, id)
    inserts.delete_of(connection, owner, id)
    prunings.delete_of(connection, owner, id)
    return messages.delete_of(connection, owner, id)


def count_messages(connection: Transaction, owners: Collection[str], conversation: str | None = None) -> int:
    return messages.count(connection, owners, conversation)


def erase_copies(
    connection: Transaction,
    owner: str,
    *,
    passage_ids: Collection[str],
    holds_words: HoldsWords | None,
    is_copy: IsCopy,
    dry_run: bool,
    except_in: str | None = None,
) -> int:
    """Erase purged text from the owner's conversations. Returns how many messages and prompts were emptied.

    Frames, summaries, notes and the results of memory tools may hold a copy that is cut or reworded, so they all go.
    `except_in` names a conversation that is being deleted whole, so that its messages are not counted twice.
    """
    purged, count = set(passage_ids), 0
    # A result may be all that ties a call's arguments to an id, which is needed if that text is forgotten later.
    named_in_results: defaultdict[str, set[str]] = defaultdict(set)
    for row in messages.read_all(connection, owner):
        if row.conversation == except_in:
            continue
        is_purged = row.passage in purged or (holds_words is not None and holds_words(json.loads(row.body)))
        count += is_purged
        if dry_run or not (is_purged or row.memory_calls):
            continue
        if row.role == "tool":
            named_in_results[row.conversation].update(
                ids_named(read_message(json.loads(row.body)), row.memory_call_ids)
            )
        erased = _emptied(row) if is_purged else _without_copies(row, is_copy)
        if erased != row:
            messages.overwrite(connection, owner, erased)

    for id, length, options, seen in conversations.each_of(connection, owner):
        if id == except_in:
            continue
        kept = {key: value for key, value in options.items() if not _is_purged_option(key, value, holds_words, is_copy)}
        count += kept != options
        if not dry_run:
            entries = seen.with_quoted(named_in_results[id], length).entries
            ids_alone = Seen({}, {entry: until for entry, until in entries.items() if entry not in purged})
            conversations.reset(connection, owner, id, kept, ids_alone)
    return count


def _is_purged_option(key: str, value: Any, holds_words: HoldsWords | None, is_copy: IsCopy) -> bool:
    if key not in ("system", "tools") or not value:
        return False
    return (holds_words is not None and holds_words(value)) or (key == "system" and is_copy(value))


def _emptied(row: StoredMessage) -> StoredMessage:
    return row._replace(body=_as_json(emptied(json.loads(row.body), ERASED)), passage=None, memory_calls=None)


def _without_copies(row: StoredMessage, is_copy: IsCopy) -> StoredMessage:
    """Without the results of memory tools, and without those of their arguments that copy purged text."""
    calls = row.memory_call_ids
    body = rewritten(
        json.loads(row.body),
        lambda text, call: ERASED if call in calls else text,
        lambda text, call: as_arguments(ERASED) if call in calls and any(map(is_copy, _strings_in(text))) else None,
    )
    # A call stays marked, since a later purge may name what it wrote. A result has nothing left to erase.
    return row._replace(body=_as_json(body), memory_calls=None if row.role == "tool" else row.memory_calls)


def _strings_in(arguments: str) -> Iterator[str]:
    """The string values at any depth, except for the block's label. Arguments that do not parse are one string."""
    try:
        parsed = json.loads(arguments, strict=False)  # as leniently as the tools read them
    except (ValueError, RecursionError):
        parsed = arguments
    waiting = [value for key, value in parsed.items() if key != "label"] if isinstance(parsed, dict) else [parsed]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)


def _as_json(body: Json) -> str:
    return json.dumps(body, ensure_ascii=False)
