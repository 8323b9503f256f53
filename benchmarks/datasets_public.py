"""Readers for two public data sets. Neither is part of this project: pass the path of your own copy.

LoCoMo: Maharana et al., 2024, https://github.com/snap-research/locomo
BEAM: Tavakoli et al., 2025, https://github.com/mohammadtavakoli78/BEAM
"""

import json
import random
import re
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path


@dataclass
class Question:
    text: str
    evidence: list[set[int]]  # for each piece of evidence, the indexes of the passages that hold it

    def recall(self, found: list[int]) -> float:
        return sum(not holders.isdisjoint(found) for holders in self.evidence) / len(self.evidence)


@dataclass
class Corpus:
    """One archive's passages, as items for `insert_many`, and the questions to ask of it."""

    passages: list[dict]
    questions: list[Question]


def locomo_turns(path: Path) -> list[Corpus]:
    """A passage for each turn, with its session's time and its speaker."""
    corpora = []
    for sample in _locomo(path):
        passages, holders = [], {}
        for name, at in _sessions(sample):
            for turn in sample[name]:
                image = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
                holders[turn["dia_id"]] = {len(passages)}
                passages.append(
                    {"text": f"{turn['speaker']}: {turn['text']}{image}", "at": at, "author": turn["speaker"]}
                )
        corpora.append(Corpus(passages, _locomo_questions(sample, holders)))
    return corpora


def locomo_facts(path: Path, *, dated: bool = False) -> list[Corpus]:
    """The observations, shuffled, as independent facts: text alone, or `dated` with their time and speaker."""
    corpora = []
    for sample in _locomo(path):
        facts = [
            ({"text": text} | ({"at": at, "author": speaker} if dated else {}), _turn_ids(source))
            for name, at in _sessions(sample)
            for speaker, observations in sample.get(f"{name}_observation", {}).items()
            for text, source in observations
        ]
        random.Random(0).shuffle(facts)
        holders = {}
        for index, (_, turn_ids) in enumerate(facts):
            for turn_id in turn_ids:
                holders.setdefault(turn_id, set()).add(index)
        turns = {turn["dia_id"]: set() for name, _ in _sessions(sample) for turn in sample[name]}
        # Evidence that no observation cites counts as missed.
        corpora.append(Corpus([passage for passage, _ in facts], _locomo_questions(sample, turns | holders)))
    return corpora


def beam_messages(folder: Path) -> list[Corpus]:
    """A passage for each message, with its role as the author. The folder holds one folder for each chat."""
    corpora = []
    for chat in sorted(folder.rglob("chat.json")):
        messages = [message for batch in json.loads(chat.read_bytes()) for turn in batch["turns"] for message in turn]
        indexes = {message["id"]: index for index, message in enumerate(messages)}
        passages = [{"text": re.sub(r"\s*->->.*$", "", each["content"]), "author": each["role"]} for each in messages]
        questions = []
        for group in json.loads(next(chat.parent.rglob("probing_questions.json")).read_bytes()).values():
            for item in group:
                ids = {int(number) for number in re.findall(r"(?<!\w)\d+", json.dumps(item.get("source_chat_ids")))}
                if evidence := [{indexes[each]} for each in sorted(ids) if each in indexes]:
                    questions.append(Question(item["question"], evidence))
        corpora.append(Corpus(passages, questions))
    return corpora


def _locomo(path: Path) -> list[dict]:
    """The conversations, from locomo10.json, or from a zip or a folder that has a file for each."""
    if path.is_dir():
        files = [file.read_bytes() for file in sorted(path.rglob("*.json"))]
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in sorted(archive.namelist()) if name.endswith(".json") and "/._" not in name]
            files = [archive.read(name) for name in names]
    else:
        files = [path.read_bytes()]
    samples = [each for data in map(json.loads, files) for each in (data if isinstance(data, list) else [data])]
    return [sample | sample.get("conversation", {}) | sample.get("observation", {}) for sample in samples]


def _sessions(sample: dict) -> list[tuple[str, datetime]]:
    names = sorted((name for name in sample if re.fullmatch(r"session_\d+", name)), key=lambda name: int(name[8:]))
    times = (datetime.strptime(sample[f"{name}_date_time"], "%I:%M %p on %d %B, %Y") for name in names)
    return [(name, time.replace(tzinfo=UTC)) for name, time in zip(names, times, strict=True)]


def _turn_ids(source: object) -> list[str]:
    return list(dict.fromkeys(re.findall(r"D\d+:\d+", str(source))))


def _locomo_questions(sample: dict, holders: dict[str, set[int]]) -> list[Question]:
    """Categories 1 to 4. The fifth asks about things that were never said."""
    questions = (
        Question(item["question"], [holders[each] for each in _turn_ids(item["evidence"]) if each in holders])
        for item in sample["qa"]
        if item["category"] != 5
    )
    return [question for question in questions if question.evidence]
