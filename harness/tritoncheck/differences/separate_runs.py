"""Compares what checks measured in separate runs. Those are too unlike for a limit that the user did not set."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.estimates import Estimate, judged
from tritoncheck.differences.measures import MEASURES, START, Measure, Reading
from tritoncheck.record.labels import describe_gpus, server_name
from tritoncheck.record.sourced import Key, SourcedResult

TRUSTED_REPEATS = 2  # of a timing, on an idle node, before it may block
MEASURE_AGAIN = f"Run both targets with --repeat {TRUSTED_REPEATS + 1} and no -n, on the same idle node."

Readings = list[tuple[SourcedResult, Reading]]


class Series(NamedTuple):
    """Says what was measured and under which conditions. Only values of one series can be compared."""

    key: Key
    measure: Measure
    model: str  # of several that one check put under load
    at_once: int
    conditions: tuple[object, ...]

    @property
    def compared(self) -> Compared:
        load = f", {self.at_once} at once" if self.at_once else ""
        return Compared(name=f"{self.key}{load}" + (f" on {self.model}" if self.model else ""), is_a_model=False)

    @property
    def is_a_small_start(self) -> bool:
        """A case's own models load so fast that a percentage of it says nothing."""
        return self.measure is START and not (self.key.engine or self.key.repository)


@dataclass(frozen=True)
class SeparateRuns:
    production: Collection[SourcedResult]
    candidate: Collection[SourcedResult]
    is_required: Callable[[SourcedResult], bool]
    limits: Mapping[str, float]
    superseded: Collection[str]  # the aspects in which the user's models have better figures

    def differences(self) -> Iterator[Difference]:
        before, after = self._series(self.production), self._series(self.candidate)
        for series in (series for series in after if series in before):
            highest = series.measure.highest_ratio(self.limits, None) if self.is_required(after[series][0][0]) else None
            estimate = _estimate(series, before[series], after[series], is_limited=highest is not None)
            if highest or not (series.is_a_small_start and abs(estimate.after - estimate.before) <= estimate.noise):
                yield _judged(series, estimate, highest)
        yield from self._on_one_side_only(before, after)

    def _on_one_side_only(
        self, before: Mapping[Series, Readings], after: Mapping[Series, Readings]
    ) -> Iterator[Difference]:
        compared = {(series.key, series.measure, series.model) for series in after if series in before}
        # A check that fails on either side may stop before it has measured anything.
        failing = {seen.key for side in (self.production, self.candidate) for seen in side if seen.failed}
        sound = {seen.key for seen in self.candidate if seen.passed} - failing
        alone = {
            (series.key, series.measure): None
            for series, [(seen, _), *_] in {**before, **after}.items()
            if series.key in sound and self.is_required(seen) and not series.is_a_small_start
            if (series.key, series.measure, series.model) not in compared
        }
        for key, measure in alone:
            if limit := next((name for name in measure.limit_keys if name in self.limits), None):
                why = "it was not measured on both targets with the same hardware, model and load"
                yield Difference(
                    of=Compared(name=str(key), is_a_model=False),
                    aspect=measure.aspect,
                    part=measure.part,
                    state="unknown",
                    text=f"the limit {limit} could not be applied: {why}",
                    remedy=MEASURE_AGAIN,
                )

    def _series(self, results: Iterable[SourcedResult]) -> dict[Series, Readings]:
        found: dict[Series, dict[object, tuple[SourcedResult, Reading]]] = defaultdict(dict)
        for seen in (seen for seen in results if seen.counts):
            for measure in MEASURES:
                for reading in measure.in_a_check(seen.result.measurements):
                    if reading.value and not self._is_superseded(seen, measure):
                        key, occasion = _occasion(seen, measure)
                        series = Series(key, measure, reading.model, reading.at_once, _conditions(seen, measure))
                        found[series].setdefault(occasion, (seen, reading))
        return {series: list(readings.values()) for series, readings in found.items()}

    def _is_superseded(self, seen: SourcedResult, measure: Measure) -> bool:
        """Or raising an aspect's limit would bring weaker figures under it, and so make the answer INCOMPLETE."""
        is_asked_for = not seen.check.model and measure.own_limit in self.limits
        return bool(seen.key.repository) and measure.aspect in self.superseded and not is_asked_for


def _occasion(seen: SourcedResult, measure: Measure) -> tuple[Key, object]:
    """Returns what a reading is of, and when it was taken. A copied run, or a start that checks share, counts once."""
    key = seen.key
    if measure is START and key.repository and (seen.check.model or seen.check.only_repositories or seen.never_had):
        server = server_name(key.frontend)
        return Key(server, server, key.frontend, None, key.repository), (seen.run.id, *seen.result.evidence)
    return key, (seen.run.id, seen.result.id)


def _conditions(seen: SourcedResult, measure: Measure) -> tuple[object, ...]:
    run, measured = seen.run, seen.result.measurements
    hardware = describe_gpus(seen.result.gpus) if seen.result.gpus else run.host
    engine = (run.model, run.workload) if seen.key.engine else None
    if measure is START:
        return hardware, engine, measured.start_compiled
    prompts = run.setup.prompts_hash if run.setup and measured.load else None
    return hardware, engine, prompts, run.workload if measured.load and not seen.check.model else None


def _estimate(series: Series, there: Readings, here: Readings, *, is_limited: bool) -> Estimate:
    before, after = (median(reading.value or 0 for _, reading in _idle(side) or side) for side in (there, here))
    unit = series.measure.unit
    noise = unit.noise if series.is_a_small_start or not is_limited else 0
    estimate = Estimate.of(before, after, "medians of separate runs", noise)
    if not (unit.is_a_time and is_limited):
        return estimate
    # Noise only makes a timing worse. So it can put the target past its limit, or the baseline within reach.
    trusted = [reading for _, reading in _idle(here) if not reading.client_bound]
    least, most = estimate.ratio if len(trusted) >= TRUSTED_REPEATS else 0, estimate.ratio if _idle(there) else math.inf
    return replace(estimate, least=least, most=most)


def _judged(series: Series, estimate: Estimate, highest: float | None) -> Difference:
    found = judged(series.compared, series.measure, estimate, highest)
    if found.state == "unknown":
        why = "its timings were too few, from a busy node, or held back by the load generator"
        found.remedy = f"The limit could not be applied: {why}. {MEASURE_AGAIN}"
    return found


def _idle(readings: Readings) -> Readings:
    return [(seen, reading) for seen, reading in readings if seen.result.measurements.node_idle]
