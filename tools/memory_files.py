"""The commands of Anthropic's memory tool, on blocks. A path is only ever a label: no file is touched."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from memshelf.base.errors import InputError, NotFoundError, suggest
from memshelf.base.text import check_text, excerpt
from memshelf.blocks.api.blocks import BlockHandle, Blocks
from memshelf.blocks.api.outcome import describe
from memshelf.blocks.engine.core import Core, Write
from memshelf.blocks.engine.edits.whole_blocks import delete, rename
from memshelf.blocks.model.block import Block
from memshelf.language.entries import split_entries
from memshelf.tools.allowance import Allowance
from memshelf.tools.declaration import Tool
from memshelf.tools.toolbox import Toolbox

ROOT = "/memories"

_LONGEST_PATH = 1_000
_LINES_AROUND_EDIT = 2


def file_commands(core: Core, limit: int | None = None) -> Toolbox:
    """The six commands, each called by its name. `limit` is that of new files, in characters."""
    files = _Files(limit)
    commands = (files.view, files.create, files.str_replace, files.insert, files.delete, files.rename)
    return Toolbox(core, [Tool(each, "edit", "reads" if each == files.view else "changes") for each in commands])


class _Files:
    """The replies start as those of Anthropic's own back end do, since the model expects them."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit

    def view(
        self, core: Core, path: str, view_range: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    ) -> str:
        found = _find(core.read().live(), path)
        if isinstance(found, dict):
            return _listing(core, path, found)
        lines = found.value.split("\n")
        first, last = view_range or (1, -1)
        last = len(lines) if last == -1 else min(last, len(lines))
        if (first := max(first, 1)) > last:
            raise InputError(f"view_range must be [first, last], within lines 1 to {len(lines)}; -1 is the last.")
        return _numbered(core, f"Here's the content of {path} with line numbers:", lines, first, last)

    def create(self, core: Core, path: str, file_text: str) -> str:
        text = check_text(file_text, "file_text", blank=True).rstrip("\r\n")
        try:
            block = _file(core, path)
        except NotFoundError:
            label = _new_label(core.read().live(), path)
            return f"File created successfully at: {path}\n{Blocks(core).create(label, '', text, limit=self._limit)}"

        def fill(write: Write) -> None:  # the definitions' blocks exist from the start, most of them empty
            claimed = write.draft.claim(block.label)
            if claimed.value.strip():
                raise InputError(f"File {path} already exists. Edit it, or delete it first.")
            write.draft.write(claimed.label, split_entries(text))

        return str(describe(core.change("insert", fill), f"File created successfully at: {path}\nFilled."))

    def str_replace(self, core: Core, path: str, old_string: str, new_string: str) -> str:
        block = _file(core, path)
        before = block.value
        if old_string not in before and f"{before}\n".endswith(old_string):  # a block has no final line break
            old_string, new_string = old_string.removesuffix("\n"), new_string.removesuffix("\n")
            if not new_string and before.endswith(f"\n{old_string}"):
                old_string = f"\n{old_string}"
        handle = BlockHandle(core, block.label)
        outcome = handle.replace(old_string, new_string)
        if outcome.actions:  # the lines have moved
            return f"The memory file has been edited.\n{outcome}"
        lines, line = handle.value.split("\n"), before.count("\n", 0, max(before.find(old_string), 0)) + 1
        first, last = max(line - _LINES_AROUND_EDIT, 1), min(line + _LINES_AROUND_EDIT, len(lines))
        heading = "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        return _numbered(core, heading, lines, first, last, ending=f"\n{outcome}")

    def insert(self, core: Core, path: str, insert_line: int, insert_text: str) -> str:
        outcome = BlockHandle(core, _file(core, path).label).insert(insert_text, insert_line)
        return f"The file {path} has been edited.\n{outcome}"

    def delete(self, core: Core, path: str) -> str:
        def delete_all(write: Write) -> None:
            for block in _movable(write, path).values():
                delete(write.draft, write.draft.claim(block.label))

        return str(describe(core.change("delete", delete_all), f"Successfully deleted {path}"))

    def rename(self, core: Core, old_path: str, new_path: str) -> str:
        def rename_all(write: Write) -> None:
            label = _new_label(_live(write), new_path)
            for rest, block in _movable(write, old_path).items():
                rename(write.draft, block.label, label + rest)

        return str(describe(core.change("rename", rename_all), f"Successfully renamed {old_path} to {new_path}."))


def _label(path: str) -> str:
    check_text(path, "The path", _LONGEST_PATH)
    if not f"{path}/".startswith(f"{ROOT}/"):
        raise InputError(f"Path must start with {ROOT}, got: {path!r:.100}")
    return path[len(ROOT) + 1 :]


def _find(blocks: Iterable[Block], path: str) -> Block | dict[str, Block]:
    """The block at the path or, for a directory, those in it by the rest of their paths."""
    label, live = _label(path), list(blocks)
    for block in live:
        if block.label.casefold() == label.casefold():
            return block
    folder = label.rstrip("/")
    inside = {
        block.label[len(folder) :]: block
        for block in live
        if not folder or block.label[: len(folder) + 1].casefold() == f"{folder}/".casefold()
    }
    if folder and not inside:
        paths = [f"{ROOT}/{block.label}" for block in live]
        raise NotFoundError(f"The path {path} does not exist. {suggest(path, paths)}")
    return inside


def _file(core: Core, path: str) -> Block:
    found = _find(core.read().live(), path)
    if isinstance(found, dict):
        raise InputError(f"{path} is a directory. Give the path of a file.")
    return found


def _live(write: Write) -> list[Block]:
    return [block for block in write.draft.blocks.values() if block.status != "deleted"]


def _movable(write: Write, path: str) -> dict[str, Block]:
    if not _label(path).strip("/"):
        raise InputError(f"{ROOT} itself cannot be deleted or renamed. Give a path inside it.")
    found = _find(_live(write), path)
    return found if isinstance(found, dict) else {"": found}


def _new_label(blocks: Iterable[Block], path: str) -> str:
    label = _label(path).rstrip("/")
    try:
        _find(blocks, f"{ROOT}/{label}")
    except NotFoundError:
        if any(part.strip() in ("", ".", "..") for part in label.split("/")) or label != label.strip():
            raise InputError(f"{path!r:.100} is not a plain path. Give one such as {ROOT}/notes.md.") from None
        return label
    raise InputError(f"The path {path} already exists.")


def _listing(core: Core, path: str, inside: dict[str, Block]) -> str:
    rows = [f"{_size(inside.values())}\t{path}"]
    for block in inside.values():
        settings = block.settings
        details = [
            "read-only" if settings.read_only else f"limit {settings.limit:,}",
            excerpt(settings.description, 200),
        ]
        rows.append(f"{_size([block])}\t{ROOT}/{block.label}\t({'; '.join(filter(None, details))})")

    def listing(count: int) -> str:
        more = [f"[{len(rows) - count:,} more files]"] if count < len(rows) else []
        return "\n".join([f"Here're the files in {path}, with their sizes in characters:", *rows[:count], *more])

    return listing(Allowance(core).largest(listing, len(rows)))


def _size(blocks: Iterable[Block]) -> int:
    return sum(len(block.value) for block in blocks)


def _numbered(core: Core, heading: str, lines: list[str], first: int, last: int, *, ending: str = "") -> str:
    """As many of the lines as fit, or else the start of the first, with the way to read on."""

    def view(shown: list[str], note: str = "") -> str:
        rows = "\n".join(f"{number:>6}\t{line}" for number, line in enumerate(shown, first))
        if (following := first + len(shown)) <= last:
            note += f"\n[There is more: view again with view_range [{following}, {last}]]"
        return f"{heading}\n{rows}{note}{ending}"

    def whole_lines(count: int) -> str:
        return view(lines[first - 1 : first - 1 + count])

    def start_of_line(length: int) -> str:
        offset = sum(len(line) + 1 for line in lines[: first - 1]) + length
        return view([lines[first - 1][:length]], f"\n[This line is cut: memory_view reads on from offset {offset}]")

    allowance = Allowance(core)
    if allowance.fits(reply := whole_lines(allowance.largest(whole_lines, last - first + 1))):
        return reply
    return start_of_line(allowance.largest(start_of_line, min(len(lines[first - 1]), allowance.characters)))
