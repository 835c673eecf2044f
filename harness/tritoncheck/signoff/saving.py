"""Saves a sign-off: the page, `signoff.json`, `signoff.md`, and for a comparison JUnit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tritoncheck.record import folder_locks, own_files
from tritoncheck.record.comparisons import ANSWER_FILES, JUNIT, PAGE
from tritoncheck.record.format_1 import is_comparison
from tritoncheck.record.schema import PRIVATE, RUN_FILE
from tritoncheck.signoff import render
from tritoncheck.signoff.answer import SignOff
from tritoncheck.signoff.junit import signoff_junit
from tritoncheck.signoff.page import signoff_html
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import write_whole
from tritoncheck.support.nested import with_each_text


@contextmanager
def answering_in(folder: Path, *, is_a_comparison: bool) -> Iterator[None]:
    """Holds the folder and removes its earlier answer, since an old GO must not outlive a sign-off that fails."""
    names = ANSWER_FILES if is_a_comparison else own_files.SIGNOFF
    with folder_locks.holding(folder, alone=is_a_comparison) if folder.is_dir() else nullcontext():
        if is_a_comparison and own_files.is_ours(folder / RUN_FILE):
            raise BadInput(f"{folder} is a run's folder, and its own reports would be lost. Choose another.")
        if not is_a_comparison and is_comparison(folder):
            raise BadInput(
                f"{folder} is a comparison, whose answer would be lost. Give it with no --baseline or --triton."
            )
        own_files.require_replaceable(folder, names)
        own_files.require_private_folder_to_be_ours(folder)
        for earlier in filter(Path.is_file, (place / name for name in names for place in (folder, folder / PRIVATE))):
            earlier.unlink()
        yield


def save(answer: SignOff, folder: Path, *, is_a_comparison: bool) -> tuple[SignOff, list[Path]]:
    """Saves the answer, and returns its public form with the files. What may quote a sample gets a private page."""
    folder.mkdir(parents=True, exist_ok=True)
    page, public, private_pages = PAGE if is_a_comparison else own_files.SIGNOFF_PAGE, answer, []
    if privacy.is_withholding():
        public = _rewritten(answer, privacy.public)
        for difference in public.differences:
            difference.exhibits = []
        own = privacy.private_folder(folder / PRIVATE)
        whole = signoff_html(_rewritten(answer, privacy.revealed), own, "private", page)
        private_pages.append(write_whole(own / page, whole, mode=0o600))
    texts = {
        page: signoff_html(public, folder, "public" if private_pages else "only", page),
        **({JUNIT: signoff_junit(public)} if is_a_comparison else {}),
        own_files.SIGNOFF_JSON: public.model_dump_json(indent=1),
        "signoff.md": render.as_markdown(public),
    }
    return public, [*(write_whole(folder / name, text) for name, text in texts.items()), *private_pages]


def _rewritten(answer: SignOff, change: Callable[[str], str]) -> SignOff:
    return SignOff.model_validate(with_each_text(answer.model_dump(), change))
