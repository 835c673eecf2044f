"""Proves aspects of a comparison: a fault of the reference model has to make each `worse`, and no fault none."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tritoncheck.differences.client_view import ASPECT_OF_CASE
from tritoncheck.differences.difference import BATCHES, INTERFACE, METRICS, STOP, WAYS_IN, Difference
from tritoncheck.differences.sides import Rules, differences_between
from tritoncheck.proving.reference_repository import write_repository
from tritoncheck.proving.trials import Trials
from tritoncheck.record.comparisons import Evidence
from tritoncheck.record.reading import RecordedRun
from tritoncheck.settings.file import Settings
from tritoncheck.signoff.target_results import gather
from tritoncheck.signoff.upgrade import Upgrade
from tritoncheck.targets.releases import NEWEST

FAULT_OF_ASPECT = {
    BATCHES: "last_row_zero",
    WAYS_IN: "killed_by_nan",
    INTERFACE: "smaller_batches",
    METRICS: "metric_gone",
    STOP: "crash_at_unload",
}
_RUNS_AT_ONCE = 4


class AspectProof(NamedTuple):
    aspect: str
    fault: str
    problems: list[str]


def prove_aspects(aspects: Sequence[str], trials: Trials) -> list[AspectProof]:
    def run(label: str, fault: str | None, shown: Sequence[str]) -> RecordedRun:
        cases = ["model_ready", *(case for case, aspect in ASPECT_OF_CASE.items() if aspect in shown)]
        with tempfile.TemporaryDirectory() as scratch:
            options = {"triton": NEWEST, "model_repository": str(write_repository(Path(scratch), fault))}
            return trials.start(f"aspects-{label}", options, ["-k", " or ".join(cases)])

    with ThreadPoolExecutor(_RUNS_AT_ONCE) as pool:
        production, control = (pool.submit(run, label, None, aspects) for label in ("production", "control"))
        faulty = {aspect: pool.submit(run, aspect, FAULT_OF_ASPECT[aspect], [aspect]) for aspect in aspects}
    healthy = _differences(production.result(), control.result())
    return [_proof(each, healthy, _differences(production.result(), faulty[each].result())) for each in aspects]


def _differences(production: RecordedRun, candidate: RecordedRun) -> list[Difference]:
    there, here = gather([production], in_baseline=True, is_a_side=True), gather([candidate], is_a_side=True)
    upgrade = Upgrade.between(there, here, Evidence([candidate], [production]), Settings())
    return differences_between(upgrade.sides, Rules())


def _proof(aspect: str, healthy: Sequence[Difference], faulty: Sequence[Difference]) -> AspectProof:
    fault, problems = FAULT_OF_ASPECT[aspect], []
    without, under = ({each.state for each in found if each.aspect == aspect} for found in (healthy, faulty))
    if without - {"not_compared"} != {"same"}:
        problems.append(f"wanted it the same with no fault, but it was {' and '.join(sorted(without))}.")
    if "worse" not in under:
        problems.append(f"wanted it worse under {fault}, but it was {' and '.join(sorted(under))}.")
    return AspectProof(aspect, fault, problems)
