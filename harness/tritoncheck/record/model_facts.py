"""The part of a result that is about one of the user's own models. The rules of `schema.py` hold here too."""

from typing import Literal

from pydantic import BaseModel

Tolerance = float | Literal["ignore"]


class StoredOutputs(BaseModel):
    file: str  # relative to the run's folder
    sha256: str
    samples: int  # the first ones, if not all fit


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


class Answers(BaseModel):
    samples: int = 0
    samples_digest: str = ""
    is_text: bool = False
    counts_right: bool = False  # a text model went on with every count as it should
    replies: list[TextReplies] = []  # until they are stored
    stored_replies: StoredOutputs | None = None
    refusal: str | None = None
    varying: list[str] = []  # the outputs that differed when a sample was sent again
    tolerances: dict[str, Tolerance] = {}  # by output, those that the user set
    outputs: StoredOutputs | None = None
    seconds: float | None = None  # the median time of a request
    host_bytes: int | None = None  # what the model held afterwards
    gpu_bytes: int | None = None

    @property
    def can_be_compared(self) -> bool:
        return bool((self.replies or self.stored_replies) if self.is_text else self.outputs)


class Holdings(BaseModel):
    """What the server held after some number of requests. None could not be measured."""

    requests: int
    host_bytes: int
    shared_bytes: int
    gpu_bytes: int | None = None
    descriptors: int | None = None


class Pairing(BaseModel):
    """Compares the time of a request with that on a second server, which ran beside this one."""

    beside: str | None  # the digest of that server's target
    pairs: int
    in_turns: bool = True  # if not, the servers ran one after the other
    seconds_before: float  # medians
    seconds_after: float
    ratio: float
    least_ratio: float
    most_ratio: float | None  # None if the pairs were too few to say
    quickest_ratio: float | None = None  # of the times that a busy machine has disturbed least


class ModelFacts(BaseModel):
    made_up: bool = False  # the user gave it no samples
    caveats: list[str] = []  # what a pass leaves untested, which every report says
    answers: Answers | None = None
    holdings: list[Holdings] = []
    pairing: Pairing | None = None
    requests_per_second: float | None = None  # under load
