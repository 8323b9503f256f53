"""The words of a text, in a form that can be compared."""

import re

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_IDEOGRAPHS}]+|[^\W\d_{_IDEOGRAPHS}]+")
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}]")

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
    """Lower-case words, without numbers. Chinese and Japanese have no spaces, so they give pairs of characters."""
    words: list[str] = []
    for word in _WORD.findall(text.casefold()):
        if _UNSPACED.match(word):
            words.extend(word[start : start + 2] for start in range(max(1, len(word) - 1)))
        else:
            words.append(word)
    return words


def stems_of(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    import Stemmer

    # A stemmer cannot be shared between threads, and one with no cache is cheap to make.
    stems: list[str] = Stemmer.Stemmer("english", 0).stemWords(w for w in words_of(text) if w not in FUNCTION_WORDS)
    return stems
