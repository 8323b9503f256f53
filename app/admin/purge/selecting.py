"""Works out which texts a purge erases: those that it names, their earlier versions, and their copies in blocks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from math import inf, nextafter
from typing import Any

from pydantic_core import from_json

from memshelf.admin.purge.copies import Copies
from memshelf.admin.purge.target import Target
from memshelf.archival.storage.headings import Heading, with_headings
from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import Key, StoredRecord
from memshelf.archival.storage.record_queries import passage_pages, unarchived
from memshelf.base.errors import InputError, NotFoundError
from memshelf.base.store.database import Store
from memshelf.base.store.statements import batches
from memshelf.base.text import excerpt
from memshelf.blocks.engine.erasure import BlockHistory
from memshelf.blocks.model.view import View
from memshelf.language.entries import split_entries
from memshelf.language.markdown import is_heading
from memshelf.language.phrases import Fragments, Phrases, Spanning

_BETWEEN_WORDS = re.compile(r"[-_./]")  # of a label
_POINTER = re.compile(r"\[archived ([^\s:\]]+)")


class Selection:
    """Call `read_archives` and then `read_blocks`. Its public attributes then say what goes."""

    def __init__(self, target: Target, view: View) -> None:
        self._target, self._view, self._access = target, view, view.access
        self.words = Phrases(*filter(None, [target.text]))
        self.texts: dict[Key, str] = {}  # of all that is erased; only the start, unless it was named
        self.reworded: dict[str, str] = {}  # what is left of task states, by their text
        self.reworded_keys: set[Key] = set()
        self.headings: dict[Key, Sequence[Heading]] = {}  # of the records that have any
        self.read_only: set[Key] = set()  # what matches, and is not this agent's to erase
        self._named: dict[Key, StoredRecord] = {}  # by id or by tag, and their earlier versions
        self._copies: defaultdict[str, Copies] = defaultdict(Copies)  # by the owner of the originals
        self._replaced: defaultdict[str, list[StoredRecord]] = defaultdict(list)  # by the id of their next version
        self._erased = Copies()

    def read_archives(self, store: Store, lance: LanceArchive) -> None:
        """This may read all the agent's text, so it runs before the transaction and holds up no writer."""
        target, ids = self._target, set(self._target.ids)
        said: list[StoredRecord] = []
        for owner in self._access.readable:
            self._look_at(unarchived(store.read, owner), ids)
            for page in passage_pages(store.read, owner):
                self._look_at(page, ids)
                for record in _with_own_text(lance, page) if target.text else ():
                    if record.key in self.texts or self.words.found_in(record.text):
                        self._choose(record.key, excerpt(record.text))
                if target.conversation is not None and owner == self._access.own:
                    said += [record for record in page if record.conversation == target.conversation]

        self._named |= {record.key: record for record in self._earlier_versions(self._named)}
        for record in (each for page in batches(self._named.values()) for each in _with_own_text(lance, page)):
            self._choose_named(record.key, record.text)
        for record in (each for page in batches(said) for each in _with_own_text(lance, page)):
            self._choose(record.key, excerpt(record.text))
            # An agent saves what a user says. What it says itself at the moment of a write, it has read there.
            self._copies[record.owner].learn(
                record.text, record.at if record.role == "user" else nextafter(record.at, inf)
            )

    def read_blocks(self, histories: Sequence[BlockHistory], *, is_retry: bool) -> None:
        first_seen: dict[tuple[Key, str], float] = {}
        for entry, at in (each for history in histories for each in history.entries()):
            headings = self.headings.get(entry.key, ())
            seen = entry.key, with_headings(entry.text, headings)
            first_seen[seen] = min(at, first_seen.get(seen, inf))
        ids = set(self._target.ids)
        if (unknown := ids - {id for _, id in [*self._named, *(key for key, _ in first_seen)]}) and not is_retry:
            raise NotFoundError(f"Agent {self._view.agent!r} has no passage or entry with the id {min(unknown)!r}.")
        for key, text in first_seen:
            if key[1] in ids or key in self._named:
                self._choose_named(key, text)
        self._refuse_if_defined(histories)
        namesakes = set() if self._target.text else self._namesakes(histories)
        self._choose_spanning(histories)

        defined = {text.rstrip() for text in self._defined_texts()}
        states = {entry.key for each in histories if each.block.settings.kind == "state" for entry, _ in each.entries()}
        others = {
            pair: at for pair, at in first_seen.items() if pair[1].rstrip() not in defined and pair[0] not in namesakes
        }
        for _ in range(2):  # the second time finds pointers to what the first has chosen
            gone = {id for _, id in self.texts}
            for (key, text), written in others.items():
                if key in states and key not in self.texts and (left := self._without_copies(text, gone)):
                    if left != text:
                        self.reworded[text] = left
                        self.reworded_keys.add(key)
                elif key not in self.texts and self._must_go(key[0], text, written, gone):
                    self._choose_entry(key, text)

        earlier = {record.key for record in self._earlier_versions(self.texts)}
        for key, text in [*((key, "") for key in earlier), *first_seen]:
            if key in earlier:
                self._choose_entry(key, text)

        for owner, id in sorted(self.read_only):
            if (id in ids and id not in gone) or not self.texts:
                self._access.check_write(owner)

    def new_labels(self, histories: Sequence[BlockHistory]) -> dict[str, str]:
        """For the agent's blocks that are named with erased words. A split names each piece after its heading."""
        blocks = [history.block for history in histories if history.block.owner == self._access.own]
        headings = [text.casefold() for text in self.texts.values() if is_heading(text)]
        taken = {block.label.casefold() for block in blocks} | {
            label.casefold() for label in self._view.definitions.blocks
        }
        unused = (label for number in count(1) if (label := f"block_{number}") not in taken)
        labels = {}
        for block in blocks:
            name = _BETWEEN_WORDS.sub(" ", block.label.removeprefix(block.split_from or ""))
            is_named_so = self.words.found_within([block.label, name]) or (
                block.split_from and any(all(word in each for word in name.split()) for each in headings)
            )
            if is_named_so and block.label not in self._view.definitions.blocks:
                labels[block.label] = next(unused)
        return labels

    def is_copy(self, text: str) -> bool:
        """Whether a text in a conversation, such as an argument of a memory tool, has erased text or a part of it."""
        return self.words.found_in(text) or self._erased.has_line_of(text) or self._fragments.has(text)

    @cached_property
    def _fragments(self) -> Fragments:
        return Fragments([self.texts[key] for key in self._named if key in self.texts])

    def _look_at(self, page: Iterable[StoredRecord], ids: set[str]) -> None:
        for record in page:
            if record.headings:
                self.headings[record.key] = record.headings
            if record.superseded_by:
                self._replaced[record.superseded_by].append(record)
            if record.id in ids or self._target.tag in record.tags:
                self._named[record.key] = record
            elif self._target.text and self.words.found_within(_attributes(record)):
                self._choose(record.key, "")

    def _earlier_versions(self, keys: Iterable[Key]) -> list[StoredRecord]:
        """Each is given only once."""
        found = [record for _, id in keys for record in self._replaced.pop(id, [])]
        for record in found:
            found += self._replaced.pop(record.id, [])
        return found

    def _namesakes(self, histories: Sequence[BlockHistory]) -> set[Key]:
        """Entries with a named text's words, but under other headings. They say something of another matter."""
        contexts = {key: tuple(each.text for each in headings) for key, headings in self.headings.items()}
        texts = dict(self.texts)
        for block in (history.block for history in histories):
            for index, entry in enumerate(block.entries):
                texts.setdefault(entry.key, entry.text)
                if above := block.headings_over(index):
                    contexts.setdefault(entry.key, tuple(block.entries[each].text.strip() for each in above))
        for entry, _ in (each for history in histories for each in history.entries()):
            texts.setdefault(entry.key, entry.text)
        named: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
        for key, text in self.texts.items():
            named[text.strip()].add(contexts.get(key, ()))
        return {
            key
            for key, context in contexts.items()
            if (theirs := named.get(texts.get(key, "").strip())) and theirs.isdisjoint([(), context])
        }

    def _choose(self, key: Key, text: str) -> bool:
        """An owner that the agent no longer has is not touched, but what the agent recalled from it goes."""
        if key[0] in self._access.read_only:
            self.read_only.add(key)
            return False
        self.texts[key] = max(self.texts.get(key, ""), text, key=len)
        return True

    def _choose_named(self, key: Key, text: str) -> None:
        if self._choose_entry(key, text):
            self._copies[key[0]].learn(text)

    def _choose_entry(self, key: Key, text: str) -> bool:
        if is_chosen := self._choose(key, text):
            self._erased.learn(text)
        return is_chosen

    def _choose_spanning(self, histories: Sequence[BlockHistory]) -> None:
        spanning = Spanning(self._target.text or "")
        for history in histories:
            if any(spanning.may_start_in(entry.text) for entry, _ in history.entries()):
                for entries in history.versions():
                    for index in spanning.indexes([entry.text for entry in entries]):
                        if entries[index].key not in self.texts:
                            self._choose_entry(entries[index].key, entries[index].text)

    def _must_go(self, owner: str, text: str, written: float, gone: set[str]) -> bool:
        """Shared text is never taken for a copy of private text: it is another owner's."""
        originals = self._copies.values() if owner == self._access.own else [self._copies[owner]]
        return (
            self.words.found_in(text)
            or any(copies.has(text, written) for copies in originals)
            or not gone.isdisjoint(_POINTER.findall(text))
        )

    def _without_copies(self, state: str, gone: set[str]) -> str | None:
        """Task state loses only the values that hold the text. None if this is no task state."""

        def emptied(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: emptied(each) for key, each in value.items() if not self.words.found_in(key)}
            if isinstance(value, list):
                return [left for each in value if (left := emptied(each)) is not None or each is None]
            return None if value is not None and self._must_go(self._access.own, str(value), inf, gone) else value

        try:
            fields = from_json(state)  # it limits the depth
        except ValueError:  # the block held text before it held state
            return None
        if not isinstance(fields, dict):
            return None
        return state if (kept := emptied(fields)) == fields else json.dumps(kept, ensure_ascii=False)

    def _defined_texts(self) -> Iterator[str]:
        for block in self._view.definitions.blocks.values():
            for text in block.value, *block.pinned:
                yield from split_entries(text)

    def _refuse_if_defined(self, histories: Sequence[BlockHistory]) -> None:
        named = {
            entry.text.rstrip()
            for each in histories
            for entry in each.block.entries
            if entry.seeded and entry.key in self.texts
        }
        for label, block in self._view.definitions.blocks.items():
            texts = [block.value, *block.pinned]
            is_named = not named.isdisjoint(part.rstrip() for text in texts for part in split_entries(text))
            if is_named or self.words.found_within([block.description, *texts]):
                raise InputError(
                    f"The definition of the block {label} holds that text, and memshelf never rewrites definitions. "
                    "Take it out of them, run `memshelf maintain`, and purge again."
                )


def _attributes(record: StoredRecord) -> list[object]:
    return [record.author, record.file, record.tags, json.loads(record.metadata)]


def _with_own_text(lance: LanceArchive, page: Sequence[StoredRecord]) -> list[StoredRecord]:
    """With their archived text, less their headings, which are records of their own. Text that is lost is empty."""
    moved = lance.find([record for record in page if record.archived and not record.text], vectors=False)
    texts = (moved[record.key].text if record.key in moved else record.text for record in page)
    return [
        record._replace(text=with_headings(text, record.headings)) for record, text in zip(page, texts, strict=True)
    ]
