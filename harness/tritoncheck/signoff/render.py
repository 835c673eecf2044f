"""Puts a sign-off into words, for the terminal and as Markdown."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from tritoncheck.differences.difference import (
    ANSWERS,
    GRAVEST_FIRST,
    KNOWN_BUGS,
    LOG,
    LOGPROBS,
    OF_THE_CLIENT_VIEW,
    Compared,
    Difference,
)
from tritoncheck.judges.line_to_paste import BEFORE_THE_LINE
from tritoncheck.record.labels import case_in, describe_gpus, describe_target
from tritoncheck.record.schema import Verdict
from tritoncheck.record.triage import MOST_UNFOLDED
from tritoncheck.reporting.text import code_block, markdown, printable
from tritoncheck.signoff.answer import Baseline, Failure, ModelRow, RunSummary, SignOff, Waived
from tritoncheck.signoff.table import TableRow, rows_of_models, rows_of_servers
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, some_of

_MOST_UNLIMITED = 3  # changes of one measure that pass no limit; the worst come first
_MOST_NAMED, _MOST_EVIDENCE, _MOST_MODELS_IN_FULL = 6, 4, 3
MOST_REASONS = 8  # in one section, of which the rest is folded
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
MORE = "The page has more."
PASTE = "Waivers to paste into tritoncheck.toml; each counts once its reason and owner are filled in"


@dataclass
class Item:
    text: str
    details: list[str | None] = field(default_factory=list)
    command: str | None = None
    folded: list["Item"] = field(default_factory=list)  # the page and the Markdown have these, and the terminal not
    of: Compared | None = None  # the page links to it


def headline(answer: SignOff) -> str:
    return f"{answer.answer}: {describe_target(answer.target)}{''.join(qualifications(answer))}"


def qualifications(answer: SignOff) -> Iterator[str]:
    """Yields what the answer must not be read without, each with its punctuation."""
    yield from (f", with {text}" for text in answer.settings)
    if "address" in (answer.target.kind, answer.baseline and answer.baseline.target.kind):
        yield ", compared by its answers alone"
    yield from (f"; {engine} was not tested" for engine in answer.untested_engines)
    of_answers = [each for each in (*answer.differences, *answer.not_compared) if each.aspect == ANSWERS]
    compared = {each.of.name for each in of_answers if each.state in ("worse", "changed", "same")}
    if answer.answer == "GO" and (names := [each.of.name for each in of_answers if each.of.name not in compared]):
        yield f"; no output of {', '.join(dict.fromkeys(names))} was compared"
    measured = {each.of.name for each in answer.differences if each.part == LOGPROBS}
    if names := [each.of.name for each in of_answers if each.part == LOGPROBS and each.of.name not in measured]:
        yield f"; subtle damage to {', '.join(dict.fromkeys(names))} cannot be seen without log-probabilities"
    if waived := [each for each in answer.differences if each.waived]:
        yield f"; {counted(len(waived), 'difference')} waived"
    if changes := answer.standing_as("changed"):
        yield f"; {counted(len(changes), 'change')} listed"
    if answer.baseline and not answer.baseline.what_differs:
        yield "; the two sides are the same, so this says nothing about an upgrade"


def as_text(answer: SignOff) -> str:
    """Returns the sign-off as plain text, without the headline and the waivers to paste."""
    lines = []
    for title, items in sections(answer):
        lines += ["", f"{title}:"]
        for item in items:
            lines.append(_wrapped(item.text, "  - ", "    "))
            lines += [_wrapped(detail, "    ", "    ") for detail in item.details if detail]
            lines += [f"    $ {item.command}"] if item.command else []
    return printable("\n".join([*lines, "", *facts(answer)]))


def waivers_as_text(answer: SignOff) -> str:
    """Returns the waivers to paste under a heading, as text that is valid TOML throughout."""
    if answer.standing_as("worse")[2 * MOST_REASONS :]:  # they would push the answer off the screen
        return "# The waivers to paste into tritoncheck.toml are on the page, and in signoff.md."
    return f"# {PASTE}.\n\n{answer.waivers_to_paste}"


def as_markdown(answer: SignOff) -> str:
    blocks = [f"# {markdown(headline(answer))}", *map(markdown, facts(answer))]
    records = [Item(_describe(record), _hashes(record)) for record in answer.records]
    if answer.baseline:
        records += [Item(f"Baseline: {_describe(record)}", _hashes(record)) for record in answer.baseline.records]
    settings = answer.policy.model_dump(exclude_defaults=True)
    policy = [Item(f"{name}: {value}") for name, value in settings.items()] or [Item("Every case is required.")]
    for title, items in [*sections(answer), ("Policy", policy), ("Records", records)]:
        blocks.append(f"## {markdown(title)}")
        blocks += map(_bullet, items)
    if answer.waivers_to_paste:
        blocks += [f"## {PASTE}", code_block(answer.waivers_to_paste, "toml")]
    return "\n\n".join(blocks) + f"\n\nDecided {answer.decided:%Y-%m-%d %H:%M} UTC.\n"


def _bullet(item: Item) -> str:
    text = "\\\n".join(markdown(line) for line in (item.text, *item.details) if line)
    if item.command:
        text += f"\n{code_block(item.command, 'sh')}"
    if item.folded:
        text += "\n\n".join(["", "<details><summary>Details</summary>", *map(_bullet, item.folded), "</details>"])
    return "- " + textwrap.indent(text, "  ").lstrip()


def _wrapped(text: str, first: str, rest: str) -> str:
    said, before, line = text.partition(BEFORE_THE_LINE)
    wrapped = textwrap.fill(
        said + before, 120, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
    return f"{wrapped}\n{rest}{line.strip()}" if line else wrapped  # TOML allows no break in it


def facts(answer: SignOff) -> list[str]:
    baseline = answer.baseline
    sides = [f"In place of: {describe_target(baseline.target)}. {what_differs(baseline)}"] if baseline else []
    return [*tallies(answer), *sides, *provenance(answer)]


def tallies(answer: SignOff) -> Iterator[str]:
    counts = {
        "passed": len(answer.passed),
        "waived": len(answer.waived),
        "as in production": len({entry.check for entry in answer.inherited}),
        "not applicable": len(answer.never_had),
        "not tested": sum(map(len, answer.untested_engines.values())),
        "failed": len({failure.check for failure in answer.failures}),
        "open": answer.open,
    }
    yield f"Checks: {_tally(counts) or 'none'}"
    states: dict[str, int] = {state: len(answer.standing_as(state)) for state in GRAVEST_FIRST}
    if differences := _tally({**states, "waived": sum(bool(each.waived) for each in answer.differences)}):
        yield f"Differences: {differences}"


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def what_differs(baseline: Baseline) -> str:
    return f"The sides differ in: {', '.join(baseline.what_differs) or 'nothing'}."


def provenance(answer: SignOff) -> list[str]:
    hardware = dict.fromkeys(f"{describe_gpus(record.gpus)} on {record.host}" for record in answer.records)
    required = "only the repository" if answer.policy.require == [] else "every case"
    by_default = f"no tritoncheck.toml was found, so {required} is required"
    repositories = {record.repository_digest: record.model_repository for record in answer.records}
    return [
        f"Digest: {answer.target.digest or 'none'}",
        *(f"Repository: {path}, {digest}" for digest, path in repositories.items() if digest),
        *dict.fromkeys(f"Model: {record.model}" for record in answer.records if record.model),
        f"From: {counted(len(answer.records), 'run')} with {'; '.join(hardware)}",
        f"Policy: {answer.policy_file or by_default}",
    ]


def sections(answer: SignOff) -> list[tuple[str, list[Item]]]:
    failures = grouped(answer.failures, _section_of)
    inherited = grouped(answer.inherited, lambda failure: failure.concerns_models)
    changes = grouped(answer.standing_as("changed"), lambda each: each.aspect in _SEEN_BY_CLIENTS)
    titled = {
        _NEW: _first_few([_failure(*alike) for alike in grouped(failures.get(_NEW, []), _cause).values()]),
        _BROUGHT: [_failure(failure) for failure in failures.get(_BROUGHT, [])],
        _WORSE: _first_few(_each_aspect_first(answer.standing_as("worse"))),
        _YOURS: _listing(failures.get(_YOURS, [])),
        _KNOWN: _listing(failures.get(_KNOWN, []), by_impact=True),
        _GAPS: [
            *(Item(g.why, [_listed(g.checks), g.remedy], g.command) for g in answer.gaps),
            *_first_few(list(_unknowns(answer))),
        ],
        _FOR_CLIENTS: _first_few(_for_clients(changes.get(True, [])), 2 * MOST_REASONS),
        _CHANGED: _changes(changes.get(False, [])),
        MODELS: _models(answer),
        "Also in production, so not blocking": [
            *(_brief(failure, "It concerns your models.") for failure in inherited.get(True, [])),
            *(_by_impact(others) if len(others := inherited.get(False, [])) > MOST_UNFOLDED else map(_brief, others)),
        ],
        "Waived": [
            *map(_waived, grouped(answer.waived, lambda entry: entry.waiver).values()),
            *(_difference(each) for each in answer.differences if each.waived),
        ],
        "Not compared": _not_compared(answer),
        _NO_ENGINE: [
            Item(f"This answer says nothing about {engine}.", [_listed(checks)])
            for engine, checks in answer.untested_engines.items()
        ],
        "Not tested, since they do not apply": [
            Item(_listed(checks), [reason]) for reason, checks in answer.never_had_because.items()
        ],
        "Left out by the policy": [Item(", ".join(answer.left_out))] if answer.left_out else [],
    }
    if baseline := answer.baseline:
        checks = {"Newly failing": baseline.newly_failing, "Fixed": baseline.fixed}
        titled["Beside the baseline"] = [Item(f"{title}: {_listed(names)}") for title, names in checks.items() if names]
    titled["Notes"] = _notes(answer)
    return [(title, items) for title, items in titled.items() if items]


def _first_few(items: list[Item], most: int = MOST_REASONS) -> list[Item]:
    if not items[most + 1 :]:
        return items
    rest = items[most:]
    names = list(dict.fromkeys(item.of.name for item in rest if item.of))
    about = f", in {_named(names)}" if names else ""
    return [*items[:most], Item(f"And {len(rest):,} more{about}.", [MORE], folded=rest)]


def _each_aspect_first(differences: list[Difference]) -> list[Item]:
    """So that what is wrong with many models does not hide what is wrong with one."""
    by_aspect = grouped(differences, lambda each: each.aspect).values()
    in_order = chain.from_iterable(zip_longest(*by_aspect)) if differences[MOST_REASONS:] else differences
    return [_difference(each) for each in in_order if each]


def _named(names: list[str]) -> str:
    return ", ".join(some_of(names, _MOST_NAMED))


def _notes(answer: SignOff) -> list[Item]:
    names = {row.of.name for row in answer.models}
    notes = grouped(map(Item, answer.notes), lambda item: item.text.partition(": ")[0] in names)
    return [*notes.get(False, []), *_first_few(notes.get(True, []))]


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
        Item(f"{impact}: {_by_case([failure.check for failure in alike])}", folded=list(map(_failure, alike)))
        for impact, alike in grouped(known, lambda failure: failure.impact or "no declared impact").items()
    ]


def _waived(covered: list[Waived]) -> Item:
    waiver, checks = covered[0].waiver, [entry.check for entry in covered]
    terms = waiver.terms
    yours = [entry.check for entry in covered if entry.concerns_models]
    concern = f"Those that concern your models: {_listed(yours)}" if yours else None
    if len(checks) == 1 and not waiver.impact:
        return Item(f"{checks[0]}: {terms}", ["It concerns your models." if yours else None])
    folded = [Item(check) for check in checks] if len(checks) > _MOST_NAMED else []
    return Item(f"{waiver.subject}: {terms}", [f"Covers {_listed(checks)}", concern], folded=folded)


def _listed(checks: list[str]) -> str:
    """Joins the names of checks. A long list shrinks to its cases, since signoff.json has every name."""
    return ", ".join(checks) if len(checks) <= _MOST_NAMED else _by_case(checks)


def _by_case(checks: list[str]) -> str:
    return f"{counted(len(checks), 'check')} of: {', '.join(grouped(checks, case_in))}"


def _cause(failure: Failure) -> str:
    """Returns a key that is equal for failures with one cause, such as a server that did not start."""
    return failure.message if failure.cause and not failure.waivable else f"{failure.check} {failure.message}"


def _failure(failure: Failure, *alike: Failure) -> Item:
    details = [
        f"Likewise: {_listed([other.check for other in alike])}" if alike else None,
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
            0, f"Likewise: {', '.join(some_of([each.name for each in alike[1:]], _MOST_NAMED))}" if alike[1:] else None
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
        items.append(Item(f"{_named(list(subjects))}: {line.removesuffix('.')}."))
    for each in bugs:
        text = f"By the cases' records, and not by a test, {each.text}."
        rest = each.evidence[_MOST_NAMED:]
        details: list[str | None] = [*each.evidence[:_MOST_NAMED], MORE if rest else None]
        items.append(Item(text, details, folded=list(map(Item, rest))))
    return items


def _changes(changes: list[Difference]) -> list[Item]:
    """Of the changes that checks measured in separate runs, the lesser ones are folded."""
    items = _first_few(_each_aspect_first([each for each in changes if each.of.is_a_model]))
    of_checks = sorted((each for each in changes if not each.of.is_a_model), key=_ratio, reverse=True)
    for title, alike in grouped(of_checks, lambda each: each.title).items():
        items += map(_difference, alike[:_MOST_UNLIMITED])
        if more := alike[_MOST_UNLIMITED:]:
            items.append(Item(f"{title}: {len(more)} more are worse by less.", folded=list(map(_difference, more))))
    return items


def _ratio(found: Difference) -> float:
    return found.figures.ratio if found.figures else 0


def _models(answer: SignOff) -> list[Item]:
    """Gives the figures of a few models. Of many, those that fared alike share a line."""
    rows, servers = rows_of_models(answer), list(map(_in_full, rows_of_servers(answer)))
    if not rows[_MOST_MODELS_IN_FULL:]:
        return [*map(_in_full, rows), *servers]
    items = []
    for summary, alike in grouped(rows, summary_of).items():
        names = _named(list(dict.fromkeys(row.of.name for row in alike)))
        items.append(Item(f"{names}: {summary}.", folded=list(map(_in_full, alike))))
    return [*items, *servers]


def _in_full(row: TableRow) -> Item:
    lines: list[str | None] = []
    for each in (each for each in row.differences if each.state != "not_compared"):
        told = "waived" if each.waived else f"{each.state}, as above"
        lines.append(f"{each.title}: {each.text if each.state == 'same' else told}")
    return Item(str(row.of), [*lines, f"checks: {checks_of(row.model)}" if row.model else None])


def summary_of(row: TableRow) -> str:
    parts = []
    cells = filter(None, map(row.cell, grouped(row.gravest_first, lambda each: each.aspect)))
    by_state = grouped(cells, lambda each: "waived" if each.waived else each.state)
    by_state.pop("not_compared", None)
    is_any_the_same = by_state.pop("same", None)
    for state, alike in by_state.items():
        parts.append(f"{state} in {', '.join(each.aspect for each in alike)}")
    if is_any_the_same:
        parts.append("otherwise the same" if parts else "the same in all that was compared")
    not_passed = {verdict: cases for verdict, cases in row.checks_by_verdict.items() if verdict is not Verdict.PASSED}
    parts += [f"{verdict}: {', '.join(cases)}" for verdict, cases in not_passed.items()]
    return "; ".join([*parts, *(["every check passed"] if row.checks and not not_passed else [])])


def checks_of(row: ModelRow) -> str:
    by_verdict = grouped(row.checks, row.checks.__getitem__)
    passed = by_verdict.pop(Verdict.PASSED, [])
    others = [f"{verdict}: {', '.join(cases)}" for verdict, cases in by_verdict.items()]
    return "; ".join([f"{len(passed)} passed", *others])


def _not_compared(answer: SignOff) -> list[Item]:
    """Gives each reason once, with what it kept from being compared."""
    items, everyone = [], {row.of.name for row in answer.models}
    for why, alike in grouped(answer.not_compared, lambda each: each.text).items():
        by_model = grouped(alike, lambda each: each.of.name)
        titles = {name: "; ".join(grouped(own, lambda each: each.title)) for name, own in by_model.items()}
        subjects, whole = [], []
        for title, names in grouped(titles, titles.__getitem__).items():
            are_all = names[_MOST_NAMED:] and everyone == set(names)
            subjects.append(f"{title} of {f'all {len(names)} models' if are_all else _named(names)}")
            whole.append(subjects[-1] if are_all else f"{title} of {', '.join(names)}")
        shown = some_of(subjects, _MOST_NAMED)
        item = Item(f"Since {why}:", [*shown]) if shown[1:] else Item(f"{shown[0]}: {why}.")
        item.folded = list(map(Item, whole)) if whole != shown else []
        items.append(item)
    return _first_few(items)


def _describe(record: RunSummary) -> str:
    driver = f", driver {record.driver}" if record.driver else ""
    return (
        f"{record.folder}, started {record.started:%Y-%m-%d %H:%M} on {record.host} with "
        f"{describe_gpus(record.gpus)}{driver}, tritoncheck {record.harness_version}"
    )


def _hashes(record: RunSummary) -> list[str | None]:
    return [f"SHA-256 of {name}: {digest}" for name, digest in record.sha256.items()]
