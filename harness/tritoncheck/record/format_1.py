"""Brings runs and comparisons of format 1 into today's form, as they are read. Their files are never changed.

A comparison then had no record of its own, and speed was a check of the candidate's that kept only a summary.
"""

from pathlib import Path

from tritoncheck.record.case_traits import OPENAI
from tritoncheck.record.comparisons import COMPARISON_FILE, Evidence, Terms
from tritoncheck.record.labels import label_of
from tritoncheck.record.reading import read_plan, read_run
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, Round
from tritoncheck.record.run_search import has_record, run_folders
from tritoncheck.record.schema import Verdict


def is_comparison(folder: Path) -> bool:
    """Tells whether the folder holds a comparison of any format."""
    if (folder / COMPARISON_FILE).exists():
        return True
    runs = [run for side in SIDES for run in folder.glob(f"{side}/*/") if has_record(run)]
    return len({run.parent for run in runs}) == len(SIDES) and all(read_plan(run)[0].format == 1 for run in runs)


def read_comparison(folder: Path) -> Evidence:
    candidate, production = (list(map(read_run, run_folders([folder / side]))) for side in (CANDIDATE, PRODUCTION))
    jobs = [recorded.folder.name for recorded in candidate]
    has_frontend = any(job.endswith(f"-{OPENAI}") for job in jobs)
    terms = Terms(frontends=[OPENAI] if has_frontend else [], model=candidate[0].run.model)
    if jobs[0].partition("-")[0] == "models":  # the policy's own repositories were numbered
        terms.repositories = list(candidate[0].run.digests_by_repository)
    return Evidence(candidate, production, terms=terms)


def turn_timed_checks_into_rounds(evidence: Evidence) -> None:
    """Lets today's limit judge each model that was timed beside production, in place of its check's verdict."""
    digests = {target.digest for recorded in evidence.production for target in recorded.run.targets}
    for recorded in evidence.candidate:
        for result in list(recorded.results):
            summary = result.measurements.model and result.measurements.model.pairing
            is_only_about_speed = result.symptom or result.verdict in (Verdict.PASSED, Verdict.NOT_RUN)
            if summary and summary.beside in digests and is_only_about_speed:
                check = recorded.checks[result.id]
                label = label_of(check.model or "", check.model_version or "", check.frontend)
                evidence.rounds.append(
                    Round(repository=check.repository or "", model=label, side=CANDIDATE, summary=summary)
                )
                recorded.results.remove(result)
                recorded.run.checks.remove(check)
