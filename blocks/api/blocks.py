"""`memory.blocks`: the typed way to read and change blocks. The tools are a skin over it."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from memshelf.base import limits
from memshelf.base.errors import InputError, suggest
from memshelf.base.quantities import Duration, Importance
from memshelf.base.text import check_name, check_text
from memshelf.blocks.api.changes import Change
from memshelf.blocks.api.entries import attribute_fields
from memshelf.blocks.api.outcome import Outcome, describe
from memshelf.blocks.definitions.settings import BlockSettings, Rotation
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.engine.edits import text as text_edits
from memshelf.blocks.engine.edits import whole_blocks
from memshelf.blocks.engine.edits.undo import undo
from memshelf.blocks.engine.storage.history_table import HistoryRow, latest_rows
from memshelf.blocks.model.action import ASKED
from memshelf.blocks.model.block import Block
from memshelf.blocks.model.draft import find_block
from memshelf.blocks.model.record import Record
from memshelf.blocks.monitor.archive import archive
from memshelf.blocks.monitor.rethink import replace_text, rethink
from memshelf.blocks.monitor.room import Room
from memshelf.blocks.monitor.rotate import rotate
from memshelf.blocks.monitor.split import MOST_TOPICS, split

BlockEdit = Callable[[Write, Block], object]


class Blocks(Mapping[str, "BlockHandle"]):
    """The open and parked blocks, by label, in the order of the prompt."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def __getitem__(self, label: str) -> "BlockHandle":
        return BlockHandle(self._core, find_block(self._core.read().blocks, label).label)

    def __iter__(self) -> Iterator[str]:
        return (block.label for block in self._core.read().live())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Blocks({list(self)})"

    def create(self, label: str, description: str = "", value: str = "", *, limit: int | None = None) -> Outcome:
        label = check_name(label, "The label").strip()
        settings = BlockSettings.checked(description=description, value=value, limit=limit)
        draft = self._core.change("create", lambda write: whole_blocks.create(write.draft, label, settings))
        return describe(draft, "Created.")

    def undo(self, label: str, revision: int | None = None) -> Outcome:
        """As `BlockHandle.undo`, and also for a block that was deleted."""
        return BlockHandle(self._core, label).undo(revision)

    def history(self, label: str | None = None, limit: int | None = 50) -> list[Change]:
        """The latest changes to one block or to all, newest first."""
        snapshot = self._core.read()
        block = None if label is None else find_block(snapshot.blocks, label, deleted=True)
        owners, which = ([block.owner], {"label": block.label}) if block else (list(snapshot.view.owners), {})
        with self._core.store.read() as connection:
            return [Change.of(row) for row in latest_rows(connection, owners, limit, **which)]


class BlockHandle:
    """A block by its label. Each read shows it as it is now; each method is one durable write."""

    def __init__(self, core: Core, label: str) -> None:
        self._core = core
        self.label = label

    def __repr__(self) -> str:
        return f"Block({self.label!r})"

    @property
    def value(self) -> str:
        return self._block.value

    @property
    def limit(self) -> int:
        return self._block.settings.limit

    @property
    def description(self) -> str:
        return self._block.settings.description

    @property
    def read_only(self) -> bool:
        return self._block.settings.read_only

    @property
    def parked(self) -> bool:
        return self._block.status == "parked"

    @property
    def tokens(self) -> int:
        """Of the text alone, without the markup."""
        return self._core.meter.count(self.value)

    @property
    def entries(self) -> list[Record]:
        block, now = self._block, self._core.now()
        return [Record.of(entry, now, block) for entry in block.entries]

    def insert(
        self,
        text: str,
        line: int = -1,
        *,
        importance: Importance | None = None,
        pinned: bool = False,
        ttl: Duration | None = None,
        tags: str | Iterable[str] | None = None,
    ) -> Outcome:
        """Add text after that line: 0 is the top and -1 the end."""
        check_text(text, "The text to insert")
        if pinned and ttl is not None:
            raise InputError("A pinned entry never leaves, so it cannot have a time to live. Give one or the other.")
        fields = attribute_fields(self._core.now(), importance, ttl, tags) | {"pinned": pinned}

        def add(write: Write, block: Block) -> None:
            text_edits.insert(write.draft, block, text, line, **fields)

        return self._edit("insert", add, "Inserted.")

    def replace(self, old: str, new: str) -> Outcome:
        """Replace text that stands in the block exactly once."""
        if not check_text(old, "The old text", blank=True):
            raise InputError("The old text is empty. Give the text to replace, or insert instead.")
        check_text(new, "The new text", blank=True)
        return self._edit("replace", lambda write, block: text_edits.replace(write, block, old, new), "Replaced.")

    def rethink(self, text: str | None = None) -> Outcome:
        """Rewrite the block as `text`, or else condense it. Whatever is dropped is archived."""
        if text is not None and check_text(text, "The new text", blank=True).strip():
            new = text.rstrip("\n")
            return self._edit(
                "rethink", lambda write, block: replace_text(write.draft, block.label, new, ASKED), "Rewritten."
            )

        def condense(write: Write, block: Block) -> None:
            rethink(write.draft, block.label, Room(block.settings.limit), ASKED)

        return self._move("rethink", condense, "Nothing is repeated or finished. To shorten it, give the new text.")

    def split(self, parts: int | None = None) -> Outcome:
        """Move all but the main topic to blocks of their own, ending with at most `parts` blocks."""
        if parts is not None and parts < 2:
            raise InputError(f"A split makes at least 2 parts, not {parts}.")

        def by_topic(write: Write, block: Block) -> None:
            if block.settings.shared:
                raise InputError(f"{block.label} is shared, and other agents would not see its pieces.")
            split(write.draft, block.label, ASKED, parts or MOST_TOPICS)

        return self._move("split", by_topic, "Not split: its lines form one topic, or no more blocks fit.")

    def rotate(self, older_than: Duration | None = None, keep_last: int | None = None) -> Outcome:
        """Archive entries by age or count. With neither, use the block's own rule."""

        def by_rule(write: Write, block: Block) -> None:
            rule = block.settings.rotate
            if older_than is not None or keep_last is not None:
                rule = Rotation.checked(older_than=older_than, keep_last=keep_last)
            if rule is None:
                raise InputError(f"{block.label} has no rule of its own. Give older_than or keep_last.")
            rotate(write.draft, block.unguarded(), rule)

        return self._move("rotate", by_rule, "Nothing is due to rotate.")

    def archive(self, text: str | None = None) -> Outcome:
        """Archive the entries that hold `text`, or else the lowest-scoring half of the block."""
        text = None if text is None else check_text(text, "The text")
        return self._move("archive", lambda write, block: text_edits.archive(write, block, text))

    def evict(self, tokens: int) -> Outcome:
        """Archive the lowest-scoring entries until that many tokens are free."""

        def free(write: Write, block: Block) -> None:
            room = Room(limits.TEXT_CHARACTERS, max(write.draft.meter.count(block.value) - tokens, 0))
            archive(write.draft, block.label, room, ASKED)

        return self._move("evict", free)

    def focus(self, tag: str) -> Outcome:
        """Archive the entries that lack the tag."""
        if tag not in (tags := {each for entry in self._block.entries for each in entry.tags}):
            raise InputError(f"No entry of {self.label} has the tag {tag!r:.60}. {suggest(str(tag), sorted(tags))}")
        return self._archive_where("focus", lambda tags: tag not in tags)

    def clear(self, tag: str | None = None) -> Outcome:
        """Archive the entries that have the tag, or all of them."""
        return self._archive_where("clear", lambda tags: tag is None or tag in tags)

    def pin(self, text: str) -> Outcome:
        """Keep the entries that hold `text` in the prompt, whatever happens."""
        return self._set_pinned("pin", text, "Pinned.", pinned=True)

    def unpin(self, text: str) -> Outcome:
        return self._set_pinned("unpin", text, "Unpinned.", pinned=False)

    def park(self) -> Outcome:
        """Leave only the label and the description in the prompt."""

        def hide(write: Write, block: Block) -> None:
            if any(entry.pinned for entry in block.entries):
                raise InputError(f"{block.label} holds pinned entries, which stay in the prompt. Unpin them first.")
            write.draft.update(block.label, status="parked")

        return self._edit("park", hide, "Parked.")

    def open(self) -> Outcome:
        """Bring the text back into the prompt. That changes no text, so a read-only block may be opened."""

        def show(write: Write) -> None:
            label = find_block(write.draft.blocks, self.label).label
            write.draft.targets.add(label)
            write.draft.update(label, status="open", used_at=write.draft.now)

        return describe(self._core.change("open", show), "Opened.")

    def delete(self) -> Outcome:
        """Archive the text and remove the block."""
        return self._edit(
            "delete", lambda write, block: whole_blocks.delete(write.draft, block), f"Deleted {self.label}."
        )

    def undo(self, revision: int | None = None, *, state: bool = True) -> Outcome:
        """Take back the last change that still stands, or the one with that revision in the history."""
        undone: list[HistoryRow] = []

        def revert(write: Write) -> None:
            undone.append(undo(write, write.draft.claim(self.label, deleted=True, state=state), revision))

        draft = self._core.change("undo", revert)
        whose = "" if undone[-1].agent == draft.view.agent else "another agent's "
        return describe(draft, f"Undid {whose}{undone[-1].cause}.")

    @property
    def _block(self) -> Block:
        return find_block(self._core.read().blocks, self.label)

    def _edit(self, cause: str, edit: BlockEdit, summary: str, if_nothing_moved: str | None = None) -> Outcome:
        draft = self._core.change(cause, lambda write: edit(write, write.draft.claim(self.label)))
        return describe(draft, summary if draft.actions else if_nothing_moved or summary)

    def _move(self, cause: str, edit: BlockEdit, if_nothing_moved: str = "No entry could be moved.") -> Outcome:
        return self._edit(cause, edit, "Done.", if_nothing_moved)

    def _archive_where(self, cause: str, chosen: Callable[[tuple[str, ...]], bool]) -> Outcome:
        def by_tags(write: Write, block: Block) -> None:
            entries = [entry for entry in block.unguarded().movable if chosen(entry.tags)]
            write.draft.move(block.label, entries, "archive", ASKED)

        return self._move(cause, by_tags)

    def _set_pinned(self, cause: str, text: str, summary: str, pinned: bool) -> Outcome:
        check_text(text, "The text")

        def mark(write: Write, block: Block) -> None:
            text_edits.set_pinned(write.draft, block.label, text_edits.entries_with(write, block, text), pinned)

        return self._edit(cause, mark, summary)
