"""Lists a run's failures and known bugs in a few lines, for the terminal and for Markdown."""

from collections.abc import Iterator, Sequence

from tritoncheck.record.labels import check_on_engine, verdict_label
from tritoncheck.record.outcome import Repeats, Triage
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.triage import MOST_UNFOLDED
from tritoncheck.reporting.text import printable
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, first_line, some_of

MOST_LISTED = 50
_KNOWN_CHARACTERS = 200  # of the message of a known bug


def failure_lines(recorded: RecordedRun, found: Triage) -> list[str]:
    """Returns the new failures and errors, and then the known bugs, as plain text."""
    new = [one_line(recorded, group) for group in found.new[:MOST_LISTED]]
    if len(found.new) > MOST_LISTED:
        new.append(f"and {len(found.new) - MOST_LISTED:,} more")
    reasons = some_of(recorded.compared.reasons) if recorded.compared else []
    sections = [
        ("Why the answer is not GO", reasons),
        (f"New failures ({len(found.new):,})", new),
        *known_sections(recorded, found),
    ]
    return [printable("\n  ".join([f"{title}:", *lines])) for title, lines in sections if lines]


def known_sections(recorded: RecordedRun, found: Triage) -> Iterator[tuple[str, list[str]]]:
    """Yields the title and the lines of each part that has known bugs."""
    for title, groups, most in (
        (found.YOURS_TITLE, found.yours, MOST_LISTED),
        (found.others_title, found.others, MOST_UNFOLDED),
    ):
        if len(groups) > most:
            folded = folds(recorded, groups).items()
            yield f"{title} ({len(groups):,})", [f"{label}: {case_names(alike)}" for label, alike in folded]
        elif groups:
            yield f"{title} ({len(groups):,})", [one_line(recorded, group, _KNOWN_CHARACTERS) for group in groups]


def one_line(recorded: RecordedRun, group: Repeats, most_characters: int | None = None) -> str:
    name = group.name if len(recorded.target_names) > 1 else check_on_engine(group.worst)
    return f"{_label(recorded, group)}: {name}: {first_line(group.worst.message)[:most_characters]}"


def folds(recorded: RecordedRun, groups: Sequence[Repeats]) -> dict[str, list[Repeats]]:
    """Groups checks by verdict and impact, under labels such as "failed, crash, 4 checks"."""
    by_label = grouped(groups, lambda group: _label(recorded, group))
    return {f"{label}, {counted(len(alike), 'check')}": alike for label, alike in by_label.items()}


def case_names(groups: Sequence[Repeats]) -> str:
    return ", ".join(grouped(groups, lambda group: group.worst.case))


def _label(recorded: RecordedRun, group: Repeats) -> str:
    return ", ".join(filter(None, [verdict_label(group.worst), recorded.checks[group.worst.id].impact]))
