"""Sorts a sign-off's failures, differences and gaps into titled lists."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from tritoncheck.differences.difference import (
    KNOWN_BUGS,
    LOG,
    OF_THE_CLIENT_VIEW,
    Difference,
)
from tritoncheck.record.triage import MOST_UNFOLDED
from tritoncheck.signoff.answer import Failure, SignOff, Waived
from tritoncheck.signoff.items import MORE, MOST_NAMED, MOST_REASONS, Item, by_case, first_few, listed, named
from tritoncheck.signoff.model_items import model_items, not_compared_items
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import some_of

_MOST_UNLIMITED = 3  # changes of one measure that pass no limit; the worst come first
_MOST_EVIDENCE = 4
_NEW, _KNOWN = "New failures", "Known upstream bugs with no waiver"
_BROUGHT = "Known upstream bugs that the baseline does not show"
_YOURS = "Known upstream bugs with no waiver that concern your models"
_WORSE, _GAPS, _CHANGED = "Worse than in production", "Gaps", "Changed, but not blocking"
_FOR_CLIENTS = "What changes for your clients and dashboards"
_NO_ENGINE = "Not tested, since the engine cannot load a model"
_SEEN_BY_CLIENTS = (*OF_THE_CLIENT_VIEW, LOG, KNOWN_BUGS)
# The titles of sections.
REASONS, MODELS = (_NEW, _BROUGHT, _WORSE, _YOURS, _KNOWN, _GAPS), "Your models"
AFTER_THE_TABLE = (_FOR_CLIENTS, _CHANGED, "Waived", "Not compared", _NO_ENGINE)


def sections(answer: SignOff) -> list[tuple[str, list[Item]]]:
    failures = grouped(answer.failures, _section_of)
    inherited = grouped(answer.inherited, lambda failure: failure.concerns_models)
    changes = grouped(answer.standing_as("changed"), lambda each: each.aspect in _SEEN_BY_CLIENTS)
    titled = {
        _NEW: first_few([_failure(*alike) for alike in grouped(failures.get(_NEW, []), _cause).values()]),
        _BROUGHT: [_failure(failure) for failure in failures.get(_BROUGHT, [])],
        _WORSE: first_few(_each_aspect_first(answer.standing_as("worse"))),
        _YOURS: _listing(failures.get(_YOURS, [])),
        _KNOWN: _listing(failures.get(_KNOWN, []), by_impact=True),
        _GAPS: [
            *(Item(g.why, [listed(g.checks), g.remedy], g.command) for g in answer.gaps),
            *first_few(list(_unknowns(answer))),
        ],
        _FOR_CLIENTS: first_few(_for_clients(changes.get(True, [])), 2 * MOST_REASONS),
        _CHANGED: _changes(changes.get(False, [])),
        MODELS: model_items(answer),
        "Also in production, so not blocking": [
            *(_brief(failure, "It concerns your models.") for failure in inherited.get(True, [])),
            *(_by_impact(others) if len(others := inherited.get(False, [])) > MOST_UNFOLDED else map(_brief, others)),
        ],
        "Waived": [
            *map(_waived, grouped(answer.waived, lambda entry: entry.waiver).values()),
            *(_difference(each) for each in answer.differences if each.waived),
        ],
        "Not compared": not_compared_items(answer),
        _NO_ENGINE: [
            Item(f"This answer says nothing about {engine}.", [listed(checks)])
            for engine, checks in answer.untested_engines.items()
        ],
        "Not tested, since they do not apply": [
            Item(listed(checks), [reason]) for reason, checks in answer.never_had_because.items()
        ],
        "Left out by the policy": [Item(", ".join(answer.left_out))] if answer.left_out else [],
    }
    if baseline := answer.baseline:
        checks = {"Newly failing": baseline.newly_failing, "Fixed": baseline.fixed}
        titled["Beside the baseline"] = [Item(f"{title}: {listed(names)}") for title, names in checks.items() if names]
    titled["Notes"] = _notes(answer)
    return [(title, items) for title, items in titled.items() if items]


def _each_aspect_first(differences: list[Difference]) -> list[Item]:
    """So that what is wrong with many models does not hide what is wrong with one."""
    by_aspect = grouped(differences, lambda each: each.aspect).values()
    in_order = chain.from_iterable(zip_longest(*by_aspect)) if differences[MOST_REASONS:] else differences
    return [_difference(each) for each in in_order if each]


def _notes(answer: SignOff) -> list[Item]:
    names = {row.of.name for row in answer.models}
    notes = grouped(map(Item, answer.notes), lambda item: item.text.partition(": ")[0] in names)
    return [*notes.get(False, []), *first_few(notes.get(True, []))]


def _section_of(failure: Failure) -> str:
    if not failure.known_upstream:
        return _NEW
    return _BROUGHT if failure.regression else _YOURS if failure.concerns_models else _KNOWN


def _listing(known: list[Failure], *, by_impact: bool = False) -> list[Item]:
    """Explains a few known bugs in full. Of many, the details are folded under each one, or under their impact."""
    if len(known) <= MOST_UNFOLDED:
        return [_failure(failure) for failure in known]
    return _by_impact(known) if by_impact else [_brief(failure) for failure in known]


def _brief(failure: Failure, *details: str) -> Item:
    full = _failure(failure)
    return Item(full.text, list(details), folded=[full])


def _by_impact(known: list[Failure]) -> list[Item]:
    return [
        Item(f"{impact}: {by_case([failure.check for failure in alike])}", folded=list(map(_failure, alike)))
        for impact, alike in grouped(known, lambda failure: failure.impact or "no declared impact").items()
    ]


def _waived(covered: list[Waived]) -> Item:
    waiver, checks = covered[0].waiver, [entry.check for entry in covered]
    terms = waiver.terms
    yours = [entry.check for entry in covered if entry.concerns_models]
    concern = f"Those that concern your models: {listed(yours)}" if yours else None
    if len(checks) == 1 and not waiver.impact:
        return Item(f"{checks[0]}: {terms}", ["It concerns your models." if yours else None])
    folded = [Item(check) for check in checks] if len(checks) > MOST_NAMED else []
    return Item(f"{waiver.subject}: {terms}", [f"Covers {listed(checks)}", concern], folded=folded)


def _cause(failure: Failure) -> str:
    """Returns a key that is equal for failures with one cause, such as a server that did not start."""
    return failure.message if failure.cause and not failure.waivable else f"{failure.check} {failure.message}"


def _failure(failure: Failure, *alike: Failure) -> Item:
    details = [
        f"Likewise: {listed([other.check for other in alike])}" if alike else None,
        failure.cause and f"Root cause: {failure.cause}",
        f"In {failure.run}; {failure.status}.",
        None if failure.waivable else "This is not the case's own symptom alone, so no waiver can cover it.",
        *failure.reports,
    ]
    impact = f" ({failure.impact})" if failure.impact and failure.waivable else ""
    return Item(f"{failure.check}{impact}: {failure.message}", details, failure.rerun)


def _difference(found: Difference) -> Item:
    shown, rest = found.evidence[:_MOST_EVIDENCE], found.evidence[_MOST_EVIDENCE:]
    details = [*shown, MORE if rest else None, found.waived and f"Waived: {found.waived}", found.remedy]
    return Item(str(found), details, folded=list(map(Item, rest)), of=found.of)


def evidence_beside_the_samples(found: Difference) -> list[str]:
    """Leaves out the lines about those samples that the page shows in full."""
    shown = {exhibit.origin for exhibit in found.exhibits}
    return [line for line in found.evidence if line.partition(": ")[0] not in shown]


def _unknowns(answer: SignOff) -> Iterator[Item]:
    """Yields one item for each reason, since one server that does not start leaves every model unknown."""
    for alike in grouped(answer.standing_as("unknown"), lambda each: (each.text, each.remedy)).values():
        item = _difference(alike[0])
        item.details.insert(
            0, f"Likewise: {', '.join(some_of([each.name for each in alike[1:]], MOST_NAMED))}" if alike[1:] else None
        )
        item.command = answer.baseline.command if answer.baseline else None
        yield item


def _for_clients(changes: list[Difference]) -> list[Item]:
    """Says each change once, with all the models that have it."""
    bugs = [each for each in changes if each.aspect == KNOWN_BUGS]
    lines = [(line, each.of) for each in changes if each not in bugs for line in (each.text, *each.evidence)]
    items = []
    for line, alike in grouped(lines, lambda pair: pair[0]).items():
        subjects = dict.fromkeys(of.name for _, of in alike)
        items.append(Item(f"{named(list(subjects))}: {line.removesuffix('.')}."))
    for each in bugs:
        text = f"By the cases' records, and not by a test, {each.text}."
        rest = each.evidence[MOST_NAMED:]
        details: list[str | None] = [*each.evidence[:MOST_NAMED], MORE if rest else None]
        items.append(Item(text, details, folded=list(map(Item, rest))))
    return items


def _changes(changes: list[Difference]) -> list[Item]:
    """Of the changes that checks measured in separate runs, the lesser ones are folded."""
    items = first_few(_each_aspect_first([each for each in changes if each.of.is_a_model]))
    of_checks = sorted((each for each in changes if not each.of.is_a_model), key=_ratio, reverse=True)
    for title, alike in grouped(of_checks, lambda each: each.title).items():
        items += map(_difference, alike[:_MOST_UNLIMITED])
        if more := alike[_MOST_UNLIMITED:]:
            items.append(Item(f"{title}: {len(more)} more are worse by less.", folded=list(map(_difference, more))))
    return items


def _ratio(found: Difference) -> float:
    return found.figures.ratio if found.figures else 0
