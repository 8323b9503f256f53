"""Find the entries that say nothing new. When in doubt an entry stays: words are compared in order, never as a bag."""

import re
from collections.abc import Iterator, Sequence

from memshelf.language.markdown import BULLET, headings_of, is_heading
from memshelf.language.tasks import is_finished

Claim = tuple[str, ...]

_LONGEST = 600  # characters; a longer entry is only compared whole
_TOKEN = re.compile(r"-?\d+(?:[.,:]\d+)+|\w+(?:'t)?|'s|\S")
_PADDING = re.compile(
    r"\b(?:as (?:(?:i|we|was) )?(?:already |previously )?(?:mentioned|noted|discussed|said|stated|agreed)"
    r"(?: (?:before|earlier|above|previously|already))?(?=,| the| we)"
    r"|(?:it is|it's) (?:also )?(?:worth (?:noting|mentioning)|important to (?:note|remember))(?: that)?"
    r"|it should be noted that|(?:please )?(?:note|remember|keep in mind|don't forget) that"
    r"|(?:just )?(?:to (?:be clear|reiterate|recap|repeat|confirm)|as a reminder|so you know)(?=[,:])"
    r"|in other words|for the record|by the way|basically|essentially|actually|really|currently|obviously|fyi)\b[,:]?"
    r"|^(?:note|reminder|remember|again|once again|also|so)[,:]"
    r"|(?<=\bwe )(?:have )?(?:decided|agreed) (?:to|that we will)\b",
    re.IGNORECASE,
)
_WE_USE = re.compile(r"^(?:we|project|team) (?:is )?us(?:e|es|ing) (.+?)(?: (?:for|as) (.+))?$")
_SILENT = {"the", "an", "our", "its", "*", "`", '"'}
_SAME_AS = {"are": "is", ":": "is", "!": ".", ";": ".", "。": "."}
# What follows one of these is a detail, and the words before it hold without it.
_DETAIL = re.compile(r"[.,(，]|and|at|because|by|for|from|in|on|since|so|using|via|which|with|\d+(?:\.\d+)*")
# Unless one of these is about: "Do not deploy" says more than "Do not deploy on Fridays".
_QUALIFIER = re.compile(
    r"\w+'t|not?|never|none|nothing|nobody|cannot|without|avoid|only|all|any|every|if|unless|until|when|except|but|or"
    r"|maybe|might|perhaps|was|were|false|wrong|\?|\w*[不没别无未]\w*"
)
_CHANGE = {"now", "moved", "changed", "switched", "instead", "no", "not"}


def redundant(texts: Sequence[str]) -> list[int]:
    """The entries that can go, in order: finished tasks, repeats but for the newest, and restatements."""
    sections: list[tuple[str, ...]] = []
    for above in headings_of(texts):
        sections.append(() if above is None else (*sections[above], texts[above].strip()))
    claims = {
        index: _claim(text) for index, text in enumerate(texts) if re.search(r"\w", text) and not is_heading(text)
    }
    gone = {index for index in claims if is_finished(texts[index])}
    said: dict[tuple[tuple[str, ...], Claim], int] = {}  # what the staying entries say, and the newest to say it
    padded = {index for index in claims if _PADDING.search(texts[index], endpos=_LONGEST)}
    # The fullest first, so that an entry only ever goes in favour of one that stays. Of equals, the plain one stays.
    for index in sorted(claims.keys() - gone, key=lambda index: (-len(claims[index]), index in padded, -index)):
        source = said.get((sections[index], claims[index]))
        if source is not None and not _corrects(claims, source, index):
            gone.add(index)
            said[sections[index], claims[index]] = max(source, index)  # so that its repeats need no second look
            continue
        for claim in _implied(claims[index]):
            said[sections[index], claim] = max(index, said.get((sections[index], claim), index))
    return sorted(gone)


def _claim(text: str) -> Claim:
    """The entry's words and signs, without those that add nothing."""
    bullet = BULLET.match(text)
    text = text[bullet.end() if bullet else 0 :].strip().replace("’", "'")
    if len(text) > _LONGEST:
        return (" ".join(text.split()),)
    # Case matters in an id, and "A" may be a name where "a" is not.
    tokens = [token for token in _TOKEN.findall(_PADDING.sub("", text)) if token != "a"]
    tokens = [token if re.search(r"\d", token) else token.casefold() for token in tokens]
    line = " ".join(_SAME_AS.get(token, token) for token in tokens if token not in _SILENT).strip(" .,")
    if found := _WE_USE.match(line):
        line = f"{found[2]} is {found[1]}" if found[2] else f"we use {found[1]}"
    return tuple(line.split()) or (text,)


def _implied(claim: Claim) -> Iterator[Claim]:
    """The claim itself, and the shorter or turned ones that follow from it."""
    yield claim
    if any(map(_QUALIFIER.fullmatch, claim)):
        return
    starts = [0] + [place + 1 for place, token in enumerate(claim) if token == "."]
    ends = [place for place, token in enumerate(claim) if _DETAIL.fullmatch(token)] + [len(claim)]
    for part in (claim[start:end] for start in starts[:4] for end in ends[:12] + ends[-1:] if end - start > 1):
        yield part
        if part.count("is") == 1 and "." not in part:
            middle = part.index("is")
            yield (*part[middle + 1 :], "is", *part[:middle])


def _corrects(claims: dict[int, Claim], source: int, index: int) -> bool:
    """Whether the entry goes back to what `source` said, after one between them said otherwise."""
    claim = claims[index]
    for between in range(source + 1, index):
        other = claims.get(between, ("",))
        if other[0] != claim[0] or other[: len(claim)] == claim:
            continue
        if other[: len(claim) - 1] == claim[:-1] or not _CHANGE.isdisjoint(other):
            return True
    return False
