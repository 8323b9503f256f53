"""One bit for each number of a vector. The bits that two vectors share estimate their cosine, ten times as fast."""

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.vectors import Floats

_BATCH = 10_000  # vectors, so that no copy of them all is made


class Sketch:
    """The signs of a pool's vectors, as seen from the centre that the pool had when it was first sketched."""

    def __init__(self, centre: Floats) -> None:
        self._centre = centre
        self._bits = _signs(np.zeros((0, len(centre)), np.float32))
        self._cosines = np.cos(np.pi * np.arange(len(centre) + 1) / len(centre), dtype=np.float32)

    def estimate(self, vectors: Floats, direction: Floats) -> Floats:
        """The cosine of each vector with the direction, to about 0.08. `vectors` may have grown since the last call."""
        if starts := range(self._bits.shape[1], len(vectors), _BATCH):
            new = (_signs(vectors[start : start + _BATCH] - self._centre) for start in starts)
            self._bits = np.hstack([self._bits, *new])
        differing = np.bitwise_count(self._bits ^ _signs(direction[None])).sum(axis=0, dtype=np.uint16)
        cosines: Floats = self._cosines.take(differing)
        return cosines


def _signs(vectors: Floats) -> NDArray[np.uint64]:
    """A column of words for each vector."""
    packed = np.packbits(vectors > 0, axis=1)
    words = np.zeros((len(vectors), -(-packed.shape[1] // 8) * 8), np.uint8)
    words[:, : packed.shape[1]] = packed
    return np.ascontiguousarray(words.view(np.uint64).T)
