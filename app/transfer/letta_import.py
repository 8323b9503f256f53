"""Imports Letta's agents. They are built in a scratch store, whose export is then restored in one transaction."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from memshelf.base.errors import ConfigError, InputError
from memshelf.base.text import counted
from memshelf.blocks.api.archive import new_passage
from memshelf.blocks.engine.core import Write
from memshelf.language.entries import split_entries
from memshelf.memory import Memory
from memshelf.transfer.backup.export import export_memory
from memshelf.transfer.backup.reader import Backup
from memshelf.transfer.disk import new_private_file
from memshelf.transfer.files.adding import Batch, store_batch
from memshelf.transfer.letta.agents import Letta, LettaAgent, LettaBlock
from memshelf.transfer.letta.definitions import as_yaml, definitions_of, settle_blocks, unique_name
from memshelf.transfer.reporting import located_at

CONVERSATION = "letta"


@dataclass
class Imported:
    """What an import did. It prints as a report."""

    agents: list[str]
    files: dict[str, Path] = field(default_factory=dict)  # the definitions that were written, by agent
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self.notes)


def import_letta(letta: Letta, source: Path, agent: str, config: Path, restore: Callable[[Backup], object]) -> Imported:
    """The first agent is `agent`, defined in `config`. The others keep their names, and get files beside it."""
    taken, stems = {agent.casefold()}, set[str]()
    files = {agent: config}
    for other in letta.agents[1:]:
        stem = unique_name(re.sub(r"[^\w-]+", "_", other.name)[:50], stems, "agent")
        files[unique_name(other.name, taken, "agent")] = config.with_name(f"{config.stem}.{stem}{config.suffix}")
    agents = dict(zip(files, letta.agents, strict=True))
    with located_at(source):
        settle_blocks(letta)
        contents = {files[name]: as_yaml(definitions_of(each)) for name, each in agents.items()}
    new = {path: content for path, content in contents.items() if _is_new(path, content)}

    with TemporaryDirectory(prefix="memshelf-", ignore_cleanup_errors=True) as scratch, ExitStack() as undo:
        with located_at(source):
            backup = _build(Path(scratch), agents, [contents[path] for path in files.values()])
        # The files come first: if this is cut off before the store has the agents, it can simply be run again.
        for path, content in new.items():
            with located_at(path), new_private_file(path) as file:
                file.write(content)
            undo.callback(path.unlink)
        restore(backup)
        undo.pop_all()

    lines = [_summary(name, each, files[name]) for name, each in agents.items()]
    if left_out := ", ".join(f"{kind} ({count:,})" for kind, count in letta.left_out.items() if count):
        letta.notes.append(f"Left out: {left_out}.")
    return Imported(list(agents), files, lines + letta.notes)


def _is_new(path: Path, content: bytes) -> bool:
    with located_at(path):
        if not path.exists():
            return True
        if path.stat().st_size == len(content) and path.read_bytes() == content:
            return False
    raise InputError(f"{path} exists, and an import overwrites nothing. Name a new file with --config.")


def _build(scratch: Path, agents: dict[str, LettaAgent], definitions: list[bytes]) -> Backup:
    store, archive, config = scratch / "store", scratch / "archive", scratch / "blocks.yaml"
    written: set[LettaBlock] = set()
    for (name, agent), content in zip(agents.items(), definitions, strict=True):
        config.write_bytes(content)  # opened from the very bytes that the user gets
        try:
            memory = Memory(config, store, name, archive=archive, embedder="none")
        except ConfigError as error:
            raise InputError(f"Its blocks cannot be defined. {error}") from None
        with memory:
            blocks = [block for block in agent.blocks if not block.is_defined and block not in written]
            memory.core.change("import", partial(_write_blocks, blocks))
            written.update(blocks)
            _add_text(memory, agent)
    export_memory(scratch / "export.jsonl", store, archive=archive)
    backup = Backup(scratch / "export.jsonl")
    backup.check()
    return backup


def _write_blocks(blocks: list[LettaBlock], write: Write) -> None:
    for block in blocks:
        if block.value:
            write.draft.write(block.label, split_entries(block.value))


def _add_text(memory: Memory, agent: LettaAgent) -> None:
    batch = Batch()
    for item in agent.passages:
        with located_at(item.where):
            batch.passages.append(new_passage(memory.core, **item.arguments))
    store_batch(memory.core, batch)
    if agent.messages:
        with located_at(f"the messages of {agent.name!r:.80}"):
            memory.conversation(CONVERSATION).add_many(agent.messages)


def _summary(name: str, agent: LettaAgent, file: Path) -> str:
    parts = [counted(len(agent.blocks), "block")]
    if shared := sum(block.shared for block in agent.blocks):
        parts[0] += f" ({shared:,} shared)"
    if agent.messages:
        parts.append(f"{counted(len(agent.messages), 'message')} in the conversation {CONVERSATION!r}")
    if agent.passages:
        parts.append(counted(len(agent.passages), "passage"))
    return f"Imported {agent.name or 'the folder'} as the agent {name!r}, defined in {file}: {', '.join(parts)}."
