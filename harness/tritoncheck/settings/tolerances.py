"""Reads one model's entry under `[tolerances]`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError, ValidationInfo

from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.tolerances import NamedRule
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest

if TYPE_CHECKING:
    from tritoncheck.judges.outputs import GivenTolerances

_SETTINGS = {
    "padded": ["share"],
    "cosine": ["least", "length", "padded"],
    "ids": ["share"],
    "ranked_ids": ["share"],
    "absolute": ["share", "padded"],
    "labels": ["share", "scores", "padded"],
    "boxes": ["least", "margin", "scores", "classes", "count"],
}
_FUNCTION = "FILE.py:FUNCTION"


def read_tolerances(given: object, info: ValidationInfo) -> "GivenTolerances":
    folder: Path = info.context or Path.cwd()
    if isinstance(given, dict) and not _names_a_rule(given):
        return {output: _tolerance(own, folder) for output, own in given.items()}
    return _tolerance(given, folder)


def require_functions(tolerances: Mapping[str, "GivenTolerances"]) -> None:
    """Refuses a function that cannot be loaded, before any server is started for it."""
    for model, given in tolerances.items():
        for tolerance in given.values() if isinstance(given, Mapping) else [given]:
            if isinstance(tolerance, NamedRule) and tolerance.is_a_function:
                _require_to_load(model, tolerance)


def _require_to_load(model: str, function: NamedRule) -> None:
    from tritoncheck.judges.output_rules.own_function import load_function  # which imports NumPy
    from tritoncheck.judges.output_rules.rule import CannotJudge

    try:
        load_function(function)
    except CannotJudge as problem:
        raise BadInput(f"[tolerances]: {model}: {problem}.") from None


def _names_a_rule(table: dict[str, Any]) -> bool:
    return isinstance(table.get("rule"), str) and table["rule"] != "ignore"  # or else `rule` is an output's name


def _tolerance(given: object, folder: Path) -> Tolerance:
    if given == "ignore":
        return "ignore"
    if isinstance(given, str):
        return _named_rule({"rule": given}, folder)
    if isinstance(given, dict) and _names_a_rule(given):
        return _named_rule(given, folder)
    if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given < 1:
        return given
    raise ValueError(
        'a tolerance is "ignore", or a share from 0 to under 1, such as 0.05 for 5%, or a rule, such as "cosine" or '
        '{ rule = "cosine", least = 0.9 }'
    )


def _named_rule(table: dict[str, Any], folder: Path) -> NamedRule:
    name = table["rule"]
    known = ["also"] if NamedRule(rule=name).is_a_function else _SETTINGS.get(name)
    if known is None:
        raise ValueError(f"there is no rule '{name}'. {nearest(name, [*_SETTINGS, 'ignore', _FUNCTION])}".rstrip("."))
    if unknown := table.keys() - {"rule", *known}:
        raise ValueError(f"the rule {name} has no setting '{min(unknown)}'. {nearest(min(unknown), known)}".rstrip("."))
    try:
        return NamedRule(**table, folder=folder)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{first['loc'][0]} of the rule {name}: {first['msg']}") from None
