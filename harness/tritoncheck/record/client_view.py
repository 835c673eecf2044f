"""What a client or an operator saw of one server, beyond the answers to the samples. `schema.py`'s rules hold here."""

from typing import Literal

from pydantic import BaseModel

from tritoncheck.record.stored_file import StoredFile
from tritoncheck.support.wording import counted, some_of

_MOST_MODELS = 4

Outcome = Literal["served", "refused", "unreadable", "dropped", "silent", "killed", "broken"]
HARMS: tuple[Outcome, ...] = ("dropped", "silent", "killed", "broken")
Kind = Literal[
    "plain",  # a sample, alone and in the usual way, which the others are held to
    "request",  # samples, sent in another way or together
    "made_up",  # something that the config allows, though no sample has it
    "mistake",
]
HTTP_JSON, GENERATE = "a request over HTTP JSON", "a request to generate"
SHARED_MEMORY = "a request through system shared memory"
WAY_IN_OF = {
    "a request over gRPC": "grpc",
    "a request over HTTP binary": "http_binary",
    HTTP_JSON: "http_json",
    GENERATE: "generate",
}
# Two of the reasons for which a way in is left out.
SWITCHED_OFF, NOT_PASSED_ON = "its flags turn that protocol off", "its gateway does not pass that on"


class Attempt(BaseModel):
    """One request, and what became of it. A request that is sent again has an attempt for each time."""

    kind: Kind
    name: str  # such as "a batch of 8 rows"
    number: int = 0  # tells apart the requests of one name
    origin: str = ""  # of its sample
    rows: list[int] = []  # for each of its rows, the plain attempt whose answer it should get
    outcome: Outcome
    status: str = ""
    counted: int | None = None  # how many failures the model's statistics gained

    @property
    def key(self) -> tuple[str, int]:
        return self.name, self.number


class Attempts(BaseModel):
    """All that one check has sent to one model."""

    entries: list[Attempt] = []
    # For each entry, its outputs, its error, and its request's digest if that is the same in every run.
    stored: StoredFile | None = None
    left_out: dict[str, str] = {}  # by name, why it was not sent
    largest_formed: int | None = None  # of the batches that the batcher formed


class DeclaredTensor(BaseModel):
    datatype: str
    shape: list[int]  # with -1 for the batch, and for any size
    optional: bool = False


class Interface(BaseModel):
    """What a model's served config promises to clients."""

    inputs: dict[str, DeclaredTensor]
    outputs: dict[str, DeclaredTensor]
    max_batch_size: int = 0
    is_decoupled: bool = False
    takes_sequences: bool = False
    scheduling: dict[str, str] = {}  # in words, by topic


class MetricFamily(BaseModel):
    type: str
    labels: list[str] = []
    models: list[str] = []  # those that have a series in it


class ServedMetrics(BaseModel):
    families: dict[str, MetricFamily] = {}
    problem: str | None = None  # why there are none
    uncounted: list[str] = []  # the models that have answered, and whose counter of successes is still 0


class Stop(BaseModel):
    """What followed one SIGTERM."""

    exit_code: int | None  # None if it never exited
    in_flight: dict[str, int] = {}  # the requests that it had taken and not answered, by model
    refused: dict[str, int] = {}  # of those requests, the ones that Triton turned away by design, by model
    lost: dict[str, int] = {}  # and the ones that failed otherwise
    still_loaded: list[str] = []  # the models that it never unloaded, if it did not exit 0
    may_be_chance: bool = False  # those are all decoupled, and Triton now and then fails to unload such a model

    @property
    def is_clean(self) -> bool:
        return self.exit_code == 0 and not self.lost

    @property
    def finished(self) -> int:
        return sum(self.in_flight.values()) - sum(self.refused.values()) - sum(self.lost.values())

    def __str__(self) -> str:
        end = "never exits" if self.exit_code is None else f"exits {self.exit_code}"
        if self.still_loaded:
            end += f" without unloading {', '.join(some_of(self.still_loaded, _MOST_MODELS))}"
        if not self.lost:
            return f"it {end}"
        models = ", ".join(some_of(list(self.lost), _MOST_MODELS))
        return f"it loses {counted(sum(self.lost.values()), 'request')} in flight ({models}) and {end}"


class ServerFacts(BaseModel):
    metrics: ServedMetrics | None = None
    stops: list[Stop] = []  # under load; one that is not clean is tried again
    idle_exit_code: int | None = None  # of another server, which had an idle connection open
    warnings_at_start: list[str] = []
    later_warnings: StoredFile | None = None  # which may quote a sample
