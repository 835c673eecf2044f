"""Generates a `model.py` from a case's function or class, with the imports, constants and helpers that it uses."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from tritoncheck.support.errors import BadInput

KIT = "tritoncheck_model_kit"
# Triton discards a stub's exit status, so the stub has to say for itself how it died.
_PREAMBLE = "from __future__ import annotations\n\nimport faulthandler\n\nfaulthandler.enable()"
_FATAL_ERRORS = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Floating": "SIGFPE",
    "Illegal instruction": "SIGILL",
}


class _Deferred(ModuleType):
    """Stands for a module that a model imports, so that a case can name it without importing it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pytest looks at everything that a case imports
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


class _OnlyInTriton(ModuleType):
    """Stands for a module that exists only inside Triton.

    Python evaluates annotations, defaults and constants when it imports the case, so each name gives an empty class.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)

        def refuse(*_: object, **__: object) -> None:
            raise BadInput(f"pb.{name} exists only inside Triton. Call it in a model's function or class.")

        return type(name, (), {"__module__": self.__name__, "__new__": refuse})


np: Any = _Deferred("numpy")
pb: Any = _OnlyInTriton("triton_python_backend_utils")


def python_source(code: Callable[..., Any] | str) -> str:
    if isinstance(code, str):
        return textwrap.dedent(code)
    if inspect.isclass(code):
        entry = f"TritonPythonModel = {code.__name__}"
    else:
        is_async = inspect.iscoroutinefunction(code) or inspect.isasyncgenfunction(code)
        base = "AsyncFunctionModel" if is_async else "FunctionModel"
        entry = f"from {KIT} import {base}\n\n\nclass TritonPythonModel({base}):\n"
        entry += f"    function = staticmethod({code.__name__})"
    return "\n\n\n".join([_PREAMBLE, *_definitions(code, {code.__name__}), entry]) + "\n"


def stub_crashes(log: str) -> list[str]:
    errors = re.findall(f"Fatal Python error: ({'|'.join(_FATAL_ERRORS)})?", log)
    return [_FATAL_ERRORS.get(error, "SIGABRT") for error in errors]  # Python aborts after any error of its own


def _definitions(code: Any, defined: set[str]) -> Iterator[str]:
    """Yields the source of everything that `code` refers to, and then the source of `code` itself."""
    if code.__name__ == "<lambda>":
        raise BadInput("A model's code has to be a `def`, a class or text, not a lambda.")
    source = textwrap.dedent(inspect.getsource(code)).rstrip()
    visible = _visible_to(code)
    for name in _names_evaluated(source):
        if name in defined or name not in visible:
            continue
        defined.add(name)
        value = visible[name]
        if inspect.ismodule(value):
            yield f"import {value.__name__} as {name}"
        elif not callable(value):
            yield f"{name} = {_literal(name, value)}"
        elif value.__module__ == code.__module__:
            yield from _definitions(value, defined)
            if name != value.__name__:
                yield f"{name} = {value.__name__}"
        else:
            yield f"from {value.__module__} import {value.__name__} as {name}"
    yield source


def _names_evaluated(source: str) -> list[str]:
    """Leaves out the names that only annotate a function. The model never looks those up, and they may not exist."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
    return list(dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name)))


def _visible_to(code: Any) -> dict[str, Any]:
    visible: dict[str, Any] = {}
    for member in vars(code).values() if inspect.isclass(code) else [code]:
        if inspect.isfunction(function := inspect.unwrap(member)):
            visible |= {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    return visible


def _literal(name: str, value: object) -> str:
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise BadInput(f"A model's code runs inside Triton, where it cannot have {name} = {value!r}.") from None
    return repr(value)
