import pytest

from memshelf.language.chatter import is_chatter
from memshelf.language.markdown import headings_of, is_heading
from memshelf.language.tasks import is_finished


@pytest.mark.parametrize(
    "text", ["# Work", "### Open items\n", "**Contact**", "**Contact:**", "Preferences:", "偏好："]
)
def test_headings(text):
    assert is_heading(text)


@pytest.mark.parametrize(
    "text",
    [
        "#42 is open",
        "Name: Ada",
        "Tasks:\n  - one",
        "**Ada** likes **tea**",
        "**Never deploy on Friday.**",
        "",
        "- item:",
    ],
)
def test_content_is_no_heading(text):
    assert not is_heading(text)


def test_headings_nest():
    assert headings_of(["intro", "# A", "a", "## B", "b", "## C", "# D", "d"]) == [None, None, 1, 1, 3, 1, None, 6]


def test_a_colon_heading_ends_with_its_list():
    assert headings_of(["# A", "Tasks:", "- one", "- two", "Name: Ada"]) == [None, 0, 1, 1, 0]
    assert headings_of(["Tasks:\n", "one", "two\n", "Name: Ada"]) == [None, 0, 0, None]


@pytest.mark.parametrize(
    "text",
    [
        "- [x] Send the invoice",
        "1. [X] Send it",
        "DONE: migrate",
        "[done] migrate",
        "✅ Ship it",
        "Ship it ✅",
        "Write docs (completed)",
        "Write docs (completed 2024-05-31).",
        "Ticket 7. Status: resolved",
        "Ticket 7\n  Status: closed",
        "Login fix - done",
        "~~Call Bob~~",
        "2024-05-31: DONE: migrate",
    ],
)
def test_finished_tasks(text):
    assert is_finished(text)


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] Send the invoice",
        "Migration: not done",
        "Migration is NOT DONE",
        "Status: unresolved",
        "Completed a PhD in 2019",
        "Likes steak well done",
        "Closed: Sundays",
        "Fixed-rate mortgage until 2028",
        "When merged, set status: resolved",
        "- [x] Release\n  - [ ] Announce it",
        "Done:",
        "[x](https://example.com) is the link",
    ],
)
def test_unfinished_tasks_and_lasting_facts(text):
    assert not is_finished(text)


@pytest.mark.parametrize(
    "text", ["ok", "Thanks!", "sounds good 👍", "hi there", "OK, thank you so much", "👍", "好的，谢谢"]
)
def test_chatter(text):
    assert is_chatter(text)


@pytest.mark.parametrize(
    "text", ["ok, refund invoice 42", "no", "yes", "42", "not ok", "Hi, I'm Ada", "我叫小明", "👎"]
)
def test_content_is_no_chatter(text):
    assert not is_chatter(text)
