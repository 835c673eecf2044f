"""Opens the user's files of samples, as far as that can be done without knowing the model."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PosixPath
from typing import NamedTuple

from tritoncheck.support.errors import BadInput

MOST_FILE_BYTES, MOST_LINES = 256 << 20, 1_000_000
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_HEAD_BYTES = 1024
_LFS_POINTER = re.compile(r"version https://(git-lfs|hawser)\.github\.com/spec/")
_OPENS_AN_OBJECT = re.compile(r'\s*(\[\s*)*\{\s*"')
_FIRST_OF_SEVERAL_LINES = re.compile(r"\s*(\S[^\n]*)\n\s*\S")


class RawFiles(PosixPath):
    """The samples of a model in `raw_samples`. Each file is sent as its bytes, whatever form it has."""


class Line(NamedTuple):
    number: int
    text: str


@contextmanager
def naming(origin: object) -> Iterator[None]:
    """Turns whatever goes wrong with a sample into a message that begins with its name."""
    try:
        yield
    except (BadInput, OSError, ValueError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise BadInput(f"{origin}: {getattr(error, 'strerror', None) or error}") from None
    except MemoryError:
        raise BadInput(f"{origin}: it does not fit in memory. Split it into a folder of smaller files.") from None


def head_of(file: Path) -> bytes:
    """Returns the first bytes of a file, or refuses one that can be no sample of any model."""
    if not file.is_file():
        raise BadInput("it is not a plain file, or is a link to nothing.")
    if file.stat().st_size > MOST_FILE_BYTES:
        raise BadInput(f"it is larger than {MOST_FILE_BYTES >> 20} MiB. Split it into a folder of files.")
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    if _LFS_POINTER.match(_opening(head)):
        raise BadInput("it is a Git LFS pointer, and not the file itself. Run `git lfs pull`.")
    return head


def text_of(file: Path) -> str:
    """Reads UTF-8 or UTF-16, with or without a byte order mark, and with any line ending."""
    try:
        return file.read_text(json.detect_encoding(head_of(file)))
    except UnicodeError:
        raise BadInput("it is not UTF-8 text. Save it as UTF-8.") from None


def lines_of(text: str) -> list[Line]:
    """Returns the lines that are not blank."""
    if text.count("\n") > MOST_LINES:
        raise BadInput(f"it has more than {MOST_LINES:,} lines. Give fewer samples.")
    return [Line(number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()]


def is_named_as_json(file: Path) -> bool:
    return file.suffix.lower() in (".json", *JSON_LINES_SUFFIXES)


def opens_as_json(head: bytes) -> bool:
    return bool(_OPENS_AN_OBJECT.match(_opening(head)))


def json_in(file: Path) -> list[Line] | str | None:
    """Returns the lines of JSONL, the text of one JSON document, or None if the file is neither.

    A file whose name says JSON is taken at its word, so that a broken one is refused when it is parsed.
    """
    is_named = is_named_as_json(file)
    if not (opens_as_json(head_of(file)) or is_named):
        return None
    try:
        text = text_of(file)
    except BadInput:
        if is_named:
            raise
        return None
    first = _FIRST_OF_SEVERAL_LINES.match(text)
    if _is_json(first[1]) if first else file.suffix.lower() in JSON_LINES_SUFFIXES:
        return lines_of(text)
    return text if is_named or _is_json(text) else None


def json_values_in(file: Path) -> Iterator[tuple[str, object]]:
    """Yields each line of JSONL, each item of a list, or else the document, with its origin. Any other file is None."""
    with naming(file):
        found = json_in(file)
        document = parsed(found) if isinstance(found, str) else None
    if isinstance(found, list):
        for number, text in found:
            with naming(origin := f"{file}, line {number}"):
                value = parsed(text)
            yield origin, value
    elif isinstance(document, list):
        yield from ((f"{file}, sample {number}", value) for number, value in enumerate(document, start=1))
    else:
        yield str(file), document


def parsed(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise BadInput(f"it is not valid JSON at {line}column {error.colno}: {error.msg}.") from None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _opening(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), errors="replace")
