"""The lines of a comparison's `rounds.jsonl`, which hold the time of every request. The rules of `schema.py` apply."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from tritoncheck.record.model_facts import TimingSummary

SideName = Literal["production", "candidate"]
PRODUCTION: SideName = "production"
CANDIDATE: SideName = "candidate"
SIDES = (PRODUCTION, CANDIDATE)

Load = Literal["alone", "saturated"]


class Timing(NamedTuple):
    """Times are in seconds from the round's first request."""

    sample: int
    sent: float
    ended: float
    served: bool = True
    first_response: float | None = None  # of a stream


class Round(BaseModel):
    """One turn of one side at one model. The other side's round of the same number had the same requests."""

    repository: str  # the candidate's
    model: str  # the `label` of the two versions that are compared
    side: SideName
    start: int = 0  # which of the side's two starts, or 0 if both sides were up together
    load: Load = "alone"
    at_once: int = 1
    number: int = 0
    timings: list[Timing] = []
    flaw: str | None = None  # how the server misbehaved
    obstacle: str | None = None  # why it could not be timed, which is no fault of the server's
    summary: TimingSummary | None = None  # stands for all the rounds of a comparison in format 1
