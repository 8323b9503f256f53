"""A store and exports that memshelf 0.1 wrote, on SQLite or PostgreSQL. format_1/write.py tells what is in them."""

import ast
import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import inspect, select

from memshelf import InputError, Memory, NotFoundError, StoreError
from memshelf.archival.embedding.embedders import OnnxModel
from memshelf.base.store import migrations, schema, sqlite, sqlite_files, statements
from memshelf.base.store.database import open_store
from memshelf.base.store.migrations import format_1
from memshelf.base.store.migrations.steps import STEPS
from memshelf.base.store.migrations.to_format_2 import old_rows, rewriting, texts
from memshelf.transfer import export_memory, import_memory

FIXTURES = Path(__file__).with_name("format_1")
STORY = runpy.run_path(str(FIXTURES / "write.py"))
ON_SERVER = "MEMSHELF_TEST_STORE" in os.environ

id_of = STORY["id_of"]


class OldStore:
    """The fixture for the database under test, unpacked and not yet opened."""

    def __init__(self, folder, new_place, clock):
        with tarfile.open(FIXTURES / ("postgres.tar.gz" if ON_SERVER else "sqlite.tar.gz")) as packed:
            packed.extractall(folder, filter="data")
        folder.chmod(0o700)
        self.folder, self.clock = folder, clock
        self.seen = json.loads((folder / "seen.json").read_text())
        self.store = new_place()["store"] if ON_SERVER else str(folder / "store")
        self.place = {"store": self.store, "archive": folder / "archive"}
        if ON_SERVER:
            self.run((folder / "dump.sql").read_text("utf-8"))
        else:
            Path(self.store).chmod(0o700)

    def open(self, agent="ada"):
        return Memory(None, agent=agent, clock=self.clock, **self.place)

    def connect(self):
        if ON_SERVER:
            import psycopg

            return psycopg.connect(self.store, autocommit=True)
        return sqlite3.connect(Path(self.store, "memory.db"), isolation_level=None)

    def run(self, statement):
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def rows(self):
        return {name: sorted(map(repr, self.run(f"SELECT * FROM {name}"))) for name in format_1.tables.tables}


@pytest.fixture
def unpack(tmp_path, new_place, clock):
    return lambda: OldStore(Path(tempfile.mkdtemp(dir=tmp_path)), new_place, clock)


@pytest.fixture
def old(unpack):
    return unpack()


@pytest.fixture
def ada(old):
    with old.open() as memory:
        yield memory


def tables_of(store):
    """The SQL itself, apart from what belongs to one copy of a store."""
    with open_store(store).read() as connection:
        return {
            name: sorted(map(repr, connection.execute(select(*(each for each in table.c if each.name != "epoch")))))
            for name, table in schema.tables.tables.items()
            if name not in ("facts", "archive_inbox")
        }


def archived(memory):
    return [each.text for each in memory.archive]


def undo_until(block, text):
    """Undo the block's changes, the last first, until it shows the text."""
    while text not in block.value:
        block.undo()


def python(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


# What the store holds afterwards.


def test_each_agent_sees_what_the_old_release_showed_it(old):
    # Each of these is a difference that a later test asks for.
    listed_otherwise = {
        "ada": {"Standup starts at nine.", "Still shown, though forgotten.", "Invoice INV-42 is open."},
        "bob": set(),
        "cy": {"The wifi password is on the fridge.", "Chess on Tuesdays.", "Bring a clock."},
    }
    for agent, before in old.seen.items():
        with old.open(agent) as memory:
            after = STORY["observe"](memory)
        assert {each[1] for each in after["archive"] if each not in before["archive"]} == listed_otherwise[agent]
        same = [
            [each for each in side["archive"] if each[1] not in listed_otherwise[agent]] for side in (before, after)
        ]
        assert same[0] == same[1]
        changed = {new[1] for new, was in zip(after["entries"], before["entries"], strict=True) if new != was}
        assert changed == ({"Has a cold.", "Invoice INV-42 is open."} if agent == "ada" else set())
        assert [each for each in after["history"] if each[1] != "club"] == before["history"]
        for part in "found", "messages", "job":
            assert after[part] == before[part]
        assert after["render"].partition("</memory_blocks>")[0] == before["render"].partition("</memory_blocks>")[0]


def test_an_entry_and_its_passage_become_one_record_that_loses_nothing(ada):
    invoice = ada.entries.get(id_of(ada, "Invoice INV-42 is open."))
    assert (invoice.tags, invoice.importance) == (["urgent", "money"], 0.75)
    assert (invoice.expires - ada.core.clock()).days == 39
    assert ada.entries.get(id_of(ada, "Still shown, though forgotten.")).state == "current"


def test_a_pinned_entry_outlives_the_expiry_that_it_had(ada, clock):
    clock.advance(days=60)
    assert "Has a cold." in ada.render() and "INV-42" not in ada.render()


def test_a_message_knows_its_place_and_no_metadata_is_taken_for_a_file(ada):
    sources = {each.text: each.source for each in ada.archive}
    said = sources["Under the blue pot, on the porch."]
    assert (said.conversation, said.messages) == ("c1", (2,))
    assert sources["The spare key is under the blue pot."].file is None


def test_a_pointer_is_never_archived_as_if_it_were_text(ada):
    before = archived(ada)
    ada.blocks["notes"].archive("[archived")
    assert "[archived" not in ada.render() and archived(ada) == before


def test_recalled_text_stays_shared_unless_the_agent_would_lose_it(old, ada):
    wifi, standup = (id_of(ada, text) for text in ("The wifi password is on the fridge.", "Standup starts at nine."))
    assert (ada.entries.get(wifi).owner, ada.entries.get(standup).owner) == ("shared:team", "agent:ada")
    with old.open("bob") as bob, old.open("cy") as cy:
        assert "Standup starts at nine." not in archived(bob)
        assert cy.archive.get(wifi).owner == "agent:cy"  # it no longer has the shared block


def test_a_text_that_was_in_a_private_and_a_shared_archive_stays_in_both(old, ada):
    [id] = {each.id for each in ada.archive if each.text == "The office shuts at six."}
    assert sorted(old.run(f"SELECT owner FROM records WHERE id = '{id}'")) == [("agent:ada",), ("shared:team",)]


def test_a_shared_block_that_all_have_dropped_is_kept_by_its_last_writer(old):
    with old.open("bob") as bob, old.open("cy") as cy:
        assert [hit.text for hit in cy.archive.search("chess")] == ["Chess on Tuesdays."]
        assert bob.archive.search("chess") == []
    assert sorted(old.run("SELECT owner, shared, active FROM shares")) == [
        ("agent:ada", "shared:team", True),
        ("agent:bob", "shared:club", False),
        ("agent:bob", "shared:team", True),
        ("agent:cy", "shared:club", False),
        ("agent:cy", "shared:team", False),
    ]


def test_it_takes_new_writes_and_doctor_finds_nothing(ada):
    ada.blocks["notes"].insert("A line that is long enough to push all of the other lines out of this small block.")
    ada.state("task", job="job-7").observe("The refund went through.")
    ada.conversation("c1").add({"role": "user", "content": "And the shed key?"})
    ada.maintain()
    assert "dentist" in ada.archive.search("dentist")[0].text
    assert ada.doctor() == []


def test_the_size_of_a_page_changes_nothing(unpack, monkeypatch):
    expected = tables_of(unpack().store)
    monkeypatch.setattr(old_rows, "_PAGE", 1)
    monkeypatch.setattr(rewriting, "_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(texts, "batches", partial(statements.batches, size=2))
    assert tables_of(unpack().store) == expected


# Undo.


def test_undo_walks_back_through_every_old_change(ada):
    human = ada.blocks["human"]
    start = "Name: Ada\nLives in York.\nWorks at Initech."
    middle = f"{start}\nHas a cold."
    values = [human.value]
    while human.value != "Name: Ada":
        human.undo()
        values += [human.value] * (human.value != values[-1])
    assert values == [
        f"{middle}\nLikes green tea.\nDrives a bus.",
        f"{middle}\nLikes green tea.\nDrives a van.",
        f"{middle}\nLikes green tea.",
        f"{middle}\nLikes green tea.\nOwns a canoe.",
        f"{middle}\nLikes green tea.",
        f"{middle}\nLikes tea.",
        middle,
        start,
        "Name: Ada\nLives in York.",
        "Name: Ada\nLives in Hull.",
        "Name: Ada\nLives in Leeds.",
        "Name: Ada",
    ]
    assert "Drives a van." in archived(ada) and "Owns a canoe." not in archived(ada)


def test_undo_sets_attributes_back(ada):
    human = ada.blocks["human"]
    undo_until(human, "canoe")
    human.undo()
    tea = id_of(ada, "Likes green tea.")
    assert (ada.entries.get(tea).importance, ada.entries.get(tea).tags) == (0.25, ["drink"])
    human.undo()
    assert (ada.entries.get(tea).importance, ada.entries.get(tea).tags) == (0.5, [])
    human.undo(next(each.revision for each in ada.blocks.history("human") if each.cause == "pin"))
    assert ada.entries.get(id_of(ada, "Has a cold.")).expires is not None


def test_undo_takes_back_a_split_a_rename_and_a_deletion(ada):
    ada.blocks["topics_taxes"].undo()
    ada.blocks["letter"].undo()
    ada.blocks.undo("scrap")
    values = {label: block.value for label, block in ada.blocks.items()}
    assert (values["topics"], values["draft"], values["scrap"]) == (
        STORY["TOPICS"],
        "Dear Grace,",
        "Old shopping list.",
    )
    assert not {"topics_taxes", "letter"} & values.keys()


def test_a_move_that_was_undone_is_not_undone_again_from_its_other_end(ada):
    ada.blocks["soon"].undo()
    assert "soon" not in ada.blocks and ada.blocks["later"].value == "Learn Welsh."


def test_undo_of_a_recall_leaves_the_text_in_the_archive(ada):
    while ada.blocks["now"].value:
        ada.blocks["now"].undo()
    assert "The wifi password is on the fridge." in archived(ada)
    assert "Invoice INV-42 is open." not in archived(ada)  # which the undone write had stored


def test_undo_of_a_move_into_a_shared_block_makes_the_text_private_again(old, ada):
    demo = id_of(ada, "The demo is on Monday.")
    ada.blocks["team"].undo()
    assert (ada.entries.get(demo).owner, ada.entries.get(demo).block) == ("agent:ada", "outbox")
    with old.open("bob") as bob, pytest.raises(NotFoundError):
        bob.entries.get(demo)
    ada.entries.move(demo, "team")
    assert ada.entries.get(demo).owner == "shared:team"


def test_a_jobs_state_can_be_undone(ada):
    task = ada.state("task", job="job-7")
    ada.blocks["task"].undo()
    assert (task["goal"], task["budget_remaining"]) == ("Refund invoice 42", 3)


# Purging.


def test_a_purge_finds_the_earlier_versions_and_the_upgrade_left_no_copy(old, ada):
    def places(word):
        found = {name for name, rows in tables_of(old.store).items() if word in str(rows)}
        if not ON_SERVER:  # in a child, because closing a file drops this process's own SQLite locks on it
            found |= set(subprocess.run(["grep", "-rlF", word, old.store], capture_output=True).stdout.split())
        return found

    words = "Leeds", "Hull", "York", "a neighbour"  # the last is metadata, which the dropped table held
    assert all(map(places, words))
    ada.purge(id_of(ada, "Lives in York."))
    ada.purge(text="a neighbour")
    assert [places(word) for word in words] == [set()] * len(words)
    assert "Initech" in ada.render() and places("Globex")


# The tables.


def shape_of(store):
    with open_store(store).read() as connection:
        found = inspect(connection)
        shape = {
            name: str([found.get_columns(name), found.get_pk_constraint(name)]) for name in found.get_table_names()
        }
        if ON_SERVER:
            indexes = "SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema()"
            unsampled = (
                "SELECT relname || '.' || attname FROM pg_attribute JOIN pg_class ON attrelid = pg_class.oid "
                "WHERE relnamespace = current_schema()::regnamespace AND attnum > 0 AND attstattarget = 0"
            )
            return shape, *(sorted(connection.exec_driver_sql(each).scalars()) for each in (indexes, unsampled))
        indexes = "SELECT name || ifnull(sql, '') FROM sqlite_master WHERE type = 'index'"
        return shape, sorted(connection.exec_driver_sql(indexes).scalars())


def test_an_upgraded_store_has_the_tables_of_a_new_one(old, new_place):
    assert shape_of(old.store) == shape_of(new_place()["store"])


def test_every_older_format_has_its_step():
    assert list(STEPS) == list(range(1, schema.FORMAT))


def test_a_step_imports_nothing_that_changes_with_the_format():
    allowed = tuple(
        f"memshelf.base.{name}" for name in ("errors", "store.migrations", "store.layout", "store.statements")
    )
    for path in Path(migrations.__file__).parent.rglob("*.py"):
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert [name for name in modules if name.startswith("memshelf") and not name.startswith(allowed)] == []


def test_the_steps_are_imported_only_for_an_old_store(old):
    script = """
import sys
from memshelf import Memory
from memshelf.transfer import export_memory, import_memory
Memory(None, sys.argv[1], "ada", archive=sys.argv[2]).render()
print(any("migrations" in name for name in sys.modules))
"""
    assert [python(script, *old.place.values()).communicate()[0] for _ in range(2)] == ["True\n", "False\n"]


def test_no_vector_is_made_again_and_no_file_of_the_archive_changes(tmp_path, clock, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    files = {
        path: path.read_bytes()
        for name in ("archive", "cache")
        for path in tmp_path.glob(f"*/{name}/**/*")
        if path.is_file()
    }
    open_store(tmp_path / "store")
    assert len(files) > 5 and all(path.read_bytes() == content for path, content in files.items())

    embedded, embed = [], OnnxModel.embed
    monkeypatch.setattr(
        OnnxModel, "embed", lambda self, given, **how: embedded.extend(given) or embed(self, given, **how)
    )
    with Memory(None, tmp_path / "store", archive=tmp_path / "store" / "archive", clock=clock) as memory:
        assert memory.archive.search("food allergy")[0].text == "Cannot eat peanuts."
    assert "food allergy" in embedded and "Cannot eat peanuts." not in embedded


# Crashes, crowds and faults.


def test_killed_at_any_statement_it_changes_nothing(old, unpack):
    script = """
import os, sys
from sqlalchemy import Engine, event
import memshelf.base.store.migrations.steps
from memshelf.base.store.database import open_store

def open_and_die(at):
    count = iter(range(at))
    def after_statement(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO facts"):  # it records the new format, and only the commit is left
            os._exit(7)
        if next(count, None) is None:
            os.kill(os.getpid(), 9)
    event.listen(Engine, "after_cursor_execute", after_statement)
    open_store(sys.argv[1])

for at in range(0, 10_000, 4):
    if not os.fork():
        open_and_die(at)
        os._exit(0)
    if (end := os.waitstatus_to_exitcode(os.wait()[1])) != -9:
        break
print(end, at)
"""
    before = old.rows()
    end, reached = map(int, python(script, old.store).communicate()[0].split())
    assert end == 7 and reached > 100
    assert old.rows() == before
    assert tables_of(old.store) == tables_of(unpack().store)


def test_several_processes_may_open_it_at_once(old, unpack):
    script = """
import os, sys
import memshelf.base.store.migrations.steps
from memshelf.base.store.database import open_store
wait, start = os.pipe()
for _ in range(6):
    if not os.fork():
        os.read(wait, 1)
        open_store(sys.argv[1])
        os._exit(0)
os.write(start, bytes(6))
print([os.wait()[1] for _ in range(6)])
"""
    assert python(script, old.store).communicate()[0] == "[0, 0, 0, 0, 0, 0]\n"
    assert tables_of(old.store) == tables_of(unpack().store)


def test_a_store_that_cannot_be_written_says_that_it_needs_an_upgrade(old, monkeypatch):
    before = old.rows()
    # The tests may run as root, whom no file's mode stops.
    monkeypatch.setattr(sqlite, "connect", partial(sqlite_files.connect, mode="ro"))
    with pytest.raises(StoreError, match=r"has format 1 and could not be upgraded.*read-?only"):
        open_store(old.store + "%20-cdefault_transaction_read_only%3Don" * ON_SERVER)
    assert old.rows() == before


def test_a_damaged_store_is_left_as_it_was(old):
    old.run("UPDATE history SET delta = '{}' WHERE scope = 'agent:cy'")
    before = old.rows()
    with pytest.raises(StoreError, match=r"could not be upgraded.* agent:cy.* cannot be decoded"):
        old.open()
    assert old.rows() == before


@pytest.mark.skipif(ON_SERVER, reason="It copies a folder.")
def test_an_old_backup_that_is_put_back_under_a_running_process_is_upgraded_too(old, unpack, ada):
    ada.blocks["human"].insert("Written after the backup.")
    shutil.rmtree(old.store)
    shutil.copytree(unpack().store, old.store)
    assert "Lives in York." in ada.render() and "after the backup" not in ada.render()


# A process of the old release that is still running.

OLD_STATEMENTS = [
    "SELECT scopes.name, scopes.epoch, scopes.revision FROM scopes WHERE scopes.name IN ('agent:ada', 'shared:team') "
    + "ORDER BY scopes.name DESC FOR UPDATE" * ON_SERVER,
    "SELECT scopes.definitions FROM scopes WHERE scopes.name = 'agent:nobody'",
    "SELECT scopes.name FROM scopes",
    "SELECT count(*) FROM passages",
    "SELECT scopes.epoch, EXISTS (SELECT * FROM links WHERE links.scope = scopes.name) FROM scopes",
    "SELECT DISTINCT inbox.scope FROM inbox WHERE inbox.vectors IS NULL",
    "SELECT conversations.id FROM conversations WHERE conversations.scope = 'agent:ada'",
    # The old doctor and purge would take an empty answer to these for an archive with nothing to keep.
    "SELECT passages.id FROM passages WHERE passages.scope = 'agent:ada' AND passages.position > 0 LIMIT 2000",
    "SELECT passages.id FROM passages WHERE passages.scope = 'agent:ada' AND NOT passages.forgotten",
    "UPDATE scopes SET passage_revision = scopes.passage_revision + 1 WHERE scopes.name = 'agent:ada' "
    "RETURNING passage_revision",
    "UPDATE passages SET forgotten = TRUE WHERE passages.scope = 'agent:ada' AND passages.id = 'none'",
    "INSERT INTO passages (scope, id, position, revision, at, tags, metadata, importance, forgotten, uses, used_at) "
    "VALUES ('agent:ada', 'new', 99, 99, 0, '[]', '{}', 0.5, FALSE, 0, 0)",
    "DELETE FROM passages WHERE passages.scope = 'agent:ada' AND passages.id IN ('new')",
    "DELETE FROM scopes WHERE scopes.agent = 'nobody'",
]


def test_the_old_release_is_told_to_upgrade_and_changes_nothing(old):
    with closing(old.connect()) as running:
        for statement in OLD_STATEMENTS * 6:  # they work, and psycopg prepares them after the fifth time
            running.execute(statement).close()
        before = tables_of(old.store)
        for statement in OLD_STATEMENTS:
            with pytest.raises(Exception, match=r"This store was upgraded.* Upgrade memshelf and restart"):
                running.execute(statement).fetchall()
        for table in "blocks", "history", "messages", "inserts", "prunings":
            with pytest.raises(Exception, match=r"column.*scope"):
                running.execute(f"DELETE FROM {table} WHERE {table}.scope = 'agent:ada'")
    assert tables_of(old.store) == before


def test_what_tells_it_so_is_in_the_way_of_no_later_change(old, ada):
    for change in "ADD COLUMN extra TEXT", "RENAME COLUMN extra TO spare", "DROP COLUMN spare", "RENAME TO away":
        old.run(f"ALTER TABLE records {change}")
    for statement in "ALTER TABLE away RENAME TO records", "VACUUM", "ANALYZE":
        old.run(statement)
    assert ada.doctor() == []


# Exports.


def edited(old, change):
    """A changed copy of the export, and the number of the line that `change` returns."""
    lines = [json.loads(line) for line in (old.folder / "all.jsonl").read_text("utf-8").split("\n") if line]
    target = change(
        lambda table, **values: next(
            line for line in lines if line.get("table") == table and values.items() <= line.items()
        )
    )
    (path := old.folder / "edited.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path, 1 + lines.index(target)


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_old_export_restores_to_what_the_upgraded_store_is(old, new_place, clock, is_edited):
    place = new_place()
    assert import_memory(old.folder / "all.jsonl", **place, edited=is_edited).agents == ["ada", "bob", "cy"]
    assert tables_of(place["store"]) == tables_of(old.store)
    with Memory(None, agent="ada", clock=clock, **place) as restored, old.open() as upgraded:
        assert STORY["observe"](restored) == STORY["observe"](upgraded)


@pytest.mark.parametrize("name", ["all.jsonl", "cy.jsonl"])
def test_an_old_export_is_known_again_by_its_own_store_and_by_one_that_imported_it(old, new_place, name):
    place = new_place()
    assert "Imported" in str(import_memory(old.folder / name, **place))
    for store in place, old.place:
        assert str(import_memory(old.folder / name, **store)) == "The store has all of this already."


def test_an_export_of_an_upgraded_store_passes_every_check_and_is_too_new_for_the_old_release(old, new_place):
    export_memory(path := old.folder / "new.jsonl", **old.place)
    assert json.loads(path.read_text("utf-8").split("\n")[0])["store_format"] > 1  # all that 0.1 needs to refuse it
    import_memory(path, **(place := new_place()), edited=True)
    assert tables_of(place["store"]) == tables_of(old.store)


def setting(table, *keys, to, **values):
    def change(find):
        row = inner = find(table, **values)
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = to
        return row

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (setting("passages", "forgotten", to="no"), 'forgotten cannot be "no"'),
        (setting("passages", "text", to=None), "text cannot be null"),
        (setting("passages", "owner", to="agent:ada"), "A row of passages has no 'owner'"),
        (setting("passages", "scope", to="agent:eve"), "No row of scopes"),
        (setting("passages", "position", to=999), "Its position must not pass the passage_revision"),
        (setting("blocks", "entries", 0, 1, to="x" * 500, label="human"), "human holds .* over its limit of 400"),
        (setting("blocks", "entries", 0, 2, to="yesterday", label="human"), r"At 0\.2"),
        (setting("blocks", "entries", 0, 3, to=7, label="human"), "An importance must be"),
        (setting("blocks", "entries", 0, to=["id", "text"], label="human"), "At 0"),
        (setting("history", "delta", "added", 0, 1, 6, to=[1], cause="insert"), "At .*valid string"),
        (setting("history", "delta", "actions", to=[{}], cause="insert"), "This is not a row of history"),
    ],
)
def test_a_bad_edit_of_an_old_export_is_refused_at_its_line(old, tmp_path, change, message):
    path, line = edited(old, change)
    with pytest.raises(InputError, match=f"line {line}: {message}"):
        import_memory(path, tmp_path / "new", edited=True)
    assert not (tmp_path / "new").exists()


def test_a_sound_edit_of_an_old_export_is_taken_only_when_it_is_owned_up_to(old, new_place, clock):
    path, _ = edited(old, setting("blocks", "entries", 1, 1, to="[redacted]", label="human"))
    place = new_place()
    with pytest.raises(InputError, match="damaged or was edited"):
        import_memory(path, **place)
    import_memory(path, **place, edited=True)
    with Memory(None, agent="ada", clock=clock, **place) as ada:
        assert ada.blocks["human"].value.startswith("Name: Ada\n[redacted]\n")
