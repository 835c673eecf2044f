"""Says where the engineer goes on from a model's section: each side's logs, and how to send a sample again."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tritoncheck.differences import attempts
from tritoncheck.differences.pairing import ModelVersion
from tritoncheck.record.comparisons import PAGE, ROUNDS_FOLDER
from tritoncheck.record.rounds import SideName
from tritoncheck.record.schema import PRIVATE
from tritoncheck.settings.options import OF_A_SIDE, values_given
from tritoncheck.signoff.answer import Trail
from tritoncheck.support.grouping import grouped

_LOG = "server.log"


class Link(NamedTuple):
    text: str
    path: str  # from the page's folder


def trail_of(side: SideName, model: ModelVersion) -> Trail:
    words = shlex.split(model.checks[0].rerun)
    options = [
        word for name in OF_A_SIDE for value in values_given(f"--{name}", words) for word in (f"--{name}", value)
    ]
    used = [(str(Path(seen.folder, each)), seen.check.case) for seen in model.results for each in seen.result.evidence]
    by_server = grouped(used, lambda pair: pair[0])
    servers = {folder: list(dict.fromkeys(case for _, case in pairs)) for folder, pairs in by_server.items()}
    label = f"{model.name}:{model.version}" if model.version else model.name
    reruns = {check.case: check.rerun for check in model.checks if check.case in attempts.CASES.values()}
    return Trail(side=side, model=label, options=options, reruns=reruns, servers=servers)


def from_here(origin: str) -> str:
    """Drops the project's folder from a sample's name, so that its command works in another checkout too."""
    return origin.removeprefix(f"{Path.cwd()}/")


def command_to_send(trail: Trail, origin: str, way_in: str | None = None) -> str:
    way = ["--way-in", way_in] if way_in else []
    return shlex.join(["tritoncheck", "send", trail.model, from_here(origin), *trail.options, *way])


class Links:
    """Links are relative, so they hold when the whole folder is moved. A public page has none into private/."""

    def __init__(self, page_folder: Path, *, is_private: bool) -> None:
        self._folder, self._is_private = page_folder, is_private

    def to_logs(self, trail: Trail) -> list[Link]:
        links: list[Link] = []
        for server, cases in trail.servers.items():
            links += self._log(Path(server), f"of {', '.join(cases)}" if len(trail.servers) > 1 else _LOG)
        return links

    def to_a_run(self, side: SideName, folder: str) -> list[Link]:
        """Each server that was timed has its log beside the runs of the two sides."""
        run = Path(folder)
        timed = sorted((run.parent.parent / ROUNDS_FOLDER).glob(f"{side}-*")) if run.parent.name == side else []
        logs = (link for server in timed for link in self._log(server, "the log of a server that was timed"))
        return [*self._to(run / PAGE, f"its checks in {run.name}"), *logs]

    def _log(self, server: Path, text: str) -> Iterator[Link]:
        whole = server.parent.parent / PRIVATE / server.name / _LOG
        return self._to(whole if self._is_private and whole.exists() else server / _LOG, text)

    def _to(self, file: Path, text: str) -> Iterator[Link]:
        if file.exists():
            yield Link(text, os.path.relpath(file.resolve(), self._folder.resolve()))
