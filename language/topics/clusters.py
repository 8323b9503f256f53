"""Group short lines by meaning.

Embeddings of short lines are noisy: "Is vegetarian" and "Loves Thai curries" are barely alike. So two lines also count
as alike when they lean to the same everyday subject. Lines on any other subject are grouped by embedding alone.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memshelf.language.terms import STOP_WORDS, words_of
from memshelf.language.topics.subjects import SUBJECTS, subjects_in

Array = NDArray[Any]

# Chosen on tests/language/topic_samples.yaml with all-MiniLM-L6-v2.
_SUBJECT_WEIGHT = 0.25  # what a shared subject adds to the cosine of two lines
_CUE_BONUS = 0.08  # what a cue in the line adds to its cosine with that subject
_NO_SUBJECT = 0.25  # the cosine that a subject must pass to be likelier than none
_TEMPERATURE = 0.04
_ALIKE = 0.24  # groups join while their lines are this alike on average
_DISTINCT = 0.45  # topics are real if the likeness across them is under this share of the likeness within
_CLOSE = 0.5  # likeness within a topic counts up to here; more is only repeated wording
_NAMED = 0.3  # how far a group must lean to a subject to take its name

_MOST_CLUSTERED = 300  # further lines join the nearest group
_MOST_NAMES = 120


def cluster(
    lines: Sequence[str], known: dict[str, list[int]], embed: Callable[[Sequence[str]], Array | None]
) -> dict[str, list[int]] | None:
    """The lines' indexes by topic name, or None with no model. `known` groups may grow, but stay whole and apart."""
    cues = [cue for subject in SUBJECTS.values() for cue in subject.cues]
    words = [[word for word in words_of(line) if 2 < len(word) < 20 and word not in STOP_WORDS] for line in lines]
    names = [word for word, _ in Counter(word for line in words for word in line).most_common(_MOST_NAMES)]
    embedded = embed([*lines, *names, *cues])
    if embedded is None:
        return None
    vectors, name_vectors, cue_vectors = np.split(embedded, [len(lines), len(lines) + len(names)])
    centre = cue_vectors.mean(axis=0)  # what all texts have in common says nothing about a topic
    vectors = _unit(vectors - centre / 2)
    leanings = _leanings(lines, vectors, _unit(cue_vectors - centre))
    features = np.hstack([vectors, np.sqrt(_SUBJECT_WEIGHT * leanings)])

    groups = _groups(features, list(known.values()))
    # Subjects count for less here, or a block on one thing would fall apart along the subjects that it touches.
    if len(known) < 2 and not _are_distinct(np.hstack([vectors, np.sqrt(_SUBJECT_WEIGHT / 2 * leanings)]), groups):
        groups, known = [list(range(len(lines)))], {}

    topics: dict[str, list[int]] = {}
    for position, members in enumerate(groups):
        leaning = leanings[members].mean(axis=0)
        if position < len(known):
            name = list(known)[position]
        elif leaning.max() >= _NAMED:
            name = list(SUBJECTS)[leaning.argmax()]
        else:
            used = {word for member in members for word in words[member]}
            closeness = _unit(name_vectors - centre) @ vectors[members].mean(axis=0)
            name = next((names[index] for index in np.argsort(-closeness) if names[index] in used), "general")
        topics.setdefault(name, []).extend(members)
    return topics


def _unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled


def _leanings(lines: Sequence[str], vectors: Array, cue_vectors: Array) -> Array:
    """For each line, how likely each subject is. What a row lacks of 1 is the chance that none fits."""
    ends = np.cumsum([len(subject.cues) for subject in SUBJECTS.values()])
    subjects = _unit(np.array([part.mean(axis=0) for part in np.split(cue_vectors, ends[:-1])]))
    cued = np.array([[name in found for name in SUBJECTS] for found in map(subjects_in, lines)])
    odds = np.exp((vectors @ subjects.T + _CUE_BONUS * cued - _NO_SUBJECT) / _TEMPERATURE)
    leanings: Array = odds / (1 + odds.sum(axis=1, keepdims=True))
    return leanings


def _groups(features: Array, known: list[list[int]]) -> list[list[int]]:
    """Groups that hold every line once. The `known` ones come first."""
    count = len(features)
    free = sorted(set(range(count)).difference(*known))
    # Picked at random, since an even stride can fall in step with interleaved topics.
    sample = np.sort(np.random.default_rng(0).permutation(free)[:_MOST_CLUSTERED])
    # People often write a topic's lines together. Being neighbours counts as much as it does in this block.
    neighbours = (features[1:] * features[:-1]).sum(axis=1).mean()
    pull = max(0.0, neighbours - _pair_sum(features) / (count * (count - 1)))

    groups = _join(features, known + [[int(line)] for line in sample], len(known), pull)
    fewest = max(2, len(sample) // 20)
    groups = groups[: len(known)] + [group for group in groups[len(known) :] if len(group) >= fewest]
    if len(groups) < 2:
        return [list(range(count))]
    for _ in range(3):  # joining is greedy, so let each line move to the group that suits it best
        inside = _membership(groups, count)
        likeness = features @ (features.T @ inside) + pull * _beside(inside)
        likeness -= inside * (features**2).sum(axis=1, keepdims=True)
        best = (likeness / np.maximum(1, inside.sum(axis=0) - inside)).argmax(axis=1)
        for position, members in enumerate(known):
            best[members] = position
        groups = [np.flatnonzero(best == position).tolist() for position in np.unique(best)]
    return groups


def _join(features: Array, groups: list[list[int]], apart: int, pull: float) -> list[list[int]]:
    """Average-linkage clustering, in which the first `apart` groups never join each other."""
    shares = _membership(groups, len(features))
    shares /= shares.sum(axis=0)
    means = shares.T @ features
    likeness = means @ means.T + pull * shares.T @ _beside(shares)
    likeness[:apart, :apart] = -np.inf
    np.fill_diagonal(likeness, -np.inf)
    while likeness.max() >= _ALIKE:
        kept, joined = sorted(divmod(int(likeness.argmax()), len(groups)))
        sizes = [len(groups[kept]), len(groups[joined])]
        likeness[kept] = likeness[:, kept] = np.average(likeness[[kept, joined]], axis=0, weights=sizes)
        likeness[joined] = likeness[:, joined] = -np.inf
        groups[kept], groups[joined] = groups[kept] + groups[joined], []
    return groups


def _membership(groups: list[list[int]], count: int) -> Array:
    inside = np.zeros((count, len(groups)))
    for position, members in enumerate(groups):
        inside[members, position] = 1
    return inside


def _beside(rows: Array) -> Array:
    """Each row replaced by the sum of the rows before and after it."""
    padded = np.pad(rows, ((1, 1), (0, 0)))
    sums: Array = padded[2:] + padded[:-2]
    return sums


def _pair_sum(vectors: Array) -> float:
    """The sum of the dot products of all ordered pairs, in linear time."""
    return float((vectors.sum(axis=0) ** 2).sum() - (vectors**2).sum())


def _are_distinct(vectors: Array, groups: list[list[int]]) -> bool:
    """Clustering finds groups in anything. These are topics only if they have little to do with each other."""
    pairs_within = sum(len(group) * (len(group) - 1) for group in groups)
    pairs_across = len(vectors) * (len(vectors) - 1) - pairs_within
    if not pairs_within or not pairs_across:
        return False
    within = sum(_pair_sum(vectors[group]) for group in groups)
    return (_pair_sum(vectors) - within) / pairs_across < _DISTINCT * min(_CLOSE, within / pairs_within)
