"""Takes pytest straight down to the user's cases.

On the way it would list every folder above them. Such a folder may be huge, or closed to listing, as /home often is.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest


class FolderOnTheWay(pytest.Directory):
    def collect(self) -> Iterator[pytest.Collector]:
        below = [path.relative_to(self.path) for path in _named_paths(self.config) if self.path in path.parents]
        for entry in sorted({self.path / path.parts[0] for path in below}):
            if entry.is_dir():
                yield self.ihook.pytest_collect_directory(path=entry, parent=self)
            else:
                yield from self.ihook.pytest_collect_file(file_path=entry, parent=self)


def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_wanted_whole = any(map(parent.session.isinitpath, (path, *path.parents)))
    if is_wanted_whole or (path / "__init__.py").is_file() or not parent.session.isinitpath(path, with_parents=True):
        return None
    return FolderOnTheWay.from_parent(parent, path=path)


def _named_paths(config: pytest.Config) -> list[Path]:
    """As pytest reads its arguments: without following links."""
    names = (argument.partition("::")[0] for argument in config.args)
    return [Path(os.path.normpath(config.invocation_params.dir / name)) for name in names]
