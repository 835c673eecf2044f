"""Picks the samples that were much slower in the candidate's run than in production's, to be timed in earnest."""

from contextlib import suppress
from pathlib import Path

from tritoncheck.differences.measures import MILLISECONDS
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.record.stored_replies import read_replies
from tritoncheck.support.errors import BadInput

_SUSPECT_RATIO, _MOST_SUSPECTS = 1.5, 32  # each was sent only once, so most are chance


def suspects(pair: Pair) -> list[int]:
    """Returns their places among the model's samples, the slowest first."""
    times = zip(_seconds_of(pair.production), _seconds_of(pair.candidate), strict=False)
    ratios = {place: after / (before + MILLISECONDS.noise) for place, (before, after) in enumerate(times) if before}
    slow = [place for place, ratio in ratios.items() if ratio > _SUSPECT_RATIO]
    return sorted(slow, key=ratios.__getitem__, reverse=True)[:_MOST_SUSPECTS]


def _seconds_of(model: ModelVersion) -> list[float]:
    for seen, answers in model.answers[-1:]:
        with suppress(BadInput):  # the sign-off says that the file is lost
            return read_replies(answers, Path(seen.folder)).index.seconds
    return []
