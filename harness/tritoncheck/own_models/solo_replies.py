"""Records what a model answers to some of its samples with nothing else going on, to hold later answers to that."""

import json
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import median
from typing import Any

from tritoncheck.client.tensors import raw_bytes
from tritoncheck.judges.line_to_paste import advice_for
from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.own_models.probe import Probe, shapes_in
from tritoncheck.samples.sample import Sample
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import CrossTalk, Refused, WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private
from tritoncheck.traffic.tensor_caller import TensorCaller, TensorExchange, TensorRequest, arrays_of

MOST_SAMPLES, MOST_BYTES = 16, 128 << 20
MOST_FOR_ADVICE = 512  # replies


class SoloReplies:
    """Its samples are numbered from 0, and are spread over all that the model has, unless `only` is given."""

    def __init__(self, probe: Probe, caller: TensorCaller | None = None, only: Sample | None = None) -> None:
        self._probe, self.caller = probe, caller or probe.caller
        self.requests: list[TensorRequest] = []
        self._exchanges: list[TensorExchange] = []
        self.arrays: list[dict[str, list[Any]]] = []
        self._changed: list[tuple[int, dict[str, list[Any]]]] = []  # the first later replies that were not identical
        self.size = 0  # of all requests and replies together
        count = min(len(probe.samples), MOST_SAMPLES)
        places = (number * (len(probe.samples) - 1) // max(count - 1, 1) for number in range(count))
        for sample in [only] if only else (probe.samples[place]() for place in places):
            self._add(sample)
            if self.size > MOST_BYTES and self.requests[1:]:
                break
        self.first_seconds = self._exchanges[0].seconds
        self.reference = ReferenceOutputs(self.arrays, probe.tolerances)
        self._is_steady = bool(probe.steady_outputs(probe.outputs))
        numbers = [*range(len(self.requests)), *[0] * probe.permissions.repeats_for_replicas]
        again = [(number, probe.ask(self.requests[number], caller)) for number in numbers]
        self.seconds = median(exchange.seconds for _, exchange in again[: len(self.requests)])
        self.varying = {
            name: problem for number, exchange in again for name, problem in self.differences(number, exchange).items()
        }

    def _add(self, sample: Sample) -> None:
        self.requests.append(request := self.caller.prepare(sample))
        self._exchanges.append(exchange := self._probe.ask(request, self.caller))
        self.arrays.append(arrays_of(exchange))
        tensors = (tensor for message in (*sample.steps, *exchange.responses()) for tensor in message)
        self.size += sum(len(raw_bytes(tensor)) for tensor in tensors)

    @property
    def samples(self) -> list[Sample]:
        return [request.sample for request in self.requests]

    def by_shape(self) -> list[list[int]]:
        """Returns the numbers of the samples in groups that Triton can batch together, largest first."""
        groups = grouped(range(len(self.requests)), lambda number: shapes_in(self.requests[number].sample))
        return sorted(groups.values(), key=len, reverse=True)

    def in_runs_of_one_shape(self, length: int) -> list[int]:
        """Orders the samples so that batches fill, since Triton ends a batch at the first request of another shape."""
        runs = (islice(cycle(group), max(length, len(group)) if group[1:] else 1) for group in self.by_shape())
        return [number for run in runs for number in run]

    def send(self, numbers: Sequence[int], at_once: int = 1) -> list[TensorExchange]:
        return self._probe.send([self.requests[number] for number in numbers], at_once, self.caller)

    def require_steady(self) -> None:
        for name, problem in self.varying.items():
            key, output = (json.dumps(text, ensure_ascii=False) for text in (self._probe.name, name))
            replicas = " Its replicas may differ." if self._probe.permissions.may_be_replicas else ""
            raise CouldNotAsk(
                f"{self._probe}: when the same sample is sent again, {name} {problem}.{replicas} "
                f'If it is meant to vary, put {key} = {{ {output} = "ignore" }} under [tolerances] in tritoncheck.toml.'
            )

    def problem_with(self, number: int, exchange: TensorExchange, when: str) -> AssertionError | None:
        """Says what is wrong with another reply to that sample. An output that varies anyway does not count."""
        if exchange.error:
            origin = exchange.request.sample.origin
            return Refused(f"{self._probe}: {when}, {origin} got the error: {private(exchange.error)}")
        if self.differences(number, exchange).keys() <= self.varying.keys():
            return None
        return self.mismatch(number, arrays_of(exchange), when)

    def mismatch(self, number: int, arrays: dict[str, list[object]], when: str) -> AssertionError:
        origin = self.samples[number].origin
        if (other := self.reference.mistaken_for(number, arrays, range(len(self.samples)))) is not None:
            return CrossTalk(f"{self._probe}: {when}, {origin} got the answer to {self.samples[other].origin}.")
        name, problem = min(each for each in self.hold_to(number, arrays).items() if each[0] not in self.varying)
        return WrongAnswer(f"{self._probe}: {when}, {name} of {origin} is not as it was alone: it {problem}.")

    def differences(self, number: int, exchange: TensorExchange) -> dict[str, str]:
        """Says, by output, how a reply to that sample differs from the one that it got alone."""
        if not self._is_steady or exchange.is_identical_to(self._exchanges[number]):
            return {}
        return self.hold_to(number, arrays_of(exchange))

    def hold_to(self, number: int, arrays: dict[str, list[object]]) -> dict[str, str]:
        """Judges outputs that should be that sample's own."""
        agreements = self.reference.compare_one(number, arrays) if self._is_steady else {}
        if len(self._changed) < min(MOST_FOR_ADVICE, MOST_BYTES * len(self.arrays) / max(self.size, 1)):
            self._changed.append((number, arrays))
        for name, agreement in agreements.items():
            self._probe.note_error(name, agreement)
            if agreement.is_unknown:
                raise CouldNotAsk(f"{self._probe}: {name} {agreement.problem}.")
        return {name: agreement.problem for name, agreement in agreements.items() if agreement.problem}

    def advice(self) -> str | None:
        """Offers the line under [tolerances] that would let the replies so far pass, if there is one."""
        numbers, replies = [number for number, _ in self._changed], [arrays for _, arrays in self._changed]
        return advice_for(self._probe.name_in_the_settings, self.reference, replies, numbers, varies=True)

    def tells_samples_apart(self) -> bool:
        return self._is_steady and not all(self.reference.matches(0, arrays) for arrays in self.arrays[1:])
