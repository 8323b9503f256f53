"""A store's folder is moved, deleted or restored from a backup while this process has it open."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from memshelf import Memory, StoreError
from memshelf.base.store.database import open_store
from memshelf.base.store.properties import get_property, set_property

DEFINITIONS = {"embedder": "none", "blocks": {"notes": {}}}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a store?#%20"


@pytest.fixture
def memory(folder):
    with Memory(DEFINITIONS, folder) as opened:
        opened.blocks["notes"].insert("one")
        opened.archive.insert("first passage")
        opened.maintain()
        yield opened


def on_disk(folder):
    """The block's lines and the passages, as another process sees them."""
    code = (
        "import sys; from memshelf import Memory; memory = Memory(None, sys.argv[1]); "
        "print(*memory.blocks['notes'].value.split(), *sorted(each.text for each in memory.archive), sep=', ')"
    )
    return subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True).stdout.strip()


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as read, closing(sqlite3.connect(target)) as written:
        read.backup(written)


def back_up(folder):
    backup = folder.with_name("backup")
    shutil.copytree(folder, backup, ignore=shutil.ignore_patterns("memory.db*"))
    copy_database(folder / "memory.db", backup / "memory.db")
    return backup


def delete_and_copy(backup, folder):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def swap_folders(backup, folder):
    folder.rename(folder.with_name("old"))
    backup.rename(folder)


def overwrite_database(backup, folder):
    (folder / "memory.db-wal").unlink()
    (folder / "memory.db-shm").unlink()
    subprocess.run(["cp", backup / "memory.db", folder], check=True)


def use_backup_api(backup, folder):
    copy_database(backup / "memory.db", folder / "memory.db")


every_restore = pytest.mark.parametrize("restore", [delete_and_copy, swap_folders, overwrite_database, use_backup_api])


def spoil_and_restore(memory, folder, restore):
    backup = back_up(folder)
    memory.blocks["notes"].insert("bad")
    memory.blocks["notes"].insert("worse")
    memory.archive.insert_many(["bad passage", "worse passage"])
    assert len(memory.archive.search("passage")) == 3
    restore(backup, folder)


@every_restore
def test_a_restored_store_has_a_new_generation(memory, folder, restore):
    store = memory.core.store
    before = store.generation
    memory.blocks["notes"].insert("An ordinary write changes no generation.")
    assert store.generation == before
    spoil_and_restore(memory, folder, restore)
    seen = set()
    for use in (store.read, store.snapshot, store.write):
        with use() as connection:
            seen.add(connection.info["generation"])
    assert seen == {store.generation} != {before}


@every_restore
def test_a_new_memory_sees_a_restored_store_and_writes_to_it(memory, folder, restore):
    spoil_and_restore(memory, folder, restore)
    with Memory(DEFINITIONS, folder) as later:
        assert later.blocks["notes"].value == "one"
        later.blocks["notes"].insert("two")
        later.archive.insert("second passage")
        later.maintain()
    assert on_disk(folder) == "one, two, first passage, second passage"


@every_restore
def test_an_open_memory_sees_the_blocks_of_a_restored_store(memory, folder, restore):
    spoil_and_restore(memory, folder, restore)
    memory.blocks["notes"].insert("two")
    assert on_disk(folder) == "one, two, first passage"


@every_restore
def test_an_open_memory_searches_a_restored_store(memory, folder, restore):
    spoil_and_restore(memory, folder, restore)
    memory.archive.insert("zeppelin passage")
    assert sorted(hit.text for hit in memory.archive.search("passage")) == ["first passage", "zeppelin passage"]


def test_a_replaced_archive_is_read_afresh(memory, folder):
    """Both histories give LanceDB's next version the same number, so a cached one would pass for the other."""
    backup = back_up(folder)
    for place, text in [(backup, "kept passage"), (folder, "lost passage")]:
        with Memory(DEFINITIONS, place) as writer:
            writer.archive.insert(text)
            writer.maintain()
            assert len(list(writer.archive)) == 2
    swap_folders(backup, folder)
    assert sorted(each.text for each in memory.archive) == ["first passage", "kept passage"]


@every_restore
def test_a_backup_of_a_newer_format_is_refused(memory, folder, restore):
    backup = back_up(folder)
    with (newer := open_store(backup)).write() as connection:
        set_property(connection, "format", "999")
    newer.close()
    restore(backup, folder)
    for _ in range(2):
        with pytest.raises(StoreError, match="has format 999"):
            memory.archive.insert("refused")


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda folder: folder.rename(folder.with_name("moved"))])
def test_a_removed_store_fails_every_call_and_is_not_made_again(memory, folder, remove):
    memory.archive.insert("waiting passage")
    remove(folder)
    calls = [
        memory.render,
        memory.maintain,
        memory.doctor,
        memory.archive.reindex,
        lambda: memory.blocks["notes"].insert("lost"),
        lambda: memory.archive.insert("lost"),
        lambda: memory.archive.search("passage"),
        lambda: memory.purge(text="first"),
    ]
    for call in calls:
        with pytest.raises(StoreError, match="was moved or deleted"):
            call()
    memory.close()
    assert not folder.exists()


def test_a_moved_store_works_in_its_new_place_and_when_put_back(memory, folder):
    moved = folder.rename(folder.with_name("moved"))
    with Memory(DEFINITIONS, moved) as there:
        there.blocks["notes"].insert("two")
    assert on_disk(moved) == "one, two, first passage" and not folder.exists()
    moved.rename(folder)
    memory.blocks["notes"].insert("three")
    assert on_disk(folder) == "one, two, three, first passage"


def test_a_write_is_refused_if_the_store_moves_before_it_commits(memory, folder):
    with pytest.raises(StoreError, match="Nothing was changed"), memory.core.store.write() as connection:
        set_property(connection, "mark", "set")
        moved = folder.rename(folder.with_name("moved"))
    with open_store(moved).read() as connection:
        assert get_property(connection, "mark") is None


def test_a_write_is_not_acknowledged_if_the_store_is_deleted_as_it_commits(memory, folder):
    with pytest.raises(StoreError, match="old files only"), memory.core.store.write() as connection:
        set_property(connection, "mark", "set")
        connection.connection.driver_connection.set_trace_callback(lambda _: shutil.rmtree(folder))


def test_a_database_that_is_replaced_beside_its_old_log_is_refused_until_that_goes(memory, folder):
    backup = back_up(folder)
    memory.blocks["notes"].insert("bad")
    (backup / "memory.db").replace(folder / "memory.db")
    with pytest.raises(StoreError, match=r"take away memory\.db-wal"):
        Memory(DEFINITIONS, folder)
    (folder / "memory.db-wal").unlink()
    (folder / "memory.db-shm").unlink()
    assert Memory(DEFINITIONS, folder).blocks["notes"].value == "one"


@every_restore
def test_a_maintainer_stops_when_the_store_is_restored(memory, folder, restore):
    store, backup = memory.core.store, back_up(folder)
    with store.maintainer():
        restore(backup, folder)
        with pytest.raises(StoreError, match="replaced during this call"), store.write():
            pytest.fail("It would delete from the backup's inbox what it has moved from another.")
    assert memory.doctor() == []


def test_a_waiting_maintainer_does_not_make_the_folder_again(memory, folder):
    store, failures = memory.core.store, []

    def wait_for_a_turn():
        try:
            with store.maintainer():
                pass
        except StoreError as error:
            failures.append(error)

    with store.maintainer():
        (waiter := threading.Thread(target=wait_for_a_turn)).start()
        waiter.join(0.125)
        folder.rename(folder.with_name("moved"))
        waiter.join()
    assert failures and not folder.exists()


def test_closed_connections_keep_the_generation_unless_the_store_is_replaced(memory, folder):
    """A fork closes them all, after which a new file may get the old one's inode."""
    store, backup = memory.core.store, back_up(folder)
    before = store.generation
    store.close()
    assert not (folder / "memory.db-wal").exists() and store.generation == before
    store.close()
    delete_and_copy(backup, folder)
    assert store.generation != before
