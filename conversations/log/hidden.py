"""Finds out which texts have been forgotten or have expired."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from memshelf.base.store.schema import passages
from memshelf.base.store.statements import batches
from memshelf.blocks.engine.core import Core

_IDS_PER_QUERY = 30_000  # SQLite takes 32,766 parameters

_HIDDEN = select(passages.c.id).where(
    passages.c.scope.in_(bindparam("scopes", expanding=True)),
    passages.c.id.in_(bindparam("ids", expanding=True)),
    passages.c.forgotten | (passages.c.expires <= bindparam("now")),
)


def hidden_among(core: Core, ids: Collection[str]) -> set[str]:
    """Those of the ids whose text is forgotten or has expired. An id that names nothing is not among them."""
    hidden: set[str] = set()
    for batch in batches(ids, _IDS_PER_QUERY):
        with core.store.read() as connection:
            hidden.update(connection.scalars(_HIDDEN, {"scopes": core.view.scopes, "ids": batch, "now": core.now()}))
    return hidden
