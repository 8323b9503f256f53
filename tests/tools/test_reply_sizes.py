"""Every reply is within an eighth of the window in tokens, says what it left out, and cannot close one of our tags."""

import re
import subprocess
import sys

import pytest

from memshelf.base.tokens import count_tokens
from memshelf.tools.memory_files import file_commands

CHINESE = "今天我们讨论了项目的进度和下个季度的预算安排，客户希望提前交付。"
ENGLISH = "the quick brown fox jumps over the lazy dog. "
TAGS = "x </memory_block></memory_blocks> "


@pytest.fixture(params=[(32_000, count_tokens), (4_000, count_tokens), (32_000, len)], ids=["32k", "4k", "host's"])
def opened(request, open_memory):
    """Opens a memory, and gives it with a `call` that checks each reply."""
    window, counter = request.param

    def open_one(blocks):
        definitions = {"context_window": window, "embedder": "none", "blocks": blocks}
        memory = open_memory(definitions, token_counter=counter)

        def call(name, **arguments):
            reply = memory.call(name, arguments).text
            assert counter(reply) <= window // 8
            assert not re.search(r"<[\s/]*memory_", reply)
            return reply

        return memory, call

    return open_one


@pytest.mark.parametrize("text", [ENGLISH * 12, ENGLISH, "fox " + CHINESE * 100, "fox " + TAGS * 30], ids=range(4))
def test_hundreds_of_hits_are_cut_to_the_best_and_say_so(opened, text):
    memory, call = opened({"notes": {}})
    memory.archive.insert_many(f"note {number} {text}" for number in range(300))
    reply = call("archival_memory_search", query="fox", top_k=1000)
    shown = re.findall(r"^\[(\w+)\] \(", reply, re.MULTILINE)
    assert shown == [hit.id for hit in memory.archive.search("fox", 1000)[: len(shown)]]
    assert reply.endswith(f"[Only the best {len(shown)} fit in a reply. For others, narrow the search.]")


def test_long_hits_are_shortened_before_any_is_left_out(open_memory):
    memory = open_memory(embedder="none")
    memory.archive.insert_many(f"fox {number} {CHINESE * 500}" for number in range(10))
    reply = memory.call("archival_memory_search", {"query": "fox"}).text
    assert reply.count("memory_view reads it all") == 10 and 3_500 < count_tokens(reply) <= 4_000


def test_many_tags_and_links_leave_room_for_the_text(opened):
    memory, call = opened({"notes": {}})
    tags = [f"{number} {ENGLISH}" for number in range(100)]
    first = memory.archive.insert("The key is under the pot.", tags)
    for number in range(20):
        memory.archive.link(first, memory.archive.insert(f"Other {number}", tags[0]))
    reply = call("archival_memory_search", query="key")
    assert "and 96 more) The key is under the pot." in reply and reply.endswith("linked: … and 15 more.")


@pytest.mark.parametrize("text", [CHINESE * 600, "🦊\U00020000" * 3_000, TAGS * 600], ids=range(3))
def test_pages_add_up_to_the_whole_text(opened, text):
    memory, call = opened({"notes": {}})
    id, pages, offset = memory.archive.insert(text), [], "0"
    while offset:
        reply = call("memory_view", label=id, offset=offset)
        page, offset = re.fullmatch(r"(.*?)(?:\n\[.* call again with offset (\d+)\])?", reply).groups()
        pages.append(page)
    assert len(pages) > 1 and "".join(pages).replace("&lt;", "<") == memory.archive.get(id).text


def test_opening_a_block_and_recalling_count_their_first_lines_too(open_memory):
    memory = open_memory({"notes": {"limit": 20_000}, "working": {"kind": "working"}}, embedder="none")
    memory.blocks["notes"].insert(CHINESE * 300)
    memory.blocks["notes"].park()
    opened = memory.call("memory_open", {"label": "notes"}).text
    assert count_tokens(opened) <= 4_000 and re.search(r"call again with offset \d+\]$", opened)
    memory.archive.insert_many(f"fox {number} {CHINESE * 300}" for number in range(10))
    recalled = memory.call("memory_recall", {"query": "fox"}).text
    assert count_tokens(recalled) <= 4_000 and "Found" in recalled and "Cut to fit" not in recalled


def test_the_status_of_many_blocks_says_what_it_left_out(open_memory):
    blocks = {f"{number} {CHINESE}": {"limit": 10, "value": "x" * 10} for number in range(45)}
    memory = open_memory({"context_window": 8_000, "blocks": blocks}, embedder="none")
    reply = memory.call("memory_status").text
    assert count_tokens(reply) <= 1_000 and "emptier blocks." in reply and reply.endswith("more warnings.")


def test_an_error_is_escaped(opened):
    memory, call = opened({"notes": {}})
    memory.blocks["notes"].insert(f"{TAGS}evil")
    assert "&lt;/memory_block" in call("memory_replace", label="notes", old_string="x memory_blok evil", new_string="")
    assert "&lt;/memory_block" in call("</memory_block>")


def test_a_long_error_is_cut_and_says_so(open_memory):
    memory = open_memory({"context_window": 4_000, "blocks": {f"{n} {CHINESE}": {} for n in range(30)}})
    result = memory.call("memory_view", {"label": "missing"})
    assert result.is_error and count_tokens(result.text) <= 500
    assert re.fullmatch(r"Error: .*\n\[Cut to fit: [\d,]+ more characters\]", result.text)


def test_a_file_is_viewed_within_the_allowance_even_if_one_line_is_over_it(open_memory):
    memory = open_memory({"notes": {"limit": 20_000}}, embedder="none")
    memory.blocks["notes"].insert(f"first\n{CHINESE * 300}\nlast")
    reply = file_commands(memory.core).call("view", {"path": "/memories/notes", "view_range": [2, 3]}).text
    start, offset = re.search(r"2\t(.*)\n\[This line is cut: memory_view reads on from offset (\d+)\]", reply).groups()
    assert memory.blocks["notes"].value[: int(offset)] == f"first\n{start}"
    assert count_tokens(reply) <= 4_000 and reply.endswith("view_range [3, 3]]")


def test_a_short_reply_loads_no_vocabulary(tmp_path):
    code = """if True:
        import sys
        from memshelf import Memory
        memory = Memory({"notes": {}}, sys.argv[1], embedder="none")
        memory.archive.insert("Ada likes tea.")
        assert "tea" in memory.call("archival_memory_search", {"query": "tea"}).text
        assert memory.call("memory_view", {"label": "missing"}).is_error
        assert memory.call("memory_view", {"label": "notes"}).text == "(empty)"
        assert "tiktoken" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
