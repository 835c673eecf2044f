"""The rule that asks a function of the user's."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from tritoncheck.judges.output_rules.rule import CannotJudge, Mismatch, OutputRule, ReplyPair, responses_of
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import first_line


class OwnFunction(OutputRule):
    def __init__(self, name: str, reference: Sequence[SampleOutputs], settings: NamedRule) -> None:
        super().__init__(name, reference)
        self.outputs += [other for other in settings.also if other != name]
        self._settings = settings

    def _judge(self, pair: ReplyPair) -> Mismatch:
        responses = {name: responses_of(name, pair) for name in self.outputs}
        for number in range(max(map(len, responses.values()))):
            arrays = {name: own[number] for name, own in responses.items() if number < len(own)}
            before, after = ({name: both[side].copy() for name, both in arrays.items()} for side in (0, 1))
            said = self._ask(before, after) if self._settings.also else self._ask(before[self.name], after[self.name])
            if isinstance(said, str):
                return Mismatch(pair.sample, math.inf, f"differs by {self._settings.rule}: {private(first_line(said))}")
            if not said:
                return Mismatch(pair.sample, math.inf, f"differs by {self._settings.rule}")
        return Mismatch(pair.sample, math.inf)

    def _ask(self, before: Any, after: Any) -> bool | str:
        function = self._function
        try:
            said = function(before, after)
        except (Exception, SystemExit) as error:
            raise CannotJudge(f"{self._settings.rule} raised {_described(error)}") from None
        if not isinstance(said, bool | np.bool_ | str) or said == "":
            raise CannotJudge(f"{self._settings.rule} returned {type(said).__name__}, not True, False or a reason")
        return said if isinstance(said, str) else bool(said)

    @cached_property
    def _function(self) -> Callable[[Any, Any], Any]:
        return load_function(self._settings)


def load_function(settings: NamedRule) -> Callable[[Any, Any], Any]:
    if not settings.folder:
        raise CannotJudge(f"{settings.rule} is run only if today's tritoncheck.toml names it")
    given, _, name = settings.rule.rpartition(":")
    file = settings.folder / os.path.expanduser(given)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    module = sys.modules.setdefault(f"tolerance in {file}", ModuleType(f"tolerance in {file}"))
    module.__file__ = str(file)
    vars(module).pop(name, None)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))  # an import would leave __pycache__ beside it
    except (Exception, SystemExit) as error:
        raise CannotJudge(f"{given} cannot be loaded: {_described(error)}") from None
    function: Callable[[Any, Any], Any] | None = getattr(module, name, None)
    if not callable(function):
        raise CannotJudge(f"{given} has no function '{name}'")
    return function


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {private(first_line(str(error)))}"
