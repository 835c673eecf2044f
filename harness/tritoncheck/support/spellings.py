"""Builds the pattern that finds one secret, however a server or a gateway has spelled it."""

import base64
import re
from collections.abc import Iterator

# A word also begins after an escape that ends in a letter or a digit, and a number goes on across its dots.
_START_OF_A_WORD = r"(?:(?<![a-z0-9])(?<!\d\.)|(?<=%[0-9a-f]{2})|(?<=\\[nrt])|(?<=\\x[0-9a-f]{2})|(?<=\\u[0-9a-f]{4}))"
_END_OF_A_WORD = r"(?![a-z0-9]|\.\d)"
_SHORTEST_ENCODED = 4  # fewer characters of base64 turn up by chance


def spellings(secret: str, *, as_a_word: bool) -> str:
    """Returns a pattern with no groups, which has to be matched without regard to case."""
    raw = secret.encode(errors="replace")
    encoded = {form for form in _encodings(raw) if len(form) >= _SHORTEST_ENCODED}
    forms = [*sorted(encoded, key=len, reverse=True), secret]
    either = "|".join("".join(map(_character, form)) for form in forms)
    return f"{_START_OF_A_WORD}(?:{either}){_END_OF_A_WORD}" if as_a_word else f"(?:{either})"


def _encodings(raw: bytes) -> Iterator[str]:
    yield raw.hex()
    yield "".join(f"%{byte:02x}" for byte in raw)
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode().rstrip("=")
        # Within a longer text it may begin at any of three places, and shares its first and last character.
        for before in range(3):
            yield encode(bytes(before) + raw).decode()[(before * 4 + 2) // 3 : (before + len(raw)) * 4 // 3]


def _character(character: str) -> str:
    """Matches a character as it is, and as a URL, JSON, XML, HTML or a program's string literal may escape it."""
    if character.isalnum():
        return character
    code, plain = ord(character), r"[\s+]" if character == " " else re.escape(character)
    if character in "-_.":  # which are seldom escaped, and fill long tokens
        return rf"(?:{plain}|%{code:02x}|&#x?\w{{2,4}};)"
    entity = rf"&(?:amp;)?(?:#0*{code}|#x0*{code:x}|[a-z]{{2,6}});"
    return rf"(?:{entity}|%(?:25)?{code:02x}|\\{{1,8}}(?:u00|x){code:02x}|\\{{0,7}}{plain})"
