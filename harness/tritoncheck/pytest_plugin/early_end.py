"""Records a run that could not even begin, so that no older run is taken for it."""

from collections.abc import Sequence
from contextlib import suppress

from tritoncheck.record.run_folder import RunFolder
from tritoncheck.support.errors import BadInput


def record_early_end(folder: RunFolder, command: Sequence[str], problem: str) -> None:
    """Leaves a red record and red reports for a run that could not even begin."""
    from tritoncheck.reporting import write_reports

    with suppress(BadInput, OSError):  # the caller is about to show the first problem, which is the one that matters
        folder.claim(command)
        folder.finish([f"The run did not start: {problem}"])
        write_reports(folder.path)
