"""The commands, run as a user runs them, in an empty folder."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from memshelf import Memory
from memshelf.cli import main
from memshelf.cli.commands.start import TEMPLATES

HOSTILE = "[bold red]x[/] [/oops] :smile: \x1b[2J\x1b]0;title\x07"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("CONFIG", "STORE", "ARCHIVE", "AGENT"):
        monkeypatch.delenv(f"MEMSHELF_{name}", raising=False)


def run(*arguments, code=0, input=None):
    result = CliRunner().invoke(main, arguments, input=input, catch_exceptions=False, color=True)
    assert result.exit_code == code, result.output
    return result


def data(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def define(blocks="notes: {limit: 100}", settings=""):
    Path("blocks.yaml").write_text(f"embedder: none\n{settings}\nblocks:\n  {blocks}\n", "utf-8")


def insert(text, *options):
    return run("call", "memory_insert", "label=notes", f"new_string={text}", *options)


def stored():
    with closing(sqlite3.connect(".memshelf/memory.db")) as database:
        return list(database.iterdump())


def files():
    return sorted(path.name for path in Path().iterdir())


def start(*arguments):
    command = [sys.executable, "-m", "memshelf", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_template_passes_its_check_and_looking_creates_nothing(template):
    run("init", "--template", template)
    assert run("check").stdout.startswith("OK")
    assert "Nothing is stored" in run("report").stderr
    assert run("render").stdout.startswith("<memory_blocks>")
    assert "archival_memory_search" in run("tools").stdout
    assert data("maintain", "--dry-run") == []
    assert files() == ["blocks.yaml"]


def test_the_task_and_working_templates_do_what_their_comments_say():
    run("init", "--template", "task")
    with Memory(embedder="none") as memory:
        task = memory.state("task", job="job-7")
        task.start("Refund invoice 42", budget=10)
        task.observe("The invoice was paid twice.")
        assert task["budget_remaining"] == 9
    run("init", "--template", "working", "--config", "working.yaml")
    with Memory("working.yaml", agent="other", embedder="none") as memory:
        memory.remember("The database is PostgreSQL 16.", importance="high")
    assert "next out" in run("report", "--agent", "other").stdout


def test_init_never_overwrites():
    Path("blocks.yaml").write_text("mine")
    assert "already exists" in run("init", code=1).stderr
    assert Path("blocks.yaml").read_text() == "mine"
    assert "Cannot write" in run("init", "--config", "no/such/folder.yaml", code=1).stderr


def test_with_nothing_at_hand_a_command_points_to_init():
    for command in (["check"], ["report"], ["search", "x"], ["maintain"], ["call", "memory_status"]):
        assert "memshelf init" in run(*command, code=1).stderr
    assert files() == []


def test_check_names_the_line_of_a_bad_setting():
    define("notes:\n    limt: 5")
    assert "line 5" in run("check", code=1).stderr


@pytest.mark.parametrize(
    ("block", "settings", "label", "unit"),
    [
        ("{limit: 20, overflow: [archive], value: TEXT}", "", "notes", "characters"),
        ("{max_tokens: 20, limit: 900, value: TEXT}", "", "notes", "tokens"),
        ("{read_only: true, value: TEXT}", "context_window: 60", None, "tokens"),
    ],
)
def test_check_fails_on_starting_text_that_does_not_fit(block, settings, label, unit):
    define("notes: " + block.replace("TEXT", "word " * 60), settings)
    found = data("check", code=1)
    assert [(breach["label"], breach["unit"]) for breach in found["breaches"]] == [(label, unit)]
    assert files() == ["blocks.yaml"]


def test_a_lowered_limit_fails_the_check_shows_in_the_plan_and_is_applied_by_maintain():
    define()
    insert("first line of the notes\nsecond line of the notes")
    define("notes: {limit: 30}")
    before = stored()
    assert "notes has 48 characters, over its limit of 30" in run("check", code=1).stdout
    plan = data("maintain", "--dry-run")
    assert [action["texts"] for action in plan] == [["first line of the notes"]]
    assert stored() == before
    assert data("maintain") == plan
    assert run("maintain").stdout == "Nothing is due.\n"
    run("check")


@pytest.mark.parametrize(
    "command", ["report", "render", "search x", "history", "tools", "check", "undo notes", "forget x", "restore x"]
)
def test_a_mistyped_agent_or_store_is_an_error_and_creates_nothing(command):
    define()
    insert("hello", "--agent", "sales")
    before = stored()
    assert "Did you mean 'sales'?" in run(*command.split(), "--agent", "slaes", code=1).stderr
    if command not in ("check", "tools"):  # these need no store
        assert "no memory in .memshlef" in run(*command.split(), "--store", ".memshlef", code=1).stderr
    assert (stored(), files()) == (before, [".memshelf", "blocks.yaml"])


def test_looking_at_another_agent_does_not_give_it_this_folders_definitions():
    define()
    Memory({"persona": {"value": "I sell.", "read_only": True}}, agent="sales").close()
    before = stored()
    result = run("render", "--agent", "sales")
    assert "I sell." in result.stdout
    assert "--config blocks.yaml" in result.stderr
    assert stored() == before


def test_writing_to_another_agent_does_not_park_its_blocks():
    define()
    Memory({"leads": {}}, agent="sales").close()
    run("call", "memory_insert", "label=leads", "new_string=Acme", "--agent", "sales")
    assert "Acme" in run("render", "--agent", "sales").stdout
    assert "park: leads" in run("maintain", "--agent", "sales", "--config", "blocks.yaml").stdout


def test_report_writes_the_page_and_spares_other_files():
    define()
    insert("hello")
    run("report", "--html", "page.html")
    assert "hello" in Path("page.html").read_text("utf-8")
    assert "already exists" in run("report", "--html", "blocks.yaml", code=1).stderr
    assert "Cannot write" in run("report", "--html", "no/such/page.html", code=1).stderr


def test_call_takes_pairs_json_or_standard_input():
    define()
    insert("a=b")
    run("call", "memory_insert", '{"label": "notes", "new_string": "two"}')
    run("call", "memory_insert", "-", input='\ufeff{"label": "notes", "new_string": "三"}\r\n')
    assert data("call", "memory_view", "label=notes") == {"text": "a=b\ntwo\n三", "is_error": False}
    assert "Did you mean 'notes'?" in run("call", "memory_view", "label=note", code=1).stderr
    assert "三" in run("call", "memory_view", "-", input='{"label": "notes"}'.encode("utf-16")).stdout
    assert "line 1, byte 12" in run("call", "memory_view", "-", input=b'{"label": "\xe9"}', code=1).stderr
    assert "quotes" in run("call", "memory_insert", "new_string=two", "words", code=2).stderr
    assert "twice" in run("call", "memory_view", "label=a", "label=b", code=2).stderr


def test_render_gives_a_pipe_the_exact_prompt_or_the_best_that_fits():
    define("notes: {limit: 2000}")
    insert(HOSTILE)
    run("call", "memory_insert", "label=notes", "new_string=vital", "importance=critical")
    insert("filler " * 50)
    with Memory() as memory:
        assert run("render").stdout == memory.render() + "\n"
    small = run("render", "--max-tokens", "45", "--strategy", "important").stdout
    assert "vital" in small
    assert "filler" not in small
    assert "whole number" in run("render", "--max-tokens", "lots", code=2).stderr


def test_search_filters_explains_forgets_and_restores():
    define()
    with Memory() as memory:
        old = memory.archive.insert("red apple", ["fruit", "red"], "2023-05-08", "Ada")
        new = memory.archive.insert("green apple", ["fruit"], "2024-05-08", "Bob")
        memory.blocks["notes"].insert("apple pie")

    def found(*options):
        return {hit["id"] for hit in data("search", "apple", *options)}

    assert found() == found("--tag", "fruit", "--tag", "red") == {old, new}
    assert found("--tag", "fruit", "--tag", "red", "--all-tags") == found("--author", "Ada") == {old}
    assert found("--until", "2023-05-08") == found("--timeframe", "May 2023") == {old}
    assert found("--since", "2024-01-01") == {new}
    assert len(found("-k", "1")) == 1
    assert "in notes" in run("search", "apple", "pie", "--blocks").stdout
    assert "words=+" in run("search", "red", "--explain").stdout
    run("forget", old)
    assert found() == {new}
    run("restore", old)
    assert found() == {old, new}
    assert "No passage or entry has the id" in run("forget", "nope", code=1).stderr


def test_history_says_where_text_went_and_undo_takes_it_back():
    define("notes: {rotate: {keep_last: 1}}")
    insert("one")
    insert("two")
    shown = run("history", "notes").stdout
    assert all(line in shown for line in ("- one", "+ two", "rotate: 1 entry to the archive"))
    (latest,) = data("history", "-n", "1")
    run("undo", "notes", "--revision", str(latest["revision"]))
    assert "\none\n" in run("render").stdout


def test_stored_text_cannot_steer_the_terminal():
    define("notes: {limit: 200}\n  '[/label]': {}")
    insert(HOSTILE)
    run("call", "archival_memory_insert", f"content={HOSTILE}", "tags=[/tag]")
    for command in ("report --entries", "history", "search oops", "call memory_view label=notes"):
        shown = run(*command.split()).stdout
        assert "[bold red]x[/] [/oops] :smile: \\x1b[2J" in shown
        assert "\x1b" not in shown


def test_json_is_made_of_named_fields():
    define()
    run("call", "archival_memory_insert", "content=x", "tags=a,b")
    report = data("report")
    assert report["archive"]["tags"] == {"a": 1, "b": 1}
    assert report["blocks"][0]["limit"] == 100
    assert "input_schema" in data("tools", "--provider", "anthropic", "--groups", "edit")[0]


@pytest.mark.parametrize("command", ["report", "render", "check"])
def test_looking_loads_neither_lancedb_nor_a_model(command):
    run("init")
    with Memory() as memory:
        memory.archive.insert("In LanceDB.")
        memory.maintain()
        memory.blocks["human"].insert("\n".join(f"Fact number {number} is about Ada." for number in range(50)))
    script = "import sys; from memshelf.cli import main; main(standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, command], encoding="utf-8").split()
    assert "memshelf.memory" in modules
    assert not {"lancedb", "pyarrow", "onnxruntime", "torch", "tokenizers", "numpy"} & set(modules)


def test_watch_shows_another_processs_write_and_ends_on_ctrl_c():
    define()
    insert("one")
    with start("report", "--watch") as watch:
        try:
            assert any("3/100" in line for line in watch.stdout)
            insert("two")
            assert any("7/100" in line for line in watch.stdout)
        finally:
            watch.send_signal(signal.SIGINT)
            watch.stdout.read()  # it may be in mid-report, and must not meet a closed pipe
    assert watch.returncode == 0


def test_maintain_every_applies_what_falls_due_while_it_runs():
    define()
    with start("maintain", "--every", "0.1s", "--json") as cycle:
        try:
            assert "Ctrl-C" in cycle.stderr.readline()
            run("call", "memory_insert", "label=notes", "new_string=brief", "ttl=1s")
            action = json.loads(cycle.stdout.readline())
        finally:
            cycle.send_signal(signal.SIGINT)
            cycle.stdout.read()
    assert (action["kind"], action["texts"], cycle.returncode) == ("expire", ["brief"], 0)


def test_the_demo_shows_all_four_actions_and_finds_what_left(monkeypatch):
    monkeypatch.setenv("MEMSHELF_ARCHIVE", "my-real-archive")
    shown = " ".join(run("demo", "--keep", "kept").stdout.split())
    assert "The agent is a script" in shown
    assert all(f" {action} The block" in shown for action in ("rotate", "split", "rethink", "archive"))
    assert "under the flour scales" in shown
    assert "Refunded invoice" in shown
    assert shown.count("no longer in the prompt") == 2
    assert files() == ["kept"]
    assert "already exists" in run("demo", "--keep", "kept", code=1).stderr


def test_the_demo_searches_by_keyword_when_the_model_cannot_be_had(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("no-models")))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with start("demo") as demo:
        shown = " ".join(demo.communicate()[0].split())
    assert "searches by keyword" in shown
    assert "under the flour scales" in shown
    assert (demo.returncode, files()) == (0, [])


def test_another_agents_file_needs_its_agent():
    define()
    insert("Mine.")
    Path("loop.yaml").write_text("embedder: none\nblocks: {other: {}}\n", "utf-8")
    run("maintain", "--config", "loop.yaml", "--agent", "loop")
    assert "defines the agent 'loop'" in run("render", "--config", "loop.yaml", code=1).output
    assert "other" not in run("render").output
    assert "other" in run("render", "--config", "loop.yaml", "--agent", "default").output
