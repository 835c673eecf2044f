"""A regression harness for NVIDIA's Triton Inference Server. These are the names that a case imports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tritoncheck.assertions import (
        assert_as_configured,
        assert_no_ucx_leftovers,
        assert_placed,
        assert_right,
        assert_right_under_load,
        attempts,
        expect,
        failed_start,
        other_bug,
        require,
        symptom,
    )
    from tritoncheck.checks.degeneration import degeneration
    from tritoncheck.checks.shutdown import UCX_LEFTOVER
    from tritoncheck.declaration import Fault, affects, case, needs
    from tritoncheck.engines.base import Llm
    from tritoncheck.observations import note
    from tritoncheck.serving.background import background
    from tritoncheck.serving.http_requests import http_request
    from tritoncheck.serving.model_source import np, pb
    from tritoncheck.serving.models import Echo, Ensemble, Model, Python, Step
    from tritoncheck.serving.replies import Reply
    from tritoncheck.serving.server import Server
    from tritoncheck.serving.triton import Triton
    from tritoncheck.verdicts import (
        CrossTalk,
        CutShort,
        Looping,
        Misplaced,
        NoAnswer,
        NotApplicable,
        NotOnGpu,
        NotReady,
        NotRun,
        Refused,
        Runaway,
        ServerDied,
        UcxLeftover,
        WrongAnswer,
    )

# pytest imports this package at every start, in any project, so each name is loaded only when it is asked for.
_HOMES = {
    "assertions": (
        "assert_as_configured",
        "assert_no_ucx_leftovers",
        "assert_placed",
        "assert_right",
        "assert_right_under_load",
        "attempts",
        "expect",
        "failed_start",
        "other_bug",
        "require",
        "symptom",
    ),
    "checks.degeneration": ("degeneration",),
    "checks.shutdown": ("UCX_LEFTOVER",),
    "declaration": ("Fault", "affects", "case", "needs"),
    "engines.base": ("Llm",),
    "observations": ("note",),
    "serving.background": ("background",),
    "serving.http_requests": ("http_request",),
    "serving.model_source": ("np", "pb"),
    "serving.models": ("Echo", "Ensemble", "Model", "Python", "Step"),
    "serving.replies": ("Reply",),
    "serving.server": ("Server",),
    "serving.triton": ("Triton",),
    "verdicts": (
        "CrossTalk",
        "CutShort",
        "Looping",
        "Misplaced",
        "NoAnswer",
        "NotApplicable",
        "NotOnGpu",
        "NotReady",
        "NotRun",
        "Refused",
        "Runaway",
        "ServerDied",
        "UcxLeftover",
        "WrongAnswer",
    ),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
