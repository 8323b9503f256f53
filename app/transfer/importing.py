"""The one way in for whole memories: an export, a Letta agent file or a Letta Code folder."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from memshelf.archival.storage.lance import LanceArchive
from memshelf.base.store.database import Place, open_store
from memshelf.base.store.whole_owners import CURRENT
from memshelf.base.text import check_name
from memshelf.transfer.backup.export import Contents
from memshelf.transfer.backup.reader import Backup, is_export
from memshelf.transfer.backup.restore import Restorable, restore
from memshelf.transfer.letta.agent_file import read_agent_file
from memshelf.transfer.letta.code_folder import read_memory_folder
from memshelf.transfer.letta_import import Imported, import_letta
from memshelf.transfer.reporting import Progress, located_at


def import_memory(
    source: Place,
    store: Place | None = None,
    *,
    archive: Place | None = None,
    agent: str = "default",
    config: Place = "blocks.yaml",
    edited: bool = False,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Imported:
    """Import all of it or nothing, and overwrite nothing.

    Args:
        source: An export, a Letta agent file, or a Letta Code memory folder.
        store: As for `Memory`. It is created if it is new.
        archive: As for `Memory`.
        agent: The name for Letta's first agent. An export's agents keep theirs.
        config: Where to write the definitions of Letta's first agent.
        edited: Take an export that no longer matches its checksum, if its rows make sense.
        encoding: Of Letta's files, if they are not UTF-8 and have no byte-order mark.
        progress: Called with each further number of rows read.
    """

    def put(backup: Restorable) -> Contents:
        opened = open_store(store)
        return restore(opened, LanceArchive(opened, archive), backup, progress)

    path = Path(source).expanduser()
    if path.is_dir() or not is_export(path):
        with located_at(path):
            letta = read_memory_folder(path, encoding) if path.is_dir() else read_agent_file(path, encoding)
        return import_letta(letta, path, check_name(agent, "The agent's name"), Path(config).expanduser(), put)

    backup = Backup(path, edited)
    backup.check(progress)
    with _up_to_date(backup) as current:
        added = put(current)
    note = f"Imported {added}." if added.rows else "The store has all of this already."
    return Imported(current.contents.agents, notes=[note])


def _up_to_date(backup: Backup) -> AbstractContextManager[Restorable]:
    if backup.layout is CURRENT:
        return nullcontext(backup)
    from memshelf.transfer.backup.older import upgraded

    return upgraded(backup)
