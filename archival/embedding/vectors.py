"""From text to unit vectors, for any embedder. Long text is cut into chunks that the model can read whole."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, compress, pairwise

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.embedders import Embedder, LocalModel
from memshelf.base.errors import MemshelfError, ModelError

Floats = NDArray[np.float32]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]

_CHUNK = 126  # tokens; in a longer chunk, one sentence is drowned by the rest
_OVERLAP = 1 / 8  # of a window, so that a sentence on a cut is whole in one chunk
# With no tokenizer to ask, a token is taken to be up to four ASCII characters or one other character.
_LIKELY_TOKEN = re.compile(r"[!-~]{1,4}|\S")
_LONG, _LONGEST_SENTENCE = 1_000, 250  # characters
_SENTENCE_END = re.compile(r"(?<=[.!?\n])\s+|\n")
_RUN = 5  # words
_DIGITS = re.compile(r"\d+")
_LIKELY_WINDOW = 250


def unit_vectors(embedder: Embedder, texts: Sequence[str], *, query: bool = False) -> Floats:
    try:
        vectors = np.asarray(embedder.embed(texts, query=query), np.float32)
    except MemshelfError:
        raise
    except Exception as error:  # a host's embedder may raise anything
        raise ModelError(f"The embedder {embedder.name} failed: {error!r:.300}. Nothing stored is lost.") from error
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
        raise ModelError(f"The embedder {embedder.name} must return one vector of finite numbers for each text.")
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return units


def dot_each(vectors: Floats, vector: Floats) -> Floats:
    # A matrix product wakes BLAS's threads, which on a busy machine costs more than they save.
    products: Floats = np.vecdot(vectors, vector)
    return products


def passage_vectors(embedder: Embedder, texts: Sequence[str]) -> tuple[list[bytes], int]:
    """For each text, the float32 vectors of its chunks, end to end; and the width of one vector."""
    chunked = [_pieces(embedder, text) for text in texts]
    vectors = unit_vectors(embedder, [chunk for pieces in chunked for chunk in pieces])
    bounds = pairwise(accumulate(map(len, chunked), initial=0))
    return [vectors[start:end].tobytes() for start, end in bounds], vectors.shape[1]


def _pieces(embedder: Embedder, text: str) -> list[str]:
    """What is embedded. A long text's last sentence is often its point, so that gets a vector to itself."""
    if len(text) < _LONG:
        return chunks(embedder, text)
    *earlier, last = _SENTENCE_END.split(text.rstrip()[-_LONGEST_SENTENCE:])
    return chunks(embedder, _without_loops(text)) + ([last] if earlier and len(last.split()) > 2 else [])


def _without_loops(text: str) -> str:
    """The text less the runs of words that it has had twice already. They would drown the line that differs."""
    words = text.split()
    shapes = _DIGITS.sub("0", text).split()  # lines of a log differ in their numbers, which words find better
    seen: Counter[tuple[str, ...]] = Counter()
    kept = [True] * len(words)
    for start, run in enumerate(zip(*(shapes[step:] for step in range(_RUN)), strict=False)):
        seen[run] += 1
        if seen[run] > 2:
            kept[start : start + _RUN] = [False] * _RUN
    return text if all(kept) else " ".join(compress(words, kept))


def chunks(embedder: Embedder, text: str) -> list[str]:
    """The text in overlapping pieces of equal size. The last one is as full as the first."""
    window = min(embedder.room, _CHUNK) if isinstance(embedder, LocalModel) else _LIKELY_WINDOW
    if len(text.encode()) < window:  # no token is shorter than a byte
        return [text]
    if isinstance(embedder, LocalModel):
        starts = embedder.token_starts(text)
    else:
        starts = [token.start() for token in _LIKELY_TOKEN.finditer(text)]
    if len(starts) <= window:
        return [text]
    overlap = int(window * _OVERLAP)
    count = -(-(len(starts) - overlap) // (window - overlap))
    cuts = [(len(starts) - overlap) * number // count for number in range(count + 1)]
    starts.append(len(text))
    return [text[starts[first] : starts[last + overlap]] for first, last in pairwise(cuts)]
