"""Reads a Letta Code memory folder. The files that were always in the prompt become blocks, and the rest passages."""

from pathlib import Path

from memshelf.base import limits
from memshelf.base.errors import InputError
from memshelf.blocks.definitions.settings import BlockSettings
from memshelf.blocks.definitions.validation import setting_name
from memshelf.transfer.disk import MOST_BYTES, files_in, read_text
from memshelf.transfer.files.columns import ParsedPassage, ReadOptions, tidy
from memshelf.transfer.files.documents import passages_in_markdown, split_front_matter
from memshelf.transfer.letta.agents import LETTA_LIMIT, Letta, LettaAgent, LettaBlock
from memshelf.transfer.reporting import located_at, some_of

_INDEX = "memory.md"
_CORE_FOLDER = "system"  # in the older layout; the newer keeps those files at the root


def read_memory_folder(folder: Path, encoding: str | None = None) -> Letta:
    if not any(folder.glob("*.[mM][dD]")) and (folder / "memory").is_dir():  # the agent's folder, one level up
        folder /= "memory"
    every, links = files_in(folder)
    files = [file.relative_to(folder) for file in every if file.suffix.lower() == ".md"]
    if not files:
        raise InputError("It holds no Markdown, so it is not a Letta Code memory folder.")
    if sum((folder / file).stat().st_size for file in files) > MOST_BYTES:
        raise InputError(f"Its Markdown comes to over {MOST_BYTES:,} bytes. Move some out, for `memshelf add`.")

    agent = LettaAgent("", [])
    letta = Letta([agent])
    is_older = any(file.parts[0].lower() == _CORE_FOLDER for file in files)
    for file in files:
        with located_at(file):
            text = read_text(folder / file, encoding)
            is_core = file.parts[0].lower() == _CORE_FOLDER if is_older else len(file.parts) == 1
            if is_core and file.name.lower() != _INDEX:
                agent.blocks.append(_block("/".join(file.with_suffix("").parts[is_older:]), text))
            else:
                agent.passages += _passages(file, text)
    if others := sorted({file.relative_to(folder) for file in every + links} - {*files}):
        letta.notes.append(f"Left out as links or other kinds of file: {some_of(others)}.")
    return letta


def _block(label: str, text: str) -> LettaBlock:
    front, body = split_front_matter(text)
    fields = {setting_name(key): value for key, value in front.items()}
    value = "\n".join(line.rstrip() for line in body.split("\n")).strip("\n")
    settings = BlockSettings.checked(
        description=tidy(str(fields.get("description") or fields.get("name") or "")),
        limit=fields.get("limit") or min(max(LETTA_LIMIT, len(value)), limits.TEXT_CHARACTERS),
        read_only=fields.get("read_only"),
    )
    return LettaBlock(label, value, settings.description, settings.limit, settings.read_only)


def _passages(file: Path, text: str) -> list[ParsedPassage]:
    passages = list(passages_in_markdown(text, ReadOptions()))
    for passage in passages:
        passage.where = f"{file}, {passage.where}"
        passage.arguments["metadata"] = {"source": file.as_posix()} | passage.arguments["metadata"]
    return passages
