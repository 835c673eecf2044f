"""Reads a run's folder, however the run ended."""

import hashlib
import json
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from pydantic import ValidationError

from tritoncheck.record.run_search import has_record, is_archive
from tritoncheck.record.schema import FORMAT, RESULTS_FILE, RUN_FILE, Check, Result, Run, Verdict
from tritoncheck.support.errors import BadInput

STAND_IN_ENGINE = "reference"
WORST_FIRST = (Verdict.FAILED, Verdict.ERROR, Verdict.KNOWN, Verdict.PASSED, Verdict.NOT_RUN, Verdict.NOT_APPLICABLE)
_IDENTITY = ("case", "check", "target", "engine", "model", "model_version", "frontend")
_identity_of = attrgetter(*_IDENTITY)
_RANK = {verdict: rank for rank, verdict in enumerate(WORST_FIRST)}


@dataclass(frozen=True)
class Source:
    """A folder that was read, with the SHA-256 of the bytes that each of its two files held then."""

    folder: Path
    run: str
    sha256: dict[str, str]


@dataclass(frozen=True)
class NightsAnswer:
    """What the comparisons among a night's runs have answered."""

    answer: str
    reasons: list[str]
    covers_every_run: bool


@dataclass
class RecordedRun:
    folder: Path
    run: Run
    results: list[Result]  # one for each planned check, in the order of the plan
    lost: list[str] = field(default_factory=list)  # the checks whose `error` was filled in here
    damage: list[str] = field(default_factory=list)  # lines of the record that could not be taken as they are
    merge_problems: list[str] = field(default_factory=list)  # missing or mismatched shards, unreadable folders
    sources: list[Source] = field(default_factory=list)  # more than one after a merge
    compared: NightsAnswer | None = None  # only after a merge

    @property
    def problems(self) -> list[str]:
        return self.run.problems + self.merge_problems + self.damage

    @property
    def target_names(self) -> list[str]:
        """The targets' names, each only once: after a merge, one tag may stand for two digests."""
        return list(dict.fromkeys(target.name for target in self.run.targets))

    @cached_property
    def checks(self) -> dict[str, Check]:
        return {check.id: check for check in self.run.checks}


def severity(result: Result) -> tuple[int, bool, bool]:
    """Returns a sort key that puts the worst first, and a real result before a simulated one.

    The case's own symptom comes after any other failure, or a known bug could hide that.
    """
    return _RANK[result.verdict], result.simulated, result.symptom


def lost_result(check: Check, why: str) -> Result:
    return Result(
        **check.model_dump(include={"id", "repetition", *_IDENTITY}),
        verdict=Verdict.ERROR,
        simulated=check.engine == STAND_IN_ENGINE,
        symptom=False,
        message=f"This check was planned but has no result: {why}.",
        seconds=0,
    )


def read_run(folder: Path) -> RecordedRun:
    run, run_hash = read_plan(folder)
    planned = {check.id: check for check in run.checks if check.planned}
    found: dict[str, Result] = {}
    bad_lines: dict[str, list[int]] = {}
    results_file = folder / RESULTS_FILE
    content = results_file.read_bytes() if results_file.exists() else b""
    for number, line in enumerate(content.removeprefix(BOM_UTF8).splitlines(), start=1):
        if line.strip() and (problem := _add_result(line, run, planned, found)):
            bad_lines.setdefault(problem, []).append(number)

    why = "its line is missing or damaged" if run.finished else "the run was killed, or is still going"
    return RecordedRun(
        folder,
        run,
        results=[found.get(name) or lost_result(check, why) for name, check in planned.items()],
        lost=[name for name in planned if name not in found],
        damage=[
            f"{results_file}: line {first} {problem}" + (f" (and {len(more)} more like it)." if more else ".")
            for problem, (first, *more) in bad_lines.items()
        ],
        sources=[Source(folder, run.id, {RUN_FILE: run_hash, RESULTS_FILE: hashlib.sha256(content).hexdigest()})],
    )


def _add_result(line: bytes, run: Run, planned: dict[str, Check], found: dict[str, Result]) -> str | None:
    """Adds the line's result to `found`, and returns what is wrong with the line, if anything."""
    try:
        result = Result.model_validate_json(line)
    except ValidationError:
        return "is torn or damaged, and was skipped"
    check = planned.get(result.id)
    if not check or _identity_of(check) != _identity_of(result) or result.run not in (None, run.id):
        return "is not a result that this run planned, and was skipped"
    if earlier := found.get(result.id):
        found[result.id] = min(earlier, result, key=severity)
        return "is a second result for its check; the worse one stands"
    found[result.id] = result
    return None


def read_plan(folder: Path) -> tuple[Run, str]:
    """Returns the run that `run.json` describes, and the file's SHA-256."""
    path = folder / RUN_FILE
    if not folder.exists():
        raise BadInput(f"{folder} does not exist. Give a run's folder, such as reports/latest.")
    if is_archive(folder):
        raise BadInput(f"{folder} is an archive, which may hold a run. Unpack it, or move it away.")
    if not path.is_file():
        merged = (folder / "junit.xml").exists() and not has_record(folder)
        hint = " For a merged report, give the runs that it was made from." if merged else ""
        raise BadInput(f"{folder} is not a run's folder: it has no {RUN_FILE}.{hint}")
    content = path.read_bytes()
    try:
        stored = json.loads(content)
        version = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(version, int) or version < 1:
            raise BadInput(f"{path} is damaged: it states no format version.")
        if version > FORMAT:
            raise BadInput(f"{path} has format {version}, newer than format {FORMAT}. Upgrade tritoncheck to read it.")
        run = Run.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: it is not JSON ({error}).") from None
    if contradiction := _contradiction(run):
        raise BadInput(f"{path} is damaged: {contradiction}.")
    return run, hashlib.sha256(content).hexdigest()


def _contradiction(run: Run) -> str | None:
    if len({check.id for check in run.checks}) < len(run.checks):
        return "it lists a check twice"
    if not (run.targets or run.problems) or {check.target for check in run.checks} - {
        target.name for target in run.targets
    }:
        return "it does not describe every target of its checks"
    if any(moment and not moment.tzinfo for moment in (run.started, run.finished)):
        return "its times have no time zone"
    if run.shard and not 1 <= run.shard.index <= run.shard.count:
        return f"there is no shard {run.shard.index}/{run.shard.count}"
    return None
