"""A comparison's folder: `comparison.json`, `rounds.jsonl` and each side's runs. The rules of `schema.py` apply."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tritoncheck.record import own_files
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, Round, SideName
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.record.schema import EARLIER, FORMAT, PRIVATE, RUN_FILE
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import write_whole

COMPARISON_FILE, ROUNDS_FILE, ROUNDS_FOLDER = "comparison.json", "rounds.jsonl", "rounds"
PAGE, JUNIT = "index.html", "junit.xml"
ANSWER_FILES = (*own_files.SIGNOFF, PAGE, JUNIT)


class Terms(BaseModel):
    """What the command asked for, which every later sign-off keeps to."""

    repositories: list[str] | None = None  # the candidate's, if they are all that is compared
    frontends: list[str] | None = None  # None leaves them to the policy
    model: str | None = None  # of --model
    samples: str | None = None  # of --samples
    names: dict[str, str] = {}  # the candidate's, by production's
    in_the_file: dict[str, str] | None = None  # what `tritoncheck.toml` said each side was, by key


class ComparisonRecord(BaseModel):
    format: int = FORMAT
    harness_version: str
    command: str  # which compares them again
    terms: Terms
    runs: dict[SideName, dict[str, str]] = {}  # the id of each side's runs, by the name of their folders
    rounds_sha256: str | None = None  # None until the comparison has ended


@dataclass
class Evidence:
    """All that a sign-off goes by. `terms` is None for runs that were not made as one comparison."""

    candidate: list[RecordedRun]
    production: list[RecordedRun]
    rounds: list[Round] = field(default_factory=list)
    terms: Terms | None = None
    command: str | None = None


def write_record(folder: Path, record: ComparisonRecord) -> None:
    write_whole(folder / COMPARISON_FILE, record.model_dump_json(indent=1))


def write_rounds(folder: Path, rounds: Sequence[Round]) -> str:
    """Returns the file's SHA-256."""
    lines = "".join(each.model_dump_json(exclude_defaults=True) + "\n" for each in rounds)
    return hashlib.sha256(write_whole(folder / ROUNDS_FILE, lines).read_bytes()).hexdigest()


def read_comparison(folder: Path) -> Evidence:
    path = folder / COMPARISON_FILE
    try:
        record = ComparisonRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise BadInput(f"{path} is damaged, or from a newer tritoncheck: {error.errors()[0]['msg']}.") from None
    if record.format > FORMAT:
        raise BadInput(
            f"{path} has format {record.format}, newer than format {FORMAT}. Upgrade tritoncheck to read it."
        )
    if not record.rounds_sha256:
        raise BadInput(f"The comparison in {folder} did not end, so it has no answer. Repeat it: {record.command}")
    lines = (folder / ROUNDS_FILE).read_bytes()
    if hashlib.sha256(lines).hexdigest() != record.rounds_sha256:
        raise BadInput(f"{folder / ROUNDS_FILE} has changed since its comparison.")
    production, candidate = (
        [_run_in(folder / side / name, run_id) for name, run_id in record.runs[side].items()]
        for side in (PRODUCTION, CANDIDATE)
    )
    rounds = list(map(Round.model_validate_json, lines.splitlines()))
    return Evidence(candidate, production, rounds, record.terms, record.command)


def _run_in(folder: Path, run_id: str) -> RecordedRun:
    if (recorded := read_run(folder)).run.id != run_id:
        raise BadInput(f"{folder} holds another run than the one that was compared. Compare again.")
    return recorded


def set_earlier_comparison_aside(folder: Path) -> None:
    """Moves an earlier comparison to `earlier/`. A folder with someone else's files is refused before any is moved."""
    if own_files.is_ours(folder / RUN_FILE):
        raise BadInput(f"{folder} is a run's folder, and its own reports would be lost. Choose another.")
    # These two have no mark of their own, and are written only after the record.
    unmarked = () if own_files.is_ours(folder / COMPARISON_FILE) else (ROUNDS_FILE, ROUNDS_FOLDER)
    own_files.require_replaceable(folder, [*ANSWER_FILES, COMPARISON_FILE, *unmarked])
    own_files.require_private_folder_to_be_ours(folder)
    for side in SIDES:
        own_files.require_only_runs(folder / side)
    earlier = folder / EARLIER / f"before-{new_run_id()}"
    for name in (*ANSWER_FILES, ROUNDS_FILE, ROUNDS_FOLDER, PRIVATE, *SIDES, COMPARISON_FILE):
        if os.path.lexists(folder / name):
            earlier.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(earlier / name)
