"""Adds to each differing sample the beginning of what was sent."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tritoncheck.differences.difference import Difference
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.stored_replies import read_replies
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private


def add_inputs(differences: Sequence[Difference], pairs: Sequence[Pair]) -> None:
    shown = grouped((each for each in differences if each.exhibits), lambda each: each.of)
    for pair in (pair for pair in pairs if pair.compared in shown):
        inputs: dict[str, str] = {}
        for seen, answers in pair.candidate.answers[:1]:
            with suppress(BadInput):  # the model's answers say that private/ is lost
                index = read_replies(answers, Path(seen.folder)).index
                inputs = dict(zip(index.origins, index.inputs, strict=False))
        for exhibit in (exhibit for each in shown[pair.compared] for exhibit in each.exhibits):
            exhibit.inputs = private(inputs[exhibit.origin]) if exhibit.origin in inputs else ""
