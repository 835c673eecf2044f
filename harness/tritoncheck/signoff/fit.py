"""Checks whether the runs of a sign-off are whole, and fit together and with today's settings."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

from tritoncheck.record.conditions import Wanted, conditions_of, mounted_over_programs, narrowed_by
from tritoncheck.record.labels import check_name
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.rounds import CANDIDATE
from tritoncheck.record.schema import EARLIER, Run, TargetRecord, Verdict
from tritoncheck.signoff.answer import Gap
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted

_AGAIN = "Repeat that run, and sign off with the new folder in its place."


def record_gaps(recorded: RecordedRun, *, is_a_side: bool) -> Iterator[Gap]:
    """Yields the gaps in one run's own record, which no other run can fill."""
    yield from (Gap(why=problem, remedy=_AGAIN) for problem in recorded.damage)
    yield from (Gap(why=f"{recorded.folder}: {problem}", remedy=_AGAIN) for problem in recorded.run.problems)
    if recorded.lost:
        why = f"{recorded.folder} has lost the result of {counted(len(recorded.lost), 'planned check')}."
        yield Gap(why=why, checks=recorded.lost, remedy=_AGAIN)
    elif not recorded.run.finished and not recorded.run.problems:
        yield Gap(why=f"{recorded.folder} did not finish: it was killed, or is still going.", remedy=_AGAIN)
    if change := laid_over(recorded.run, is_a_side=is_a_side):
        why = f"{recorded.folder} had {change}, so it does not count."
        yield Gap(why=why, remedy="Leave that run out, or build those files into the image.")


def laid_over(run: Run, *, is_a_side: bool) -> str | None:
    """Says what made the run's target another than the one that it names."""
    if run.backends and not is_a_side:
        return f"a backend laid over the target ({', '.join(run.backends)})"
    mounts = mounted_over_programs(run)
    return f"{', '.join(mounts)} mounted over the target's own files" if mounts else None


def missing_shards(runs: Sequence[RecordedRun]) -> Iterator[Gap]:
    """Yields a gap for each missing shard, which may be the red one even if the others pass every check."""
    shards = [recorded for recorded in runs if recorded.run.shard and not any(t.problem for t in recorded.run.targets)]
    for first, *others in grouped(shards, _division).values():
        assert first.run.shard
        count, present = first.run.shard.count, {r.run.shard.index for r in (first, *others) if r.run.shard}
        for index in sorted(set(range(1, count + 1)) - present):
            remedy = "Give its folder too, or run it with the same options as the others."
            yield Gap(why=f"Shard {index}/{count} of the job that wrote {first.folder} is missing.", remedy=remedy)


def differing_conditions(
    tested: Sequence[tuple[RecordedRun, TargetRecord]], today: Wanted | None, *, is_a_side: bool
) -> Iterator[Gap]:
    """Yields a gap where runs differ in settings from each other or from `today`, since a pass does not carry over."""
    vouching = [pair for pair in tested if any(result.verdict.observed for result in pair[0].results)]
    for alike in grouped(vouching, lambda pair: pair[0].run.repository_digest or pair[0].run.model_repository).values():
        first = alike[0]
        for other in alike[1:]:
            if names := _differing(_conditions(*first), _conditions(*other)):
                why = f"{first[0].folder} and {other[0].folder} do not combine: they differ in {names}."
                yield Gap(why=why, remedy="Run both with the same settings, or leave one out.")
    for path, alike in grouped(vouching, lambda pair: pair[0].run.model_repository).items():
        if len({recorded.run.repository_digest for recorded, _ in alike} - {None}) > 1:
            yield Gap(why=f"These runs tested different contents of {path}.", remedy="Leave the older ones out.")
    if today:
        yield from (gap for recorded, _ in vouching for gap in _unlike_the_file(recorded, today, is_a_side))


def _unlike_the_file(recorded: RecordedRun, today: Wanted, is_a_side: bool) -> Iterator[Gap]:
    if is_a_side and today.setup and recorded.run.setup:
        today = replace(today, setup=today.setup.model_copy(update={"tolerances": recorded.run.setup.tolerances}))
    if names := _changed_since(recorded, today):
        why = f"{recorded.folder} ran with other settings than tritoncheck.toml has now: {names}."
        yield Gap(why=why, remedy=_AGAIN)
    # A file that holds only a policy takes runs with any settings, but they have to have tested everything.
    elif not today.setup and (narrowings := narrowed_by(recorded.run)):
        why = f"{recorded.folder} tested less than tritoncheck.toml asks for: {'; '.join(narrowings)}."
        yield Gap(why=why, remedy="Repeat that run, or put those settings in the file if production has them.")


def _changed_since(recorded: RecordedRun, today: Wanted) -> str:
    """Names the settings in which today's file differs from a run."""
    run, names = recorded.run, []
    if run.setup and today.setup:
        # An older run may not have recorded these, and the template may be on another machine.
        optional = ("template_hash", "models")
        unknown = [name for name in optional if None in (getattr(run.setup, name), getattr(today.setup, name))]
        wanted = today.setup.model_copy(update={name: getattr(run.setup, name) for name in unknown})
        names.append(_differing(conditions_of(run, wanted), conditions_of(run)))
    ran_an_engine = not run.model_repository and any(
        result.engine and result.verdict.observed and not result.simulated for result in recorded.results
    )
    if today.model and ran_an_engine and _portable(today.model) != _portable(run.model or ""):
        names.append("model")
    return ", ".join(filter(None, names))


def _portable(model: str) -> str:
    """A model's folder has another path in each checkout, and an id is the same everywhere."""
    return PurePath(model).name if PurePath(model).is_absolute() else model


def _division(recorded: RecordedRun) -> object:
    run = recorded.run
    shares = frozenset((check.id, check.shard) for check in run.checks if check.shard)
    return run.shard and run.shard.count, run.repository_digest, run.fault, shares


def _conditions(recorded: RecordedRun, target: TargetRecord) -> dict[str, str]:
    run = recorded.run
    model = {"--model": run.model} if run.model and not run.model_repository else {}
    # An install's digest does not cover its Python packages.
    engines = target.engines.items() if target.kind == "install" else ()
    return conditions_of(run) | model | {f"the version of {name}": version for name, version in engines}


def _differing(one: dict[str, str], other: dict[str, str]) -> str:
    shared_only = ("the version of ",)  # a run lists only the engines that it could use
    names = [name for name in one | other if not name.startswith(shared_only) or (name in one and name in other)]
    return ", ".join(name for name in names if one.get(name) != other.get(name))


def earlier_failures(runs: Sequence[RecordedRun], target: TargetRecord) -> Iterator[str]:
    """Names the failures of this same target that a later run in the same folder has set aside."""
    for folder in (earlier for recorded in runs for earlier in _set_aside_for(recorded.folder)[-10:]):
        with suppress(BadInput):
            before = read_run(folder)
            names = [other.name for other in before.run.targets if target.digest and other.digest == target.digest]
            failed = [r for r in before.results if r.verdict is Verdict.FAILED and r.target in names]
            if failed:
                checks = ", ".join(grouped(failed, check_name))
                yield f"{folder} is an earlier run of this target. It does not count, but in it these failed: {checks}."


def _set_aside_for(run: Path) -> list[Path]:
    """Returns the runs that were in this folder before, which a comparison moves together with its other runs."""
    of_comparisons = run.parent.parent.glob(f"{EARLIER}/*/{CANDIDATE}/*/") if run.parent.name == CANDIDATE else []
    return [*sorted(run.glob(f"{EARLIER}/*")), *sorted(of_comparisons)]
