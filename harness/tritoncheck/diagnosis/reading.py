"""Reads numbered lines from a log of any size, in bounded memory.

The head of a log is passed on whole. Beyond it, parsing every line of a verbose log would take minutes a gigabyte,
so lines that differ only in their numbers are judged once, and only those that could matter are passed on.
"""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count
from typing import BinaryIO, cast

from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput

BLOCK_BYTES = 512 * 1024
LINE_BYTES = 64 * 1024  # of a longer line, the two ends are kept
HEAD_LINES = 5000
CONTEXT_LINES = 3  # a message can go on after the line that announces it
REPEATS = 100  # after this many, a complaint has nothing new to say
REMEMBERED_BYTES = 8 * 1024 * 1024

GZIP_MAGIC = b"\x1f\x8b"
DIGITS = b"0123456789"
# These apply to a line in lower case and without digits, where the header `E0102 03:04:05.678` reads `e ::.`.
COMPLAINTS = (
    *(
        b"e ::.",
        b"f ::.",
        b"w ::.",
        b"e :: ",
        b"f :: ",
        b"w :: ",
        b"z e ",
        b"z w ",
        b"[e",
        b"critical",
        b"fatal",
        b"warn",
    ),
    *(b"error", b"exception", b"fail", b"traceback", b'file "', b"file \\", b"what()", b"healthy"),
    *(b"signal", b"killed", b"abort", b" fault", b"dumped", b"exited", b"died", b"-" * 74),
    *(b"unavailable:", b"terminate ", b"corrupt", b"unrecognized", b"usage: triton", b"is disabled. start"),
)
MILESTONES = (
    *(b" loading: ", b'"loading: ', b"successfully loaded", b"service at ", b"| model", b"| ready"),
    *(b"issuing finalize", b"successfully unloaded"),
)
OPENING = re.compile(rb"\.\w+:\] .{0,24}")  # of a message, with the end of its header
INFO = re.compile(
    rb'I(?:\d{4} \d\d:| \d+ |NFO \d\d-)[^\]]{0,80}\] +\\?"?([Ff]ailed to|\[vllm\]|loading: |successfully|Started )?'
)

Line = tuple[int, str]


def read_blocks(log: BinaryIO) -> Iterator[list[Line]]:
    """Yields the lines worth parsing, a block at a time. A gzip file is unpacked as it is read."""
    buffered = io.BufferedReader(cast(io.RawIOBase, log))  # a pipe cannot seek back after a look at its first bytes
    try:
        yield from _blocks(gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(GZIP_MAGIC) else buffered)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"This gzip file is damaged or cut short, so the log's end is unknown: {error}") from None
    finally:
        if not log.closed:
            buffered.detach()  # otherwise it would close the caller's file


def _blocks(log: io.BufferedIOBase) -> Iterator[list[Line]]:
    sieve = Sieve()
    first_number = 1
    while block := log.read(BLOCK_BYTES):
        block = (block + _end_of_line(log)).replace(b"\0", b"").removesuffix(b"\n")
        keys = block.translate(None, DIGITS + b"abcdef").split(b"\n")
        if sieve.may_want(keys):
            lines = block.split(b"\n")
            yield [(first_number + at, _text(lines[at])) for at in sieve.select(keys, lines)]
        first_number += len(keys)


def _end_of_line(log: io.BufferedIOBase) -> bytes:
    end = piece = log.readline(LINE_BYTES)
    while piece and not piece.endswith(b"\n"):
        piece = log.readline(LINE_BYTES)
        end = end[-LINE_BYTES:] + piece
    return end


def _text(line: bytes) -> str:
    """Decodes a line and clears it of secrets, before any later step quotes or cuts it."""
    text = redaction.clear(line.decode("utf-8-sig", "replace"))
    return text if len(text) <= LINE_BYTES else f"{text[: LINE_BYTES // 2]}\r{text[-LINE_BYTES // 2 :]}"


class Sieve:
    """Picks the lines worth parsing. A line's key is the line without decimal or hexadecimal digits."""

    def __init__(self) -> None:
        self._routine: set[bytes] = set()
        self._sightings: Counter[int] = Counter()
        self._remembered_bytes = 0
        self._owed = HEAD_LINES  # wanted from the start of the next block, whatever they say

    def may_want(self, keys: list[bytes]) -> bool:
        return self._owed > 0 or not self._routine.issuperset(keys)

    def select(self, keys: list[bytes], lines: list[bytes]) -> list[int]:
        notable = self._notable(keys, lines)
        wanted = set(range(self._owed))
        for at in compress(count(), map(notable.__contains__, keys)):
            if (complaint := notable[keys[at]]) is not None:
                self._sightings[complaint] += 1
                if self._sightings[complaint] > REPEATS:
                    self._routine.add(keys[at])
                    continue
            wanted.update(range(max(at - 1, 0), at + 1 + CONTEXT_LINES))
        self._owed = min(max(wanted, default=-1) + 1 - len(keys), CONTEXT_LINES)
        return sorted(at for at in wanted if at < len(keys))

    def _notable(self, keys: list[bytes], lines: list[bytes]) -> dict[bytes, int | None]:
        """Maps each key that matters to what its repeats are counted under, or to None for a milestone."""
        if self._remembered_bytes > REMEMBERED_BYTES:
            self._routine.clear()
            self._remembered_bytes = 0
        if len(self._sightings) > REMEMBERED_BYTES // 100:
            self._sightings.clear()
        examples = dict(zip(keys, lines, strict=True))
        fresh = examples.keys() - self._routine
        self._remembered_bytes += sum(map(len, fresh)) + 100 * len(fresh)

        notable: dict[bytes, int | None] = {}
        shapes = {}
        for key in fresh:
            # Information can quote anything, a prompt for one, so only its opening words count.
            info = INFO.search(examples[key], 0, 400)
            if not info or info[1] or b"\r" in key.rstrip():
                shapes[key] = examples[key].translate(None, DIGITS).lower()
        joined = b"\n".join(shapes.values())

        def containing(words: tuple[bytes, ...]) -> set[bytes]:
            return {key for word in words if word in joined for key, shape in shapes.items() if word in shape}

        for key in containing(COMPLAINTS):
            opening = OPENING.search(shapes[key], 0, 300)
            notable[key] = hash(opening[0] if opening else key)
        notable |= dict.fromkeys(containing(MILESTONES))
        self._routine.update(fresh - notable.keys())
        return notable
