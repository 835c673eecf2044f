"""Keeps secrets out of everything that tritoncheck writes or prints.

A process has one set of known secrets, so that any code can clear a text before it cuts or escapes it.

A header's value may be as plain as "1" or "test", which our own words hold too. Only a server can bring it back, so
whatever quotes a server calls `clear_reply`, which hides every such value.
"""

import base64
import html
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise, takewhile
from string import Template
from typing import Any
from urllib.parse import quote, quote_plus

from tritoncheck.support.spellings import spellings

HIDDEN = "***"
SHORTEST_SECRET = 8
_SHORTEST_FRAGMENT, _SHORTEST_FRAGMENT_IN_A_REPLY, _SHORTEST_BESIDE_AN_ELLIPSIS = 12, 6, 4
_SHORTEST_PASSWORD = 4
_PLAIN = re.compile(r".{0,3}|[A-Z]?[a-z]+|[A-Z]+|[\d.]+")  # a word or a number, which any text may have by chance
_SWITCH = re.compile(r"true|false|none|null|auto", re.IGNORECASE)
_NEVER_QUOTES = ("file", "sha256", "samples_digest", "beside", "tolerances")  # fields that a sign-off goes by

_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:SECRET|PASSWORD|PASSWD|CREDENTIALS?|TOKEN)(?:$|_)|(?:PASSWORD|APIKEY|_KEY|_PASS|_PWD|_SAS|_AUTH|_PAT)$"
    r"|ACCESS_KEY|CONNECTION_STRING",
    re.IGNORECASE,
)
_PASSWORD_NAME = r"password|passwd|passphrase|secret"
# A tokenizer's `eos_token` is no secret, and neither is the time of a `first_token`, or a map's `key`.
_TOKEN_NAME = r"(?<!os_)(?<!pad_)(?<!unk_)(?<!first_)token"
_KEY_NAME = rf"{_TOKEN_NAME}|credentials?|signature|(?<=[?&])sig|apikey|(?<=\w[_-])key|accountkey"
_QUOTE = r"""\\{0,3}["']"""
# As in a flag, JSON or YAML; in a parameter of config.pbtxt; and in that parameter as Triton logs it.
_STRING_VALUE = rf"\s*:?\s*[{{<]\s*(?:{_QUOTE})?string_value(?:{_QUOTE})?\s*:\s*"
_EQUALS = rf"(?:{_QUOTE})?(?:(?:[\s,;]+value)?{_STRING_VALUE}|\s?[=:]\s{{0,3}})"
_NOT_YET_HIDDEN = r"(?!\$\{|\*\*\*)"


def _assignment(names: str, shortest: int) -> str:
    quoted = rf"""(?<=["']){_NOT_YET_HIDDEN}[^"'\n]{{{shortest},2000}}?(?={_QUOTE})"""
    bare = rf"""{_NOT_YET_HIDDEN}[^\s"'\\,;&{{\[<][^\s"'\\,;&]{{{shortest - 1},2000}}"""
    return rf"(?i)(?:{names}){_EQUALS}(?:{_QUOTE})?({quoted}|{bare})"


# Each has the secret as its only group, after words of which a text must hold one for the search to be worth making.
_SHAPES = [
    (words, re.compile(pattern))
    for words, pattern in [
        (["hf_"], r"\b(hf_[A-Za-z0-9]{30,})"),
        (["ghp_", "github_pat_", "glpat-"], r"\b((?:ghp_|github_pat_|glpat-)[\w-]{20,})"),
        (["nvapi-"], r"\b(nvapi-[\w-]{30,})"),
        (["eyj"], r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"),
        (["://"], rf"://[^/\s:@]{{0,200}}:{_NOT_YET_HIDDEN}([^/\s]{{1,2000}})@"),
        (["://"], r"://([\w-]{20,2000})@"),
        (["bearer ", "basic "], r"(?i)(?:bearer|authorization\W{1,6}basic) ([\w.~+/=-]{8,})"),
        (["-restricted-"], rf"--(?:http|grpc)-restricted-\w+[= ]'?[\w,-]+:[\w-]+={_NOT_YET_HIDDEN}([^\s'\"]+)"),
        (["-restricted-"], rf"--openai-restricted-api[= ][\w,-]+ [\w-]+ {_NOT_YET_HIDDEN}([^\s'\"]+)"),
        (["pass", "secret"], _assignment(_PASSWORD_NAME, 4)),
        (["token", "credential", "sig", "key"], _assignment(_KEY_NAME, SHORTEST_SECRET)),
    ]
]
# Such as --backend-config=python,NAME=VALUE, where any NAME may stand for a password. Paths and numbers are spared.
_SETTING_IN_A_FLAG = re.compile(r"[\w.-]+,[\w.-]+=(?!/[^+=]*$|[\d.]+$)(.+)", re.DOTALL)

_ESCAPES: list[Callable[[str], str]] = [
    lambda text: repr(text)[1:-1],
    lambda text: repr(f"{text}\"'")[1:-4],  # within a longer string, where an apostrophe is escaped
    lambda text: repr(text.encode(errors="replace"))[2:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
]
_ENCODINGS: list[Callable[[str], str]] = [
    html.escape,
    lambda text: text.encode(errors="replace").decode("ascii", "surrogateescape"),  # as Python reads it with no locale
    lambda text: text.replace("'", "'\"'\"'"),  # as a shell quotes it
    lambda text: quote(text, errors="replace"),
    lambda text: quote(text, safe="", errors="replace"),
    lambda text: quote_plus(text, errors="replace"),
    lambda text: base64.b64encode(text.encode(errors="replace")).decode().rstrip("="),
]

_known: list[tuple[str, str]] = []  # each form of each secret with what is shown instead, longest first
_passwords: dict[str, str] = {}  # those too short for `_known`, which are hidden where they stand as a word
_header_values: dict[str, str] = {}


def hide_headers(templates: Iterable[str]) -> None:
    """Hides each value of a header, such as "Bearer $TOKEN", and each variable's part of it, however short."""
    for template in templates:
        names = re.findall(r"\$\{?(\w+)", template)
        values = {name: value for name in names if (value := os.environ.get(name, "").strip())}
        hide_variables(values)
        _header_values.update({value: f"${name}" for name, value in values.items()})
        if values.keys() == set(names):
            _header_values.setdefault(Template(template).safe_substitute(values), template)


def hide_exactly(text: str, label: str) -> None:
    """Hides a short secret by the characters around it, such as the "?" before a query."""
    _known.append((text, label))


def hide_variables(variables: Mapping[str, str]) -> None:
    """Hides each value from now on, and shows its variable's name instead, whatever that name is."""
    for name, value in variables.items():
        _remember(value, f"${name}")
        if _SECRET_VARIABLE.search(name):
            _remember_a_password(value, f"${name}")
        hide_secrets_in(value)


def hide_secret_variables(variables: Mapping[str, str]) -> None:
    """Hides the values of those variables that are named like a secret, and the secrets inside the others."""
    for name, value in variables.items():
        if _SECRET_VARIABLE.search(name):
            _remember(value, HIDDEN)
            if not _PLAIN.fullmatch(value):  # the environment is full of such settings as SORT_KEY=name
                _remember_a_password(value, HIDDEN)
        hide_secrets_in(value)


def hide_parameter(name: str, value: str) -> None:
    """Hides the value of a model's parameter if its name is that of a secret."""
    if re.search(rf"(?i)(?:{_PASSWORD_NAME}|{_KEY_NAME})$", name):
        _remember(value, HIDDEN)
    hide_secrets_in(value)


def hide_settings_in(flags: Sequence[str]) -> None:
    """Hides what the user's flags hand to a backend or a cache, and the keys of restricted APIs."""
    for _, shape in _SHAPES:
        for secret in shape.findall(" ".join(flags)):  # a flag's value may be a word of its own
            _remember(secret, HIDDEN)
            _remember_a_password(secret, HIDDEN)
    for flag, value in pairwise(flags):
        if re.fullmatch(r"--(http|grpc)-restricted-\w+", flag) and (parts := re.fullmatch(r".*(:[\w-]+=).+", value)):
            hide_exactly(value[parts.start(1) :], parts[1] + HIDDEN)
    for flag in flags:
        if setting := _SETTING_IN_A_FLAG.search(flag):
            _remember(setting[1], HIDDEN)
        hide_secrets_in(flag)


def hide_secrets_in(text: str) -> None:
    """Learns the secrets in a config or a flag, so that they stay hidden where they later appear alone."""
    for _, shape in _SHAPES:
        for secret in shape.findall(text):
            _remember(secret, HIDDEN)


def clear(text: str) -> str:
    _hide_own_environment()
    for form, label in _known:
        text = text.replace(form, label)
    unusual = [
        (value, label, len(value) < SHORTEST_SECRET)
        for value, label in _header_values.items()
        if len(value) >= SHORTEST_SECRET or not _PLAIN.fullmatch(value)
    ]
    text = _without(text, *unusual, *((value, label, True) for value, label in _passwords.items()))
    lowered = text.lower()
    for words, shape in _SHAPES:
        if any(word in lowered for word in words):
            text = shape.sub(_without_its_group, text)
    return text


def clear_reply(text: str) -> str:
    """Clears what a server or its gateway has said of every header's value, also of one that it has cut."""
    if not _header_values:
        return text
    text = _without(text, *((value, label, len(value) < _SHORTEST_PASSWORD) for value, label in _header_values.items()))
    for value, label in _header_values.items():
        if re.fullmatch(r"\$\w+", label):  # a whole value may begin with words that are no secret
            text = _without_pieces(text, value, label, _SHORTEST_FRAGMENT_IN_A_REPLY)
    return text


def clear_replies(data: Any) -> Any:
    """Applies `clear_reply` to every string of nested objects, and to a stream's pieces as one text."""
    if not _header_values:
        return data
    if isinstance(data, list | tuple):
        whole = "".join(data) if all(isinstance(piece, str) for piece in data) else ""
        return [cleared] if (cleared := clear_reply(whole)) != whole else [clear_replies(item) for item in data]
    if isinstance(data, dict) or hasattr(data, "__dict__"):
        return {key: clear_replies(value) for key, value in (data if isinstance(data, dict) else vars(data)).items()}
    return clear_reply(data) if isinstance(data, str) else data


def shorten(text: str, length: int) -> str:
    """Cuts a text to `length`. It is cleared of secrets first, since half a secret can no longer be recognised."""
    text = clear(text[: length + 10_000])
    return text if len(text) <= length else f"{text[:length]}…"


def clear_message(text: str) -> str:
    """Clears a text of secrets, and of pieces of secrets that were cut, as pytest cuts long values."""
    text = clear(text).encode(errors="replace").decode()  # JSON cannot hold a lone surrogate
    for form, label in _known:
        if not form.startswith(("/", ":", "?")):  # other paths and addresses begin as this one does
            text = _without_pieces(text, form, label, _SHORTEST_FRAGMENT)
    return text


def clear_everywhere(data: Any) -> Any:
    """Applies `clear_message` to every string of nested lists and dicts."""
    if isinstance(data, dict):
        return {key: value if key in _NEVER_QUOTES else clear_everywhere(value) for key, value in data.items()}
    if isinstance(data, list):
        return [clear_everywhere(value) for value in data]
    return clear_message(data) if type(data) is str else data


@cache
def _hide_own_environment() -> None:
    hide_secret_variables(os.environ)


def _strings_in_json(text: str) -> list[str]:
    """Returns the values in a variable that holds JSON, since a model may print one of them alone."""
    strings: list[str] = []

    def collect(values: Iterable[Any]) -> None:
        for value in values:
            if isinstance(value, list):
                collect(value)
            elif isinstance(value, str):
                strings.append(value)

    with suppress(ValueError, RecursionError):
        collect([json.loads(text, object_hook=lambda members: collect(members.values()))])
    return strings


def _remember(secret: str, label: str) -> None:
    global _known
    # A log has a secret of several lines as several entries.
    parts = (secret, *map(str.strip, secret.splitlines()), *_strings_in_json(secret))
    forms = {part for part in parts if len(part) >= SHORTEST_SECRET}
    if not secret.isascii():  # however an unknown codec spoils the rest, these parts stay as they are
        forms |= set(re.findall(rf"[ -~]{{{SHORTEST_SECRET},}}", secret))
    forms |= {encode(form) for form in forms for encode in _ENCODINGS}
    for _ in range(3):  # by the model, by Triton's log, and by the JSON that quotes either
        forms |= {escape(form) for form in forms for escape in _ESCAPES}
    labels = dict(_known)
    labels |= {form: label for form in forms if labels.get(form, HIDDEN) == HIDDEN}
    _known = sorted(labels.items(), key=lambda entry: -len(entry[0]))


def _remember_a_password(secret: str, label: str) -> None:
    if _SHORTEST_PASSWORD <= len(secret) < SHORTEST_SECRET and not _SWITCH.fullmatch(secret):
        _passwords.setdefault(secret, label)


def _without(text: str, *secrets: tuple[str, str, bool]) -> str:
    """Replaces each secret by its label. The third value says whether it has to stand as a word."""
    if not secrets:
        return text
    pattern, labels = _pattern_of(secrets)
    return pattern.sub(lambda found: labels[found.lastindex - 1] if found.lastindex else found[0], text)


@cache
def _pattern_of(secrets: tuple[tuple[str, str, bool], ...]) -> tuple[re.Pattern[str], list[str]]:
    longest_first = sorted(secrets, key=lambda entry: -len(entry[0]))
    labels = [label for _, label, _ in longest_first]
    # A label or a placeholder is matched too, and kept, since it may have a short secret in it.
    kept = [r"\[private \d+\]"] + [f"(?-i:{re.escape(label)})" for label in labels if label != HIDDEN]
    groups = [f"({spellings(secret, as_a_word=as_a_word)})" for secret, _, as_a_word in longest_first]
    return re.compile("|".join([*kept, *groups]), re.IGNORECASE), labels


def _without_its_group(found: re.Match[str]) -> str:
    if found[1] in (*(label for _, label in _known), *_passwords.values(), *_header_values.values()):
        return found[0]
    return found.string[found.start() : found.start(1)] + HIDDEN + found.string[found.end(1) : found.end()]


def _without_pieces(text: str, secret: str, label: str, shortest: int) -> str:
    if len(secret) <= _SHORTEST_BESIDE_AN_ELLIPSIS:
        return text
    text = _without_beginnings(text, secret, label, shortest)
    return _without_beginnings(text[::-1], secret[::-1], label[::-1], shortest)[::-1]


def _without_beginnings(text: str, secret: str, label: str, shortest: int) -> str:
    start = 0
    while (start := text.find(secret[:_SHORTEST_BESIDE_AN_ELLIPSIS], start)) >= 0:
        pairs = zip(secret, text[start : start + len(secret)], strict=False)
        end = start + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if end - start >= shortest or text.startswith(("...", "…", "**"), end):
            text, end = text[:start] + label + text[end:], start + len(label)
        start = end
    return text
