"""One entry of a sign-off's lists, and the ways to keep a list short."""

from dataclasses import dataclass, field

from tritoncheck.differences.difference import (
    Compared,
)
from tritoncheck.record.labels import case_in
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, some_of

MOST_NAMED = 6
MOST_REASONS = 8  # in one section, of which the rest is folded
MORE = "The page has more."


@dataclass
class Item:
    text: str
    details: list[str | None] = field(default_factory=list)
    command: str | None = None
    folded: list["Item"] = field(default_factory=list)  # the page and the Markdown have these, and the terminal not
    of: Compared | None = None  # the page links to it


def first_few(items: list[Item], most: int = MOST_REASONS) -> list[Item]:
    if not items[most + 1 :]:
        return items
    rest = items[most:]
    names = list(dict.fromkeys(item.of.name for item in rest if item.of))
    about = f", in {named(names)}" if names else ""
    return [*items[:most], Item(f"And {len(rest):,} more{about}.", [MORE], folded=rest)]


def named(names: list[str]) -> str:
    return ", ".join(some_of(names, MOST_NAMED))


def listed(checks: list[str]) -> str:
    """Joins the names of checks. A long list shrinks to its cases, since signoff.json has every name."""
    return ", ".join(checks) if len(checks) <= MOST_NAMED else by_case(checks)


def by_case(checks: list[str]) -> str:
    return f"{counted(len(checks), 'check')} of: {', '.join(grouped(checks, case_in))}"
