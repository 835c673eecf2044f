"""Finds where each HTTP/1.1 message ends, and leaves its bytes as they are.

An HTTP library would write each message anew, with headers and chunks of its own, which a client could notice.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

_PIECE_BYTES = 1 << 18
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]+")


class Piece(NamedTuple):
    wire: bytes
    is_content: bool = True  # and not a chunk's size, its end or a trailer


class MessageHead:
    def __init__(self, wire: bytes) -> None:
        self.wire = wire
        first, *fields = wire.decode("latin-1").strip().split("\r\n")
        self.words = [*first.split(" ", 2), "", ""]  # the method and the target, or the version and the status
        pairs = (field.partition(":") for field in fields)
        self.fields = {name.lower(): value.strip() for name, _, value in pairs}


async def next_head(reader: asyncio.StreamReader) -> MessageHead | None:
    """Returns None once the other end has closed."""
    with suppress(asyncio.IncompleteReadError):
        return MessageHead(await reader.readuntil(b"\r\n\r\n"))
    return None


def body_of(head: MessageHead, reader: asyncio.StreamReader, *, is_a_request: bool) -> AsyncIterator[Piece]:
    """Yields the body as it comes, or raises EOFError if it is cut short. Bad framing is the server's to refuse."""
    if "chunked" in head.fields.get("transfer-encoding", "").lower():
        return _chunks(reader)
    length = head.fields.get("content-length", "0" if is_a_request else "")
    return _exactly(reader, int(length)) if length.isdecimal() else _until_closed(reader)


async def _exactly(reader: asyncio.StreamReader, left: int) -> AsyncIterator[Piece]:
    while left:
        if not (wire := await reader.read(min(left, _PIECE_BYTES))):
            raise EOFError
        left -= len(wire)
        yield Piece(wire)


async def _until_closed(reader: asyncio.StreamReader) -> AsyncIterator[Piece]:
    while wire := await reader.read(_PIECE_BYTES):
        yield Piece(wire)


async def _chunks(reader: asyncio.StreamReader) -> AsyncIterator[Piece]:
    while True:
        yield Piece(line := await reader.readuntil(b"\n"), is_content=False)
        digits = _CHUNK_SIZE.match(line)
        if digits and not int(digits[0], 16):
            break
        async for piece in _exactly(reader, int(digits[0], 16)) if digits else _until_closed(reader):
            yield piece
        yield Piece(await reader.readuntil(b"\n"), is_content=False)
    while line.strip():
        yield Piece(line := await reader.readuntil(b"\n"), is_content=False)
