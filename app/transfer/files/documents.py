"""Cuts plain text at its paragraphs, and Markdown at its headings."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt

from memshelf.base.errors import ConfigError
from memshelf.blocks.definitions.yaml_source import YamlSource
from memshelf.transfer.files.columns import ParsedPassage, ReadOptions, front_matter_arguments, tidy
from memshelf.transfer.reporting import located_at

PASSAGE_CHARACTERS = 2_000  # longer text is cut, so that a hit stays small enough for a prompt

_FRONT_MATTER = re.compile(r"(---[ \t]*\n.{0,100000}?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"([\w-]+): (.*)")
_PARAGRAPH_BREAK = re.compile(r"\n{2,}")
_CUTS = [re.compile(pattern) for pattern in (r"\n\n", r"\n", r"[.!?] |[。！？]", r"\s")]  # best first
_LONGEST_HEADING = 200  # as it is repeated over later passages


def passages_in_text(text: str) -> Iterator[ParsedPassage]:
    for number, paragraph in enumerate(_PARAGRAPH_BREAK.split(tidy(text)), 1):
        yield from (ParsedPassage(f"paragraph {number:,}", {"text": piece}) for piece in _pieces(paragraph))


def passages_in_markdown(text: str, options: ReadOptions) -> Iterator[ParsedPassage]:
    """Each passage starts with the headings that it stands under."""
    fields, body = split_front_matter(text)
    with located_at("the front matter"):
        arguments = front_matter_arguments(fields, options)
    title = next((str(value) for name, value in fields.items() if name.lower() == "title" and value), "")
    top = [f"# {title}"] if title and f"# {title}" not in body else []
    for line, headings, section in _sections(body if body.strip() else text):
        where = f"line {line + text.count(chr(10), 0, len(text) - len(body)):,}"
        for piece in _pieces(section):
            yield ParsedPassage(where, arguments | {"text": tidy("\n".join([*top, *headings, piece]))})


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Front matter is YAML or `key: value` lines, which often have an unquoted colon. Anything else stays text."""
    if not (found := _FRONT_MATTER.match(text)):
        return {}, text
    front = found[1].replace("\xa0", " ")
    try:
        fields = YamlSource(front.encode(), "").data
    except ConfigError:
        pairs = [_FIELD.fullmatch(line) for line in front.split("\n")[1:] if line.strip()]
        fields = {pair[1]: pair[2].strip() for pair in pairs if pair}
        fields = fields if len(fields) == len(pairs) else None
    return (fields, text[found.end() :]) if isinstance(fields, dict) else ({}, text)


def _sections(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Each section's first line, the headings over it, and its text."""
    lines = text.split("\n")
    marks = [
        (token.map[0], token.map[1], int(token.tag[1]))
        for token in _markdown().parse(text)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    marks = [(0, 0, 0), *marks, (len(lines), len(lines), 0)]
    above: dict[int, str] = {}
    for (start, body_start, level), (end, _, next_level) in pairwise(marks):
        heading, body = ("\n".join(part).strip("\n") for part in (lines[start:body_start], lines[body_start:end]))
        above = {depth: title for depth, title in above.items() if depth < level}
        # A heading with nothing under it, or too long to repeat, is text of its own.
        if len(heading) > _LONGEST_HEADING or (heading and not body.strip() and next_level <= level):
            yield start + 1, list(above.values()), f"{heading}\n{body}"
            continue
        if heading:
            above[level] = heading
        yield start + 1, list(above.values()), body


@cache
def _markdown() -> MarkdownIt:
    return MarkdownIt("commonmark").disable(["inline", "text_join"])


def _pieces(text: str) -> Iterator[str]:
    text, start = "\n".join([line.rstrip() for line in text.split("\n")]).strip("\n"), 0
    while start < len(text):
        end = start + PASSAGE_CHARACTERS
        if end < len(text):
            cuts = (
                [found.end() for found in cut.finditer(text, start + PASSAGE_CHARACTERS // 4, end)] for cut in _CUTS
            )
            end = next(filter(None, cuts), [end])[-1]
        if text[start:end].strip():
            yield text[start:end].strip("\n").rstrip()
        start = end
