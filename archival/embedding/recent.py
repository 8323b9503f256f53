"""Vectors of the texts that were embedded lately. A block is looked at for topics again and again as it fills."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from memshelf.archival.embedding.embedders import Embedder
from memshelf.archival.embedding.vectors import Floats, unit_vectors


def recent_vectors(embedder: Embedder, texts: Sequence[str]) -> Floats:
    """A unit vector for each text. Only the texts that are new reach the model."""
    slots = {text: _slot(embedder.name, blake2b(text.encode()).digest()) for text in texts}
    if new := [text for text, slot in slots.items() if not slot]:
        for text, vector in zip(new, unit_vectors(embedder, new), strict=True):
            slots[text].append(vector.copy())
    return np.array([slots[text][0] for text in texts])


@lru_cache(maxsize=4_096)
def _slot(embedder: str, digest: bytes) -> list[Floats]:
    """Empty until a vector is put there. The key is a digest, so that no text is kept."""
    return []
