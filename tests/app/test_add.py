"""`memshelf add`: text, and files as people save them."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from memshelf import InputError, Memory
from memshelf.cli import main
from memshelf.transfer import add_files, disk
from memshelf.transfer.files import adding

TABLE = """text,date,author,tags,importance
"Zoë ordered the café’s crème brûlée, twice.",2024-03-04,Ada,"food,orders",0.75
"She said ""no"" to the offer.",2024-03-25,Chloé,sales,0.25
"""
EXPECTED = [
    ("Zoë ordered the café’s crème brûlée, twice.", "2024-03-04", "Ada", ["food", "orders"], 0.75),
    ('She said "no" to the offer.', "2024-03-25", "Chloé", ["sales"], 0.25),
]


@pytest.fixture
def memory(open_memory):
    return open_memory(embedder="none")


@pytest.fixture
def add(memory, tmp_path):
    def add_one(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return add_files(memory, tmp_path / name, **options)

    return add_one


def texts(memory):
    return [passage.text for passage in memory.archive]


def with_dates(first, second):
    return TABLE.replace("2024-03-04", first).replace("2024-03-25", second)


def with_separator(separator):
    for old in (",date", ",author", ",tags", ",importance", ",2024", ",Ada", ',"food', ",Chlo", ",sales", ",0."):
        yield old, separator + old[1:]


def replaced(text, pairs):
    for old, new in pairs:
        text = text.replace(old, new)
    return text


SAVED_AS = {
    "clean": TABLE,
    "windows": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": TABLE.replace("\n", "\r"),
    "utf-16 with tabs": replaced(TABLE, with_separator("\t")).encode("utf-16"),
    "semicolons and decimal commas": replaced(TABLE, with_separator(";")).replace("0.", "0,"),
    "spaces after commas": replaced(TABLE, with_separator(", ")),
    "other names": TABLE.replace("text,date", "Content ,Created At"),
    "title and empty rows": "My notes,,,,\n\n" + TABLE + ",,,,\n \n",
    "separator line": "sep=,\n" + TABLE,
    "totals": TABLE + "Total,,,,1\n",
    "code fence": f"```csv\n{TABLE}```\n",
    "separate accents": TABLE.replace("é", "e\u0301"),
    "day first": with_dates("04/03/2024", "25/03/2024"),
    "month first": with_dates("3/4/24", "3/25/24"),
    "month names": with_dates("4 Mar 2024", "March 25 2024"),
    "year first": with_dates("2024/03/04", "20240325"),
    "epoch": with_dates("1709510400", "1711324800000"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_gives_the_same_passages_however_it_was_saved(add, memory, content):
    add("notes.CSV", content)
    found = [(each.text, f"{each.at:%Y-%m-%d}", each.author, each.tags, each.importance) for each in memory.archive]
    assert found == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Zoë’s café"),
        ("Windows-1252", "Zoë’s café"),
        ("latin-1", "señor"),
        ("cp1254", "Çağrı İzmir'de yaşıyor."),
        ("shift_jis", "東京に住む"),
        ("cp437", "╔═ café"),
        ("utf-16", "Zoë"),
        ("utf-16-be", "Zoë"),
        ("utf-8-sig", "Zoë"),
    ],
)
def test_an_encoding_is_named_as_in_python(add, memory, encoding, text):
    add("notes.txt", text.encode(encoding), encoding=encoding)
    assert texts(memory) == [text]


def test_a_byte_order_mark_outranks_the_named_encoding(add, memory):
    add("notes.txt", "Zoë".encode("utf-8-sig"), encoding="cp1252")
    assert texts(memory) == ["Zoë"]


@pytest.mark.parametrize("encoding", ["ansi-ish", "base64", "idna", "a\0"])
def test_a_name_that_is_no_encoding_of_text_is_refused(add, encoding):
    with pytest.raises(InputError, match="is not an encoding"):
        add("notes.txt", "Zoë", encoding=encoding)


def test_a_log_with_colour_codes_is_added(add, memory):
    log = "\x1b[31mERROR\x1b[0m café is down\n\x1b[32mOK\x1b[0m ✓"
    add("build.log", log)
    assert texts(memory) == [log]


def test_the_punctuation_of_prose_is_not_taken_for_the_separator(add, memory):
    add("a.csv", "My notes\ntext;n\n'one', 'two', 'three';1\nYes, it's so, I'd say;2\n")
    add("b.csv", "text\nx; y; z\np; q; r\n")
    assert texts(memory) == ["'one', 'two', 'three'", "Yes, it's so, I'd say", "x; y; z", "p; q; r"]


def test_a_date_that_could_be_two_is_not_guessed(add, memory):
    content = with_dates("03/04/2024", "05/06/2024")
    with pytest.raises(InputError, match=r"line 2: In the date '03/04/2024'.*--dates"):
        add("notes.csv", content)
    add("notes.csv", content, day_first=True)
    assert [each.at.month for each in memory.archive] == [4, 6]


def test_times_keep_their_offset_or_take_the_definitions_zone(open_memory, tmp_path):
    memory = open_memory({"timezone": "Europe/Paris", "blocks": {}}, embedder="none")
    (file := tmp_path / "log.csv").write_text(
        "date,time,text\n2024-01-05,11:00,a\n2024-01-05T10:00Z,,b\nFri Jan 05 2024 12:00 GMT+0200,,c\n"
    )
    add_files(memory, file)
    assert [each.at for each in memory.archive] == [datetime(2024, 1, 5, 10, tzinfo=UTC)] * 3


def test_rows_that_differ_only_in_another_column_are_all_kept(add, memory):
    added = add("tickets.csv", "customer,subject,text\nAda,Refund,Asked twice\nBob,Refund,Asked twice\nCy,,\n")
    assert [(each.text, each.metadata["customer"]) for each in memory.archive] == [
        ("Refund\nAsked twice", "Ada"),
        ("Refund\nAsked twice", "Bob"),
    ]
    assert "no text: line 4" in added.notes[0]


def test_a_table_with_no_text_column_gives_whole_rows_unless_one_is_named(add, memory):
    add("people.csv", "Name,Kind\nAda,message\n")
    add("people.csv", "Name,Kind\nBob,note\n", column="name")
    add("one.csv", 'Ideas\nPaint the fence\n"Tea, then cake"\n')
    assert texts(memory) == ["Name: Ada\nKind: message", "Bob", "Ideas: Paint the fence", "Ideas: Tea, then cake"]


@pytest.mark.parametrize("name", ["notes.jsonl", "notes.json"])
def test_json_as_lines_or_as_an_array(add, memory, name):
    records = [{"Text": "One\u2028line", "tags": ["a"], "metadata": {"n": 1}, "importance": "high"}, {"content": "Two"}]
    lines = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in records)
    add(name, lines if name.endswith("l") else json.dumps(records, indent=2), tags="all")
    first, second = memory.archive
    assert (first.text, first.tags, first.metadata["n"], first.importance) == ("One\u2028line", ["a", "all"], 1, 0.75)
    assert (second.text, Path(second.metadata["source"]).name) == ("Two", name)


def test_markdown_is_cut_at_headings_and_each_piece_keeps_its_own(add, memory):
    add(
        "house.md",
        "---\ntags: [home]\ndate: 2024-03-25\n---\nIntro.\n\n# House\n## Keys\nUnder the pot.\n"
        "```sh\n# no heading\n```\n\nHeating\n-------\nIn the attic.\n# To do later\n",
    )
    assert texts(memory) == [
        "Intro.",
        "# House\n## Keys\nUnder the pot.\n```sh\n# no heading\n```",
        "# House\nHeating\n-------\nIn the attic.",
        "# To do later",
    ]
    assert {(each.at.day, *each.tags) for each in memory.archive} == {(25, "home")}


def test_long_text_is_cut_between_sentences_and_loses_no_word(add, memory):
    long = " ".join(f"Sentence {number} ends here." for number in range(400))
    add("notes.txt", f"First.\n  \n{long}")
    first, *pieces = texts(memory)
    assert (first, " ".join(pieces)) == ("First.", long)
    assert all(len(piece) <= 2_000 and piece.endswith("here.") for piece in pieces)


def test_adding_a_folder_again_adds_nothing_twice_and_revives_nothing(memory, tmp_path, clock):
    (folder := tmp_path / "notes" / "deep").mkdir(parents=True)
    for name, content in {"a.txt": "One.\n\nTwo.", "b.csv": "text,n\nThree.,3", ".c.txt": "Hid.", "d.png": ""}.items():
        (folder / name).write_text(content)
    (tmp_path / "secret.txt").write_text("Secret.")
    (folder / "link.txt").symlink_to(tmp_path / "secret.txt")
    first = add_files(memory, folder.parent)
    assert "deep/d.png, deep/link.txt" in first.notes[0]

    memory.archive.forget(first.ids[0])
    clock.advance(days=3)
    (folder / "a.txt").write_bytes(b"One.\r\n\r\nTwo. \r\n\r\nFour.")
    again = add_files(memory, folder.parent.rename(tmp_path / "moved"), tags="new")
    assert (first.new, again.new) == (3, 1)
    assert [(each.text, each.tags) for each in memory.archive] == [(t, ["new"]) for t in ("Two.", "Three.", "Four.")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.jsonl", '{"text": "a"}\n{"text": ', "bad.jsonl: line 2: This is not JSON"),
        ("bad.jsonl", '{"text": "a"}\n{"txt": "b"}', "line 2: It has no 'text'"),
        ("bad.jsonl", '{"text": "a\\ud800"}', "line 1: .*which is not text"),
        ("bad.jsonl", '{"text": "a", "importance": 7}', "line 1: 7 is not an importance"),
        ("bad.jsonl", '{"memshelf_export": 1}', "memshelf import"),
        ("bad.json", "[" * 100_000, "nested too deeply"),
        ("bad.json", '{"a":' * 150 + "1" + "}" * 150, "over 100 levels"),
        ("bad.csv", "text,date\na,2024-01-01\nb, and more,2024-01-02\n", "line 3: It has 3 cells"),
        ("bad.csv", 'text,date\n"a,2024-01-01\nb,2024-01-02\n', "line 2: This is not CSV"),
        ("bad.csv", "text,date\na,45355\n", "serial number"),
        ("bad.csv", "text,date\na,March 4\n", "not a date with a year"),
        ("bad.csv", "text,date\na,2024-01-05 10:00 CST\n", "time zone CST"),
        ("bad.csv", "text,date\na,13/01/2024\nb,01/13/2024\nc,01/02/2024\n", "line 4: In the date"),
        ("bad.csv", "Deploy day is Friday.,2024-01-05\nIt moved.,2024-01-06\n", "not a column's name"),
        ("bad.txt", "Zoë\r\ncafé ".encode() + b"\x92", "bad.txt: line 2, byte 13: .*--encoding cp1252"),
        ("bad.txt", "Çağrı İzmir'de yaşıyor.".encode("cp1254"), "bad.txt: line 1, byte 1: .*--encoding cp1252"),
        ("bad.txt", "a\nb\nc".encode("utf-16")[:-1], "line 3, byte 11: This is not valid utf-16"),
        ("bad.txt", b"\xef\xbb\xbfa\r\xff", "line 2, byte 6: This is not valid utf-8"),
        ("bad.txt", bytes(range(256)) * 4, "byte 129: This is not valid UTF-8"),
        ("bad.txt", "No mark".encode("utf-16-le"), "which is not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_and_changes_nothing(memory, tmp_path, name, content, message):
    (tmp_path / "good.txt").write_text("Fine.")
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message):
        add_files(memory, tmp_path / "good.txt", tmp_path / name)
    assert len(memory.archive) == 0


@pytest.mark.parametrize(
    ("module", "limit"), [(disk, "MOST_BYTES"), (adding, "MOST_TOTAL_BYTES"), (adding, "MOST_PASSAGES")]
)
def test_input_past_a_limit_is_refused(add, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over 2 "):
        add("notes.txt", "a\n\nb\n\nc")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("blocks.yaml").write_text("notes: {}\n")
    return lambda *arguments, **options: CliRunner().invoke(main, ["add", *arguments], **options)


def test_the_command_takes_text_files_and_standard_input_and_embeds_them(run):
    Path("keys.md").write_text("The spare key is under the blue pot.")
    assert "stored nothing" in run("keys.md", "--dry-run").output
    assert "Added 1 passage. Its id is" in run("Deploy day is Friday.", "--tag", "ops,ci", "--author", "Ada").output
    assert "Added 2 passages." in run("keys.md", "-", "--format", "markdown", input="# Piped\nin").output
    assert "Added 0 passages; 1 there already." in run("keys.md").output
    with Memory() as memory:
        assert memory.archive.summary()[:3] == (3, 0, 0)
        assert "blue pot" in memory.archive.search("where is the backup key?")[0].text
        assert memory.archive.search("release", tags="ci")[0].author == "Ada"


@pytest.mark.parametrize("arguments", [["notes.mdd"], ["docs/"], ["My notes.csv"], ["Deploy", "on", "Friday"]])
def test_a_mistyped_name_or_unquoted_words_are_not_stored_as_text(run, arguments):
    result = run(*arguments)
    assert (result.exit_code, "There is no file or folder" in result.output) == (1, True)
    assert run("--text", arguments[0]).exit_code == 0
