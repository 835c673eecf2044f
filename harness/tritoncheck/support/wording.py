"""Small pieces of wording that messages and reports share."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from tritoncheck.support.privacy import private
from tritoncheck.support.redaction import clear_reply, shorten


def nearest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that helps someone who mistyped `word`."""
    names = list(choices)
    close = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


def size(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def quoted(text: str, limit: int = 48) -> str:
    """Quotes a prompt or a reply, either of which may be private."""
    return private(repr(shorten(clear_reply(text), limit)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(lines: Sequence[str], most: int = 20) -> list[str]:
    return [*lines[:most], *([f"and {len(lines) - most:,} more"] if lines[most:] else [])]


def capped(text: str, limit: int) -> str:
    """Cuts out the middle of a long text, since a log has its cause near the top or its death at the bottom."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit:,} characters cut ...] {text[-(limit // 2) :]}"


def first_line(text: str) -> str:
    return capped(text.strip().partition("\n")[0].rstrip(), 500)


def visible(text: str) -> str:
    """Removes all white space, which tokenizers move and some streaming decoders drop."""
    return "".join(text.split())


def gist_of(message: str) -> str:
    """Returns what two runs have in common of one line in a log: its words, without paths, ids and numbers."""
    return " ".join(word for word in re.findall(r"[\w/.-]+", message) if not re.search(r"[/\d]", word))
