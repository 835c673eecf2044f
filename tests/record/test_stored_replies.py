import json
import tracemalloc

import numpy as np
import pytest

from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.record.model_facts import Answers, StoredFile
from tritoncheck.record.stored_replies import Index, Replies, RepliesFile, read_replies, read_stored, store_replies
from tritoncheck.support.digests import file_digest
from tritoncheck.support.errors import BadInput


def plain(samples):
    return [
        {name: [(a.dtype, a.shape, a.tolist()) for a in arrays] for name, arrays in each.items()} for each in samples
    ]


def test_stored_outputs_come_back_whole_and_only_their_owner_can_read_them(tmp_path):
    strings = np.array([[b"a\0", b""], [b"\xff", b"{}"]], object)
    samples = [
        {"a": [np.eye(2, 3).T, np.zeros((0, 4))], "b": [strings]},
        {},
        {"a": [np.array(7, "f2")], "b": [strings[:0]]},
    ]
    stored = store_replies(Replies(Index(errors={1: "no"}), samples), tmp_path, tmp_path)
    replies = read_stored(stored, tmp_path)
    assert plain(replies.outputs) == plain(samples) and replies.index.errors == {1: "no"}
    assert (tmp_path / stored.file).stat().st_mode & 0o777 == 0o600
    with pytest.raises(BadInput, match="has changed"):
        read_stored(stored.model_copy(update={"sha256": "0"}), tmp_path)


def test_format_1_opens_and_a_lost_file_is_named(tmp_path):
    assert not read_replies(Answers(), tmp_path).outputs
    np.savez(file := tmp_path / "outputs.npz", np.arange(5), shapes=json.dumps({"y": [[[2], [1, 3]], []]}))
    answers = Answers(outputs=StoredFile(file=file.name, sha256=file_digest(file), samples=2))
    assert plain(read_replies(answers, tmp_path).outputs) == plain([{"y": [np.arange(2), np.array([[2, 3, 4]])]}, {}])
    file.unlink()
    with pytest.raises(BadInput, match="cannot be read"):
        read_replies(answers, tmp_path)


def test_past_the_bound_only_the_first_samples_are_stored(tmp_path):
    file = RepliesFile(tmp_path, most_bytes=20)
    for number in range(5):
        file.add({"y": [np.array([number])]})
    assert file.finish(Index(), tmp_path).samples == 3


def test_memory_does_not_grow_with_the_samples(tmp_path):
    def peak_for(count):
        tracemalloc.start()
        before, after = RepliesFile(tmp_path), RepliesFile(tmp_path)
        for number in range(count):
            values = np.full((1, 1 << 18), number + 0.5, "f4")
            before.add({"y": [values]})
            after.add({"y": [values * (1 if number < count - 1 else np.float32("nan"))]})
        assert list(ReferenceOutputs(before.outputs, {}).compare(after.outputs)["y"].places) == [count - 1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_for(40) < 1.2 * peak_for(12)
