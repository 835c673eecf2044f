"""Lists the known bugs that the candidate's release has and production's has not. They are read, and not tested."""

from collections.abc import Collection, Iterator, Sequence

from tritoncheck.differences.difference import KNOWN_BUGS, SERVER, Difference
from tritoncheck.record.case_traits import IMPACTS, concerns_models, may_concern_any_server
from tritoncheck.record.schema import Check, Run
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted


def known_bugs_brought(
    production: Sequence[Run], candidate: Sequence[Run], tested: Collection[str]
) -> Iterator[Difference]:
    """`tested` are the cases that have run on the candidate, whose results speak for themselves."""
    spared = _cases(production, affected=False) - _cases(production, affected=True)
    checks = (check for run in candidate for check in run.checks if check.affected and not check.frontend)
    brought = [alike[0] for case, alike in grouped(checks, lambda c: c.case).items() if case in spared - set(tested)]
    brought.sort(key=lambda check: (*IMPACTS, None).index(check.impact))
    used = {feature for run in candidate for feature in run.features_used or []}
    groups = {
        "your models": ("in what your models use", [each for each in brought if concerns_models(each.concerns, used)]),
        "clients": ("that some clients meet", [each for each in brought if may_concern_any_server(each.concerns)]),
    }
    for part, (which, bugs) in groups.items():
        if bugs:
            text = f"the upgrade brings {counted(len(bugs), 'known bug')} {which}"
            found = Difference(of=SERVER, aspect=KNOWN_BUGS, part=part, state="changed", text=text)
            yield found.model_copy(update={"evidence": list(map(_described, bugs))})


def _cases(runs: Sequence[Run], *, affected: bool) -> set[str]:
    return {check.case for run in runs for check in run.checks if check.affected == affected}


def _described(check: Check) -> str:
    """A title states the right behaviour, which is the opposite of the bug."""
    impact = f" ({check.impact})" if check.impact else ""
    return " ".join(
        [f'{check.case}{impact}. The candidate is known to break this rule: "{check.title}"', *check.reports[:1]]
    )
