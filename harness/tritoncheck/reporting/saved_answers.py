"""Reads what the history takes from a comparison: its candidate's runs, and the answer that it saved."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from tritoncheck.differences.difference import Difference
from tritoncheck.record.format_1 import is_comparison
from tritoncheck.record.own_files import SIGNOFF_JSON
from tritoncheck.record.reading import NightsAnswer, RecordedRun
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES
from tritoncheck.record.run_search import has_record

_WORST_FIRST = ("NO-GO", "No answer", "INCOMPLETE", "GO")


class _SignedRun(BaseModel):
    sha256: dict[str, str]


class _SavedGap(BaseModel):
    why: str


class _SavedFailure(BaseModel):
    check: str
    message: str


class SavedAnswer(BaseModel):
    """The part of `signoff.json` that the history shows. Format 1 has no `differences`."""

    answer: Literal["GO", "NO-GO", "INCOMPLETE", "No answer"]
    differences: list[Difference] = []
    failures: list[_SavedFailure] = []
    gaps: list[_SavedGap] = []
    records: list[_SignedRun] = []

    def without_details(self) -> "SavedAnswer":
        """Months of answers are held at once."""
        self.records = []
        for difference in self.differences:
            difference.evidence, difference.exhibits = [], []
        return self

    @property
    def reasons(self) -> list[str]:
        worse, unknown = ([each for each in self.differences if each.stands_as(s)] for s in ("worse", "unknown"))
        failed = [f"{failure.check}: {failure.message}" for failure in self.failures]
        return [*map(str, worse), *failed, *map(str, unknown), *(gap.why for gap in self.gaps)]


def without_the_rest_of_comparisons(folders: Sequence[Path]) -> list[Path]:
    """Leaves out production's runs, and a comparison's own reports, which look like a run that has lost its record."""
    compared = set(filter(None, map(_comparison_of, folders)))
    answered = compared | {folder.parent for folder in compared}

    def is_the_rest(folder: Path) -> bool:
        return not compared.isdisjoint(folder.parents) or (folder in answered and not has_record(folder))

    return [folder for folder in folders if _comparison_of(folder) or not is_the_rest(folder)]


def answer_to(recorded: RecordedRun) -> SavedAnswer | None:
    """Returns None for a run that was not compared. Shards are signed off together, in the folder that holds them."""
    if not (comparison := _comparison_of(recorded.folder)):
        return None
    for folder in (comparison.parent, comparison):
        with suppress(OSError, ValidationError):
            saved = SavedAnswer.model_validate_json((folder / SIGNOFF_JSON).read_bytes())
            if any(record.sha256 == recorded.sources[0].sha256 for record in saved.records):
                return saved.without_details()
    why = f"The comparison in {comparison} was stopped, or its {SIGNOFF_JSON} is lost or is not about these runs."
    return SavedAnswer(answer="No answer", gaps=[_SavedGap(why=why)])


def of_a_night(answers: Iterable[SavedAnswer | None]) -> NightsAnswer | None:
    """Takes the answer to each run of a night. As with a check, the worst stands."""
    answers = list(answers)
    if not (given := [each for each in answers if each]):
        return None
    worst = min((each.answer for each in given), key=_WORST_FIRST.index)
    reasons = dict.fromkeys(reason for each in given for reason in each.reasons)
    return NightsAnswer(worst, list(reasons), covers_every_run=len(given) == len(answers))


def _comparison_of(run: Path) -> Path | None:
    """Returns the comparison that the run stands for. One that was stopped early has only production's runs."""
    comparison = run.parent.parent
    if run.parent.name not in SIDES or not is_comparison(comparison):
        return None
    has_the_candidates = any(map(has_record, (comparison / CANDIDATE).glob("*/")))
    return comparison if run.parent.name == (CANDIDATE if has_the_candidates else PRODUCTION) else None
