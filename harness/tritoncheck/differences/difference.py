"""Defines a difference, as `signoff.json` holds it."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict

from tritoncheck.differences.exhibit import Exhibit
from tritoncheck.record.labels import label_of, through

State = Literal["worse", "unknown", "changed", "same", "not_compared"]
GRAVEST_FIRST: tuple[State, ...] = ("worse", "unknown", "changed", "same", "not_compared")
LOGPROBS, REFUSED = "log-probabilities", "refused requests"  # parts of a text model's answers
# The aspects that are no measure.
ANSWERS, BATCHES, WAYS_IN, INTERFACE, METRICS, STOP = "answers", "batches", "ways_in", "interface", "metrics", "stop"
OF_THE_CLIENT_VIEW = (BATCHES, WAYS_IN, INTERFACE, METRICS, STOP)
LOG, KNOWN_BUGS = "log", "known_bugs"  # which are only listed


class Compared(BaseModel):
    """Says what a difference is in: a version of one of the user's models, or else a check or the server."""

    model_config = ConfigDict(frozen=True)

    name: str  # production's, if it has the model
    is_a_model: bool = True
    version: str = ""  # the candidate's
    renamed_to: str | None = None
    version_before: str | None = None  # if production's is another
    frontend: str | None = None
    repository: str | None = None

    @property
    def label(self) -> str:
        versions = f"{self.version_before}-{self.version}" if self.version_before else self.version
        return label_of(self.name, versions, self.frontend) if versions else self.name

    def __str__(self) -> str:
        name = f"{self.name}, now {self.renamed_to}" if self.renamed_to else self.name
        versions = f"{self.version} in place of {self.version_before}" if self.version_before else self.version
        return f"{name} (version {versions}){through(self.frontend)}" if versions else name


SERVER = Compared(name="the server", is_a_model=False)


class Figures(BaseModel):
    """The two values of a measure. In each ratio, more than 1 is worse."""

    before: float
    after: float
    unit: str
    ratio: float
    least: float
    most: float | None  # None if the readings were too few to say
    limit: float | None
    method: str


class Curves(BaseModel):
    """What the page draws of a measure: a line of points for production, and one for the candidate."""

    title: str
    along: str  # what the horizontal axis counts
    unit: str  # of the vertical axis
    before: list[tuple[float, float]]
    after: list[tuple[float, float]]


class Difference(BaseModel):
    of: Compared
    aspect: str
    part: str = ""  # such as an output, or a kind of memory
    state: State
    text: str
    evidence: list[str] = []  # the samples and places
    remedy: str | None = None
    figures: Figures | None = None
    exhibits: list[Exhibit] = []
    curves: Curves | None = None
    is_a_malfunction: bool = False  # nobody means to accept it by accepting new answers, so its waiver names its part
    waived: str | None = None  # the waiver's terms

    @property
    def title(self) -> str:
        return f"{self.aspect}, {self.part}" if self.part else self.aspect

    @property
    def name(self) -> str:
        """Its name in JUnit, which stays the same from night to night."""
        return f"{'.'.join(filter(None, [self.aspect, self.part]))}[{self.of.label}]"

    def __str__(self) -> str:
        return f"{self.of}: {self.title}: {self.text}."

    def stands_as(self, state: State) -> bool:
        return self.state == state and not self.waived


def gravest(differences: Iterable[Difference]) -> Difference:
    return min(differences, key=lambda difference: GRAVEST_FIRST.index(difference.state))
