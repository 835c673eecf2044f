"""Sends a model a few samples through each way in, and then the mistakes that clients make."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count

from tritoncheck.client.http_requests import http_request
from tritoncheck.client.tensors import Tensor, raw_bytes
from tritoncheck.deployment.server_files import Region
from tritoncheck.models.declared_tensors import inputs_of
from tritoncheck.own_models.asking import Asking, varied_samples
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.client_view import (
    GENERATE,
    HTTP_JSON,
    NOT_PASSED_ON,
    SHARED_MEMORY,
    SWITCHED_OFF,
    WAY_IN_OF,
    Attempt,
)
from tritoncheck.samples import mistakes
from tritoncheck.samples.sample import Sample
from tritoncheck.support.errors import BadInput, CouldNotAsk, NotRun
from tritoncheck.traffic.exchange import Prepared
from tritoncheck.traffic.over_grpc import GrpcCaller
from tritoncheck.traffic.over_http import GenerateCaller, HttpBinaryCaller, HttpJsonCaller
from tritoncheck.traffic.over_shared_memory import SharedMemoryCaller
from tritoncheck.traffic.tensor_caller import TensorCaller
from tritoncheck.traffic.ways_in import CALLERS, usual_caller

_MOST_VALUES_IN_JSON = 1 << 21
_WAYS = {name: CALLERS[way_in] for name, way_in in WAY_IN_OF.items()}
_NO_SUCH_VERSION = "999999"
_REGION_NUMBERS = (
    count()
)  # some releases refuse to unregister a region that has just been used, so its name stays taken


def ask_in_each_way(asking: Asking) -> None:
    probe = asking.probe
    permissions = probe.permissions
    asking.begin_with(varied_samples(probe, permissions.samples_in_each_way))
    for name, way in _WAYS.items():
        if reason := _why_not(way, probe):
            asking.record.left_out[name] = reason
        else:
            _ask_each_sample(asking, name, probe.keep(way(probe.deployment.endpoint, probe.config, probe.version)))
    if permissions.may_be_disturbed:
        _ask_through_shared_memory(asking)
        _make_mistakes(asking, next(iter(asking.plain.values())))
    else:
        asking.record.left_out |= dict.fromkeys([SHARED_MEMORY, "a mistake"], "it is a running server")


def _why_not(way: type[TensorCaller], probe: Probe) -> str | None:
    endpoint = probe.deployment.endpoint
    if not (endpoint.has_grpc if way is GrpcCaller else endpoint.has_http):
        return "its address has no such protocol" if endpoint.gateway else SWITCHED_OFF
    if probe.permissions.may_be_disturbed or way is GrpcCaller:
        return None
    tensors = [*inputs_of(probe.config).values(), *probe.outputs.values()]
    has_halves = any(tensor.datatype in ("FP16", "BF16") for tensor in tensors)
    must_be_refused = (
        (way is not GenerateCaller and probe.caller.is_decoupled)
        or (way is not HttpBinaryCaller and has_halves)
        or (way is GenerateCaller and probe.config.HasField("sequence_batching"))
    )
    return "it is a running server, which would refuse that" if must_be_refused else None


def _ask_each_sample(asking: Asking, name: str, caller: TensorCaller) -> None:
    for number, sample in asking.plain.items():
        values = sum(tensor.array.size for step in sample.steps for tensor in step)
        if name in (HTTP_JSON, GENERATE) and values > _MOST_VALUES_IN_JSON:
            asking.record.left_out[name] = "its samples are too large for JSON"
            continue
        try:
            caller.encode(sample.steps[0], {}, ())
            is_served = asking.ask("request", name, sample, caller, [number])
        except BadInput:
            asking.record.left_out[name] = "JSON cannot hold its samples"
            continue
        except CouldNotAsk:
            if asking.probe.permissions.may_refuse:
                raise
            asking.record.left_out[name] = NOT_PASSED_ON
            return
        if not (is_served or asking.probe.permissions.may_refuse):  # it gets no more requests that it must refuse
            return


def _ask_through_shared_memory(asking: Asking) -> None:
    probe, room = asking.probe, _room_for_outputs(asking)
    endpoint, size = probe.deployment.endpoint, SharedMemoryCaller.bytes_needed(list(asking.plain.values()), room)
    try:
        if not endpoint.has_http:
            raise NotRun("its flags turn HTTP off")
        region = Region.create(probe.deployment.require_process(), f"ways_in_{next(_REGION_NUMBERS)}", size)
    except NotRun as reason:
        asking.record.left_out[SHARED_MEMORY] = str(reason)
        return
    if (registration := region.register()).status == 200:
        caller = probe.keep(SharedMemoryCaller(endpoint, probe.config, probe.version, region, room))
        _ask_each_sample(asking, SHARED_MEMORY, caller)
        region.unregister()
    else:
        for number in asking.plain:
            attempt = Attempt(kind="request", name=SHARED_MEMORY, number=number, outcome="refused")
            asking.add(attempt, "refused", error=registration.text)
    region.remove()


def _room_for_outputs(asking: Asking) -> dict[str, int]:
    """Leaves room to spare. A decoupled model's responses would overwrite each other, so it gets none."""
    room: dict[str, int] = {}
    for place in asking.plain if not asking.probe.caller.is_decoupled else ():
        for name, arrays in asking.file.outputs[place].items():
            sizes = (len(raw_bytes(Tensor(name, "BYTES", a))) if a.dtype == object else a.nbytes for a in arrays)
            room[name] = max(room.get(name, 0), 2 * max(sizes) + 1024)
    return room


def _make_mistakes(asking: Asking, sample: Sample) -> None:
    if not sample.steps[0]:
        return
    for name, request, caller in _against_the_protocol(asking.probe, sample):
        asking.ask("mistake", name, request, caller)
    asking.require_health(Attempt(kind="mistake", name="a run of malformed requests", outcome="refused"))
    probe = asking.probe
    another_client = probe.keep(
        usual_caller(probe.deployment.endpoint, probe.config, probe.version)
    )  # with its own ids
    for name, spoiled in mistakes.with_odd_values(sample, probe.config):
        asking.ask_and_count(f"a request with {name}", spoiled, another_client)


def _against_the_protocol(
    probe: Probe, sample: Sample
) -> Iterator[tuple[str, Sample | Prepared[Sample, list[Tensor]], TensorCaller]]:
    endpoint, config = probe.deployment.endpoint, probe.config
    one_step, stranger = replace(sample, steps=sample.steps[:1]), type(config)()
    stranger.CopyFrom(config)
    stranger.name = mistakes.NO_SUCH_NAME
    ways: dict[str, type[TensorCaller]] = {
        "gRPC": GrpcCaller,
        **({"HTTP": HttpBinaryCaller} if endpoint.has_http else {}),
    }
    for protocol, way in ways.items():
        caller = probe.keep(way(endpoint, config, probe.version))
        for name, spoiled in mistakes.against_the_config(sample):
            yield f"a request over {protocol} with {name}", spoiled, caller
        yield f"a request over {protocol} for an unknown model", one_step, probe.keep(way(endpoint, stranger, ""))
        another_version = probe.keep(way(endpoint, config, _NO_SUCH_VERSION))
        yield f"a request over {protocol} for an unknown version", one_step, another_version
        if config.HasField("sequence_batching"):
            with suppress(BadInput):
                without_an_id = Prepared(one_step, caller.encode(sample.steps[0], {}, ()), caller.decode)
                yield f"a request over {protocol} with no sequence id", without_an_id, caller
    for route, body in (("infer", b'{"inputs": [{"name": '), ("generate", b'{"text": ')) if endpoint.has_http else ():
        http = (HttpJsonCaller if route == "infer" else GenerateCaller)(endpoint, config, probe.version)
        cut_short = Prepared(one_step, http_request("POST", http.path, body), http.decode)
        yield f"a request to {route} whose JSON is cut short", cut_short, probe.keep(http)
