"""The words of a text, in a form that can be compared."""

import re

from memshelf.language.terms import terms

FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all also always an and any are as at be been before but by can could did do does each every
        for from had has have he her here him his how i if in into is it its just may me more most must my never no
        not of on only or our out over s she should so some t than that the their them then there these they this
        those to too under up us very was we were what when where which while who will with would you your""",
    )
)


def words_of(text: str) -> list[str]:
    """Lower-case words, without numbers."""
    return re.findall(r"[^\W\d_]+", text.casefold())


def stems_of(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return terms(" ".join(word for word in words_of(text) if word not in FUNCTION_WORDS))
