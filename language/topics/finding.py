"""Find the topics in a block's entries: by headings, else by `Key:` prefixes, else by meaning."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from memshelf.language.dates.leading import leading_date
from memshelf.language.dates.names import WEEKDAYS
from memshelf.language.dates.written import DAY_AND_MONTH, YEAR
from memshelf.language.markdown import BULLET, headings_of, is_heading
from memshelf.language.terms import STOP_WORDS, stems_of, words_of
from memshelf.language.topics.subjects import SUBJECTS, subject_called, subjects_in

if TYPE_CHECKING:
    from numpy.typing import NDArray

Embed = Callable[[Sequence[str]], "NDArray[Any] | None"]
Groups = dict[str, list[int]]  # entries' indexes by topic name

_OPENING = 300  # characters of an entry that show its topic
_FEWEST_TO_CLUSTER = 6
_KEY = re.compile(r"\**([^\W\d_][\w &/'-]{0,30}?)\**(?::\**\s|：)|\[([^\W\d_][\w &/-]{1,30})\]:? ")
_STARTS_WITH_NUMERIC_TIME = re.compile(rf"\W{{0,4}}(?:\d\d?:\d\d|{DAY_AND_MONTH}{YEAR})")
_PAST_TENSE = re.compile(
    r"(?:\w{2,}[^\We]ed|ran|sent|read|wrote|made|met|found|took|got|set|built|paid) (?![\w ]{0,20}:)", re.IGNORECASE
)
_TOPIC_PATTERNS = {
    "preferences": re.compile(r"(?i)^.{0,40}\b(?:prefers|(?:dis)?likes|hates|wants|doesn't like|would rather)\b"),
    "contact": re.compile(r"\w@[\w-]+\.\w|(?i:phone|mobile|cell|line|call)\b\D{0,12}\d[\d ()-]{6,}"),
}
_PRONOUN = re.compile(r"\b(?:s?he|her|his|him|they|their|them)\b ?", re.IGNORECASE)
# These say what kind of line it is or who spoke, and not what it is about.
_NOT_A_TOPIC = re.compile(
    r"(?:note|fact|info|update|reminder|important|fyi|item|entry|step|turn|day|week|session|message|debug|warn|warning"
    r"|error|user|human|assistant|agent|ai|system|tool|customer|q|a|question|answer|thought|action|observation"
    rf"|{'|'.join(WEEKDAYS)}|today|yesterday)(?: #?\d+)?",
    re.IGNORECASE,
)


class Topic(NamedTuple):
    name: str
    description: str
    members: list[int]


def find_topics(texts: Sequence[str], embed: Embed | None = None, most: int = 5) -> list[Topic]:
    """At most `most` topics that hold every entry once. The main one is first, and takes whatever fits no other."""
    if not texts:
        return []
    groups = _by_heading(texts) or _by_line(texts, embed) or {"general": list(range(len(texts)))}
    size = {name: sum(len(texts[index]) for index in members) for name, members in groups.items()}
    # A block was made for the topic that it starts with, unless another has far outgrown it.
    largest = max(size.values())
    main = min((name for name in groups if 2 * size[name] >= largest), key=lambda name: min(groups[name]))
    others = sorted((name for name in groups if name != main and len(groups[name]) > 1), key=lambda name: -size[name])
    pieces = sorted(others[: max(0, most - 1)], key=lambda name: min(groups[name]))
    groups[main] = list(set(range(len(texts))).difference(*(groups[name] for name in pieces)))
    return [Topic(name, _description(name), sorted(groups[name])) for name in [main, *pieces]]


def _description(name: str) -> str:
    return SUBJECTS[name].description if name in SUBJECTS else f"Notes on {name.replace('_', ' ')}."


def _name(title: str) -> str:
    words = re.findall(r"[^\W_]+", title.casefold())
    telling = [word for word in words[:-1] if word not in STOP_WORDS and not word.isdigit()] + words[-1:]
    # The last word is what tells "Project Apollo phase 1" from "Project Apollo phase 2".
    return "_".join(word[:16] for word in telling[:1] + telling[1:][-1:]) or "general"


def _is_dated(text: str) -> bool:
    """Whether it starts with a date or a time. An ambiguous date counts too, since its value is not needed."""
    return leading_date(text, UTC, 0) is not None or bool(_STARTS_WITH_NUMERIC_TIME.match(text))


def _by_heading(texts: Sequence[str]) -> Groups | None:
    """Sections, at the outermost level that has several. A lone title is looked through."""
    governing = headings_of(texts)
    paths: list[tuple[int, ...]] = []
    for index, above in enumerate(governing):
        paths.append((() if above is None else paths[above]) + ((index,) if is_heading(texts[index]) else ()))
    for depth in range(max(map(len, paths))):
        names = {heading: _name(texts[heading]) for heading in {path[depth] for path in paths if len(path) > depth}}
        if 2 * sum(_is_dated(texts[heading]) for heading in names) > len(names):
            return {"general": list(range(len(texts)))}  # a diary is rotated, not split
        groups: Groups = {}
        for index, path in enumerate(paths):
            if len(path) > depth or not is_heading(texts[index]):
                groups.setdefault(names[path[depth]] if len(path) > depth else "general", []).append(index)
        groups = {name: members for name, members in groups.items() if len(members) > 1}
        if len(groups) > 1:
            return groups
    return None


def _by_line(texts: Sequence[str], embed: Embed | None) -> Groups | None:
    indexes = [index for index, text in enumerate(texts) if text.strip() and not is_heading(text)]
    lines = [_opening(texts[index]) for index in indexes]
    keys = [(found[1] or found[2]).strip().casefold() if (found := _KEY.match(line)) else "" for line in lines]
    if _is_dialogue(keys) or sum(map(_is_event, lines)) >= 0.8 * len(lines):
        return None
    groups = _by_key(keys)
    keyed = sum(map(len, groups.values()))
    clusters = None
    if embed and keyed < len(lines) >= _FEWEST_TO_CLUSTER and (telling := _without_shared_words(lines)):
        from memshelf.language.topics.clusters import cluster

        clusters = cluster(telling, _with_matching_lines(groups, lines), embed)
    if clusters is None and keyed < 0.6 * len(lines):
        return None
    return {name: [indexes[line] for line in members] for name, members in (clusters or groups).items()}


def _with_matching_lines(groups: Groups, lines: list[str]) -> Groups:
    """By meaning, "She prefers email" is a contact detail. A line's form tells them apart, unless most have it."""
    for name, pattern in _TOPIC_PATTERNS.items():
        taken = {line for members in groups.values() for line in members}
        matching = [line for line, text in enumerate(lines) if line not in taken and pattern.search(text)]
        if 1 < len(matching) < len(lines) / 2:
            groups = groups | {name: groups.get(name, []) + matching}
    return groups


def _opening(text: str) -> str:
    bullet = BULLET.match(text)
    return text[bullet.end() if bullet else 0 :][:_OPENING].strip()


def _is_event(line: str) -> bool:
    """Whether a line reads like one from a log: it starts with a time, or with what was done."""
    return _is_dated(line) or bool(_PAST_TENSE.match(line))


def _is_dialogue(keys: list[str]) -> bool:
    """Whether two speakers take turns."""
    speakers = set(keys)
    if len(speakers) != 2 or "" in speakers or any(map(subjects_in, speakers)):
        return False
    return sum(one != other for one, other in pairwise(keys)) >= 0.8 * (len(keys) - 1)


def _by_key(keys: list[str]) -> Groups:
    """Lines that share a key, or whose keys are of one subject, as `Email:` and `Phone:` are."""
    names = {}
    for key, count in Counter(keys).items():
        if key and not _NOT_A_TOPIC.fullmatch(key):
            # A key that repeats is a topic in its own right: "Team Red" is not "Team Blue".
            hinted = subjects_in(key) if count == 1 else set()
            names[key] = subject_called(key) or (hinted.pop() if len(hinted) == 1 else _name(key))
    groups: Groups = {}
    for line, key in enumerate(keys):
        if key in names:
            groups.setdefault(names[key], []).append(line)
    return {name: members for name, members in groups.items() if len(members) > max(1, len(keys) // 50)}


def _without_shared_words(lines: list[str]) -> list[str] | None:
    """The lines without words such as "the customer" and "she", which make them look alike. None if little is left."""
    counts = Counter(word for line in lines for word in set(words_of(line)))
    shared = {word for word, count in counts.items() if count >= max(4, len(lines) / 3) and not subject_called(word)}
    telling = [
        re.sub(r"(\w+)(?:['’]s)?", lambda found: "" if found[1].casefold() in shared else found[0], line).strip()
        for line in lines
    ]
    if len(stems_of(" ".join(telling))) <= len(stems_of(" ".join(lines))) / 2:
        return None  # a log, written to one pattern
    return [_PRONOUN.sub("", short) or line for short, line in zip(telling, lines, strict=True)]
