"""Records what a model answers to some of its samples with nothing else going on, to hold later answers to that."""

import json
from statistics import median

from tritoncheck.client.tensor_calls import Answered, Request
from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.own_models.probe import Probe
from tritoncheck.samples.sample import Sample
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import Refused, WrongAnswer
from tritoncheck.support.privacy import private

MOST_SAMPLES, MOST_BYTES = 16, 128 << 20
REPEATS_FOR_REPLICAS = 16


class Alone:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self.samples: list[Sample] = []
        self.requests: list[Request] = []
        self.answers: list[Answered] = []
        size = 0
        count = min(len(probe.samples), MOST_SAMPLES)
        for read in (probe.samples[n * (len(probe.samples) - 1) // max(count - 1, 1)] for n in range(count)):
            self.samples.append(sample := read())
            self.requests.append(request := probe.encode(sample))
            self.answers.append(answered := probe.ask(request, sample.origin))
            size += sum(map(len, request)) + sum(response.ByteSize() for response in answered.responses)
            if size > MOST_BYTES and len(self.samples) > 1:
                break
        self.arrays = [answered.arrays() for answered in self.answers]
        self.reference = ReferenceOutputs(self.arrays, probe.tolerances)
        self._is_steady = bool(probe.steady_outputs(probe.outputs))
        # A load balancer that takes its replicas in turn gives each of them the first sample.
        numbers = [*range(len(self.requests)), *[0] * (REPEATS_FOR_REPLICAS if probe.is_on_a_running_server else 0)]
        again = [(number, probe.ask(self.requests[number], self.samples[number].origin)) for number in numbers]
        self.seconds = median(answered.seconds for _, answered in again[: len(self.requests)])
        self.varying = {
            name: problem for number, answered in again for name, problem in self.differences(number, answered).items()
        }

    def require_steady(self) -> None:
        for name, problem in self.varying.items():
            key, output = (json.dumps(text, ensure_ascii=False) for text in (self._probe.name, name))
            replicas = " Its replicas may differ." if self._probe.is_on_a_running_server else ""
            raise CouldNotAsk(
                f"{self._probe}: when the same sample is sent again, {name} {problem}.{replicas} "
                f'If it is meant to vary, put {key} = {{ {output} = "ignore" }} under [tolerances] in tritoncheck.toml.'
            )

    def ask_again(self, sent: int) -> float:
        """Sends the next sample in turn, holds the reply to the first one, and returns how long it took."""
        answered = self._probe.calls.ask(self.requests[sent % len(self.requests)], self._probe.seconds)
        self.require_as_before(sent, answered)
        return answered.seconds

    def require_as_before(self, sent: int, answered: Answered) -> None:
        number = sent % len(self.requests)
        origin, when = self.samples[number].origin, f"{self._probe}: after {sent:,} requests"
        if answered.error:
            raise Refused(f"{when}, {origin} got the error: {private(answered.error)}")
        for name, problem in self.differences(number, answered).items():
            if name not in self.varying:
                raise WrongAnswer(f"{when}, {name} of {origin} is not as before: it {problem}.")

    def differences(self, number: int, answered: Answered) -> dict[str, str]:
        """Says, by output, how an answer to that sample differs from the one that it got alone."""
        if not self._is_steady or answered.is_identical_to(self.answers[number]):
            return {}
        return self.hold_to(number, answered.arrays())

    def hold_to(self, number: int, arrays: dict[str, list[object]]) -> dict[str, str]:
        """Judges outputs that should be that sample's own."""
        agreements = self.reference.compare_one(number, arrays) if self._is_steady else {}
        for name, agreement in agreements.items():
            self._probe.note_error(name, agreement)
            if agreement.is_unknown:
                raise CouldNotAsk(f"{self._probe}: {name} {agreement.problem}.")
        return {name: agreement.problem for name, agreement in agreements.items() if agreement.problem}

    def tells_samples_apart(self) -> bool:
        return self._is_steady and not all(self.reference.matches(0, arrays) for arrays in self.arrays[1:])
