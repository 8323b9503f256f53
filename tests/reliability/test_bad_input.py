"""Whatever a model sends, `call` answers and the promises hold. Input past a limit is refused."""

import json
import os

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from memshelf import InputError, Memory
from memshelf.base import limits
from memshelf.base.tokens import encoding
from memshelf.tools.catalog import TOOLS

BLOCKS = {
    "persona": {"read_only": True, "value": "Be kind."},
    "notes": {"limit": 300, "pinned": ["Always here."]},
    "mixed": {"limit": 300, "overflow": ["split", "rethink", "rotate"], "rotate": {"every": "day"}},
    "working": {"kind": "working", "max_tokens": 60, "promote_after": 1},
    "task": {"kind": "state", "limit": 300},
}
AWKWARD = [
    *["", " ", "\n", "\r\n", "\x00", "a\ud800", " " * 1_000_000, "a" + " " * 999_990 + "b", "x" * 1_000_001],
    *["\x1b[2J\x1b]0;title\x07", "[bold red]x[/nothing]", 'o\'clock "q" `x` \\', "%_*?", "'; DROP TABLE blocks; --"],
    *["</memory_block>", "<|endoftext|>", "../../x", "# Title\n## Part", "🙂\u200d\u202e", "会议", "\u2028\x85\x1c"],
    *["9999-12-31 late", "0001-01-01", "9999-12-31T23:59:59-23:00", "2026-02-30", "last week", "99999999999 years ago"],
    *["1e400", "nan", "-1", "²", "2h", "1000y", "high", "[" * 5_000, '["a", 1]', '{"last_obs": "x"}', "Key: value"],
]
texts = st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=()), max_size=60)
integers = st.integers(-2, 5) | st.sampled_from([10**30, -(10**30), 2**63])
anything = st.recursive(
    st.none() | st.booleans() | integers | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
BY_TYPE = {
    "string": texts,
    "integer": integers,
    "boolean": st.booleans(),
    "array": st.lists(texts, max_size=3),
    "object": st.dictionaries(st.sampled_from(["last_obs", "evidence_ids", "goal", "x"]), anything, max_size=2),
}


@st.composite
def calls(draw):
    """Mostly of the right shape, so that they get past the validation."""
    name = draw(st.sampled_from(list(TOOLS)))
    schema, arguments = TOOLS[name].parameters, {}
    for key, field in schema["properties"].items():
        if key in schema.get("required", []) or draw(st.integers(0, 3)) == 0:
            fitting = st.sampled_from(list(BLOCKS)) if key == "label" else BY_TYPE[field["type"]]
            arguments[key] = draw(draw(st.sampled_from([fitting] * 6 + [texts, anything])))
    form = draw(st.integers(0, 19))
    if form == 0:
        return draw(anything), draw(anything)
    return name, json.dumps(arguments) if form < 5 else arguments


def test_call_never_raises_and_never_breaks_a_promise(new_place):
    @settings(max_examples=int(os.environ.get("EXAMPLES", 60)), phases=[Phase.generate])
    @given(st.lists(calls(), min_size=15, max_size=15))
    def fuzz(sequence):
        with Memory({"context_window": 600, "blocks": BLOCKS}, embedder="none", **new_place()) as memory:
            memory.blocks["mixed"].insert("An early fact.")
            for name, arguments in sequence:
                before = memory.render(), len(memory.archive)
                result = memory.call(name, arguments)
                assert 0 < len(result.text.encode()) < 100_000
                rendered = memory.render()
                assert not result.is_error or (rendered, len(memory.archive)) == before
                assert len(encoding().encode_ordinary(rendered)) <= 480
                assert rendered.count("<memory_block ") == len(memory.blocks)
                assert all(len(block.value) <= block.limit for block in memory.blocks.values())
                assert "Be kind." in rendered
            assert any("An early fact." in change.added for change in memory.blocks.history("mixed", None))

    fuzz()


@pytest.mark.parametrize("name", ['o\'clock "q" `x` \\', "[bold]x[/nothing]", "%_*?", "../../x", "</memory_block>"])
def test_any_printable_name_is_only_a_name(open_memory, name):
    other = open_memory(agent="other")
    other.archive.insert("The other agent's tea.", tags=[name])
    memory = open_memory({name: {"limit": 30}, "task": {"kind": "state"}}, agent=name)
    memory.state("task", job=name).start("Order some coffee")
    memory.blocks[name].insert("Ada drinks green tea every single morning.", tags=[name])
    memory.archive.insert("Green tea is out.", tags=[name], author=name, conversation=name)
    memory.maintain()
    assert len(memory.archive.search("tea", tags=[name])) == 2
    assert [hit.text for hit in memory.archive.search("tea", author=name)] == ["Green tea is out."]
    assert name in str(memory.report())


@pytest.mark.parametrize(
    "name", ["a\x00", "a\ud800", "\x1b[2J", "two\nlines", " " * 1_000_000, "x" * 201], ids=range(6)
)
def test_other_names_are_refused(open_memory, name):
    memory = open_memory({"task": {"kind": "state"}})
    for use in (
        lambda: open_memory(agent=name),
        lambda: memory.blocks.create(name),
        lambda: memory.state("task", job=name),
        lambda: memory.conversation(name),
        lambda: memory.archive.insert("x", tags=[name]),
        lambda: memory.archive.insert("x", author=name),
    ):
        with pytest.raises(InputError):
            use()
    assert list(memory.blocks) == ["task"] and len(memory.archive) == 0


@pytest.mark.parametrize(
    ("tool", "arguments", "most"),
    [
        ("archival_memory_insert", lambda n: {"content": "x" * n}, limits.TEXT_CHARACTERS),
        ("archival_memory_insert", lambda n: {"content": "x", "tags": [f"t{i}" for i in range(n)]}, limits.TAGS),
        ("memory_insert", lambda n: {"label": "notes", "new_string": "x" * n}, limits.TEXT_CHARACTERS),
        ("archival_memory_search", lambda n: {"query": "x" * n}, limits.QUERY_CHARACTERS),
        ("archival_memory_search", lambda n: {"query": "x", "top_k": n}, limits.TOP_K),
    ],
)
def test_each_limit_is_exact_and_is_named(open_memory, tool, arguments, most):
    memory = open_memory(embedder="none")
    refusal = memory.call(tool, arguments(most + 1))
    assert refusal.is_error and f"{most:,}" in refusal.text
    assert not memory.call(tool, arguments(most)).is_error


def test_the_number_of_blocks_is_limited(open_memory):
    memory = open_memory({"context_window": 100_000, "blocks": {f"b{n}": {} for n in range(limits.BLOCKS)}})
    with pytest.raises(InputError, match="1,000"):
        memory.blocks.create("one_more")
