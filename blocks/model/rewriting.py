"""Matches a block's new texts to its entries: which stay, which are new, and which are edits of which."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from datetime import tzinfo
from typing import NamedTuple

from memshelf.archival.storage.record import StoredRecord, random_id
from memshelf.base import limits
from memshelf.base.clock import latest_expiry
from memshelf.language.dates.leading import leading_date
from memshelf.language.markdown import is_heading
from memshelf.language.terms import terms

_ALIKE = 0.5  # the share of the shorter text's terms that the other must have
_COMMON = 20  # old entries; a term that more of them have tells none apart


class Rewritten(NamedTuple):
    entries: tuple[StoredRecord, ...]
    created: list[StoredRecord]
    replaced: list[tuple[StoredRecord, str | None]]  # each edited entry, with the id of its next version if it has one


def rewrite(
    old: Sequence[StoredRecord],
    texts: Sequence[str],
    template: StoredRecord,
    zone: tzinfo,
    *,
    is_edit: bool,
    unrelated: Collection[str] = (),
) -> Rewritten:
    """Entries that were in `old` stay as they are, and new ones are made from the template.

    In an edit, a new entry takes over the attributes of the old ones that it replaces, unless it is `unrelated`.
    """
    # Only an edit is known to be local. Else a pinned entry is matched before its unpinned twin, wherever they stand.
    head, tail, most = 0, 0, min(len(old), len(texts)) if is_edit else 0
    while head < most and old[head].text == texts[head]:
        head += 1
    while head + tail < most and old[-1 - tail].text == texts[-1 - tail]:
        tail += 1
    changed, texts = old[head : len(old) - tail], texts[head : len(texts) - tail]

    unclaimed: defaultdict[str, deque[StoredRecord]] = defaultdict(deque)
    for entry in sorted(changed, key=lambda entry: not entry.pinned):
        unclaimed[entry.text.rstrip()].append(entry)
    middle, new, section_at = [], [], template.at
    for place, text in enumerate(texts):
        if same := unclaimed.get(text.rstrip()):
            middle.append(same.popleft()._replace(text=text))
            continue
        date = leading_date(text, zone, template.at)
        if is_heading(text):  # lines written together with a dated heading are as old as it
            section_at = template.at if date is None else date
        at, is_pinned = section_at if date is None else date, template.pinned and bool(text.strip())
        middle.append(template._replace(id=random_id(), text=text, at=at, pinned=is_pinned))
        new.append(place)

    kept = {entry.id for entry in middle}
    dropped = [entry for entry in changed if is_edit and entry.id not in kept and not entry.pointer]
    edits = [place for place in new if texts[place].strip() and texts[place].rstrip() not in unrelated]
    replaced: list[tuple[StoredRecord, str | None]] = []
    if dropped and edits:
        sources, successors = _lineage([entry.text for entry in dropped], [texts[place] for place in edits])
        for place, indexes in zip(edits, sources, strict=True):
            middle[place] = _inheriting(middle[place], [dropped[index] for index in indexes])
        replaced = [
            (entry, middle[edits[successors[i]]].id if i in successors else None) for i, entry in enumerate(dropped)
        ]
    return Rewritten((*old[:head], *middle, *old[len(old) - tail :]), [middle[place] for place in new], replaced)


def _lineage(old: Sequence[str], new: Sequence[str]) -> tuple[list[list[int]], dict[int, int]]:
    """For each new text the old ones that it comes from, and for each old one the new one that stands for it."""
    if len(old) == len(new) == 1:
        return [[0]], {0: 0}
    alike = _alike_pairs(old, new)
    successors: dict[int, int] = {}
    sources: defaultdict[int, list[int]] = defaultdict(list)
    for old_index, new_index in alike:
        if old_index not in successors or new_index not in sources:
            successors.setdefault(old_index, new_index)
            sources[new_index].append(old_index)
    # What shares no words is paired in order. An old line that is left over has no next version.
    unmatched = [index for index in range(len(new)) if index not in sources]
    dropped = [index for index in range(len(old)) if index not in successors]
    for old_index, new_index in zip(dropped, unmatched, strict=False):
        successors[old_index], sources[new_index] = new_index, [old_index]
    if unmatched:  # it may have been merged in, so that one must not leave sooner than it would have
        sources[unmatched[-1]] += dropped[len(unmatched) :]
    return [sources[index] for index in range(len(new))], successors


def _alike_pairs(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The indexes of old and new texts that share many words, the most alike first."""
    old_words = [_words(text) for text in old]
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for index, words in enumerate(old_words):
        for word in words:
            holders[word].append(index)
    scored = []
    for new_index, words in enumerate(map(_words, new)):
        for old_index, count in Counter(
            i for word in words if len(holders[word]) <= _COMMON for i in holders[word]
        ).items():
            if (share := count / min(len(words), len(old_words[old_index]))) >= _ALIKE:
                scored.append((-share, -count, old_index, new_index))
    return [(old_index, new_index) for _, _, old_index, new_index in sorted(scored)]


def _words(text: str) -> set[str]:
    return {term for term in terms(text) if term[0].isalnum()}


def _inheriting(entry: StoredRecord, sources: Sequence[StoredRecord]) -> StoredRecord:
    """Where several entries merge, none leaves sooner for that."""
    if not sources:
        return entry
    most_used = max(sources, key=lambda source: source.uses)
    return entry._replace(
        tags=tuple(dict.fromkeys(tag for source in sources for tag in source.tags))[: limits.TAGS],
        heads=any(source.heads for source in sources) and is_heading(entry.text),
        metadata=sources[0].metadata,
        importance=max(sources, key=lambda source: source.weight).importance,
        expires=latest_expiry(*(source.expires for source in sources)),
        pinned=any(source.pinned for source in sources),
        seeded=any(source.seeded for source in sources),
        uses=most_used.uses,
        recalled=most_used.recalled,
    )
