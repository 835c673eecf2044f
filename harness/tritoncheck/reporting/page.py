"""Renders `index.html`, one file with no script that stays readable even if a viewer strips its styles."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from urllib.parse import quote

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined

from tritoncheck.record import labels
from tritoncheck.record.outcome import MISBEHAVED, Repeats, caveats, outcome, repeats, triage
from tritoncheck.record.reading import STAND_IN_ENGINE, RecordedRun
from tritoncheck.record.schema import Check, Result, TargetRecord, Verdict
from tritoncheck.record.triage import MOST_UNFOLDED
from tritoncheck.reporting import charts, failure_lines, text
from tritoncheck.reporting.history import History
from tritoncheck.reporting.matrix import MARKS
from tritoncheck.support import wording
from tritoncheck.support.cache import entry
from tritoncheck.support.grouping import grouped

# These keep the page to a few megabytes. The table of checks is never cut.
MOST_CARDS = 300  # in each section
MOST_NIGHTS_DRAWN, MOST_MEASURES_DRAWN = 90, 120
# The colour of each answer and of each state of a difference, as a class of page.css.
TONES = {"GO": "passed", "NO-GO": "failed", "INCOMPLETE": "known", "No answer": "error"}
TONES |= {"same": "passed", "changed": "error", "worse": "failed", "unknown": "known", "not_compared": "not_run"}


@dataclass(frozen=True)
class Row:
    """A check on one engine, across the targets."""

    check: Check
    cells: dict[str, Repeats]

    @property
    def kinds(self) -> list[str]:
        """The names of the page's filters that show this row."""
        results = [result for cell in self.cells.values() for result in cell.results]
        kinds = {str(cell.worst.verdict) for cell in self.cells.values()}
        return sorted(kinds | {"simulated" for result in results if result.simulated})


def page_html(recorded: RecordedRun, history: History | None = None) -> str:
    groups = repeats(recorded.results)
    rows = [
        Row(recorded.checks[cells[0].worst.id], {cell.worst.target: cell for cell in cells})
        for cells in grouped(groups, lambda group: labels.check_on_engine(group.worst)).values()
    ]
    rows.sort(key=lambda row: row.check.case)
    found = triage(recorded)
    measured = [group for group in groups if group.worst.verdict is Verdict.PASSED and _has_pictures(group.worst)]
    cards = [group for section in (found.new, found.yours, found.others, measured) for group in section[:MOST_CARDS]]
    return (
        environment()
        .get_template("page.html")
        .render(
            recorded=recorded,
            run=recorded.run,
            command=shlex.join(recorded.run.command),
            total=outcome(recorded),
            caveats=caveats(recorded),
            rows=rows,
            topics=sorted({row.check.topic for row in rows if row.check.topic}),
            found=found,
            known={group.worst.id for group in found.yours + found.others},
            measured=measured,
            anchors={group.worst.id: f"result-{place}" for place, group in enumerate(cards, start=1)},
            history=history,
        )
    )


def _has_pictures(result: Result) -> bool:
    return bool(result.measurements.placements or result.measurements.load)


def _about(target: TargetRecord) -> str:
    engines = [
        f"{name} {version}".strip() + (" (stand-in)" if name == STAND_IN_ENGINE else "")
        for name, version in target.engines.items()
    ]
    server = target.server_version and f"server {target.server_version}"
    problem = target.problem and f"could not be prepared: {target.problem}"
    return ", ".join(filter(None, [target.kind, server, f"{target.runtime} runtime", *engines, problem]))


def _compiled_templates() -> FileSystemBytecodeCache | None:
    """Compiling the templates takes a sixth of a short run, so they are kept if the cache can be written to."""
    with suppress(OSError):
        if os.access(folder := entry(f"templates/{version('tritoncheck')}", lambda _: None), os.W_OK):
            return FileSystemBytecodeCache(str(folder))
    return None


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader(__package__),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    made.globals |= {
        "charts": charts,
        "failure_lines": failure_lines,
        "labels": labels,
        "wording": wording,
        "MARKS": MARKS,
        "MISBEHAVED": MISBEHAVED,
        "MOST_UNFOLDED": MOST_UNFOLDED,
        "MOST_CARDS": MOST_CARDS,
        "MOST_NIGHTS_DRAWN": MOST_NIGHTS_DRAWN,
        "MOST_MEASURES_DRAWN": MOST_MEASURES_DRAWN,
        "TONES": TONES,
        # Quoted, so that a recorded path can never be read as a URL with a scheme or a host.
        "local_link": lambda path: "./" + quote(path),
    }
    made.filters |= {"label": labels.check_on_engine, "about": _about}
    return made
