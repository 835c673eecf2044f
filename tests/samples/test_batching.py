import numpy as np
import pytest

from tritoncheck.client.tensors import Tensor
from tritoncheck.models.config import parse_config
from tritoncheck.samples import batching
from tritoncheck.samples.batching import batch_of, largest_batch
from tritoncheck.samples.sample import Sample

INPUTS = 'input { name: "x" data_type: TYPE_FP32 dims: -1 } input { name: "s" dims: 1 is_shape_tensor: true }'
CONFIG = parse_config(f"{INPUTS} max_batch_size: 40")


def sample(*rows, shape=7, **fields):
    return Sample("given", [[Tensor("x", "FP32", np.float32(rows)), Tensor("s", "INT32", np.int32([shape]))]], **fields)


def test_rows_come_from_the_most_samples_that_can_share_a_request():
    odd = [sample([0, 0, 0]), sample([0, 0], shape=8), sample([0, 0], parameters=[{"scale": 2}])]
    samples = [*odd, sample([3, 3], [9, 9]), sample([4, 4])]
    batch = batch_of(samples, CONFIG, 99)
    x, shape = (tensor.array for tensor in batch.sample.steps[0])
    assert x.tolist() == [[number, number] for number in batch.sources] and shape.tolist() == [7]
    assert len(x) == 40 and batch.sources[:2] == [3, 4] and batch.sources[:16] != batch.sources[16:32]
    assert batch_of(samples, CONFIG, 8).sources == batch.sources[:8]


@pytest.mark.parametrize("config", ["", "max_batch_size: 1", "max_batch_size: 4 sequence_batching {}"])
def test_a_model_that_takes_one_row_has_no_batch(config):
    assert largest_batch([sample([1])], parse_config(f"{INPUTS} {config}")) is None


def test_a_batch_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(batching, "MOST_BATCH_BYTES", 80)
    assert len(largest_batch([sample([1])], CONFIG).steps[0][0].array) == 10
