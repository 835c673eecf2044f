"""The part of a result that is about one of the user's own models. The rules of `schema.py` hold here too."""

from typing import Literal

from pydantic import BaseModel

from tritoncheck.record.client_view import Attempts, Interface
from tritoncheck.record.holdings import Holdings, Memory
from tritoncheck.record.rounds import Round, TimingSummary
from tritoncheck.record.stored_file import StoredFile
from tritoncheck.record.tolerances import NamedRule

Tolerance = float | Literal["ignore"] | NamedRule


class Pace(BaseModel):
    """The median seconds before the first piece of a stream, and from then to its end."""

    waiting: float
    streaming: float

    @property
    def comes_at_once(self) -> bool:
        return self.streaming < self.waiting / 4


class TextReplies(BaseModel):
    """What a text model replied to one kind of prompt, when it was asked in one way."""

    way: str = ""  # such as "streamed over chat"; empty for Triton's own protocols
    to_counts: bool  # or else to the user's own prompts
    texts: list[str]
    pace: Pace | None = None  # if they were streamed
    origins: list[str] = []  # the name of each prompt
    digest: str = ""  # of the prompts


class Answers(Memory):
    """Its memory is what was held once the samples had been answered."""

    samples: int = 0
    samples_left_out: int = 0  # since a running server gets only so many
    versions_named: list[str] = []  # by the clients that its samples were recorded from
    is_text: bool = False
    counts_right: bool = False  # a text model went on with every count as it should
    left_to_the_frontend: int = 0  # of the user's requests, which only it can send
    refusal: str | None = None  # of its made-up samples
    were_resized: bool = False  # its made-up samples, to fit a TensorRT profile
    left_out: dict[str, int] = {}  # by output, how many samples did not get it. Only a side of a comparison may.
    varying: list[str] = []  # the outputs that differed when a sample was sent again
    tolerances: dict[str, Tolerance] = {}  # by output, those that the user set
    outputs: StoredFile | None = None  # all that it replied
    seconds: float | None = None  # the median time of a request
    # Format 1 has these here, and not in the stored file.
    samples_digest: str = ""
    replies: list[TextReplies] = []

    @property
    def can_be_compared(self) -> bool:
        return bool(self.outputs or self.replies)


class ModelFacts(BaseModel):
    made_up: bool = False  # the user gave it no samples
    samples_read: str | None = None  # in which form each of the user's files was read
    caveats: list[str] = []  # what a pass leaves untested, which every report says
    answers: Answers | None = None
    interface: Interface | None = None
    attempts: Attempts | None = None
    holdings: list[Holdings] = []
    rounds: list[Round] = []  # its side's first turns, if the server leaves no room for a second one
    pairing: TimingSummary | None = None
    # By output, the largest error that the check let pass or not, in a tolerance's terms. None in format 1.
    largest_errors: dict[str, float] | None = None
    requests_per_second: float | None = None  # under load
