"""Token counts, from a vocabulary that ships in the package so that counting needs no network."""

import gzip
import hashlib
import re
from binascii import a2b_base64
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING

from memshelf.base.errors import ConfigError

if TYPE_CHECKING:
    from tiktoken import Encoding

TokenCounter = Callable[[str], int]

_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# How o200k_base cuts text into words. It is part of the encoding's definition, like the vocabulary.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_ENDING = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_WORDS = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_ENDING}|{_LEAD}{_UPPER}+{_LOWER}*{_ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# No token crosses such a line break, so the lines' counts add up to the whole and can be cached.
_LINE_END = re.compile(r"\n(?=[^\s/])")
_CACHED_CHARACTERS = 1_000
# tiktoken panics on very long runs of one character. A cut may change the count by a token, so each adds one.
_SLICE_CHARACTERS = 50_000


@cache
def encoding() -> "Encoding":
    from tiktoken import Encoding

    vocabulary = gzip.decompress((files("memshelf.base") / "data" / "o200k_base.tiktoken.gz").read_bytes())
    if hashlib.sha256(vocabulary).hexdigest() != _VOCABULARY_SHA256:
        raise ConfigError("The token vocabulary in the package is damaged. Install memshelf again.")
    tokens = vocabulary.split()[::2]  # each line is a token and its rank, in order of rank
    ranks = dict(zip(map(a2b_base64, tokens), range(len(tokens)), strict=True))
    return Encoding("o200k_base", pat_str=_WORDS, mergeable_ranks=ranks, special_tokens={})


def count_tokens(text: str) -> int:
    *lines, last = _LINE_END.split(text)
    parts = [*[line + "\n" for line in lines], last]
    return sum([_count_short(part) if len(part) <= _CACHED_CHARACTERS else _count(part) for part in parts])


def starts_a_token(line: str) -> bool:
    """Whether the line's count is the same whatever lines come before it."""
    return _LINE_END.match("\n" + line[:1]) is not None


def _count(text: str) -> int:
    starts = range(0, len(text), _SLICE_CHARACTERS)
    tokens = sum(len(encoding().encode_ordinary(text[start : start + _SLICE_CHARACTERS])) for start in starts)
    return tokens + len(starts[1:])


_count_short = lru_cache(maxsize=20_000)(_count)
