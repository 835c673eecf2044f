"""Gives a server its own copy of the user's models, so that what they write reaches nothing of the user's."""

import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.folders import walk

LARGE_BYTES = 16 << 20  # copying a smaller file takes less time than avoiding it
SPARE_BYTES = 64 << 20
_FICLONE = 0x40049409


@dataclass
class PrivateCopy:
    overlays: dict[Path, Path] = field(default_factory=dict)  # by each folder of the copy, the one that lies under it
    read_only: list[Path] = field(default_factory=list)  # folders on read-only file systems that the copy links into


def copy_models(models: Sequence[Path], repository: Path, can_overlay: Callable[[Path], bool]) -> PrivateCopy:
    """Copies the models, following links. Large files come through an overlay or a reflink where possible."""
    made, folders, files = PrivateCopy(), {}, {}
    for model in models:
        real = model.resolve()
        entries = [model, *walk(model)]
        # An overlay would not protect what a link points to.
        own = {entry for entry in entries if _is_large(entry) and entry.resolve() == real / entry.relative_to(model)}
        if own and not _is_read_only(real) and can_overlay(real):
            made.overlays[repository / model.name] = real
            entries = [entry for entry in entries if entry not in own]
        for entry in entries:
            copy = repository / model.name / entry.relative_to(model)
            if entry.is_dir():
                _require_no_loop(entry, model)
                copy.mkdir()
                folders[copy] = entry
            elif not entry.is_file():
                copy.symlink_to(".nowhere/nothing")  # it dangles, or is a socket or a device
            elif _is_large(entry) and _is_read_only(entry):
                copy.symlink_to(entry.resolve())
                made.read_only.append(entry.resolve().parent)
            else:
                files[copy] = entry
    _copy_files(files, repository)
    for copy, source in (*files.items(), *reversed(folders.items())):
        _take_mode_and_owner(copy, source)
    return made


def _copy_files(files: dict[Path, Path], repository: Path) -> None:
    left = {copy: source for copy, source in files.items() if not (_is_large(source) and _reflink(source, copy))}
    needed, free = sum(source.stat().st_size for source in left.values()), shutil.disk_usage(repository).free
    if needed + SPARE_BYTES > free:
        raise Infrastructure(
            f"There is no room for the server's own copy of the models: it needs {needed / 2**30:.1f} GiB, and "
            f"{repository.parents[2]} has {free / 2**30:.1f} GiB free. Set TMPDIR to a short path on a larger disk, "
            "or mount the repository read-only, which needs no copy."
        )
    for copy, source in left.items():
        shutil.copyfile(source, copy)


def _reflink(source: Path, copy: Path) -> bool:
    with suppress(OSError), source.open("rb") as original, copy.open("wb") as clone:
        fcntl.ioctl(clone, _FICLONE, original.fileno())
        return True
    return False


def _take_mode_and_owner(copy: Path, source: Path) -> None:
    with suppress(OSError):  # only root may give files away
        os.chown(copy, source.stat().st_uid, source.stat().st_gid)
    shutil.copystat(source, copy)


def _require_no_loop(entry: Path, model: Path) -> None:
    if entry != model and entry.is_symlink() and entry.parent.resolve().is_relative_to(entry.resolve()):
        raise BadInput(f"{entry} is a link to a folder that holds it.")


def _is_large(entry: Path) -> bool:
    return entry.is_file() and entry.stat().st_size > LARGE_BYTES


def _is_read_only(path: Path) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
