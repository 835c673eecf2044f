"""Puts runs together: shards into the night that they make up, and several runs into one report."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from tritoncheck.record.conditions import conditions_of, describe_setup
from tritoncheck.record.reading import RecordedRun, lost_result, severity
from tritoncheck.record.schema import Check, Result, Shard, TargetRecord
from tritoncheck.support.grouping import grouped

NIGHT = timedelta(hours=12)  # runs that start within this of each other belong to one night


@dataclass(frozen=True)
class RunOutline:
    """Holds what places a run among others, and is small enough to keep for months of runs."""

    folder: Path
    started: datetime
    shard: Shard | None
    tested: tuple[str, ...]  # empty when no target could be prepared
    plan: int  # equal for shards that divided the same checks in the same way

    @classmethod
    def of(cls, recorded: RecordedRun) -> "RunOutline":
        run = recorded.run
        tested = sorted(target.digest or target.name for target in run.targets if target.digest or not target.problem)
        options: dict[str, object] = {"--backend": run.backends, "--fault": run.fault, "--model": run.model}
        options |= {"--model-repository": run.repository_digest or run.model_repository, **conditions_of(run)}
        tested += [f"{option} {value}" for option, value in options.items() if value and tested]
        plan = hash((run.harness_version, frozenset((check.id, check.shard) for check in run.checks if check.shard)))
        return cls(recorded.folder, run.started, run.shard, tuple(tested), plan)


def into_jobs(outlines: Iterable[RunOutline]) -> list[list[RunOutline]]:
    """Groups runs into jobs, oldest first. Each job is a whole run, or the shards of one."""
    jobs: list[list[RunOutline]] = []
    windows: list[list[RunOutline]] = []
    whole: set[Path] = set()
    for outline in sorted(outlines, key=lambda outline: outline.started):
        if not outline.shard:
            if (folder := outline.folder.resolve()) not in whole:
                whole.add(folder)
                jobs.append([outline])
        elif windows and outline.started - windows[-1][0].started < NIGHT:
            windows[-1].append(outline)
        else:
            windows.append([outline])
    for shards in windows:
        separate = _separate_jobs(shards)
        jobs += [shards] if any(map(shard_problems, separate)) else separate
    return sorted(jobs, key=lambda job: job[0].started)


def _separate_jobs(shards: list[RunOutline]) -> list[list[RunOutline]]:
    """Splits shards into jobs, since a job may have run twice, or once for each of two images."""
    jobs: list[list[RunOutline]] = []
    for outline in sorted(shards, key=lambda outline: outline.tested):
        if jobs and (shard := jobs[-1][0].shard) and len(jobs[-1]) < shard.count:
            jobs[-1].append(outline)
        else:
            jobs.append([outline])
    return jobs


def shard_problems(night: Sequence[RunOutline]) -> list[str]:
    by_shard = grouped(night, lambda outline: (outline.shard.index, outline.shard.count) if outline.shard else (1, 1))
    counts = sorted({count for _, count in by_shard})
    if len(counts) > 1:
        return [f"The shards disagree on how many there are: {' or '.join(map(str, counts))}."]
    count = counts[0]
    problems = [f"Shard {index}/{count} is missing." for index in range(1, count + 1) if (index, count) not in by_shard]
    problems += [
        f"Shard {index}/{count} is doubled: {' and '.join(str(outline.folder) for outline in outlines)}."
        for (index, _), outlines in by_shard.items()
        if len(outlines) > 1
    ]
    # A shard that could not prepare its target has said so in its own results.
    return problems + _mismatches([outline for outline in night if outline.tested])


def _mismatches(prepared: Sequence[RunOutline]) -> list[str]:
    if len(tested := Counter(outline.tested for outline in prepared)) > 1:
        [(usual, _)] = tested.most_common(1)
        return [
            f"The shard in {outline.folder} is from another image or set-up: it tested {', '.join(outline.tested)}, "
            f"not {', '.join(usual)}."
            for outline in prepared
            if outline.tested != usual
        ]
    if len({outline.plan for outline in prepared}) > 1:
        return [
            "The shards selected different checks, so some may have run nowhere. "
            "Give each the same -k, and the same version of tritoncheck."
        ]
    return []


def merge(runs: Iterable[RecordedRun], folder: Path) -> RecordedRun:
    """Takes the results of `runs` for a report in `folder`. Where two have the same check, the worse one stands."""
    merged: RecordedRun | None = None
    checks: dict[str, Check] = {}
    results: dict[str, Result] = {}
    unclaimed: dict[str, tuple[Check, Shard]] = {}
    targets: dict[tuple[str, str | None], TargetRecord] = {}
    hosts: dict[str, None] = {}
    for recorded in runs:
        run = recorded.run
        merged = merged or RecordedRun(folder, run.model_copy(), [])
        _add_facts(merged, recorded)
        hosts[run.host] = None
        for target in run.targets:
            if target.server_version or (target.name, target.digest) not in targets:
                targets[target.name, target.digest] = target
        for check in run.checks:
            checks.setdefault(check.id, check)
            if run.shard and check.shard and not check.planned and not any(t.problem for t in run.targets):
                unclaimed[check.id] = check, Shard(index=check.shard, count=run.shard.count)
        way_back = os.path.relpath(recorded.folder.resolve(), folder.resolve())
        for result in recorded.results:
            if result.id not in results or severity(result) <= severity(results[result.id]):
                result.evidence = [os.path.normpath(f"{way_back}/{path}") for path in result.evidence]
                results[result.id] = result
                checks[result.id] = recorded.checks[result.id]

    assert merged, "there is at least one run"
    for name in unclaimed.keys() - results.keys():
        check, shard = unclaimed[name]
        results[name] = lost_result(check, f"shard {shard.index}/{shard.count} is missing or did not run it")
        checks[name] = check.model_copy(update={"planned": True})
        merged.lost.append(name)
    merged.results = [results[name] for name in checks if name in results]
    merged.run.checks, merged.run.targets = list(checks.values()), list(targets.values())
    merged.run.host = ", ".join(hosts)
    return merged


def _add_facts(merged: RecordedRun, recorded: RecordedRun) -> None:
    total, run = merged.run, recorded.run
    merged.lost += recorded.lost
    merged.damage += recorded.damage
    merged.sources += recorded.sources
    total.started = min(total.started, run.started)
    total.finished = max(total.finished, run.finished) if total.finished and run.finished else None
    total.gpus = list({gpu.uuid: gpu for gpu in total.gpus + run.gpus}.values())
    total.problems = list(dict.fromkeys(total.problems + run.problems))
    total.notes = list(dict.fromkeys(total.notes + run.notes))
    total.setup = total.setup if describe_setup(total) else run.setup
    if run.features_used is not None:
        total.features_used = sorted({*(total.features_used or []), *run.features_used})
    total.backends = total.backends | run.backends
    total.shard = total.shard if total.shard == run.shard else None
    for name in ("fault", "model", "model_repository", "driver"):
        values = [*(getattr(total, name) or "").split(", "), *(getattr(run, name) or "").split(", ")]
        setattr(total, name, ", ".join(dict.fromkeys(filter(None, values))) or None)
