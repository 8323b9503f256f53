"""Export, and import of an export."""

import gzip
import json
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from memshelf import InputError, Memory, MemshelfError, StoreError
from memshelf.admin.purge.erasing import purge
from memshelf.admin.purge.target import Target
from memshelf.base.store import schema, statements, whole_owners
from memshelf.base.store.database import Store, open_store
from memshelf.cli import main
from memshelf.transfer import export_memory, import_memory
from memshelf.transfer.backup import rows

DEFINITIONS = {
    "embedder": "none",
    "blocks": {
        "persona": {"read_only": True, "value": "Be kind."},
        "notes": {"limit": 50},
        "team": {"limit": 80, "shared": True},
        "task": {"kind": "state"},
    },
}
AGENTS = ["app", "o'clock"]


def fill(memory):
    for number in range(12):
        memory.blocks["notes"].insert(f"note {number:02} of {memory.agent}")
    memory.blocks["team"].insert("Deploy day is Friday.", pinned=True)
    memory.state("task", job="job-7").start("Refund invoice 42", budget=3)
    key = memory.archive.insert("The spare key is under the blue pot.", tags=["maison", "clé"], metadata={"n": [1]})
    memory.archive.link(key, memory.archive.insert("会议改到星期四下午", author="Ada", at="2024-05-31"))
    memory.archive.forget(memory.archive.insert("Forgotten, and kept."))
    memory.conversation("c1").add({"role": "user", "content": "Hello"})
    return memory


def tables_of(store):
    """The SQL itself, apart from what belongs to one copy of a store."""
    with open_store(store).read() as connection:
        return {
            name: sorted(map(repr, connection.execute(select(*(each for each in table.c if each.name != "epoch")))))
            for name, table in schema.tables.tables.items()
            if name not in ("facts", "archive_inbox")
        }


def seen_by(memory):
    return memory.render(), list(memory.archive), memory.blocks.history(limit=None)


def save(place, path, **options):
    export_memory(path, **place, **options)
    return path


def edit(path, change):
    lines = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
    change(lines)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def row(lines, table, **values):
    return next(line for line in lines if line.get("table") == table and values.items() <= line.items())


@pytest.fixture
def memory(open_memory):
    return fill(open_memory(DEFINITIONS))


@pytest.fixture
def backup(place, memory, tmp_path):
    return save(place, tmp_path / "backup.jsonl")


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=40)
plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
labels = st.sampled_from(["notes", "team", "extra"])
STEPS = {
    "insert": lambda memory, label, text, data: memory.blocks[label].insert(text, ttl="2d" if data else None),
    "rethink": lambda memory, label, text, data: memory.blocks[label].rethink(text),
    "create": lambda memory, label, text, data: memory.blocks.create("extra", text, text),
    "delete": lambda memory, label, text, data: memory.blocks[label].delete(),
    "park": lambda memory, label, text, data: memory.blocks[label].park(),
    "undo": lambda memory, label, text, data: memory.blocks.undo(label),
    "archive": lambda memory, label, text, data: memory.archive.insert(text, [label], metadata={text: data}),
    "forget": lambda memory, label, text, data: memory.archive.forget(memory.archive.insert(text)),
    "link": lambda memory, label, text, data: memory.archive.link(*memory.archive.insert_many([text, label])),
    "job": lambda memory, label, text, data: memory.state("task", job=label).start(text),
    "say": lambda memory, label, text, data: memory.conversation(label).add({"role": "user", "content": text}),
    "ask": lambda memory, label, text, data: memory.conversation(label).request("openai", system=text),
}
steps = st.tuples(st.sampled_from(AGENTS), st.sampled_from(list(STEPS)), labels, texts, plain_data)


@settings(max_examples=30)
@given(st.lists(steps, min_size=5, max_size=25), st.integers(0, 50), st.booleans())
def test_import_restores_whatever_was_exported(steps, drain_at, edited):
    with tempfile.TemporaryDirectory() as name:
        old, new, file = (Path(name, each) for each in ("old", "new", "backup.jsonl"))
        memories = {agent: Memory(DEFINITIONS, old, agent) for agent in AGENTS}
        for number, (agent, step, *arguments) in enumerate(steps):
            with suppress(InputError):
                STEPS[step](memories[agent], *arguments)
            if number == drain_at:
                memories[agent].maintain()
        export_memory(file, old)
        import_memory(file, new, edited=edited)

        assert tables_of(new) == tables_of(old)
        for agent in AGENTS:
            assert seen_by(Memory(DEFINITIONS, new, agent)) == seen_by(Memory(DEFINITIONS, old, agent))


def test_every_table_is_exported_or_belongs_to_one_store():
    assert schema.tables.tables.keys() - set(rows.exported_tables()) == {"facts", "archive_inbox"}


def test_a_restored_store_searches_undoes_and_takes_new_writes(open_memory, place, tmp_path, clock, monkeypatch):
    monkeypatch.setattr(whole_owners, "pages", partial(statements.pages, size=2))
    definitions = DEFINITIONS | {"embedder": "onnx"}
    old = fill(open_memory(definitions))
    old.maintain()
    old.archive.insert("Still in the inbox.")
    import_memory(save(place, tmp_path / "backup.jsonl.gz"), tmp_path / "new")
    assert tables_of(tmp_path / "new") == tables_of(place["store"])

    with Memory(definitions, tmp_path / "new", clock=clock) as new:
        hit = new.archive.search("where is the backup key?")[0]
        assert (hit.tags, [each.author for each in hit.linked]) == (["maison", "clé"], ["Ada"])
        assert new.state("task", job="job-7")["goal"] == "Refund invoice 42"
        new.blocks["notes"].undo()
        assert new.blocks["notes"].value == "note 09 of default\nnote 10 of default"
        new.archive.insert("Written after the move.")
        assert [each.text for each in new.archive.latest(2)] == ["Written after the move.", "Still in the inbox."]
    assert b"blue pot" in gzip.decompress((tmp_path / "backup.jsonl.gz").read_bytes())


def test_a_backup_moves_back_into_any_kind_of_store(place, tmp_path, clock):
    with fill(Memory(DEFINITIONS, tmp_path / "old", clock=clock)):
        import_memory(save({"store": tmp_path / "old"}, tmp_path / "backup.jsonl"), **place)
    assert tables_of(place["store"]) == tables_of(tmp_path / "old")
    assert "already" in str(import_memory(tmp_path / "backup.jsonl", **place))


def test_an_export_shows_one_moment_while_others_write_and_drain(place, memory, tmp_path):
    before = save(place, tmp_path / "before.jsonl").read_text("utf-8").split("\n")[1:]

    def write_and_drain():
        memory.blocks["notes"].insert("A line that pushes the others out.")
        memory.maintain()

    class Interrupting(list):
        def write(self, line):
            self.append(line.decode())
            if len(self) == 2:
                with ThreadPoolExecutor() as other:
                    other.submit(write_and_drain).result()

    assert "".join(save(place, Interrupting())).split("\n")[1:] == before
    assert "pushes" in memory.render()


def test_a_purge_during_an_export_stops_it_and_says_why(memory, place, monkeypatch, tmp_path):
    memory.maintain()
    read = rows._with_text

    def after_a_purge(*arguments):
        with ThreadPoolExecutor() as other:
            other.submit(purge, memory.core.store, memory.archive.location, "default", Target(tag="maison")).result()
        monkeypatch.setattr(rows, "_with_text", read)
        return read(*arguments)

    monkeypatch.setattr(Store, "scrub", lambda _: None)  # which would wait for the export to end
    monkeypatch.setattr(rows, "_with_text", after_a_purge)
    with pytest.raises(StoreError, match="A purge, a move or a reindex"):
        save(place, tmp_path / "backup.jsonl")
    assert "blue pot" not in save(place, tmp_path / "backup.jsonl").read_text("utf-8")


def test_one_agents_export_has_its_jobs_and_shared_blocks_and_nothing_of_the_others(place, open_memory, tmp_path):
    for agent in ("app", "apple"):
        fill(open_memory(DEFINITIONS, agent=agent))
    assert "of apple" not in save(place, tmp_path / "app.jsonl", agents=["app"]).read_text("utf-8")
    save(place, tmp_path / "apple.jsonl", agents=["apple"])
    for name in ("app", "apple"):  # the second finds its shared block there already
        assert import_memory(tmp_path / f"{name}.jsonl", tmp_path / "new").agents == [name]
    with Memory(None, tmp_path / "new", "app") as moved:
        assert "Friday" in moved.blocks["team"].value
        assert moved.state("task", job="job-7")["budget_remaining"] == 3


def test_the_file_is_private_and_is_never_replaced_unasked(place, memory, backup):
    assert backup.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="--force"):
        save(place, backup)
    memory.archive.insert("Newer.")
    assert "Newer." in save(place, backup, overwrite=True).read_text("utf-8")


def test_a_failed_export_leaves_the_old_backup_and_no_partial_file(place, memory, backup, monkeypatch):
    before = backup.read_bytes()
    monkeypatch.setattr(rows, "_with_text", lambda *_: (_ for _ in ()).throw(OSError(28, "No space left on device")))
    with pytest.raises(MemshelfError, match="No space"):
        save(place, backup, overwrite=True)
    assert (backup.read_bytes(), list(backup.parent.glob(".*"))) == (before, [])


def test_the_llm_setting_travels_neither_out_nor_in(place, open_memory, tmp_path):
    llm = {"model": "m", "base_url": "http://llm.invalid/hunter2"}
    open_memory(DEFINITIONS | {"llm": llm})
    file = save(place, tmp_path / "backup.jsonl")
    assert "hunter2" not in file.read_text("utf-8")
    edit(file, lambda lines: row(lines, "owners", agent="default")["definitions"].update(llm=llm))
    import_memory(file, tmp_path / "new", edited=True)
    assert "hunter2" not in str(tables_of(tmp_path / "new"))


def test_an_import_overwrites_nothing(memory, backup, place):
    assert str(import_memory(backup, **place)) == "The store has all of this already."
    memory.blocks["notes"].insert("Newer.")
    before = tables_of(place["store"])
    with pytest.raises(InputError, match="already has the agent 'default'"):
        import_memory(backup, **place)
    assert tables_of(place["store"]) == before


def test_a_store_that_was_only_opened_counts_as_empty(memory, backup, tmp_path, clock):
    with Memory(DEFINITIONS, tmp_path / "new", clock=clock) as early:
        import_memory(backup, tmp_path / "new")
        assert early.blocks["notes"].value == memory.blocks["notes"].value != ""
    Memory({"notes": "Only here."}, tmp_path / "other").close()
    with pytest.raises(InputError, match="overwrites nothing"):
        import_memory(backup, tmp_path / "other")


def test_a_store_with_the_definitions_text_alone_counts_as_empty(tmp_path):
    seeded = {"embedder": "none", "blocks": {"notes": {"value": "A\nB"}, "team": {"shared": True, "value": "C"}}}
    with Memory(seeded, tmp_path / "old") as old:
        old.blocks["notes"].insert("Mine.")
        old.blocks["team"].insert("Ours.")
    Memory(seeded, tmp_path / "new").close()
    import_memory(save({"store": tmp_path / "old"}, tmp_path / "backup.jsonl"), tmp_path / "new")
    assert tables_of(tmp_path / "new") == tables_of(tmp_path / "old")


@pytest.mark.parametrize(
    "use",
    [
        lambda memory: memory.state("task", job="job-7").start("A goal that only this store has"),
        lambda memory: memory.state("task", job="job-8").start("The goal of a job that the file lacks"),
        lambda memory: memory.blocks["team"].insert("Only here."),
        lambda memory: memory.blocks["notes"].park(),
        lambda memory: memory.archive.insert("Only here."),
        lambda memory: memory.conversation("c2").add({"role": "user", "content": "Hi"}),
    ],
)
def test_a_single_write_keeps_a_store_from_counting_as_empty(backup, tmp_path, use):
    with Memory(DEFINITIONS, tmp_path / "new") as new:
        use(new)
    before = tables_of(tmp_path / "new")
    with pytest.raises(InputError, match="overwrites nothing"):
        import_memory(backup, tmp_path / "new")
    assert tables_of(tmp_path / "new") == before


def test_a_killed_import_leaves_nothing_and_can_be_run_again(backup, place, tmp_path):
    script = """
import os, sys
from memshelf.transfer import importing
from memshelf.transfer.backup.inserts import Inserts
flush = Inserts.flush
Inserts.flush = lambda self: (flush(self), os.kill(os.getpid(), 9))
importing.import_memory(*sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, backup, tmp_path / "new"]).returncode == -signal.SIGKILL
    assert not any(tables_of(tmp_path / "new").values())
    import_memory(backup, tmp_path / "new")
    assert tables_of(tmp_path / "new") == tables_of(place["store"])


def test_line_ends_spacing_and_escapes_are_no_damage(backup, place, tmp_path):
    edit(backup, lambda lines: None)
    backup.write_bytes(b"\xef\xbb\xbf" + backup.read_bytes().replace(b"\n", b" \r\n\r\n"))
    import_memory(backup, tmp_path / "new")
    assert tables_of(tmp_path / "new") == tables_of(place["store"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: data.rindex(b'{"end"')], "cut short"),
        (lambda data: data[:-200], r"line \d+: This is not JSON"),
        (lambda data: data.replace(b"blue pot", b"blue cot"), "damaged or was edited"),
        (lambda data: data.replace(b"blue pot", b"blue \xff"), "not UTF-8"),
        (lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        (lambda data: data + data, "follows the end line"),
        (lambda data: data.replace(b'export": 1', b'export": 2'), "newer memshelf"),
        (lambda data: data.replace(b'"store_format": ', b'"store_format": 9'), "newer memshelf"),
        (lambda data: data.replace(b'"store_format": ', b'"store_format": -'), "does not start with"),
        (lambda data: data.replace(b'"record_links"', b'"record_linx"'), "Did you mean 'record_links'"),
        (lambda data: data.replace(b'"forgotten": true', b'"forgotten": "no"'), 'forgotten cannot be "no"'),
        (lambda data: data.replace(b'"forgotten": true, ', b""), "needs 'forgotten'"),
        (lambda data: data.replace(b"blue pot", b"\\u0000"), "which is not text"),
        (lambda data: data.replace(b"[1]", b"[" * 100_000), "nested too deeply"),
    ],
)
def test_a_damaged_export_is_refused_before_a_store_is_made(backup, tmp_path, damage, message):
    backup.write_bytes(damage(backup.read_bytes()))
    with pytest.raises(InputError, match=message):
        import_memory(backup, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def first_entry(lines, label="notes"):
    return next(line["entries"][0] for line in lines if line.get("label") == label and line.get("entries"))


def drop_record(lines, label):
    lines.remove(row(lines, "records", id=first_entry(lines, label)["id"]))


def first_delta(lines):
    return row(lines, "history", cause="insert")["delta"]


def set_effect(lines, before, after):
    first_delta(lines)["effects"][0].update(before=before, after=after)


def set_first_entry(lines, key, value):
    first_entry(lines)[key] = value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: set_first_entry(lines, "text", "x" * 80), "over its limit of 50"),
        (lambda lines: set_first_entry(lines, "used_at", "yesterday"), r"line \d+: At used_at"),
        (lambda lines: set_first_entry(lines, "colour", "red"), r"line \d+: An entry has no 'colour'"),
        (lambda lines: set_first_entry(lines, "forgotten", True), "An entry has no 'forgotten'"),
        (lambda lines: first_entry(lines).pop("text"), "An entry needs 'text'"),
        (lambda lines: set_first_entry(lines, "owner", "agent:other"), "cannot show an entry whose owner"),
        (lambda lines: set_first_entry(lines, "id", row(lines, "blocks", label="notes")["entries"][1]["id"]), "Two"),
        (lambda lines: drop_record(lines, "notes"), "of notes has no row of records"),
        (lambda lines: drop_record(lines, "team"), "of team has no row of records"),
        (lambda lines: drop_record(lines, "task"), "of task has no row of records"),
        (lambda lines: first_delta(lines)["added"][0].update(tags=["x"]), "An entry has no 'tags'"),
        (lambda lines: first_delta(lines)["actions"].append({"kind": "move"}), "not a row of history"),
        (lambda lines: set_effect(lines, {"position": 1}, {"position": 2}), "An effect has the same keys"),
        (lambda lines: set_effect(lines, {"expires": None}, {}), "An effect has the same keys"),
        (lambda lines: set_effect(lines, {"expires": "soon"}, {"expires": None}), "At expires"),
        (lambda lines: row(lines, "history").update(label="gone"), "No row of blocks"),
        (lambda lines: lines.remove(row(lines, "shares")), "active row of shares for shared:team"),
        (
            lambda lines: row(lines, "records", position=1).update(headings=[{"id": "a", "text": "# A", "line": 0}]),
            "a line for",
        ),
        (lambda lines: row(lines, "owners", name="agent:default").update(agent="eve"), "cannot be 'eve'"),
        (lambda lines: row(lines, "owners", agent="default")["definitions"].update(context_window=50), "budget"),
        (lambda lines: row(lines, "owners", agent="default").update(archive_revision=1), "archive_revision"),
        (lambda lines: row(lines, "blocks").update(header={}), "not a row of blocks"),
        (lambda lines: row(lines, "records").update(tags=[1]), "valid string"),
        (lambda lines: row(lines, "records").update(at=1e300), "not a row of records"),
        (lambda lines: row(lines, "records").update(owner="agent:other"), "No row of owners"),
        (lambda lines: lines.remove(row(lines, "messages")), "lacks message 1"),
        (lambda lines: row(lines, "messages")["body"].update(role="nobody"), "nobody"),
        (lambda lines: lines.insert(-1, row(lines, "record_links")), "two rows of record_links"),
    ],
)
def test_an_edit_that_breaks_a_promise_is_refused(backup, tmp_path, change, message):
    edit(backup, change)
    with pytest.raises(InputError, match=message):
        import_memory(backup, tmp_path / "new", edited=True)
    assert not any(tables_of(tmp_path / "new").values())


def test_a_sound_edit_is_taken_when_it_is_owned_up_to(backup, tmp_path):
    edit(backup, lambda lines: set_first_entry(lines, "text", "[redacted]"))
    import_memory(backup, tmp_path / "new", edited=True)
    assert Memory(None, tmp_path / "new").blocks["notes"].value.startswith("[redacted]\n")


def test_the_command_takes_every_agent_unless_one_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no memory" in CliRunner().invoke(main, ["export"]).output
    assert list(tmp_path.iterdir()) == []
    for agent in AGENTS:
        Memory(DEFINITIONS, agent=agent).close()
    whole = CliRunner(env={"MEMSHELF_AGENT": "app"}).invoke(main, ["export", "all.jsonl"]).output
    assert "the whole store" in whole and "2 agents" in whole
    one = CliRunner().invoke(main, ["export", "-", "--agent", "app"])
    assert "clock" not in one.stdout and "1 agent (app)" in one.stderr
    assert "2 agents" in CliRunner().invoke(main, ["import", "all.jsonl", "--store", "new"]).output
