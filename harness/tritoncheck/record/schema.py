"""The two files that every report is made from: `run.json` and `results.jsonl`.

Released records must open in every later release. Add fields only with a default; any other change needs a
new FORMAT and a migration.
"""

from datetime import datetime
from enum import Enum
from typing import Literal

from pydantic import BaseModel, Field

from tritoncheck.record.client_view import ServerFacts
from tritoncheck.record.model_facts import ModelFacts

FORMAT = 2
WORKLOAD = 2  # rises when the engines' settings or the text load change, since timings then no longer compare
RUNNING_SERVER = "the running server"  # stands in the place of a repository's path
ON_REPOSITORY = "repository"  # stands in the place of an engine, for a check on the user's own models
STARTED_IN_PART = "The repository as a whole does not start."  # opens a note of each check that ran all the same
RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
EVIDENCE, PRIVATE, EARLIER = "servers", "private", "earlier"  # folders of a run
LEAST_SHARE_AT_HOME = 0.75  # of a model's GPU memory, for it to count as placed


class Verdict(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    NOT_APPLICABLE = "not_applicable"
    NOT_RUN = "not_run"
    ERROR = "error"

    def __str__(self) -> str:
        return self.value

    @property
    def observed(self) -> bool:
        """Tells whether the check saw the target's behaviour, right or wrong."""
        return self in (Verdict.PASSED, Verdict.FAILED, Verdict.KNOWN)


class Gpu(BaseModel):
    uuid: str
    name: str
    memory_bytes: int | None
    mig: bool = False
    simulated: bool = False


class TargetRecord(BaseModel):
    name: str  # as the user gave it
    kind: Literal["embedded", "image", "install", "address"]
    runtime: str
    # Equal digests mean the same Triton: an image's digest, an embedded wheel's hash, a hash of an install's files,
    # or for an install inside an image, the digest of the image that it was built on.
    digest: str | None = None
    server_version: str | None = None  # as the server itself reported it
    engines: dict[str, str] = {}  # every engine that the target has, with its version
    problem: str | None = None  # why it could not be prepared


class Check(BaseModel):
    """One check on one target and engine."""

    id: str  # unique in a run, and stable from run to run
    case: str
    check: str
    target: str
    engine: str | None = None
    model: str | None = None  # for a check of one of the user's own models
    model_version: str | None = None
    repository: str | None = None  # the one that holds that model
    frontend: str | None = None  # None if the check uses Triton's own protocols
    uses_engine: bool = False  # true with no engine means that the target has none
    repetition: int = 1
    topic: str = ""
    title: str = ""  # what must hold
    reports: list[str] = []
    impact: str | None = None
    concerns: list[str] = []  # features
    affected: bool = False  # the case's `affects` covers this release and engine
    fixed_in: str | None = None
    race: bool = False
    needs: str = ""  # hardware, in words
    any_model: bool = False  # it suits a --model-repository
    only_repositories: bool = False  # and it runs on nothing else
    case_digest: str | None = None  # of the code of one of the user's own cases
    planned: bool = True
    shard: int | None = None  # the shard that runs it, if the run is sharded and the check was selected
    rerun: str = ""  # a shell command that runs this check alone


class Shard(BaseModel):
    index: int
    count: int


class ServerSetup(BaseModel):
    """The settings that change what a server does or is asked. It holds no secret."""

    env: dict[str, str] = {}  # by name, a slow hash of the value
    flags: list[str] = []  # those that its servers got, cleared of secrets
    flags_hash: str | None = None  # a slow hash of all that were given
    template_hash: str | None = None  # of the file that --chat-template names, if it is on this machine
    models: list[str] | None = None  # `server.models`, or None if the run did not record it
    host: str | None = None  # `server.host`
    mounts: list[str] = []  # where the server sees each
    mounted_hash: str | None = None  # of where each comes from, which tells two sides of one comparison apart
    ranks: int | None = None
    requests_hash: str | None = None
    prompts_hash: str | None = None
    tolerances: str | None = None  # as JSON
    packages_hash: str | None = None

    @property
    def has_samples(self) -> bool:
        return bool(self.requests_hash or self.prompts_hash)


class Run(BaseModel):
    format: int = FORMAT
    id: str
    harness_version: str
    command: list[str]
    host: str
    started: datetime
    finished: datetime | None = None  # None when the run was killed
    workload: int = 1  # the WORKLOAD of the harness that ran it
    side: Literal["production", "candidate"] | None = None  # whose table of tritoncheck.toml it ran with
    shard: Shard | None = None
    fault: str | None = None
    model: str | None = None
    model_repository: str | None = None
    repository_digest: str | None = None  # of the contents of `model_repository`
    file_marks: dict[str, str] = {}  # by path in the repository, to name what differs between two runs
    repositories: dict[str, str] = {}  # if there were several, the digest of each; the two above then stand for all
    # By those repositories, the ones that the policy requires, and the flags. None if there are none, or it is unknown.
    features_used: list[str] | None = None
    needs_a_gpu: dict[str, bool] = {}  # for each of their models that could use one
    backends: dict[str, str] = {}  # laid over the target's
    setup: ServerSetup | None = None  # None in runs of 0.1.0, which did not record it
    base_image: str | None = None  # if an embedded release ran in Docker
    tuning: dict[str, float] = {}  # the timeouts, bounds and retries that are not the default
    notes: list[str] = []  # such as an option that had no effect
    absent_models: list[str] = []  # that have samples, and that the running server does not show
    problems: list[str] = []  # what went wrong outside any check; with one, the run is red
    driver: str | None = None
    gpus: list[Gpu] = []
    targets: list[TargetRecord]
    checks: list[Check]  # the whole corpus, with `planned` false for what this run left out

    @property
    def is_attached(self) -> bool:
        """Tells whether it tested a running server."""
        return self.model_repository == RUNNING_SERVER

    @property
    def digests_by_repository(self) -> dict[str, str | None]:
        return dict(self.repositories) or (
            {self.model_repository: self.repository_digest} if self.model_repository else {}
        )


class Diagnosis(BaseModel):
    line: str | None = None  # the log line that states the cause
    line_number: int | None = None
    cause: str | None = None  # None when the log is healthy
    advice: str | None = None
    kind: str | None = None  # the name of the cause in diagnosis/advice/
    infrastructure: bool = False  # the cause lies with the machine, and so says nothing about the target
    noise: list[str] = []
    fallout: list[str] = []


class Placement(BaseModel):
    """Records where one instance or rank has its memory. Devices are numbered as the check numbers them."""

    owner: str
    wanted: list[int]
    net_bytes: dict[int, int]
    method: str

    def is_astray(self) -> bool:
        """Tells whether more than a remainder of the memory is on devices that were not asked for."""
        away = sum(held for device, held in self.net_bytes.items() if device not in self.wanted)
        return away > sum(self.net_bytes.values()) * (1 - LEAST_SHARE_AT_HOME)


class LoadStep(BaseModel):
    concurrency: int
    replies: int
    bad_replies: int
    peak_in_flight: int
    first_token_seconds: float | None  # median
    latency_seconds: float | None  # median
    worst_latency_seconds: float | None
    tokens_per_second: float
    client_bound: bool = False  # the load generator was the limit, not the server


class BadReply(BaseModel):
    prompt: str
    baseline: str
    observed: str
    problem: str
    start: int  # the span of `observed` that is wrong
    end: int


class Resent(BaseModel):
    """How often a gateway failed a request that may have reached the model, which was then sent again."""

    times: int
    requests: int


class Measurements(BaseModel):
    start_seconds: float | None = None  # from launch until every model was ready
    start_compiled: bool = False  # the engine compiled kernels in that time, as it does on a first start
    placements: list[Placement] = []
    load: list[LoadStep] = []
    load_by_model: dict[str, list[LoadStep]] = {}  # if several were put under load; `load` is then one of them
    bad_replies: list[BadReply] = []
    model: ModelFacts | None = None
    server: ServerFacts | None = None
    resent: Resent | None = None
    node_idle: bool = False  # nothing else was using this machine's cores or GPUs


class Result(BaseModel):
    id: str
    run: str | None = None
    case: str
    check: str
    target: str
    engine: str | None = None
    model: str | None = None
    model_version: str | None = None
    frontend: str | None = None
    repetition: int = 1
    verdict: Verdict
    simulated: bool
    symptom: bool  # the case's own failure showed, and nothing else was wrong
    message: str  # the first line stands alone
    seconds: float
    finished: datetime | None = None
    stand_ins: list[str] = []
    missing_backend: bool = False  # why it was not_applicable; otherwise the feature never existed
    unexpected_pass: bool = False  # why it failed: `affects` says that the release has the bug
    race_missed: bool = False  # why it was not_run: a race known in this release did not fire
    failed_only_afterwards: bool = False  # why it failed: its engine did not answer rightly after the check
    assertion_held: bool = False  # an assert, an `expect` or the like
    symptom_blocks_passed: list[str] = []  # the file and line of each `with symptom(...)` that ran to its end
    symptom_blocks_failed: list[str] = []  # and of each in which the symptom showed
    after_a_control: bool = False  # a judgement had held before the symptom showed
    attempts: int | None = None  # how many a race took
    after: list[str] = []  # the checks that had used its server before it
    rerun: str | None = None  # a command that runs those checks and then this one
    retries: list[str] = []  # the infrastructure errors of earlier tries
    gpus: list[Gpu] = []
    notes: list[str] = []
    diagnosis: Diagnosis | None = None
    log_excerpt: str = ""
    evidence: list[str] = []  # folders relative to the run's; each has a server.log
    measurements: Measurements = Field(default_factory=Measurements)

    def rerun_command(self, check: Check) -> str:
        return self.rerun or check.rerun
