"""How users' bytes become text. An encoding is never guessed, since a wrong guess garbles text without an error."""

import codecs

import webencodings

from memshelf.base.errors import InputError


def decode(data: bytes, encoding: str | None = None, *, advice: str = "Save it as UTF-8.") -> str:
    """A UTF-8 or UTF-16 byte-order mark settles the encoding. Without one it is `encoding`, or else UTF-8.

    `advice` ends the error for bytes that are not valid.
    """
    codec = _codec(encoding or "UTF-8")
    try:
        text, used = webencodings.decode(data, codec, errors="strict")
    except UnicodeDecodeError as error:
        offset = error.start + len(data) - len(error.object)  # the error does not count the mark
        before, used = webencodings.decode(data[:offset], codec)
        line = with_unix_line_ends(before).count("\n") + 1
        raise InputError(f"line {line:,}, byte {offset + 1:,}: This is not valid {used.name}. {advice}") from None
    if "\0" in text:  # as UTF-32 has, or UTF-16 with no mark
        raise InputError(f"Read as {used.name} it holds a NUL character, which is not text. Save it as UTF-8.")
    return text


def with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _codec(name: str) -> webencodings.Encoding:
    """By Python's names for encodings. The web's lack some, such as latin-1 and cp437."""
    try:
        b"a".decode(name, "replace")  # refuses codecs that are not for text files, such as base64
        return webencodings.Encoding(name, codecs.lookup(name))
    except (LookupError, ValueError):
        raise InputError(f"{name!r:.60} is not an encoding. Give a name such as cp1252 or shift_jis.") from None
