"""Finds the statements in a case that look like a judgement but can never fail."""

import ast
from collections.abc import Iterator

_CATCHES_EVERYTHING = {"Exception", "BaseException"}
_ALWAYS_TRUE = {ast.GeneratorExp: "a generator. Put all(...) around it", ast.Lambda: "a function. Call it"}


def mistakes_in(statements: list[ast.stmt]) -> Iterator[tuple[int, str]]:
    """Yields the line of each such statement, and what is wrong with it."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Assert) and (mistake := mistake_in_assert(node)):
            yield node.lineno, mistake
        elif isinstance(node, ast.Try | ast.With) and _swallows(node) and any(map(_judges, node.body)):
            yield node.lineno, "a failed judgement here would be swallowed. Catch only the exceptions that you expect"


def mistake_in_assert(node: ast.Assert) -> str | None:
    if what := _ALWAYS_TRUE.get(type(node.test)):
        return f"this assert is always true, since it tests {what}"
    if isinstance(node.test, ast.Tuple):
        return "this assert is always true, since it tests a tuple. Remove the parentheses"
    if isinstance(node.test, ast.ListComp) and isinstance(node.test.elt, ast.Compare):
        return "this assert tests only that the list is not empty. Put all(...) around it"
    if isinstance(node.msg, ast.Constant) and not isinstance(node.msg.value, str):
        return f"{node.msg.value!r} is only this assert's message. Compare with =="
    return None


def _swallows(node: ast.Try | ast.With) -> bool:
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        return any(ast.unparse(call.func).endswith("suppress") and any(map(_is_broad, call.args)) for call in calls)
    for handler in node.handlers:
        if _is_broad(handler.type):
            inside = list(ast.walk(handler))
            keeps_it = any(isinstance(part, ast.Name) and part.id == handler.name for part in inside)
            only_prints = all(ast.unparse(statement).startswith("print(") for statement in handler.body)
            fails = any(isinstance(part, ast.Raise) for part in inside) or _judges(handler)
            return not fails and (only_prints or not keeps_it)
        if handler.type and "AssertionError" in ast.unparse(handler.type):
            return False
    return False


def _is_broad(caught: ast.expr | None) -> bool:
    if isinstance(caught, ast.Tuple):
        return any(map(_is_broad, caught.elts))
    return caught is None or ast.unparse(caught) in _CATCHES_EVERYTHING


def _judges(node: ast.AST) -> bool:
    calls = [ast.unparse(part.func).rpartition(".")[2] for part in ast.walk(node) if isinstance(part, ast.Call)]
    asserts = any(isinstance(part, ast.Assert) for part in ast.walk(node))
    return asserts or any(name in ("expect", "fail") or name.startswith("assert") for name in calls)
