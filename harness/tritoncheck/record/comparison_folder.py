"""Lays out a comparison's folder, and clears it for a new comparison without losing anything."""

import os
from pathlib import Path

from tritoncheck.record import own_files
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.record.schema import EARLIER, PRIVATE, RUN_FILE
from tritoncheck.support.errors import BadInput

SIDES = PRODUCTION, CANDIDATE = "production", "candidate"
_ANSWER = (*own_files.SIGNOFF, "index.html", "junit.xml")


def set_earlier_comparison_aside(folder: Path) -> None:
    """Moves an earlier comparison to `earlier/`. A folder with someone else's files is refused before any is moved."""
    if own_files.is_ours(folder / RUN_FILE):
        raise BadInput(f"{folder} is a run's folder, and its own reports would be lost. Choose another.")
    own_files.require_replaceable(folder, _ANSWER)
    own_files.require_private_folder_to_be_ours(folder)
    for side in SIDES:
        own_files.require_only_runs(folder / side)
    earlier = folder / EARLIER / f"before-{new_run_id()}"
    for name in (*_ANSWER, PRIVATE, *SIDES):
        if os.path.lexists(folder / name):
            earlier.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(earlier / name)
