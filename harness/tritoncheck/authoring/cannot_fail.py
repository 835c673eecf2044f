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
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare):
            yield node.lineno, "nothing reads the result of this comparison. Put `assert` before it"
        elif isinstance(node, ast.FunctionDef) and (inner := next(filter(_is_a_check, node.body), None)):
            yield inner.lineno, "this check is inside another function, so it would never run. Unindent it"
        elif isinstance(node, ast.Try | ast.With) and _swallows(node) and any(map(_judges, node.body)):
            yield node.lineno, "a failed judgement here would be swallowed. Catch only the exceptions that you expect"


def mistake_in_assert(node: ast.Assert) -> str | None:
    if what := _ALWAYS_TRUE.get(type(node.test)):
        return f"this assert is always true, since it tests {what}"
    if isinstance(node.test, ast.Tuple):
        return "this assert is always true, since it tests a tuple. Remove the parentheses"
    if isinstance(node.test, ast.ListComp) and isinstance(node.test.elt, ast.Compare):
        return "this assert tests only that the list is not empty. Put all(...) around it"
    alternatives = node.test.values if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or) else []
    if always := [part for part in alternatives if isinstance(part, ast.Constant) and part.value]:
        return f"this assert is always true, since {ast.unparse(always[0])} is. Write `in (..., ...)`"
    if isinstance(node.test, ast.Attribute) and node.test.attr == "status":
        return "this assert is always true, since every status is. Compare it"
    if node.msg and _is_plain_data(node.msg):
        return f"{ast.unparse(node.msg)} is only this assert's message. Compare with =="
    return None


def _is_plain_data(node: ast.expr) -> bool:
    if isinstance(node, ast.List | ast.Tuple):
        return all(isinstance(item, ast.Constant) or _is_plain_data(item) for item in node.elts)
    return isinstance(node, ast.Constant) and not isinstance(node.value, str)


def _is_a_check(node: ast.stmt) -> bool:
    is_a_test = isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    return is_a_test and any(isinstance(part, ast.arg) and part.arg == "triton" for part in ast.walk(node))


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
