"""Notices when a plain `assert` of the user's has held, which Python itself tells nobody.

A trace function follows the user's own frames until the check's first judgement, and then removes itself. Unlike
pytest's rewriting, this also sees the asserts in helper modules.
"""

import ast
import linecache
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from tritoncheck.authoring import observations
from tritoncheck.authoring.cannot_fail import mistake_in_assert

_HARNESS = Path(__file__).resolve().parents[1]
_FOLDERS_OF_PACKAGES = {"site-packages", "dist-packages"}
_case_folders: set[Path] = set()  # they are the user's code even inside an installed package

Tracer = Callable[[FrameType, str, Any], Any]


@dataclass(frozen=True)
class _Judgement:
    """The lines of one statement that judges."""

    lines: range
    in_a_one_line_loop: bool  # so reaching its line once shows only that the loop began


def add_case_folder(folder: Path) -> None:
    if folder not in _case_folders:
        _case_folders.add(folder)
        is_users_code.cache_clear()
        _judgements_in.cache_clear()


@cache
def is_users_code(filename: str) -> bool:
    _, path = _spellings(filename)
    if path.parent in _case_folders:
        return True
    return path.is_file() and not (_is_installed(filename) or is_standard_library(filename) or _HARNESS in path.parents)


@cache
def is_standard_library(filename: str) -> bool:
    return _is_inside(filename, sysconfig.get_path("stdlib")) and not _is_installed(filename)


@contextmanager
def watching() -> Iterator[None]:
    seen, previous, previous_for_threads = observations.current(), sys.gettrace(), threading.gettrace()
    own_thread = threading.current_thread()

    def on_call(frame: FrameType, _event: str, _argument: Any) -> Tracer | None:
        if seen.judged or observations.current() is not seen:
            sys.settrace(previous if threading.current_thread() is own_thread else None)
        elif judgements := _judgements_in(frame.f_code.co_filename):
            return _follow(judgements)
        elif frame.f_code.co_name.startswith(("assert", "raises")) and _is_a_librarys_assertion(frame):
            return _follow_to_its_return
        return None

    sys.settrace(on_call)
    threading.settrace(on_call)
    try:
        yield
    finally:
        threading.settrace(previous_for_threads)
        if sys.gettrace() is on_call:  # a debugger may have taken over
            sys.settrace(previous)


@contextmanager
def not_watching() -> Iterator[None]:
    """Turns tracing off around the harness's own heavy work, since tracing slows Python down."""
    tracer, for_threads = sys.gettrace(), threading.gettrace()
    ours = getattr(tracer, "__module__", None) == __name__
    if ours:
        sys.settrace(None)
        threading.settrace(None)
    try:
        yield
    finally:
        if ours:
            sys.settrace(tracer)
            threading.settrace(for_threads)


def _follow(judgements: dict[int, _Judgement]) -> Tracer:
    under_way: _Judgement | None = None

    def on_event(frame: FrameType, event: str, _argument: Any) -> Tracer:
        nonlocal under_way
        reached = judgements.get(frame.f_lineno) if event == "line" else None
        if under_way and event != "exception" and (reached is under_way) == under_way.in_a_one_line_loop:
            observations.judgement_held()
        under_way = reached
        return on_event

    return on_event


def _follow_to_its_return(_frame: FrameType, event: str, _argument: Any) -> Tracer | None:
    if event == "return":
        observations.judgement_held()
    return None if event == "exception" and issubclass(_argument[0], AssertionError) else _follow_to_its_return


def _is_a_librarys_assertion(frame: FrameType) -> bool:
    """Tells whether the user called a library's assertion, such as `assert_allclose` or `pytest.raises`."""
    path = Path(frame.f_code.co_filename).resolve()
    called_by_the_user = frame.f_back is not None and is_users_code(frame.f_back.f_code.co_filename)
    return called_by_the_user and not is_users_code(frame.f_code.co_filename) and _HARNESS not in path.parents


def _is_installed(filename: str) -> bool:
    by_name = any(_FOLDERS_OF_PACKAGES.intersection(path.parts) for path in _spellings(filename))
    return by_name or any(_is_inside(filename, each) for each in sys.path if Path(each).name in _FOLDERS_OF_PACKAGES)


def _is_inside(filename: str, folder: str) -> bool:
    beginnings = tuple(f"{path}/" for path in _spellings(folder))
    return any(str(path).startswith(beginnings) for path in _spellings(filename))


@cache  # an import under the tracer asks about hundreds of files, each several times
def _spellings(path: str) -> tuple[Path, Path]:
    """Returns the path as Python has it and as it really is, since a folder or each file in it may be a link."""
    return Path(path), Path(path).resolve()


@cache
def _judgements_in(filename: str) -> dict[int, _Judgement]:
    """Returns the statements that judge in one of the user's files, by line number."""
    if not is_users_code(filename):
        return {}
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(filename)))))
    except SyntaxError:  # it is a template, or has been edited since it was imported
        return {}
    loops = {node.lineno for node in nodes if isinstance(node, ast.For | ast.While)}
    conditions = {node.lineno for node in nodes if isinstance(node, ast.If)}
    found: dict[int, _Judgement] = {}
    for node in nodes:
        # The line of `if ...: assert ...` is reached whether or not the assert is.
        if isinstance(node, ast.Assert) and not mistake_in_assert(node) and node.lineno not in conditions:
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        elif isinstance(node, ast.If) and _fails(node.body[-1]):
            lines = range(node.lineno, (node.body[-1].end_lineno or node.lineno) + 1)
        else:
            continue
        found |= dict.fromkeys(lines, _Judgement(lines, node.lineno in loops))
    return found


def _fails(statement: ast.stmt) -> bool:
    """Tells whether a statement fails the check, which makes the `if` around it an assert written out."""
    return ast.unparse(statement).startswith(("raise AssertionError", "pytest.fail("))
