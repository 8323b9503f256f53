"""`memory.entries`: one text by its id, in whichever tier it is."""

import json
from collections.abc import Mapping
from typing import Any

from memshelf.base.quantities import Duration, Importance, parse_duration, parse_importance
from memshelf.base.text import check_metadata, check_tags, check_text
from memshelf.blocks.api import search
from memshelf.blocks.api.search import ALL_BLOCKS, Tags
from memshelf.blocks.engine.core import Core
from memshelf.blocks.engine.edits import records
from memshelf.blocks.model.record import Record


def attribute_fields(
    now: float,
    importance: Importance | None = None,
    ttl: Duration | None = None,
    tags: Tags = None,
    metadata: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A record's fields, checked, from those of a caller's arguments that are given."""
    fields = {
        "importance": None if importance is None else parse_importance(importance),
        "expires": None if ttl is None else now + parse_duration(ttl),
        "tags": None if tags is None else check_tags(tags),
        "metadata": None if metadata is None else json.dumps(check_metadata(metadata)),
    }
    return {name: value for name, value in fields.items() if value is not None}


class Entries:
    def __init__(self, core: Core) -> None:
        self._core = core

    def get(self, id: str) -> Record:
        """Even one that is forgotten, superseded or has expired."""
        return search.get(self._core, id)

    def search(self, query: str, top_k: int = 10, **filters: Any) -> list[Record]:
        """Search open blocks, parked blocks and the archive at once. It takes `archive.search`'s filters."""
        return search.search(self._core, query, top_k, blocks=ALL_BLOCKS, **filters)

    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        importance: Importance | None = None,
        pinned: bool | None = None,
        ttl: Duration | None = None,
        tags: Tags = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> str:
        """Change what is given, and return the id. New text has a new id, and supersedes the old."""
        if text is not None:
            check_text(text, "The text")
        fields, ids = attribute_fields(self._core.now(), importance, ttl, tags, metadata), []
        self._core.change("update", lambda write: ids.append(records.update(write, id, text, pinned, fields)))
        return ids[-1]

    def remove(self, id: str) -> None:
        """Take it out of the prompt and the search results. `archive.restore` brings it back."""
        self._core.change("remove", lambda write: records.forget(write, id))

    def move(self, id: str, to: str | None) -> None:
        """Move it into the block with that label, open or parked, or with None to the archive."""
        self._core.change("move", lambda write: records.move(write, id, to))
