# `X as X` is how a stub says that it exports X.
from .authoring.assertions import (
    assert_as_configured as assert_as_configured,
    assert_no_ucx_leftovers as assert_no_ucx_leftovers,
    assert_placed as assert_placed,
    assert_right as assert_right,
    assert_right_under_load as assert_right_under_load,
    attempts as attempts,
    expect as expect,
    failed_start as failed_start,
    note as note,
    require as require,
    symptom as symptom,
)
from .authoring.background import background as background
from .authoring.declaration import Fault as Fault, affects as affects, case as case, needs as needs
from .authoring.other_bugs import other_bug as other_bug, outlast_crashes as outlast_crashes
from .authoring.server import Server as Server
from .authoring.triton import Triton as Triton
from .client.http_requests import http_request as http_request
from .client.replies import Reply as Reply
from .judges.degeneration import degeneration as degeneration
from .judges.shutdown import UCX_LEFTOVER as UCX_LEFTOVER
from .models.python_source import np as np, pb as pb
from .models.source import Llm as Llm
from .models.written import Echo as Echo, Ensemble as Ensemble, Model as Model, Python as Python, Step as Step
from .support.errors import NotApplicable as NotApplicable, NotRun as NotRun
from .support.failures import (
    BadStop as BadStop,
    CannotLoad as CannotLoad,
    CrossTalk as CrossTalk,
    CutShort as CutShort,
    Harm as Harm,
    Leak as Leak,
    Looping as Looping,
    Misplaced as Misplaced,
    NoAnswer as NoAnswer,
    NotOnGpu as NotOnGpu,
    NotReady as NotReady,
    Refused as Refused,
    Runaway as Runaway,
    ServerDied as ServerDied,
    TooSlow as TooSlow,
    UcxLeftover as UcxLeftover,
    WrongAnswer as WrongAnswer,
)
