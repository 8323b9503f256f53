"""Checks a whole store, and mends what it can. It needs no definitions and no model."""

import os
from collections.abc import Iterator

from memshelf.archival.storage.lance import LanceArchive
from memshelf.archival.storage.record import Key
from memshelf.archival.upkeep.checkup import ArchiveCheckup, Finding, mendable
from memshelf.archival.upkeep.rebuild import Track, finish_purge, purge_is_unfinished
from memshelf.base.errors import StoreError
from memshelf.base.store.access import is_agent, name_of
from memshelf.base.store.database import Store
from memshelf.base.store.owners import read_epochs
from memshelf.base.store.sqlite_files import DATABASE_FILE
from memshelf.blocks.engine.erasure import read_histories
from memshelf.blocks.engine.snapshot import stored_definitions

_UNDECODABLE = (ValueError, TypeError, KeyError)
_RESTORE = "Restore the store from a backup, or export what can still be read."


def doctor(
    store: Store, location: str | None, *, mend: bool = True, drop_lost: bool = False, track: Track | None = None
) -> list[Finding]:
    """What is wrong, or was. With `drop_lost`, passages whose text is nowhere are taken off the store's list."""
    lance = LanceArchive(store, location)
    damage = list(_check_database(store, mend))
    if not all(finding.mended for finding in damage):
        return damage  # the archive must not be mended to agree with a damaged list
    texts: dict[Key, str] = {}
    findings = [*damage, *_check_privacy(store, mend), *_check_blocks(store, texts)]
    with store.maintainer():
        findings += ArchiveCheckup(store, lance, mend, drop_lost, texts, track).run()
        if purge_is_unfinished(store):
            problem = "A purge was cut short, so its text may still be in the files."
            try:
                if mend:
                    finish_purge(store, lance, track)
                findings.append(mendable(problem, "finish it", mend))
            except StoreError as error:
                findings.append(Finding(problem, str(error)))
    return findings


def _check_database(store: Store, mend: bool) -> Iterator[Finding]:
    if (fault := store.find_damage()) is None:
        return
    problem = f"{DATABASE_FILE} is damaged: {fault}."
    if "index" in fault and mend:
        store.rebuild_indexes()
    if "index" in fault and (not mend or store.find_damage() is None):
        yield mendable(problem, "rebuild its indexes", mend)
    else:
        yield Finding(problem, _RESTORE)


def _check_privacy(store: Store, mend: bool) -> Iterator[Finding]:
    if store.folder is None or os.name != "posix" or not store.folder.stat().st_mode & 0o007:
        return
    # The folder may be the user's own, with other things in it, so only memshelf's files are touched.
    ours = [path for name in (f"{DATABASE_FILE}*", "archive", "cache") for path in store.folder.glob(name)]
    if exposed := [path for path in ours if path.stat().st_mode & 0o007]:
        for path in exposed if mend else ():
            path.chmod(path.stat().st_mode & ~0o007)
        yield mendable(f"Every user of this machine can read {exposed[0]}.", "close the store's files to them", mend)


def _check_blocks(store: Store, texts: dict[Key, str]) -> Iterator[Finding]:
    """Adds to `texts` what blocks and their history hold, from which a lost passage can be restored."""
    with store.snapshot() as connection:
        for owner in read_epochs(connection):
            try:
                if is_agent(owner):
                    stored_definitions(connection, name_of(owner))
                entries = [entry for history in read_histories(connection, owner) for entry, _ in history.entries()]
            except _UNDECODABLE:
                yield Finding(f"A block of {owner}, its history or its definitions cannot be decoded.", _RESTORE)
            else:
                texts |= {entry.key: entry.text for entry in entries if not entry.pointer}
