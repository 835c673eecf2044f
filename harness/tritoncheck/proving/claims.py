"""Lists what has to be seen, and on which releases, for a case to count as proved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tritoncheck.authoring.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.authoring.declaration import ANY_ENGINE
from tritoncheck.engines.reference import Reference
from tritoncheck.support.versions import in_range, release_of


@dataclass(frozen=True)
class NamedTarget:
    """A target that the user gave to `prove`."""

    name: str
    kind: Literal["embedded", "image", "install"]
    server_version: str
    cpu_only: bool
    has_frontend: bool = False


@dataclass(frozen=True)
class Claim:
    """A claim says that on one release a check shows its symptom (red), or else that it passes.

    Under a fault a single check need not fail, so those claims are judged together, for the whole case.
    """

    case: str
    check: str
    release: str
    red: bool
    fault: str | None = None
    race: bool = False
    on_the_reference_model: bool = False  # and so its fault is that model's, not the reference engine's
    target: NamedTarget | None = None  # None for an embedded release that `prove` chose


def provable(case: DeclaredCase) -> list[DeclaredCheck]:
    """Returns the case's checks, except those only for a repository, which have no release or fault to fail on."""
    return [check for check in case.checks if check.needs.repository != "only" or is_on_the_reference_model(case)]


def is_on_the_reference_model(case: DeclaredCase) -> bool:
    return bool(case.declaration.proof) and all(check.needs.repository == "only" for check in case.checks)


def claims_of(
    case: DeclaredCase, releases: Sequence[str], races: Sequence[DeclaredCase], named: Sequence[NamedTarget] = ()
) -> list[Claim]:
    """Returns the claims that prove a case. `races` are all cases that are races, since one may set off another."""
    claims, newest = [], releases[-1]
    faults = case.declaration.proof.names if case.declaration.proof else ()
    for check in provable(case):
        only_frontend = check.needs.frontend == "only"  # which no embedded release has
        suitable = [release for release in releases if applies(check, release) and not only_frontend]
        affected = [release for release in suitable if is_affected(check, release)]
        claims += [Claim(case.name, check.name, newest, red=True, fault=fault) for fault in faults]
        chosen = list(_at_the_edges(suitable, affected)) if has_a_range(check) or faults else []
        if case.declaration.race and affected:  # it takes long to fire, so it has to only once
            chosen = [release for release in chosen if release not in affected] + [_calmest(affected, races)]
        targets = [target for target in named if has_a_range(check) and applies(check, target.server_version)]
        targets = [target for target in targets if target.has_frontend or not only_frontend]
        places: list[tuple[str, NamedTarget | None]] = [(target.server_version, target) for target in targets]
        places += [(at, None) for at in chosen if at not in [target.name for target in targets]]
        claims += [
            Claim(case.name, check.name, at, is_affected(check, at), race=case.declaration.race, target=target)
            for at, target in sorted(places, key=lambda place: release_of(place[0]))
        ]
    return [replace(claim, on_the_reference_model=is_on_the_reference_model(case)) for claim in claims]


def _at_the_edges(releases: Sequence[str], affected: Sequence[str]) -> Iterator[str]:
    """Yields both ends of the affected range, the neighbour beyond each, and the newest release.

    A range that is off by one then fails its proof.
    """
    for place, release in enumerate(releases):
        beside = [other in affected for other in releases[max(place - 1, 0) : place + 2]]
        if len(set(beside)) > 1 or release == releases[-1] or (place == 0 and release in affected):
            yield release


def has_a_range(check: DeclaredCheck) -> bool:
    """Tells whether `affects` says anything about the check as `prove` runs it, which is never on a real engine."""
    return ANY_ENGINE in check.affects.ranges or (check.needs.engine and Reference.name in check.affects.ranges)


def applies(check: DeclaredCheck, release: str) -> bool:
    return not check.needs.since or in_range(release, f">={check.needs.since}")


def is_affected(check: DeclaredCheck, release: str) -> bool:
    return check.affects.covers(release, Reference.name if check.needs.engine else None)


def _calmest(releases: Sequence[str], races: Sequence[DeclaredCase]) -> str:
    """Returns the newest of the releases that have the fewest known races."""
    return min(reversed(releases), key=lambda at: sum(race.declaration.affects.covers(at, None) for race in races))
