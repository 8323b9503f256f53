"""Text as search terms: stemmed words, whole identifiers, character pairs for scripts with no spaces, and symbols."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby
from typing import Literal

from Stemmer import Stemmer

from memshelf.base.text import unescaped
from memshelf.language.dates.names import MONTHS, WEEKDAYS

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"  # with the vowel signs of Indic scripts
_TOKEN = re.compile(f"[{_UNSPACED}]+|{_LETTER}+(?:[-_./:@,]{_LETTER}+)*(?:\\+\\+|#)?|\\S")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_PART = re.compile(f"{_LETTER}+")
_ACCENTS = re.compile("[\u0300-\u036f\ufe0f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_IDENTIFIER = re.compile(r"\d{3}|[@_]|[a-z]-?\d")
_LONGEST_TERM = 200
# Every combining mark is a \W outside ASCII. Two half-width Japanese letters decompose into marks.
_MAYBE_MANY_MARKS = re.compile(r"[^\x00-\x7f][\W\uff9e\uff9f]{31,}")

# A query drops the filler if it has other words. Words that are also names, such as Will and May, are not filler.
_FILLER = """a about an and any are as at be been being by can could d did do does for from had has have he her hers him
his how i if in into is it its ll m me my of on or our re s she should so t than that the their them then there these
they this those to us ve was we were what when where which who whom whose why with would you your"""
# These can matter to a query, but say no more than filler does about what a text's subject is.
_VAGUE = """after all also always before but each every here just may more most must never no not only out over some too
under up very while will"""
_FILLER_WORDS = frozenset(_FILLER.split())
STOP_WORDS = _FILLER_WORDS.union(_VAGUE.split())


def terms(text: str) -> list[str]:
    """What a passage is indexed under. No term holds a space.

    Archives store these, so a change to the terms of any text needs a migration.
    """
    return [term for token in _tokens(unescaped(text)) for term in _terms_of(token)]


def query_terms(text: str) -> list[str]:
    """What a query looks for: its telling terms, or all of them if it has no others."""
    tokens = _tokens(unescaped(text))
    words = [token for token in tokens if len(token) > 1 or token.isalnum() or unicodedata.category(token) == "So"]
    telling = [word for word in words if word not in _FILLER_WORDS]
    return list(dict.fromkeys(term for token in telling or words or tokens for term in _terms_of(token)))


def words_of(text: str) -> list[str]:
    """Lower-case words, without numbers."""
    return re.findall(r"[^\W\d_]+", text.casefold())


def stems_of(text: str) -> list[str]:
    """The stems of the words that are not stop words, for comparing what two texts are about."""
    return terms(" ".join(word for word in words_of(text) if word not in STOP_WORDS))


def is_filler(word: str) -> bool:
    return word.casefold() in _FILLER_WORDS


def is_identifier(term: str) -> bool:
    """Whether a term is a code, an address or a long number, for which a near miss is worth nothing."""
    return len(term) > (4 if term.isdigit() else 2) and _IDENTIFIER.search(term) is not None


def normalized(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """What `unicodedata.normalize` gives, without its quadratic time on a long run of combining marks.

    It sorts each run by swapping neighbours, so long runs are handed to it already sorted.
    """
    if unicodedata.is_normalized(form, text):
        return text

    def with_marks_sorted(run: re.Match[str]) -> str:
        decomposed = "".join(unicodedata.normalize("NFKD" if "K" in form else "NFD", char) for char in run[0])
        stretches = groupby(decomposed, key=lambda char: unicodedata.combining(char) > 0)
        return "".join(char for _, stretch in stretches for char in sorted(stretch, key=unicodedata.combining))

    return unicodedata.normalize(form, _MAYBE_MANY_MARKS.sub(with_marks_sorted, text))


def _tokens(text: str) -> list[str]:
    if not text.isascii():
        text = normalized("NFC", _ACCENTS.sub("", normalized("NFKD", text)))
    return _TOKEN.findall(text.casefold())


@lru_cache(maxsize=50_000)
def _terms_of(token: str) -> tuple[str, ...]:
    if _UNSPACED_START.match(token):
        return (*token, *(token[start : start + 2] for start in range(len(token) - 1)))
    token = _THOUSANDS.sub("", token[:_LONGEST_TERM])
    parts = _PART.findall(token)
    stems: list[str] = Stemmer("english", 0).stemWords(parts)  # a stemmer must not be shared between threads
    return tuple(stems) if parts == [token] else (token, *stems)


_RELATIVE_TIMES = "yesterday today tonight tomorrow ago last next since recently week weekend month year"
# The terms which show that a text says when something happened. "May" is more often a verb.
TIME_TERMS = frozenset(terms(" ".join([_RELATIVE_TIMES, *WEEKDAYS, *MONTHS]))) - {"may"}
