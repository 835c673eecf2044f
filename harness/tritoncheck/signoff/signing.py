"""Signs off a target from the folders of its runs, and saves the answer."""

from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path

from tritoncheck.record import folder_locks, own_files
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.run_search import run_folders
from tritoncheck.record.schema import PRIVATE, RUNNING_SERVER, Check
from tritoncheck.settings.file import Settings, find_settings_file, project_folder
from tritoncheck.settings.recorded import wanted_by
from tritoncheck.signoff import render
from tritoncheck.signoff.answer import SignOff
from tritoncheck.signoff.decision import decide
from tritoncheck.signoff.fit import earlier_failures
from tritoncheck.signoff.page import signoff_html
from tritoncheck.signoff.repositories import RequiredRepositories
from tritoncheck.signoff.target_results import gather
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import write_whole
from tritoncheck.support.nested import with_each_text


def withdraw(folder: Path, names: Sequence[str]) -> None:
    """Removes an earlier answer, since an old GO must not outlive a sign-off that fails."""
    folder_locks.require_no_owner(folder)
    own_files.require_replaceable(folder, names)
    own_files.require_private_folder_to_be_ours(folder)
    for earlier in filter(Path.is_file, (place / name for name in names for place in (folder, folder / PRIVATE))):
        earlier.unlink()


def sign_off(
    runs: Sequence[Path],
    baseline: Sequence[Path],
    settings: Settings,
    expected: Sequence[Check],
    *,
    target: str | None = None,
    allow_inherited: bool = False,
) -> SignOff:
    candidate_runs, baseline_runs = ([read_run(run) for run in run_folders(given)] for given in (runs, baseline))
    repositories = RequiredRepositories.of(settings.signoff, project_folder(Path.cwd()))
    if _are_running_servers(candidate_runs, baseline_runs):
        settings, repositories, expected = (
            settings.for_running_servers(),
            RequiredRepositories({RUNNING_SERVER: None}),
            [],
        )
        frontends = list({check.frontend for each in candidate_runs for check in each.run.checks} - {None})
        policy = settings.signoff.model_copy(update={"repositories": [RUNNING_SERVER], "frontends": frontends})
        settings = settings.model_copy(update={"signoff": policy})
    candidate = gather(candidate_runs, target, repositories, wanted_by(settings), expected=expected)
    before = gather(baseline_runs, None, repositories, in_baseline=True) if baseline else None
    if before and (shared := {run.id for run in before.runs} & {run.id for run in candidate.runs}):
        raise BadInput(f"The run {min(shared)} is also the baseline, so it would be compared with itself.")
    policy_file, now = find_settings_file(Path.cwd()), datetime.now(timezone.utc)
    answer = decide(
        candidate, before, settings.signoff, settings.waivers, policy_file, now, allow_inherited=allow_inherited
    )
    answer.notes += earlier_failures(candidate_runs, candidate.target)
    return answer


def _are_running_servers(candidate: Sequence[RecordedRun], baseline: Sequence[RecordedRun]) -> bool:
    attached = [recorded.run.model_repository == RUNNING_SERVER for recorded in (*candidate, *baseline)]
    if any(attached) and not (baseline and all(attached)):
        raise BadInput("A run of a running server signs off no image. It can only be compared with another such run.")
    return any(attached)


def save(answer: SignOff, folder: Path, page: str = own_files.SIGNOFF_PAGE) -> tuple[SignOff, list[Path]]:
    """Saves the answer, and returns its public form with the files. What may quote a sample gets a private page."""
    folder.mkdir(parents=True, exist_ok=True)
    public, private_pages = _rewritten(answer, privacy.public), []
    for row in public.models if privacy.is_withholding() else []:
        row.excerpt = None
    if public != answer:
        whole = signoff_html(_rewritten(answer, privacy.revealed))
        private_pages.append(write_whole(privacy.private_folder(folder / PRIVATE) / page, whole, mode=0o600))
    texts = {
        page: signoff_html(public),
        "signoff.json": public.model_dump_json(indent=1),
        "signoff.md": render.as_markdown(public),
    }
    return public, [*(write_whole(folder / name, text) for name, text in texts.items()), *private_pages]


def _rewritten(answer: SignOff, change: Callable[[str], str]) -> SignOff:
    return SignOff.model_validate(with_each_text(answer.model_dump(), change))
