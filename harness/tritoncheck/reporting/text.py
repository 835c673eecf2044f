"""Escapes recorded text so that it stays text in XML, HTML and Markdown."""

import re
from collections.abc import Iterable, Sequence

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# Control characters, and what else XML 1.0 forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word is never emphasis, so case names stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    plain = _COLOUR_CODE.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: f"#x{ord(found[0]):02X}", plain)


def markdown(text: str) -> str:
    """Returns one line of Markdown that shows `text` as it is."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split())).translate(_ENTITIES)


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a Markdown table of escaped cells, aligned so that it also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
