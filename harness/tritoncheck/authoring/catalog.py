"""Finds and loads the cases, both the packaged ones and the user's own."""

import ast
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from tritoncheck import cases
from tritoncheck.authoring.cannot_fail import mistakes_in
from tritoncheck.authoring.declaration import Affects, Case, Fault, Needs
from tritoncheck.authoring.marks import AFFECTS_MARK, CASE_MARK, NEEDS_MARK
from tritoncheck.settings.file import Settings, project_folder
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import walk

PACKAGED = Path(cases.__file__).resolve().parent  # an installer may have made each file a link
_NEVER_CASES = (".git", ".venv", ".ipynb_checkpoints")


@dataclass(frozen=True)
class DeclaredCheck:
    name: str
    function: str
    title: str
    needs: Needs
    affects: Affects
    parameter_counts: tuple[int, ...] = ()  # of each `parametrize` mark


@dataclass(frozen=True)
class DeclaredCase:
    name: str
    topic: str
    title: str
    path: Path
    declaration: Case
    checks: Sequence[DeclaredCheck]

    @cached_property
    def is_packaged(self) -> bool:
        return self.path.is_relative_to(PACKAGED)

    @property
    def keywords(self) -> list[str]:
        """The words that `-k` matches for this case, besides the names of its file and functions."""
        links = self.declaration.reports
        numbers = [number for link in links for number in re.findall(r"/(?:issues|pull)/(\d+)", link)]
        return [self.topic, *numbers, *filter(None, [self.declaration.impact]), *self.declaration.concerns]


def case_folders(settings: Settings) -> list[Path]:
    # A `cases` folder beside tritoncheck.toml, or in the working directory, needs no setting.
    unnamed = [folder / "cases" for folder in (project_folder(Path.cwd()), Path.cwd())]
    return list(dict.fromkeys([PACKAGED, *settings.cases, *filter(Path.is_dir, unnamed)]))


def case_files(settings: Settings) -> list[Path]:
    """Returns every test file in the folders of cases. Whether one is a case shows only when it is imported."""
    return _test_files_in(case_folders(settings))


def own_case_files(settings: Settings) -> list[Path]:
    """Returns those that are not packaged, and spends no time on the others."""
    folders = [folder for folder in case_folders(settings) if folder != PACKAGED]
    return [file for file in _test_files_in(folders) if not file.is_relative_to(PACKAGED)]


def _test_files_in(folders: Iterable[Path]) -> list[Path]:
    files: dict[Path, None] = {}
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"The folder of cases {folder} does not exist.")
        files |= dict.fromkeys(file.resolve() for file in walk(folder, _NEVER_CASES) if _is_a_test_file(file))
    return list(files)


def load(files: Iterable[Path]) -> list[DeclaredCase]:
    return unique(filter(None, (declared_in(_import(file)) for file in files)))


def unique(found: Iterable[DeclaredCase]) -> list[DeclaredCase]:
    """Returns the cases without copies. It refuses two cases of one name, since results and waivers go by name."""
    by_name: dict[str, DeclaredCase] = {}
    for case in found:
        first = by_name.setdefault(case.name, case)
        # A checkout beside an installed copy has the same files twice.
        if first.path != case.path and first.path.read_bytes() != case.path.read_bytes():
            raise BadInput(f"Two cases are named {case.name}: {first.path} and {case.path}.")
    return list(by_name.values())


def declared_in(module: ModuleType) -> DeclaredCase | None:
    """Returns the module's case, or None for ordinary tests. It refuses what is meant as a case but would not run."""
    path, declaration = Path(module.__file__ or "").resolve(), _marked(module, CASE_MARK)
    functions = {name: f for name, f in vars(module).items() if name.startswith("test") and inspect.isfunction(f)}
    if not declaration:
        _refuse_an_undeclared_case(path, module, functions.values())
        return None
    _refuse_checks_in_classes(path, module)
    if not functions:
        raise BadInput(f"The case {path} has no check. A check is a function whose name starts with test_.")
    title = _first_line(module)
    checks = [_check(name, function, module, declaration, title) for name, function in functions.items()]
    case = DeclaredCase(path.stem.removeprefix("test_"), path.parent.name, title, path, declaration, checks)
    if not case.is_packaged and (slip := slip_in(case)):
        raise BadInput(slip)
    return case


def slip_in(case: DeclaredCase) -> str | None:
    """Searches the case's source. That is slow, so a run does it to a packaged case only if it is selected."""
    statements = _statements(case.path)
    if mistake := next(mistakes_in(statements), None):
        return f"{case.path}:{mistake[0]}: {mistake[1]}."
    defined = [node.name for node in statements if isinstance(node, ast.FunctionDef)]
    twice = [check.function for check in case.checks if defined.count(check.function) > 1]
    return f"{case.path} defines {twice[0]} twice, so the first would never run." if twice else None


def _refuse_an_undeclared_case(path: Path, module: ModuleType, functions: Iterable[Callable[..., Any]]) -> None:
    if any(isinstance(value, pytest.MarkDecorator) and value.name == CASE_MARK for value in vars(module).values()):
        raise BadInput(f"{path} calls case(...), but has to assign it to `pytestmark`.")
    if any("triton" in inspect.signature(function).parameters for function in functions):
        raise BadInput(f"{path} uses the `triton` fixture, so it needs `pytestmark = case(...)`.")


def _refuse_checks_in_classes(path: Path, module: ModuleType) -> None:
    for holder in filter(inspect.isclass, vars(module).values()):
        if holder.__module__ == module.__name__ and any(name.startswith("test_") for name in vars(holder)):
            raise BadInput(f"{path}: a check has to be a function of the module, not a method of {holder.__name__}.")


def _is_a_test_file(file: Path) -> bool:
    if file.suffix.lower() != ".py" or file.is_dir() or file.name.startswith("."):
        return False
    if re.fullmatch(r"test_.*\.py", file.name):
        return True
    # A helper may be meant to run inside Triton, so it is read and not imported.
    assigned = [target for node in _statements(file) if isinstance(node, ast.Assign) for target in node.targets]
    if file.name != "conftest.py" and "pytestmark" in map(ast.unparse, assigned):
        raise BadInput(f"{file} looks like a case, but only a file named test_NAME.py is run. Rename it.")
    return False


def _statements(file: Path) -> list[ast.stmt]:
    try:
        return ast.parse(file.read_bytes()).body
    except (SyntaxError, ValueError, OSError):  # importing it says what is wrong
        return []


def _check(name: str, function: Callable[..., Any], module: ModuleType, case: Case, title: str) -> DeclaredCheck:
    needs = _marked(function, NEEDS_MARK) or _marked(module, NEEDS_MARK) or Needs()
    # Faults are injected into an engine, so a case that they prove uses one.
    needs = replace(needs, engine=needs.engine or (isinstance(case.proof, Fault) and not needs.each_model))
    affects = _marked(function, AFFECTS_MARK) or case.affects
    given = [
        mark.args[1] for mark in getattr(function, "pytestmark", []) if mark.name == "parametrize" and mark.args[1:]
    ]
    counts = tuple(len(values) for values in given if isinstance(values, Sized))
    return DeclaredCheck(name.removeprefix("test_"), name, _first_line(function) or title, needs, affects, counts)


def _marked(holder: ModuleType | Callable[..., Any], name: str) -> Any:
    marks = getattr(holder, "pytestmark", [])
    values = [mark.args[0] for mark in (marks if isinstance(marks, list) else [marks]) if mark.name == name]
    if values[1:]:
        raise BadInput(f"{holder.__name__} has {name.partition('_')[2]}(...) twice. Make them one.")
    return values[0] if values else None


def _first_line(documented: object) -> str:
    return " ".join((documented.__doc__ or "").strip().split("\n\n")[0].split())


def _import(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"tritoncheck_case_{file.stem}", file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module  # a dataclass looks its module up there
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
        raise BadInput(f"The case {file} cannot be imported: {type(error).__name__}: {error}") from error
    return module
