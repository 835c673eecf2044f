"""Defines what the engineer's page shows of one differing sample."""

from typing import Literal

from pydantic import BaseModel

MOST_EXHIBITS = 20  # of one difference


class Value(BaseModel):
    at: str
    before: str
    after: str
    error: str  # empty where they are equal
    is_worst: bool
    follows_a_gap: bool


class Numbers(BaseModel):
    count: int
    differing: int
    places: list[Value]
    bars: list[float | None]  # the largest error in each stretch of values; None if one is not finite


class Texts(BaseModel):
    at: str = ""
    before: str
    after: str
    marks: Literal["words", "rest", "none"] = "words"  # the words that differ, or all from where the texts part


class Exhibit(BaseModel):
    """It can be read back, so it is private if the samples are."""

    origin: str  # empty for a request that is no sample
    problem: str  # a sentence without its full stop
    inputs: str = ""  # the beginning of its sample
    titles: tuple[str, str] = ("Production", "The candidate")
    numbers: Numbers | None = None
    texts: list[Texts] = []
    is_sent_alike: bool = True  # by `send`, which makes no batch and uses no shared memory
    way_in: str | None = None  # if it is not the usual one
