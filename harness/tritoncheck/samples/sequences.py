"""Joins requests that carry the same `sequence_id` into one sample."""

from collections.abc import Sequence
from functools import partial

from tritoncheck.samples.steps import Unread, WrittenStep
from tritoncheck.support.sample_files import naming


def joined_by_id(samples: Sequence[Unread]) -> list[Unread]:
    """Returns the sequences in the order of their first steps. A sample without an id is a sequence by itself."""
    sequences: list[list[Unread]] = []
    unfinished: dict[object, list[Unread]] = {}
    for sample in samples:
        with naming(sample.origin):
            steps = sample.read()
        first, last = steps[0].parameters, steps[-1].parameters
        identity = first.get("sequence_id")
        if not identity or first.get("sequence_start") or identity not in unfinished:
            unfinished[identity] = []
            sequences.append(unfinished[identity])
        unfinished[identity].append(sample)
        if last.get("sequence_end"):
            del unfinished[identity]
    return [Unread(parts[0].origin, partial(_steps_of, parts)) for parts in sequences]


def _steps_of(parts: Sequence[Unread]) -> list[WrittenStep]:
    return [step for part in parts for step in part.read()]
