"""Takes off what collectors, terminals and editors add to a log, leaving the lines that the server wrote."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from tritoncheck.diagnosis.formats import GLOG, parse
from tritoncheck.diagnosis.reading import HEAD_LINES, Line

# Colour codes, also as syslog, `cat -v` and web forms spell the escape character.
COLOUR = re.compile(r"(?:\x1b|#033|\^\[|\ufffd|\u241b)\[[\d;?]*[A-Za-z]|\x1b\][^\x07\x1b]*\x07?|\[[\d;]{1,12}m")
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\ufeff\ud800-\udfff]|^\ufffd+")
JSON_KEYS = ("log", "message", "MESSAGE", "textPayload", "msg", "line")
MARKDOWN = re.compile(r"(?:\*\*`?|`{1,2}) *([^`* ].*)")  # a line pasted as inline code, or in bold
BOX = "│┃║"
_STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)"
PREFIX = re.compile(
    "(?:(?:{})(?:[ \t]|$)|{})*".format(
        "|".join(
            [
                r"[A-Za-z][\w.-]* +\|",  # Compose
                r"\[pod/[^\]]+\]",  # kubectl --prefix
                rf"(?:[A-Z][a-z]{{2}} [ \d]?\d [\d:.]{{8,}}|{_STAMP}) [\w.-]+ (?:\S+\[\d+\]|kernel):",  # journald
                # --timestamps, and a node's own log files
                rf"{_STAMP}(?! [IWEF] (?:\d+ |\S+:\d+\]))(?: std(?:out|err) [FP])?",
                r">",  # a quotation in Markdown
            ]
        ),
        r"\[[\w@.-]+,\d+\]<std(?:out|err|diag)>:(?: (?=\S))?",  # mpirun --tag-output
    )
)
BARE_START = re.compile(r"Traceback|error: creating|Signal \(|Killed$|terminate c|  what\(|  File |\d+ {2,}0x|At:$")
EXCEPTION_START = re.compile(r"(?:\w+\.)*[A-Z]\w+Error: ")
OTHER_OPENINGS = re.compile(
    r"error: creating server|Usage: tritonserver|\[TensorRT-LLM\]\[(?:INFO|WARNING)|(?<![+|=-])-{74}$"
)
LOWEST_WIDTH = 60


def unwrap(blocks: Iterable[list[Line]]) -> Iterator[Line]:
    """Yields clean lines. Several can share a number, and one that a terminal broke up has its first part's."""
    plain = (list(_undecorated(block)) for block in blocks)
    head = _without_prose(next(plain, []))
    prefix = _with_learned_prefix([text for _, text in head])

    def bare(text: str) -> str:
        return prefix.sub("", text, count=1)

    def starts_a_line(text: str, before: str) -> bool:
        if bare(text) != text or parse(text).level or BARE_START.match(text):
            return True
        return bool(EXCEPTION_START.match(text)) and not _quote_is_open(before)

    sample = pairwise(["", *(text for _, text in head[:HEAD_LINES])])
    width = _terminal_width([(text, starts_a_line(text, before)) for before, text in sample])
    number, whole, broken = 0, "", False
    for next_number, text in chain(head, chain.from_iterable(plain)):
        if broken and next_number == number + len(whole) // width and not starts_a_line(text, whole):
            whole += text
        else:
            yield from _separated(number, bare(whole))
            number, whole = next_number, text
        # A space in the last column is lost in the copying.
        broken = width > 0 and width - 1 <= len(text) <= width and len(whole) < 100 * width
        if broken and len(text) < width:
            whole += " "
    yield from _separated(number, bare(whole))


def _undecorated(block: list[Line]) -> Iterator[Line]:
    for number, raw in block:
        # Progress bars end in a carriage return, and whatever is logged next follows on the same line.
        for part in re.split(r"[\r\n]+", _from_json(raw).rstrip("\r\n")):
            text = UNPRINTABLE.sub("", COLOUR.sub("", part)).replace("\xa0", " ")
            if text.lstrip().startswith(tuple(BOX)):
                text = text.strip()[1:].removeprefix(" ").rstrip(BOX).rstrip()
            if marked := MARKDOWN.fullmatch(text):
                text = marked[1].rstrip("`* ")
            yield number, text


def _without_prose(lines: list[Line]) -> list[Line]:
    """Drops the text outside code fences if the fences hold the whole log, since it is not the server's."""
    inside: list[Line] = []
    fenced = False
    for number, text in lines:
        if text.lstrip().startswith("```") and not GLOG.search(text):
            fenced = not fenced
        elif fenced:
            inside.append((number, text))
        elif GLOG.search(text):
            return lines
    return inside if any(GLOG.search(text) for _, text in inside) else lines


def _from_json(line: str) -> str:
    start = line.find('{"', 0, 8)
    if start < 0:
        return line
    try:
        entry = json.loads(line[start:].rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        # Cut short, by the paste or for its length.
        return line.removeprefix('{"log":"')
    return next((entry[key] for key in JSON_KEYS if isinstance(entry.get(key), str)), line)


def _with_learned_prefix(lines: list[str]) -> re.Pattern[str]:
    """Returns `PREFIX` extended by what usually precedes Triton's header, such as the container's name in k9s."""
    found: Counter[str] = Counter()
    for line in lines:
        rest = PREFIX.sub("", line, count=1)
        if header := GLOG.search(rest, 0, 400) or OTHER_OPENINGS.search(rest, 0, 400):
            found[_generalised(rest[: header.start()])] += 1
    usual = [shape for shape, times in found.most_common(4) if shape and times * 5 >= found.total()]
    if not usual:
        return PREFIX
    known = PREFIX.pattern
    return re.compile(f"{known}(?:{'|'.join(sorted(usual, key=len, reverse=True))}){known}|{known}")


def _generalised(prefix: str) -> str:
    """Returns a pattern for the same prefix with other numbers and other padding."""
    parts = re.findall(r"\d+|\s+|.", prefix.strip())
    pattern = "".join(r"\d+" if part.isdigit() else r"\s+" if part.isspace() else re.escape(part) for part in parts)
    padding = len(prefix) - len(prefix.rstrip())
    if not pattern:
        return rf"\s{{{padding}}}" if padding else ""
    return rf"\s*{pattern}(?:\s{{1,{padding}}}|$)" if padding else rf"\s*{pattern}"


def _terminal_width(lines: list[tuple[str, bool]]) -> int:
    """Returns the column at which a terminal broke the lines, or 0 if the lines do not look broken."""
    width = max((len(text) for text, starts in lines if starts), default=0)
    if width < LOWEST_WIDTH:
        return 0
    broken = [
        text
        for (text, starts), (following, next_starts) in pairwise(lines)
        if starts and len(text) == width and not next_starts
        if re.match(r" ?[^\s+|=`]", following) or _quote_is_open(text)
    ]
    full = {re.sub(r"\d+", "", text) for text, _ in lines if len(text) == width}
    # The longest line of any log could pass for a broken one, so it takes a second, or one that is unfinished.
    convincing = any(len(full) > 1 or text[-1] not in ".:\"')]" or _quote_is_open(text) for text in broken)
    return width if convincing else 0


def _quote_is_open(text: str) -> bool:
    return '] "' in text and not text.endswith('"')


def _separated(number: int, text: str) -> Iterator[Line]:
    """Splits a line at each header, since processes that share a stream can write into each other's lines."""
    starts = [header.start() for header in GLOG.finditer(text) if not text[: header.start()].endswith(("]:", ") "))]
    for start, end in pairwise([0, *starts, len(text)]):
        if part := text[start:end].rstrip():
            yield number, part
