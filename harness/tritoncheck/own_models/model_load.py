"""Puts one model of one server under load, turn by turn, and reads between turns what the server holds."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.leaks import keeps_rising
from tritoncheck.own_models import text_turns
from tritoncheck.own_models.holdings import Meter, TouchMeter, memory_of
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.text_turns import TextTurns
from tritoncheck.own_models.turns import TensorTurns, Turns
from tritoncheck.record.holdings import Holdings
from tritoncheck.record.rounds import Load, Round, Statistics
from tritoncheck.samples.batching import largest_batch
from tritoncheck.samples.sample import Sample
from tritoncheck.settings.file import Settings
from tritoncheck.support import privacy, progress, redaction
from tritoncheck.support.errors import BadInput, CouldNotAsk, NotRun
from tritoncheck.support.failures import Refused
from tritoncheck.support.wording import first_line

_MOST_ALONE, _FEWEST_UNDER_LOAD, _QUICK_SECONDS = 4, 16, 0.02  # requests in a turn, for a model as quick as that
_READINGS_GROW_APART, _FEWEST_BETWEEN_READINGS, _SECONDS_BETWEEN_READINGS = 1 / 10, 64, 0.5


class Plan(NamedTuple):
    """Says what a turn is. In a comparison it follows from production alone, so both sides get the same load."""

    load: Load
    requests: int
    at_once: int


class ModelLoad:
    def __init__(self, deployment: Deployment, name: str, settings: Settings, probe: Probe | None) -> None:
        """The frontend has no probe, since it shows no config and takes no tensors."""
        if reason := deployment.models[name].cannot_be_prompted:
            raise CouldNotAsk(reason)
        self._deployment, self._name, self._settings = deployment, name, settings
        self.probe = probe
        self.turns: Turns
        self.requests = 0  # under load, so far
        self.errors = self.wrong_replies = 0
        self.problem: AssertionError | None = None  # the first of those
        self.holdings: list[Holdings] = []
        self._touched: list[Holdings] = []
        self._meters: tuple[Meter, TouchMeter] | None = None
        self._read_at = 0.0
        self._counted_before: dict[str, _Counts] = {}

    def connect(self, way_in: str | None = None) -> Round:
        """Takes this way in, or else the first by which the model answers, and returns its first request."""
        *preferred, last = [way_in] if way_in else self._ways_in()
        for way in preferred:
            with suppress(Refused, CouldNotAsk, BadInput):
                return self._connect(way)
        return self._connect(last)

    def afresh(self) -> "ModelLoad":
        """Returns a load by the same way in, with counts and readings of its own."""
        other = ModelLoad(self._deployment, self._name, self._settings, self.probe)
        other.turns = self.turns
        return other

    def plan(self, load: Load) -> Plan:
        turns = self.turns
        if load in ("alone", "one_sample"):
            return Plan(load, max(1, min(_MOST_ALONE, round(_QUICK_SECONDS / turns.usual_seconds))), 1)
        # With two waves, the second has to queue. An engine for text works on all at once, and is slow enough as it is.
        waves = 1 if isinstance(turns, TextTurns) else 2
        fewest = _FEWEST_UNDER_LOAD if turns.usual_seconds < _QUICK_SECONDS else 0
        return Plan(load, max(waves * turns.saturating, fewest), turns.saturating)

    def take(self, plan: Plan, number: int, turns: Turns | None = None) -> Round:
        turns, is_a_load = turns or self.turns, plan.load == "saturated"
        if is_a_load and not self.requests:
            self._begin_the_load()
        crowding = _crowding()
        with progress.holding_still():
            turn = turns.take(range(number * plan.requests, (number + 1) * plan.requests), plan.at_once)
        turn.load, turn.at_once, turn.number, turn.crowding = plan.load, plan.at_once, number, crowding
        if turns.problem:
            turn.flaw = for_the_record(turns.problem).removeprefix(f"{self.probe}: ").removeprefix(f"{self._name}: ")
            self.problem = self.problem or turns.problem
            self.errors, self.wrong_replies = self.errors + turn.errors, self.wrong_replies + turn.wrong_replies
        if is_a_load:
            turn.samples = []
            self.requests += turn.requests
            turn.holdings = self.read() if self._is_time_to_read() else None
        return turn

    def count_in(self, last: Round) -> None:
        """Adds to a load's last turn what Triton has counted."""
        counts, before = self._counts(), self._counted_before
        if self._name in counts:
            grown = {name: _Counts(*map(int.__sub__, counts[name], before[name])) for name in counts}
            sizes = {name: each.inferences / each.executions for name, each in grown.items() if each.executions}
            last.statistics = Statistics(seconds_inside=grown[self._name].nanoseconds / 1e9, batch_sizes=sizes)

    def weigh(self, last: Round) -> None:
        """Adds to the last turn what is held now, and once a client has sent the largest batch too."""
        last.holdings = last.holdings or self.read()
        if self.probe and (batch := self.largest_batch()):
            self.probe.send([self.probe.caller.prepare(batch)])
        last.memory = memory_of(self._deployment, self._name)

    def largest_batch(self) -> Sample | None:
        if self.probe and isinstance(self.turns, TensorTurns):
            return largest_batch(self.turns.solo.samples, self.probe.config)
        return None

    def samples_at(self, places: Iterable[int]) -> Iterator[Sample]:
        if self.probe and isinstance(self.turns, TensorTurns):
            yield from (self.probe.samples[place]() for place in places if place < len(self.probe.samples))

    @property
    def keeps_touching_new_memory(self) -> bool:
        """This is only a suspicion, which the memory that is held will bear out or not."""
        return len(self._touched) > 1 and keeps_rising(self._touched)

    def _ways_in(self) -> Iterator[str]:
        """Yields the way that its clients take, if that is known, and then the one that costs the client least."""
        has_http = self._deployment.endpoint.has_http
        if self._deployment.models[self._name].text:
            yield from [text_turns.WAY_IN] if has_http else []
        elif self.probe and has_http and not self.probe.caller.is_decoupled:
            yield self.probe.samples[0]().way_in or "http_binary"
        if self.probe:
            yield "grpc"

    def _connect(self, way_in: str) -> Round:
        route = self._deployment.models[self._name].text
        if route and way_in == text_turns.WAY_IN:
            self.turns = TextTurns(self._deployment.endpoint, self._name, route, self._settings)
        elif self.probe and way_in != text_turns.WAY_IN:
            self.turns = TensorTurns(self.probe, way_in)
        else:
            raise CouldNotAsk(f"{self._name} takes text on only one of the two sides")
        first = Round(load="first", way_in=way_in, requests=1, seconds=self.turns.first_seconds)
        first.ready_seconds = self._deployment.start_seconds
        return first

    def _begin_the_load(self) -> None:
        self._counted_before = self._counts()
        with suppress(NotRun):  # its processes cannot be seen from here
            self._meters = Meter(self._deployment), TouchMeter(self._deployment, self._name)

    def _is_time_to_read(self) -> bool:
        if not self.holdings:
            return True
        since, far_apart = self.requests - self.holdings[-1].requests, self.requests * _READINGS_GROW_APART
        has_waited = time.monotonic() - self._read_at > _SECONDS_BETWEEN_READINGS
        return since >= far_apart and (since >= _FEWEST_BETWEEN_READINGS or has_waited)

    def read(self) -> Holdings | None:
        if not self._meters or (self.holdings and self.holdings[-1].requests == self.requests):
            return None
        meter, touch_meter = self._meters
        self.holdings.append(meter.read(self.requests))
        self._touched.append(touch_meter.read(self.requests))
        self._read_at = time.monotonic()
        return self.holdings[-1]

    def _counts(self) -> "dict[str, _Counts]":
        """A stream's statistics may end when its model takes it on, so they say nothing of its load."""
        if not self.probe or self.probe.caller.is_decoupled:
            return {}
        return {name: _counts_of(self._deployment, name) for name in (self._name, *self.probe.steps)}


class _Counts(NamedTuple):
    inferences: int
    executions: int
    nanoseconds: int


def _counts_of(deployment: Deployment, name: str) -> _Counts:
    versions = deployment.status.about(name, "/stats").get("model_stats", [])
    return _Counts(
        sum(int(version.get("inference_count", 0)) for version in versions),
        sum(int(version.get("execution_count", 0)) for version in versions),
        sum(int(version.get("inference_stats", {}).get("success", {}).get("ns", 0)) for version in versions),
    )


def _crowding() -> float:
    """Returns how many other threads want each core. Between turns, none of them is a server's or ours."""
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return max(runnable - 1, 0) / (os.cpu_count() or 1)


def for_the_record(trouble: Exception) -> str:
    return privacy.public(redaction.clear_message(first_line(str(trouble))))
