"""Prints the bugs that a release has, or that a change of release fixes, brings and keeps."""

import textwrap
from collections.abc import Collection, Iterator, Sequence

import click

from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.cli.case_lines import show_details, show_row, worst_first
from tritoncheck.proving.listed_release import ListedRelease
from tritoncheck.proving.range_ends import is_open, last_seen_red
from tritoncheck.proving.stored import read_stored
from tritoncheck.proving.upgrade import Bug, bugs_between
from tritoncheck.record.case_traits import concerns_models, may_concern_any_server
from tritoncheck.settings.policy import OWN_MODELS
from tritoncheck.support.versions import release_of, short_version
from tritoncheck.support.wording import counted
from tritoncheck.targets.releases import NEWEST

_CONCERNS, _MAY_CONCERN, _UNMARKED = _MARKS = ("*", "?", " ")
# A title states the right behaviour, which is the opposite of the bug.
_BEFORE_A_TITLE = {"brings": "No longer holds", "fixes": "Now holds", "keeps": "Still does not hold"}


class BugList:
    """The answer to `list --triton`. With no `old` release, it is the bugs of the `new` one."""

    def __init__(
        self,
        cases: Sequence[DeclaredCase],
        races: Sequence[DeclaredCase],
        old: ListedRelease | None,
        new: ListedRelease,
        used: Collection[str] | None,
    ) -> None:
        self._cases, self._races, self._old, self._new, self._used = cases, races, old, new, used
        self._stored = {case.name: read_stored(case) for case in cases}
        found = bugs_between(cases, old or new, new)
        self._bugs = sorted(found, key=lambda bug: (worst_first(bug.case), _MARKS.index(self._mark(bug)), _name(bug)))

    def show(self, *, checks: bool) -> None:
        by_change = {key: [bug for bug in self._bugs if bug.change == key] for key in ("brings", "fixes", "keeps")}
        if self._old:
            brings, fixes, keeps = map(len, by_change.values())
            headline = f"From {self._old} to {self._new}: brings {counted(brings, 'known bug')}, "
            click.echo(f"{headline}fixes {fixes} and keeps {keeps}.")
        else:
            click.echo(f"{self._new} has {counted(len(self._bugs), 'known bug')}.")
        click.echo("This is read from the cases' records. It is not a test.")
        width = max((len(_name(bug)) for bug in self._bugs), default=0)
        for change, bugs in by_change.items():
            if bugs:
                click.secho(f"\n{change.capitalize()}" if self._old else "", bold=True)
            lead = _BEFORE_A_TITLE[change] if self._old else "Does not hold"
            for bug in bugs:
                title = bug.checks[0].title if _name(bug) != bug.case.name else bug.case.title
                show_row(
                    f"{self._mark(bug)} {_name(bug):<{width}}", bug.case, f"{lead}: {title}", list(self._facts(bug))
                )
                if checks:
                    show_details(bug.case, self._races)
        for paragraph in filter(None, [list(self._legend()), list(self._limits())]):
            click.echo()
            for sentence in paragraph:
                click.echo(textwrap.fill(sentence, 120, subsequent_indent="  "))

    def _mark(self, bug: Bug) -> str:
        concerns = bug.case.declaration.concerns
        if self._used is None:
            return _UNMARKED
        if concerns_models(concerns, self._used):
            return _CONCERNS
        return _MAY_CONCERN if may_concern_any_server(concerns) else _UNMARKED

    def _facts(self, bug: Bug) -> Iterator[str]:
        if bug.engines:
            yield f"only with {' or '.join(bug.engines)}"
        if len(bug.checks) > 1 and len(bug.checks) < len(_with_a_range(bug.case)):
            yield f"checks {', '.join(check.name for check in bug.checks)}"
        engines: Sequence[str | None] = bug.engines or [None]
        fixes = [check.affects.fixed_in(engine) for check in bug.checks for engine in engines]
        if all(fixes):
            fix = max(filter(None, fixes), key=release_of)
            yield f"fixed in {ListedRelease(fix).tag or fix}"
        elif any(map(is_open, bug.checks)):
            last = last_seen_red(bug.case, bug.checks, self._stored[bug.case.name], self._races)
            is_behind = last and release_of(last) < release_of(self._new.version)
            yield f"no fix known, last seen on {last}" if is_behind else "no fix known"

    def _legend(self) -> Iterator[str]:
        if self._used is not None:
            features = ", ".join(sorted(self._used)) or "none that a case names"
            yield f"{_CONCERNS} concerns these models, which use: {features}."
            yield f"{_MAY_CONCERN} may concern any server, since models do not show what clients and operators do."
            yield "The others need a feature that was not found in these models or in server.flags."

    def _limits(self) -> Iterator[str]:
        releases = [release for release in (self._old, self._new) if release]
        for release in releases:
            if release.foreign_image:
                yield f"Only its tag says that {release.foreign_image} holds {release}."
            if release.unlisted_name:
                newest_listed = ListedRelease(release.version)
                yield f"{release} is newer than this tritoncheck, so the record of {newest_listed} stands for it."
        seen = [seen.server_version for stored in self._stored.values() for seen in stored.sightings]
        newest = max([NEWEST, *seen], key=release_of)
        later = dict.fromkeys(
            short_version(v) for v in sorted(seen, key=release_of) if release_of(v) > release_of(NEWEST)
        )
        reach = f"The record comes from runs on releases up to {NEWEST}"
        reach += f", from runs of some cases on {', '.join(later)}," if later else ""
        yield f"{reach} and from upstream's history. It holds only bugs that have a case."
        if any(release_of(release.version) > release_of(newest) for release in releases):
            yield f"No case has run on a release after {short_version(newest)}, so later changes may be missing."
        if unranged := [case for case in self._cases if not _with_a_range(case) and case.topic != OWN_MODELS]:
            yield f"Only a run can tell about the {counted(len(unranged), 'case')} with no range of releases."
        yield "To test a release: tritoncheck run --triton IMAGE"


def _with_a_range(case: DeclaredCase) -> list[str]:
    return [check.name for check in case.checks if check.affects.ranges]


def _name(bug: Bug) -> str:
    is_one_of_several = len(bug.checks) == 1 and len(_with_a_range(bug.case)) > 1
    return f"{bug.case.name}.{bug.checks[0].name}" if is_one_of_several else bug.case.name
