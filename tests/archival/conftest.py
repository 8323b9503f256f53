from datetime import UTC

import pytest

from memshelf.archival.archive import Archive
from memshelf.archival.embedding.embedders import EmbedderSettings, get_embedder
from memshelf.base.store.database import open_store
from memshelf.base.store.owners import agent_scope, create_scope, shared_scope


@pytest.fixture
def store(place):
    return open_store(place["store"])


@pytest.fixture
def open_archive(place, store, clock):
    """Opens an agent's `Archive` on the test's store, with the real default model unless told otherwise."""
    opened = []

    def open_one(agent="default", *, embedder=EmbedderSettings(), shared=(), zone=UTC):  # noqa: B008
        scopes = [agent_scope(agent), *map(shared_scope, shared)]
        with store.write() as connection:
            for scope in scopes:
                create_scope(connection, scope, agent)
        if isinstance(embedder, EmbedderSettings):
            embedder = get_embedder(embedder)
        options = {"location": place.get("archive"), "embedder": embedder, "clock": clock, "zone": zone}
        opened.append(Archive(store, scopes=scopes, before_read=lambda: None, **options))
        return opened[-1]

    yield open_one
    for each in opened:
        each.close()


@pytest.fixture
def archive(open_archive):
    return open_archive()
