import pytest

from memshelf import ConfigError, DoesNotFitError, InputError
from memshelf.blocks.definitions.loading import load_definitions


@pytest.fixture
def load(tmp_path):
    def load_text(text, encoding="utf-8"):
        path = tmp_path / "blocks.yaml"
        path.write_bytes(text.encode(encoding))
        return load_definitions(path)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "blocks:\n  human:\n    limit: 2000\n    value: no\n",
        "human:\n  limit: 2,000\n  value: no\n",
        "memory_blocks:\n  - label: human\n    limit: 2k\n    value: no\n    description: null\n",
        "Blocks:\r\n  human:\r\n    Limit: 2 000 characters\r\n    Value: |\r\n      no\r\n    Read-Only: No\r\n",
        "defaults: &small {limit: 2000}\nblocks:\n  human:\n    <<: *small\n    value: no # a comment\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_shape_and_spelling_gives_the_same_block(load, text, encoding):
    [(label, block)] = load(text, encoding).blocks.items()
    assert (label, block.limit, block.value, block.read_only) == ("human", 2000, "no", False)


def test_numbers_and_durations_are_read_as_people_write_them(load):
    definitions = load(
        "context_window: 32k\nreserve: 2,000\nbudget: 50 %\n"
        "a: {threshold: 75%, rotate: {older_than: 2 weeks}}\nb: {threshold: 1500, rotate: {older_than: 14d}}\n"
    )
    a, b = definitions.blocks.values()
    assert (definitions.token_budget, a.threshold_share, b.threshold_share) == (15_000, 0.75, 0.3)
    assert a.rotate.older_than == b.rotate.older_than == 14 * 86_400
    assert type(definitions).model_validate_json(definitions.as_json).as_json == definitions.as_json


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blocks:\n  human: {}\n  human: {}\n", r"line 3: 'human' is already defined on line 2"),
        ("human: {}\nHuman: {}\n", r"line 2.*already defined"),
        ("blocks:\n  human:\n    value: x\n    limt: 5\n", r"line 4, at blocks.human.limt: .*Did you mean 'limit'"),
        ("contxt_window: 8000\nhuman: {}\n", r"line 1.*Did you mean 'context_window'"),
        ("memory_blocks:\n  - label: a\n  - label: b\n    limit: lots\n", r"line 4.*not a whole number"),
        ("memory_blocks:\n  - value: a\n", r"line 2.*needs a label"),
        ("a:\n  limit: 2.000\n", r"line 2.*could mean 2 or 2000"),
        ("a:\n  rotate: {older_than: 14}\n", r"line 2.*a number and a unit"),
        ("a:\n  overflow: [splt]\n", r"line 2.*'split'"),
        ("a:\n  overflow: [reject, archive]\n", r"line 1.*only overflow action"),
        ("a:\n  value: Order #12 is late\n", r"line 2.*in quotes"),
        ("a:\n\tlimit: 5\n", r"line 2.*Indent with spaces"),
        ("a:\n  limit:5\n", r"line 1.*space after `limit:`"),
        ("budget:\xa080%\na: {}\n", r"line 1.*no-break space"),
        ("a:\n\xa0\xa0limit: 5\n", r"line 2.*no-break space"),
        ("```yaml\na: {}\n```\n", r"line 1.*Markdown fence"),
        ("timezone: Europe/Pariss\na: {}\n", r"line 1.*Europe/Paris"),
        ("", r"No blocks are defined"),
        ("a: " + "[" * 5000, r"levels deep"),
        ("a: &a [*a]", r"aliases"),
        ("k0: &k0 [x]\n" + "".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]\n" for n in range(1, 12)), r"aliases"),
    ],
)
def test_a_fault_is_reported_with_its_file_line_and_fix(load, text, message):
    with pytest.raises(ConfigError, match=rf"(?s)blocks\.yaml.*{message}"):
        load(text)


def test_the_file_owns_the_settings_and_the_store_owns_the_text(open_memory):
    def definitions(value):
        return {label: {"value": value, "description": value, "read_only": label == "fixed"} for label in labels}

    labels = ["fixed", "untouched", "edited"]
    open_memory(definitions("one")).blocks["edited"].insert("mine")
    memory = open_memory(definitions("two"))
    assert [block.value for block in memory.blocks.values()] == ["two", "two", "one\nmine"]
    assert {block.description for block in memory.blocks.values()} == {"two"}
    assert [(sign.label, sign.sign) for sign in memory.report().warnings] == [("edited", "differs from file")]


def test_a_block_dropped_from_the_file_is_parked_until_it_returns(open_memory):
    open_memory({"a": {}, "b": {}}).blocks["b"].insert("text")
    assert open_memory({"a": {}}).blocks["b"].parked
    assert "text" in open_memory({"a": {}, "b": {}}).render()


def test_reopening_never_brings_back_text_that_was_moved_out(open_memory):
    open_memory({"a": {"value": "x\ny"}}).blocks["a"].archive("x")
    assert open_memory({"a": {"value": "x\ny\nz", "limit": 99}}).blocks["a"].value == "y"


def test_an_open_memory_follows_newer_definitions(open_memory):
    older = open_memory({"a": {"limit": 100}})
    open_memory({"a": {"limit": 10}})
    older.blocks["a"].insert("12345\n67890")
    assert (older.blocks["a"].limit, older.blocks["a"].value) == (10, "67890")


def test_agents_are_isolated_but_for_shared_blocks(open_memory):
    writer = open_memory({"own": {}, "team": {"shared": True, "limit": 30}}, agent="app")
    reader = open_memory({"own": {}, "team": {"shared": True, "limit": 30, "read_only": True}}, agent="apple")
    outsider = open_memory({"team": {}}, agent="o'clock")
    writer.blocks["own"].insert("private")
    writer.blocks["team"].insert("Standup is at nine.")
    writer.blocks["team"].insert("Retro is on Friday.")
    assert [block.value for block in reader.blocks.values()] == ["", "Retro is on Friday."]
    assert [hit.text for hit in reader.archive.search("standup")] == ["Standup is at nine."]
    assert (outsider.blocks["team"].value, len(outsider.archive)) == ("", 0)
    with pytest.raises(InputError, match="read-only"):
        reader.blocks["team"].insert("x")


def test_a_write_to_a_shared_block_fits_every_agents_budget(open_memory):
    small = open_memory({"context_window": 200, "own": {}, "team": {"shared": True}}, agent="small")
    small.blocks["own"].insert("stays in view")
    large = open_memory({"team": {"shared": True}}, agent="large")
    for number in range(60):
        large.blocks["team"].insert(f"shared note {number}")
    assert small.maintain(dry_run=True) == []
    assert small.report().tokens <= 160
    assert "stays in view" in small.render()
    assert "shared note 59" in small.render()
    with pytest.raises(DoesNotFitError, match="another agent's budget"):
        large.blocks["team"].insert("word " * 300, pinned=True)


def test_making_a_block_shared_neither_leaks_nor_loses_its_text(open_memory):
    open_memory({"team": {}}).blocks["team"].insert("private")
    memory, other = (open_memory({"team": {"shared": True}}, agent=agent) for agent in ("default", "other"))
    assert [passage.text for passage in memory.archive] == ["private"]
    assert (other.blocks["team"].value, len(other.archive)) == ("", 0)


def test_a_shared_block_cannot_be_deleted_and_a_rival_limit_is_reported(open_memory):
    ada = open_memory({"plan": {"shared": True, "limit": 80, "value": "Ship it."}}, agent="ada")
    bob = open_memory({"plan": {"shared": True, "limit": 500}}, agent="bob")
    assert bob.call("memory_delete", {"label": "plan"}).is_error
    assert "Ship it." in ada.render()
    assert [warning.sign for warning in ada.report().warnings] == ["differs from file"]
    assert bob.report().warnings == []
