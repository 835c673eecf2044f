"""Gives a server its own copy of the user's models, so that what they write reaches nothing of the user's."""

import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.support.errors import BadInput, Infrastructure

LARGE_BYTES = 16 << 20  # copying a smaller file takes less time than avoiding it
SPARE_BYTES = 64 << 20
_FICLONE = 0x40049409
_NOWHERE = ".nowhere/nothing"
_LEFT_EMPTY = (".git", "lost+found")  # Triton minds only that they are there


@dataclass
class PrivateCopy:
    folder: Path  # which holds all of it
    repositories: list[Path] = field(default_factory=list)
    overlays: dict[Path, Path] = field(default_factory=dict)  # by each folder of the copy, the one that lies under it
    read_only: list[Path] = field(default_factory=list)  # folders on read-only file systems that the copy links into


def copy_repositories(sources: Sequence[Path], folder: Path, can_overlay: Callable[[Path], bool]) -> PrivateCopy:
    """Copies the repositories, and whatever their links lead to. Links stay links, since Triton tells them apart.

    Each path is repeated below `folder`, so every link keeps its relation to what it points to.
    """
    copier = _Copier(PrivateCopy(folder), can_overlay)
    for source in sources:
        copier.add_root(source, is_repository=True)
    while copier.linked:
        copier.add_root(copier.linked.pop())
    _copy_files(copier.files, folder)
    for copy, source in (*copier.files.items(), *reversed(copier.folders.items())):
        _take_mode_and_owner(copy, source)
    # The Python backend does not quote a path, so the server gets each repository by a name with no space.
    for number, source in enumerate(sources):
        copier.made.repositories.append(link := folder.with_name(f"{folder.name}{number}"))
        link.symlink_to(_mirrored(source, folder))
    return copier.made


@dataclass
class _Copier:
    made: PrivateCopy
    can_overlay: Callable[[Path], bool]
    files: dict[Path, Path] = field(default_factory=dict)  # by each copy, its source
    folders: dict[Path, Path] = field(default_factory=dict)
    linked: list[Path] = field(default_factory=list)  # what links lead to, and has yet to be copied
    roots: list[Path] = field(default_factory=list)

    def add_root(self, source: Path, *, is_repository: bool = False) -> None:
        if any(source.is_relative_to(root) for root in self.roots):
            return
        self.roots.append(source)
        for parent in (_mirrored(parent, self.made.folder) for parent in reversed(source.parents)):
            if not parent.exists():
                parent.mkdir()
                parent.chmod(0o755)  # whatever our umask is
        if _is_read_only(source) and not any(entry.is_symlink() for entry in source.rglob("*")):
            _mirrored(source, self.made.folder).symlink_to(source)  # nothing can change it, so it is served in place
            self.made.read_only.append(source if source.is_dir() else source.parent)
        else:
            self._add(source, may_overlay=not is_repository, overlaid=False)

    def _add(self, source: Path, *, may_overlay: bool, overlaid: bool) -> None:
        copy = _mirrored(source, self.made.folder)
        if copy in self.folders or copy in self.files or copy.is_symlink():  # another link has led here
            return
        if source.is_symlink():
            self._add_link(source, copy)
        elif source.is_dir():
            copy.mkdir(exist_ok=True)
            self.folders[copy] = source
            if may_overlay and not overlaid and any(map(_is_large, source.rglob("*"))) and self.can_overlay(source):
                self.made.overlays[copy], overlaid = source, True
            for entry in [] if source.name in _LEFT_EMPTY else sorted(source.iterdir()):
                if entry.name != "__pycache__" or not may_overlay:
                    self._add(entry, may_overlay=True, overlaid=overlaid)
        elif not source.is_file():
            copy.symlink_to(_NOWHERE)  # it is a socket or a device
        elif not (overlaid and _is_large(source)):
            self.files[copy] = source

    def _add_link(self, source: Path, copy: Path) -> None:
        if not source.exists():
            copy.symlink_to(_NOWHERE)
            return
        if source.parent.is_relative_to(real := source.resolve()):
            raise BadInput(f"{source} is a link to a folder that holds it.")
        copy.symlink_to(os.path.relpath(real, source.parent))
        self.linked.append(real)


def _mirrored(source: Path, folder: Path) -> Path:
    return folder / source.relative_to("/")


def _copy_files(files: dict[Path, Path], folder: Path) -> None:
    left = {copy: source for copy, source in files.items() if not (_is_large(source) and _reflink(source, copy))}
    needed, free = sum(source.stat().st_size for source in left.values()), shutil.disk_usage(folder).free
    if needed + SPARE_BYTES > free:
        raise Infrastructure(
            f"There is no room for the server's own copy of the models: it needs {needed / 2**30:.1f} GiB, and "
            f"{folder.parents[2]} has {free / 2**30:.1f} GiB free. Set TMPDIR to a short path on a larger disk, "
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


def _is_large(entry: Path) -> bool:
    return entry.is_file() and not entry.is_symlink() and entry.stat().st_size > LARGE_BYTES


def _is_read_only(path: Path) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
