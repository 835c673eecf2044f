"""Stacks samples into one request of many rows, as a client that batches does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.client.tensors import Tensor, raw_bytes
from tritoncheck.samples.sample import Sample
from tritoncheck.support.grouping import grouped

MOST_BATCH_BYTES = 256 << 20  # of inputs


class Batch(NamedTuple):
    sample: Sample
    sources: list[int]  # for each row, the sample whose first row it is


def largest_batch(samples: Sequence[Sample], config: Any) -> Sample | None:
    """Returns as many rows as the config allows, or as fit in `MOST_BATCH_BYTES`. None if it takes no batch."""
    batch = batch_of(samples, config, config.max_batch_size)
    return batch.sample if batch else None


def batch_of(samples: Sequence[Sample], config: Any, rows: int) -> Batch | None:
    """Takes the rows from the largest group of samples that can share a request, and repeats them if they are few."""
    if not (samples and takes_batches(config)):
        return None
    singles = [first_row(sample, config) for sample in samples]
    group = alike_samples(singles, config)
    first = singles[group[0]]
    row_bytes = sum(len(raw_bytes(tensor)) for tensor in first.steps[0])
    rows = min(rows, config.max_batch_size, max(MOST_BATCH_BYTES // max(row_bytes, 1), 2))
    # The repeats have no period, or a row that got the answer of the sixteenth before it could look right.
    sources = [*group, *np.random.RandomState(0).choice(group, rows).tolist()][:rows]
    arrays = [{tensor.name: tensor.array for tensor in singles[number].steps[0]} for number in sources]
    inputs = [
        replace(tensor, array=np.concatenate([row[tensor.name] for row in arrays]))
        if _has_rows(tensor, config)
        else tensor
        for tensor in first.steps[0]
    ]
    return Batch(replace(first, origin=f"a batch of {rows} rows", steps=[inputs]), sources)


def takes_batches(config: Any) -> bool:
    """The sequence batcher takes only one row a request."""
    return config.max_batch_size > 1 and not config.HasField("sequence_batching")


def first_row(sample: Sample, config: Any) -> Sample:
    steps = [
        [replace(tensor, array=tensor.array[:1]) if _has_rows(tensor, config) else tensor for tensor in step]
        for step in sample.steps
    ]
    return replace(sample, steps=steps, expected=())


def alike_samples(samples: Sequence[Sample], config: Any) -> list[int]:
    """Returns the numbers of the largest group of samples that can share a batch."""

    def what_must_match(number: int) -> str:
        sample = samples[number]
        inputs = sorted(
            (tensor.name, tensor.array.shape if _has_rows(tensor, config) else raw_bytes(tensor))
            for tensor in sample.steps[0]
        )
        return repr((inputs, sorted(sample.parameters_of(0).items()), sample.outputs))

    return max(grouped(range(len(samples)), what_must_match).values(), key=len)


def _has_rows(tensor: Tensor, config: Any) -> bool:
    is_a_shape = any(each.name == tensor.name and each.is_shape_tensor for each in config.input)
    return config.max_batch_size > 0 and not is_a_shape
