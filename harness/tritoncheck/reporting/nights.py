"""Reads any number of runs: the newest night in full, and of the rest only their history."""

from collections.abc import Sequence
from pathlib import Path

from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.reporting.history import History, by_night, history, marks, marks_of_differences
from tritoncheck.reporting.merge import RunOutline, into_jobs, merge, shard_problems
from tritoncheck.reporting.saved_answers import answer_to, of_a_night, without_the_rest_of_comparisons
from tritoncheck.support.errors import BadInput


def read_nights(folders: Sequence[Path], report_folder: Path) -> tuple[RecordedRun, History | None]:
    """Returns the newest night, merged for a report in `report_folder`, and the history if there are several."""
    outlines, marks_in, answers, unreadable = [], {}, {}, []
    for folder in without_the_rest_of_comparisons(folders):
        try:
            recorded = read_run(folder)
        except BadInput as problem:  # one shard that never started must not cost the others their report
            unreadable.append(str(problem))
        else:
            outlines.append(RunOutline.of(recorded))
            # A run's own reports are about its checks alone.
            answers[folder] = saved = None if folder == report_folder else answer_to(recorded)
            marks_in[folder] = marks(recorded) + (marks_of_differences(saved) if saved else [])
    if not outlines:
        raise BadInput("\n".join(unreadable))

    jobs = into_jobs(outlines)
    *earlier, newest = by_night(jobs)
    # Reading these again keeps memory flat, however many runs there are. The last one is still at hand.
    merged = merge(
        (recorded if outline is outlines[-1] else read_run(outline.folder) for job in newest for outline in job),
        report_folder,
    )
    merged.merge_problems = unreadable + [problem for job in newest for problem in shard_problems(job)]
    merged.compared = of_a_night(answers[outline.folder] for job in newest for outline in job)
    return merged, history(jobs, marks_in, answers) if earlier else None
