"""Sends a model requests that it may well refuse, and records what becomes of each. The comparison judges them."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import zip_longest

import psutil

from tritoncheck.client.permissions import MOST_FOR_A_RUNNING_SERVER
from tritoncheck.client.tensors import raw_bytes
from tritoncheck.judges.attempts import WHAT_HAPPENS, AnsweredAttempts
from tritoncheck.own_models.answers import without_secrets
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.client_view import Attempt, Attempts, Kind, Outcome
from tritoncheck.record.stored_replies import Index, RepliesFile, SampleOutputs
from tritoncheck.samples.sample import Sample
from tritoncheck.support import redaction
from tritoncheck.support.errors import CouldNotAsk, NotRun
from tritoncheck.support.failures import Harm, NoAnswer, Runaway, ServerDied, WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import revealed
from tritoncheck.support.wording import first_line
from tritoncheck.traffic.driving import ask_all
from tritoncheck.traffic.tensor_caller import TensorCaller, TensorExchange, TensorRequest, arrays_of

_SAMPLES_LOOKED_AT, _MOST_SAMPLE_BYTES = 32, 128 << 20


class HarmfulAttempt(Harm):
    """Ends the asking, since nothing more can be learnt from that server."""

    def __init__(self, model: str, attempt: Attempt, cause: object = "") -> None:
        super().__init__(f"{model}: {attempt.name} {WHAT_HAPPENS[attempt.outcome]}{f': {cause}' if cause else '.'}")
        self.attempt = attempt


class Asking:
    """Its first requests are the plain samples. Any request that does harm raises `HarmfulAttempt`."""

    def __init__(self, probe: Probe, record: Attempts) -> None:
        self.probe, self.record = probe, record
        self.file = RepliesFile(probe.deployment.evidence.log.private_folder())
        self.index = Index()
        self.plain: dict[int, Sample] = {}  # those that it serves, by their place among the attempts
        process = probe.deployment.process
        self._stubs = [stub.pid for stub in process.tree().stubs([probe.name, *probe.steps])] if process else []

    def begin_with(self, samples: Sequence[Sample]) -> None:
        """Asks each alone, and the first two again, to learn which outputs vary anyway."""

        def is_served(number: int) -> bool:
            sample = samples[number]
            attempt = Attempt(kind="plain", name="a sample", number=number, origin=sample.origin, outcome="silent")
            return self.send(attempt, sample).outcome == "served"

        for number, sample in enumerate(samples):
            if is_served(number):
                self.plain[number] = sample
            elif not self.probe.permissions.may_refuse:  # it gets no more requests that it must refuse
                break
        if not self.plain:
            raise NotRun(f"{self.probe}: it serves none of its samples, so it was asked nothing more")
        for number in list(self.plain)[:2]:
            is_served(number)

    def ask(
        self,
        kind: Kind,
        name: str,
        request: Sample | TensorRequest,
        caller: TensorCaller | None = None,
        rows: Sequence[int] = (),
    ) -> bool:
        """Tells whether it is served. It is sent again if it is not, or if it is made up, since that may be chance."""
        for _ in range(self.probe.permissions.tries):
            attempt = self.send(self._attempt(kind, name, rows), request, caller)
            if attempt.outcome == "served" and kind != "made_up":
                break
        if kind == "made_up":
            self.require_health()
        return attempt.outcome == "served"

    def ask_and_count(self, name: str, mistake: Sample, caller: TensorCaller) -> None:
        """Makes a mistake that reaches the model, and notes how many failures its statistics make of a refusal."""
        for _ in range(2):
            before = self._failures()
            attempt = self.send(self._attempt("mistake", name), mistake, caller)
            self.require_health()  # after which the counters have caught up
            if attempt.outcome == "served":
                return
            attempt.counted = self._failures() - before

    def send(self, attempt: Attempt, request: Sample | TensorRequest, caller: TensorCaller | None = None) -> Attempt:
        prepared = (caller or self.probe.caller).prepare(request) if isinstance(request, Sample) else request
        with self.watching(attempt):
            if attempt.kind == "mistake":  # which gets no time to build an engine
                [exchange] = ask_all(caller or self.probe.caller, [prepared], 1, self.probe.settings.timeouts.request)
            else:
                [exchange] = self.probe.send([prepared], caller=caller)
        self.add_exchange(attempt, exchange, _digest(prepared.sample))
        self.require_its_processes(attempt)
        return attempt

    def add_exchange(self, attempt: Attempt, exchange: TensorExchange, digest: str = "") -> None:
        attempt.status = str(exchange.status or "")
        if exchange.error:
            self.add(attempt, "refused", error=exchange.error, digest=digest)
            return
        try:
            arrays = arrays_of(exchange)
        except (CouldNotAsk, WrongAnswer) as problem:
            self.add(attempt, "unreadable", error=revealed(str(problem)), digest=digest)
            return
        has_secrets = self.probe.deployment.endpoint.gateway_headers
        self.add(attempt, "served", without_secrets(arrays) if has_secrets else arrays, digest=digest)

    def add(
        self,
        attempt: Attempt,
        outcome: Outcome,
        outputs: SampleOutputs | None = None,
        error: str = "",
        digest: str = "",
    ) -> None:
        attempt.outcome = outcome
        if error:
            self.index.errors[len(self.record.entries)] = redaction.clear(first_line(error))
        self.record.entries.append(attempt)
        self.index.digests.append(digest)
        self.file.add(outputs or {})

    @contextmanager
    def watching(self, attempt: Attempt) -> Iterator[None]:
        """Blames this attempt if the server dies or falls silent in the block."""
        try:
            yield
        except (ServerDied, NoAnswer, Runaway) as failure:
            is_silent = isinstance(failure, Runaway) or self.probe.deployment.endpoint.has_been_silent
            outcome: Outcome = "killed" if isinstance(failure, ServerDied) else "silent" if is_silent else "dropped"
            raise self._harm(attempt, outcome, failure) from None

    def require_its_processes(self, attempt: Attempt) -> None:
        """Some releases start a model's process again, after which it looks as if the request had been refused."""
        if not all(map(_is_running, self._stubs)):
            raise self._harm(attempt, "killed")

    def require_health(self, after: Attempt | None = None) -> None:
        """Asks a plain sample, and blames the last attempt if it is not answered as it was."""
        attempt, (number, sample) = after or self.record.entries[-1], next(iter(self.plain.items()))
        for _ in range(2):
            with self.watching(attempt):
                [exchange] = self.probe.send([self.probe.caller.prepare(sample)])
            self.require_its_processes(attempt)
            if (
                not exchange.error
                and self._at_first.unlike(number, arrays_of(exchange)).keys() <= self._at_first.varying
            ):
                return
        raise self._harm(attempt, "broken")

    @cached_property
    def _at_first(self) -> AnsweredAttempts:
        return self.answered()

    def answered(self) -> AnsweredAttempts:
        return AnsweredAttempts(list(self.record.entries), self.file.outputs, self.probe.tolerances)

    def _harm(self, attempt: Attempt, outcome: Outcome, cause: object = "") -> HarmfulAttempt:
        self.add(blamed := attempt.model_copy(update={"status": ""}), outcome)
        return HarmfulAttempt(str(self.probe), blamed, cause)

    def _attempt(self, kind: Kind, name: str, rows: Sequence[int] = ()) -> Attempt:
        number, origin = (rows[0], self.plain[rows[0]].origin) if len(rows) == 1 else (0, "")
        return Attempt(kind=kind, name=name, number=number, origin=origin, rows=list(rows), outcome="silent")

    def _failures(self) -> int:
        return sum(int(each["inference_stats"]["fail"]["count"]) for each in self.probe.statistics(self.probe.name))


def varied_samples(probe: Probe, most: int) -> list[Sample]:
    """Chooses samples that differ in their inputs, parameters, outputs or way in. Every server gets the same ones."""
    count, samples, size = min(len(probe.samples), MOST_FOR_A_RUNNING_SERVER), list[Sample](), 0
    for number in sorted({step * (count - 1) // (_SAMPLES_LOOKED_AT - 1) for step in range(_SAMPLES_LOOKED_AT)}):
        samples.append(sample := probe.samples[number]())
        if (size := size + sum(t.array.nbytes for step in sample.steps for t in step)) > _MOST_SAMPLE_BYTES:
            break

    def kind_of(sample: Sample) -> str:
        inputs = sorted(tensor.name for tensor in sample.steps[0])
        return repr((inputs, sorted(sample.parameters_of(0)), sample.outputs, sample.way_in))

    in_turns = zip_longest(*grouped(samples, kind_of).values())
    return [sample for turn in in_turns for sample in turn if sample][:most]


def _digest(sample: Sample) -> str:
    digest = hashlib.sha256(repr(([sorted(each.items()) for each in sample.parameters], sample.outputs)).encode())
    for step in sample.steps:
        for tensor in sorted(step, key=lambda tensor: tensor.name):
            digest.update(f"{tensor.name} {tensor.datatype} {tensor.array.shape}".encode() + raw_bytes(tensor))
    return digest.hexdigest()


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False
