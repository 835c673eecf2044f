"""The lines of a comparison's `rounds.jsonl`, which hold the time of every request. The rules of `schema.py` apply."""

from typing import Literal

from pydantic import BaseModel

from tritoncheck.record.holdings import Holdings, Memory

SideName = Literal["production", "candidate"]
PRODUCTION: SideName = "production"
CANDIDATE: SideName = "candidate"
SIDES = (PRODUCTION, CANDIDATE)

# "first" is a model's first request after a start. "cold" was "alone", until that was taken again after the load.
Load = Literal["first", "cold", "alone", "one_sample", "saturated"]


class TimingSummary(BaseModel):
    """All that format 1 kept of a model's times on two servers."""

    beside: str | None  # the digest of that server's target
    pairs: int
    in_turns: bool = True  # if not, the servers ran one after the other
    seconds_before: float  # medians
    seconds_after: float
    ratio: float
    least_ratio: float
    most_ratio: float | None  # None if the pairs were too few to say
    quickest_ratio: float | None = None  # of the times that a busy machine has disturbed least


class Statistics(BaseModel):
    """What Triton itself has counted during a load."""

    seconds_inside: float  # of all requests together
    batch_sizes: dict[str, float]  # the mean, of the model and of each of its steps


class Round(BaseModel):
    """One turn of one side at one model. The other side's round of the same number had the same requests."""

    repository: str = ""  # the candidate's
    model: str = ""  # the `label` of the two versions that are compared
    side: SideName = PRODUCTION
    start: int = 0  # which of the side's starts, or 0 if both sides were up together
    load: Load = "alone"
    way_in: str = ""
    at_once: int = 1
    number: int = 0
    origin: str = ""  # of the one sample
    crowding: float = 0  # for each core, the threads that wanted one just before it

    requests: int = 0
    seconds: float = 0  # of the whole turn
    microseconds: list[int] = []  # of each request that was served
    samples: list[int] = []  # which sample each of those was, if they were sent alone
    first_responses: list[int] = []  # in microseconds, of each stream
    tokens: int = 0
    turned_away: int = 0  # by a full queue
    errors: int = 0
    wrong_replies: int = 0
    flaw: str | None = None  # the first error or wrong reply, or else how the server ended the timing
    obstacle: str | None = None  # why it could not be timed, which is no fault of the server's

    # These are read after some of the turns.
    ready_seconds: float | None = None  # from the server's launch
    holdings: Holdings | None = None
    memory: Memory | None = None
    statistics: Statistics | None = None
    summary: TimingSummary | None = None  # stands for all the rounds of a comparison in format 1

    @property
    def ends_the_timing(self) -> bool:
        return not self.requests and bool(self.flaw or self.obstacle)
