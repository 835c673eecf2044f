"""Says how each end of a case's `affects` is known: seen on two neighbouring releases, or read from history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from packaging.version import Version

from tritoncheck.authoring.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.authoring.declaration import ANY_ENGINE
from tritoncheck.engines.reference import Reference
from tritoncheck.proving.claims import applies, claims_of, provable
from tritoncheck.proving.stored import Stored
from tritoncheck.support.release_table import FIRST_WITH_ENGINES, SERVER_VERSIONS
from tritoncheck.support.versions import release_of, short_version
from tritoncheck.targets.releases import NEWEST, RELEASES

_PROVED_WITH = (ANY_ENGINE, Reference.name)  # `prove` runs no real engine
_EMBEDDED = [release_of(release) for release in RELEASES]
_RELEASED = [release_of(version) for version in SERVER_VERSIONS.values()]
# No wheel exists for these, so a neighbour is looked for beyond them.
_GAPS = {version for version in _RELEASED if version < release_of(NEWEST)} - set(_EMBEDDED)
# A range may end in a release that is still to come.
_VERSIONS = [*_RELEASED, *(Version(f"2.{minor}") for minor in range(_RELEASED[-1].minor + 1, _RELEASED[-1].minor + 25))]


@dataclass(frozen=True)
class End:
    """An end is a release in which the bug came or went."""

    fixed: bool
    version: str
    engine: str
    seen: bool


@dataclass(frozen=True)
class KnownRange:
    case: DeclaredCase
    ends: Sequence[End]
    is_open: bool  # no fix is known for some check
    last_seen_red: str | None

    @property
    def unsupported(self) -> list[End]:
        return [] if self.case.declaration.history else [end for end in self.ends if not end.seen]

    def __str__(self) -> str:
        unseen = "read from upstream's history" if self.case.declaration.history else "neither seen nor cited"
        # `make test` proves the packaged cases. Nothing says that anyone has proved one of the user's.
        seen = "seen" if self.case.is_packaged else "within reach of `prove`"
        parts = [
            f"{'' if end.engine == ANY_ENGINE else f'{end.engine} '}{'fixed in' if end.fixed else 'from'} "
            f"{end.version} ({seen if end.seen else unseen})"
            for end in self.ends
        ]
        if self.is_open:
            parts.append(f"no fix known ({f'{seen} up to {self.last_seen_red}' if self.last_seen_red else 'not seen'})")
        return ", ".join(parts)


def known_range(case: DeclaredCase, stored: Stored, races: Sequence[DeclaredCase]) -> KnownRange:
    ends = [
        end
        for check in provable(case)
        for engine in check.affects.ranges
        for end in _ends(check, engine, _colours(case, check, stored, races) if engine in _PROVED_WITH else set())
    ]
    still_open = [check for check in provable(case) if is_open(check)]
    ordered = sorted(dict.fromkeys(ends), key=lambda end: release_of(end.version))
    return KnownRange(case, ordered, bool(still_open), last_seen_red(case, still_open, stored, races))


def is_open(check: DeclaredCheck) -> bool:
    """Tells whether no fix is known for the check's bug."""
    return any(check.affects.covers(str(_VERSIONS[-1]), engine) for engine in check.affects.ranges)


def last_seen_red(
    case: DeclaredCase, checks: Sequence[DeclaredCheck], stored: Stored, races: Sequence[DeclaredCase]
) -> str | None:
    """Returns the newest release up to which all these checks were seen red."""
    red_on = [[version for version, red in _colours(case, check, stored, races) if red] for check in checks]
    return short_version(str(min(map(max, red_on)))) if red_on and all(red_on) else None


def _colours(
    case: DeclaredCase, check: DeclaredCheck, stored: Stored, races: Sequence[DeclaredCase]
) -> set[tuple[Version, bool]]:
    """Returns the releases on which every `prove` tries the check, and those on record, each with whether it is red."""
    claims = [claim for claim in claims_of(case, list(RELEASES), races) if claim.check == check.name]
    tried = {(release_of(claim.release), claim.red) for claim in claims if not claim.fault}
    return tried | {(release_of(seen.server_version), seen.red) for seen in stored.of(check.name)}


def _ends(check: DeclaredCheck, engine: str, colours: set[tuple[Version, bool]]) -> Iterator[End]:
    def has(version: Version) -> bool:
        return check.affects.covers(str(version), engine)

    first = _VERSIONS[0] if engine in _PROVED_WITH else release_of(FIRST_WITH_ENGINES)
    for before, after in pairwise(version for version in _VERSIONS if version >= first):
        if has(before) != has(after) and applies(check, str(after)):
            older = max(version for version in _VERSIONS if version <= before and version not in _GAPS)
            newer = min(version for version in _VERSIONS if version >= after and version not in _GAPS)
            # A bug that came with its feature has no older release on which the check could pass.
            sides = [(newer, has(after)), *([(older, has(before))] if applies(check, str(older)) else [])]
            yield End(has(before), short_version(str(after)), engine, colours.issuperset(sides))
