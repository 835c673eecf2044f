"""What `record` keeps of the requests that pass it, read back as a run would."""

import asyncio
import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from tritonclient.grpc import service_pb2

from tritoncheck.capture import keeper as limits
from tritoncheck.capture.heard import INFERENCE_ROUTE, MOST_SAMPLE_BYTES, from_grpc, from_http
from tritoncheck.capture.http_messages import body_of, next_head
from tritoncheck.capture.keeper import Keeper
from tritoncheck.capture.stream_ledger import StreamLedger
from tritoncheck.capture.varied_set import MOST_SAMPLES
from tritoncheck.models.config import parse_config
from tritoncheck.samples.given import given_samples
from tritoncheck.samples.recorded import versions_named_in
from tritoncheck.settings.samples_folder import entries_by_model

CONFIG = 'name: "m" input { name: "x" data_type: TYPE_INT32 dims: [-1, -1] }'


def request(*values, request_id="", **parameters):
    message = service_pb2.ModelInferRequest(model_name="m", id=request_id)
    message.inputs.add(name="x", datatype="INT32", shape=[1, len(values)]).contents.int_contents.extend(values)
    for name, value in parameters.items():
        setattr(message.parameters[name], "bool_param" if isinstance(value, bool) else "int64_param", value)
    return message


def take(keeper, *values, **more):
    keeper.take("m", lambda: from_grpc(request(*values, **more)))


def post(keeper, path, body, encoding=None):
    keeper.take("m", lambda: from_http(INFERENCE_ROUTE.search(path), body, encoding, None))


def kept(folder):
    samples = [read() for read in given_samples(folder / "m", parse_config(CONFIG))]
    return [np.concatenate([step[0].array.ravel() for step in sample.steps]).tolist() for sample in samples]


def test_the_set_is_bounded_has_no_repeats_and_keeps_what_is_rare_or_late(tmp_path):
    keeper = Keeper(tmp_path)
    take(keeper, *range(50))
    for number in range(2000):
        take(keeper, number % 1000, request_id=str(number))
    take(keeper, -1, priority=1)
    values = kept(tmp_path)
    assert len(values) == len(set(map(tuple, values))) == MOST_SAMPLES
    assert list(range(50)) in values and [-1] in values and 30 < sum(each[0] >= 500 for each in values) < 70
    assert list(keeper.summary()) == ["m: kept 100 samples of 2,002 requests."]
    assert list(keeper.summary(["m", "idle"]))[1].startswith("No request came for idle. ")


def test_sequences_are_kept_whole_and_in_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 3)
    monkeypatch.setattr(limits, "MOST_OPEN_SEQUENCES", 2)
    keeper = Keeper(tmp_path)
    take(keeper, 0, sequence_id=9)
    for value, identity in ((1, 1), (10, 2), (2, 1), (100, 3), (20, 2), (3, 1), (4, 1)):
        take(keeper, value, sequence_id=identity, sequence_start=value in (1, 10, 100))
    take(keeper, 7, sequence_id=1, sequence_start=True, sequence_end=True)
    keeper.finish()
    assert kept(tmp_path) == [[10], [1, 2, 3], [7], [100]]
    assert "not recorded: 3 requests in a sequence whose start" in list(keeper.summary())[1]


def test_a_generate_body_gets_the_shape_that_triton_gave_it(tmp_path):
    post(Keeper(tmp_path), "/v2/models/m/versions/2/generate", gzip.compress(b'{"x": [1, 2], "seed": 3}'), "gzip")
    [sample] = [read() for read in given_samples(tmp_path / "m", parse_config(CONFIG))]
    assert sample.steps[0][0].array.tolist() == [[1, 2]]
    assert (sample.parameters, sample.way_in) == ([{"seed": 3}], "generate")


def test_what_cannot_be_kept_is_counted_and_never_quoted(tmp_path):
    keeper = Keeper(tmp_path / "gone")
    post(keeper, "/v2/models/m/infer", b"secret")
    post(keeper, "/v2/models/m/infer", gzip.compress(bytes(MOST_SAMPLE_BYTES + 1), 1), "gzip")
    take(keeper, 1)
    assert not keeper.sample_count and [line.partition("1 request ")[2] for line in keeper.summary()][1:] == [
        "larger than 64 MiB.",
        "that could not be written (No such file or directory).",
        "that tritoncheck could not read.",
    ]


@pytest.mark.parametrize("model", ["acme/chat", "../up", "..", ".hidden", "100%2F"])
def test_any_name_of_a_model_stays_inside_the_folder(tmp_path, model):
    post(Keeper(tmp_path), "/v1/completions", json.dumps({"model": model, "prompt": "a"}).encode())
    assert list(entries_by_model(tmp_path)) == [model]


def response(request_id="", error="", final=True):
    message = service_pb2.ModelStreamInferResponse(error_message=error)
    message.infer_response.id = request_id
    message.infer_response.parameters["triton_final_response"].bool_param = final
    return message.SerializeToString()


def test_a_request_that_may_have_caused_a_streams_error_is_not_kept(tmp_path):
    ledger = StreamLedger(keeper := Keeper(tmp_path))
    for value, request_id in ((1, "a"), (2, "b"), (3, "c"), (4, ""), (5, ""), (6, "d"), (7, "e")):
        ledger.sent(request(value, request_id=request_id).SerializeToString())
    for wire in (response("c"), response("b", "no"), response("a"), response(error="no"), response("d", final=False)):
        ledger.came(wire)
    ledger.end(is_clean=False)
    assert kept(tmp_path) == [[1], [3], [6]]
    assert ["2 requests" in line for line in keeper.summary()] == [False, True, True]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.lists(st.binary(min_size=1), max_size=3)), min_size=1, max_size=3))
def test_messages_in_a_row_are_told_apart_and_keep_their_bytes(messages):
    wire = b""
    for is_chunked, parts in messages:
        chunks = b"".join(b"%X;x=y\r\n%b\r\n" % (len(part), part) for part in parts) + b"0\r\nTrailer: 1\r\n\r\n"
        framing = b"transfer-ENCODING: chunked" if is_chunked else b"Content-Length:%d" % sum(map(len, parts))
        wire += b"POST / HTTP/1.1\r\n%b\r\n\r\n%b" % (framing, chunks if is_chunked else b"".join(parts))

    async def relay():
        reader, relayed, contents = asyncio.StreamReader(), b"", []
        reader.feed_data(wire)
        reader.feed_eof()
        while head := await next_head(reader):
            pieces = [piece async for piece in body_of(head, reader, is_a_request=True)]
            relayed += head.wire + b"".join(piece.wire for piece in pieces)
            contents.append(b"".join(piece.wire for piece in pieces if piece.is_content))
        return relayed, contents

    assert asyncio.run(relay()) == (wire, [b"".join(parts) for _, parts in messages])


def test_the_version_that_a_client_names_is_kept_however_rare(tmp_path):
    keeper, pinned = Keeper(tmp_path), request(1, sequence_id=5, sequence_start=True, sequence_end=True)
    for number in range(2 * MOST_SAMPLES):
        take(keeper, number)
    assert versions_named_in(tmp_path / "m") == []
    pinned.model_version = "3"
    keeper.take("m", lambda: from_grpc(pinned))
    post(keeper, "/v2/models/m/versions/01/generate", b'{"x": [1]}')
    post(keeper, "/v2/models/m/versions/2/infer", b'{"inputs": [{"name": "x", "shape": [1, 1], "data": [1]}]}')
    assert versions_named_in(tmp_path / "m") == ["1", "2", "3"] and len(kept(tmp_path)) == MOST_SAMPLES
