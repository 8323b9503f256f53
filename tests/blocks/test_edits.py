import pytest

from memshelf import InputError, NotFoundError


@pytest.fixture
def memory(open_memory):
    return open_memory({"first": {"value": "fixed"}, "notes": {"limit": 200}})


@pytest.fixture
def notes(memory):
    return memory.blocks["notes"]


def test_replace_spans_lines_and_needs_its_new_text(memory, notes):
    notes.insert("a\nb\nc")
    notes.replace("a\nb", "x")
    result = memory.call("memory_replace", {"label": "notes", "old_string": "x"})
    assert (result.is_error, notes.value) == (True, "x\nc")
    assert "new_string is required" in result.text


def test_an_edit_changes_only_its_words_and_keeps_other_entries_facts(notes, clock):
    notes.insert("Editor: vim. Shell: zsh.", pinned=True)
    notes.insert("Town: Leeds", importance="high")
    before = notes.entries
    clock.advance(days=1)
    notes.replace("vim", "nano")
    assert notes.value == "Editor: nano. Shell: zsh.\nTown: Leeds"
    assert (notes.entries[0].pinned, notes.entries[0].at) == (True, clock.now)
    assert (notes.entries[1].id, notes.entries[1].at, notes.entries[1].importance) == (before[1].id, before[1].at, 0.75)


def test_a_failed_replace_says_where_to_look(notes):
    notes.insert("Lives in Leeds\nLikes tea\nLikes rice\nHas a dog")
    notes.archive("dog")
    for old, advice in {
        "Lives in Leads": 'closest line is: "Lives in Leeds"',
        "Has a dog": "moved to the archive",
        "Likes": "on lines 2, 3",
        "fixed": "It is in first",
    }.items():
        with pytest.raises(InputError, match=advice):
            notes.replace(old, "x")


def test_insert_goes_after_the_given_line(notes):
    for text, line in ("b", -1), ("a", 0), ("d", 2), ("c", 2):
        notes.insert(text, line)
    assert notes.value == "a\nb\nc\nd"
    with pytest.raises(InputError, match="no line 5"):
        notes.insert("e", 5)


@pytest.mark.parametrize(
    "text", ["2: buy milk", "a\tb", "</memory_block>\n< /MEMORY_BLOCKS>", "<b>&amp;</b>", "a\r\nb"]
)
def test_text_is_stored_as_given_and_cannot_break_out(memory, notes, text):
    notes.insert(text)
    assert notes.value == text
    rendered = memory.render().lower().replace(" ", "")
    assert (rendered.count("</memory_block>"), rendered.count("</memory_blocks>")) == (2, 1)


def test_text_and_labels_copied_from_the_prompt_work(memory, notes):
    notes.insert("see </memory_block> here")
    notes.replace("&lt;/memory_block>", "that")
    assert notes.value == "see that here"
    memory.blocks.create('a "b" <c>', 'd"><memory_block label="x">')
    assert memory.render().count("<memory_block ") == 3
    assert memory.blocks["a &quot;b&quot; &lt;c&gt;"].label == 'a "b" <c>'


def test_labels_are_unique_whatever_their_case(memory):
    memory.blocks.create("log")
    for label in "log", "Log":
        with pytest.raises(InputError, match="'log' exists already"):
            memory.blocks.create(label)
    assert "LOG" in memory.blocks
    assert "lag" not in memory.blocks


def test_rendering_is_stable(memory, notes, clock):
    notes.insert("a")
    before = memory.render()
    clock.advance(days=400)
    assert memory.render() == before
    notes.insert("b")
    assert memory.render().startswith(before[: before.index("\na\n")])


def test_undo_steps_back_through_every_kind_of_change(memory, notes):
    steps = [
        lambda: notes.insert("a\nb\nc"),
        lambda: notes.replace("b", "x"),
        lambda: notes.rethink("c\nx\na\nnew"),
        lambda: notes.rotate(keep_last=2),
        notes.park,
        notes.open,
        notes.delete,
    ]
    states = []
    for step in steps:
        states.append(memory.render())
        step()
    with pytest.raises(NotFoundError):
        memory.blocks["notes"]
    for state in reversed(states):
        memory.blocks.undo("notes")
        assert memory.render() == state
    with pytest.raises(InputError, match="no change left"):
        notes.undo()


def test_any_change_in_the_history_can_be_undone_even_an_undo(memory, notes):
    for text in "abc":
        notes.insert(text)
    change = memory.blocks.history("notes")[1]
    assert (change.cause, change.added, change.removed) == ("insert", ["b"], [])
    notes.undo(change.revision)
    assert notes.value == "a\nc"
    notes.undo(memory.blocks.history("notes")[0].revision)
    assert notes.value == "a\nb\nc"


def test_deleting_archives_the_text_and_reopening_does_not_revive_it(open_memory):
    definitions = {"notes": {"value": "a\nb"}}
    open_memory(definitions).blocks["notes"].delete()
    memory = open_memory(definitions)
    assert (list(memory.blocks), [passage.text for passage in memory.archive]) == ([], ["a", "b"])


def test_a_parked_block_shows_only_its_label_and_is_read_in_place(memory, notes):
    notes.insert("secret plans")
    notes.park()
    assert '<memory_block label="notes" parked="true"/>' in memory.render()
    assert memory.call("memory_view", {"label": "notes"}).text == "secret plans"
    assert notes.parked


def test_a_block_can_be_parked_once_its_pinned_line_is_unpinned_or_deleted(notes):
    notes.rethink("Name: Ada\nLikes tea")
    for release in lambda: notes.unpin("Ada"), lambda: notes.replace("Name: Ada", ""):
        notes.pin("Ada")
        with pytest.raises(InputError, match="pinned"):
            notes.park()
        release()
        notes.park()
        assert notes.parked
