"""Defines a sign-off and its reasons, as `signoff.json` holds them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from tritoncheck.differences.difference import Compared, Difference, State
from tritoncheck.record.holdings import Holdings
from tritoncheck.record.rounds import SideName
from tritoncheck.record.schema import Gpu, ServerSetup, TargetRecord, Verdict
from tritoncheck.settings.policy import Policy, Waiver

GoOrNot = Literal["GO", "NO-GO", "INCOMPLETE"]
EXIT_CODES = {"GO": 0, "NO-GO": 1, "INCOMPLETE": 3}


class ListedCheck(BaseModel):
    check: str
    impact: str | None = None
    concerns_models: bool = False  # it is known or accepted, and the user's models use what it takes


class Failure(ListedCheck):
    message: str
    cause: str | None
    status: str  # a known upstream bug or a new one, in words
    known_upstream: bool
    regression: bool = False  # known upstream, but the baseline does not show it
    waivable: bool
    reports: list[str]
    run: str
    rerun: str


class Gap(BaseModel):
    why: str
    checks: list[str] = []
    remedy: str | None = None
    command: str | None = None


class Waived(ListedCheck):
    waiver: Waiver


class RunSummary(BaseModel):
    folder: str
    run: str
    started: datetime
    host: str
    driver: str | None
    gpus: list[Gpu]
    harness_version: str
    model: str | None = None
    model_repository: str | None = None
    repository_digest: str | None = None
    setup: ServerSetup | None = None
    tuning: dict[str, float] = {}
    sha256: dict[str, str]


class Baseline(BaseModel):
    target: TargetRecord
    records: list[RunSummary]
    what_differs: list[str]  # between it and the candidate
    newly_failing: list[str]
    fixed: list[str]
    command: str | None = None  # which compares them again


class Trail(BaseModel):
    """Says how one side's model was asked, and where the evidence is."""

    side: SideName
    model: str  # as `send` takes it
    options: list[str]  # likewise
    reruns: dict[str, str]  # for the cases whose requests `send` cannot make, the command that runs each
    servers: dict[str, list[str]]  # by the folder of its evidence, the cases that it served


class ModelRow(BaseModel):
    """One version of one of the candidate's models, with what its own checks found."""

    of: Compared
    made_up: bool = False
    checks: dict[str, Verdict] = {}  # the worst of each case
    holdings: list[Holdings] = []
    holdings_before: list[Holdings] = []
    trails: list[Trail] = []  # production's comes first


class SignOff(BaseModel):
    format: int = 2
    answer: GoOrNot
    decided: datetime
    target: TargetRecord
    settings: list[str] = []  # how the servers that were tested differed from stock ones
    on_the_cpu: list[str] = []  # the models that would have taken a GPU, had there been one
    open: int  # required checks with no result that counts; `gaps` says why
    passed: list[str]
    never_had: list[str]
    never_had_because: dict[str, list[str]] = {}  # the same checks, by reason
    waived: list[Waived]
    untested_engines: dict[str, list[str]] = {}  # their checks, which a waived failure to load kept from running
    failures: list[Failure]
    inherited: list[Failure] = []  # production has them too, so they do not block
    models: list[ModelRow] = []
    differences: list[Difference] = []
    not_compared: list[Difference] = []
    gaps: list[Gap]
    left_out: list[str]
    notes: list[str]
    baseline: Baseline | None
    waivers_to_paste: str
    policy_file: str | None
    policy: Policy
    waivers: list[Waiver]
    records: list[RunSummary]

    def standing_as(self, state: State) -> list[Difference]:
        return [difference for difference in self.differences if difference.stands_as(state)]
