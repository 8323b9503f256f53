import pytest

from memshelf.archival.embedding.embedders import EmbedderSettings
from memshelf.base.store.database import open_store


@pytest.fixture
def store(place):
    return open_store(place["store"])


@pytest.fixture
def open_archive(open_memory):
    """Opens an agent's archive on the test's store, with the real default model unless told otherwise."""

    def open_one(agent="default", *, embedder=None, shared=(), zone="UTC"):
        definitions = {"timezone": str(zone), "blocks": {"notes": {}} | {label: {"shared": True} for label in shared}}
        choice = vars(embedder) if isinstance(embedder, EmbedderSettings) else embedder
        return open_memory(definitions, agent=agent, embedder=choice).archive

    return open_one


@pytest.fixture
def archive(open_archive):
    return open_archive()
