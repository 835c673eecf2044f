"""Adding a bad event never improves a verdict."""

from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.judges.verdict import NOTHING_JUDGED, Decision, Event, Expectation, Happened, decide
from tritoncheck.record.schema import Verdict

SEEDED = settings(derandomize=True, max_examples=500, database=None)
BEST_FIRST = [Verdict.PASSED, Verdict.NOT_APPLICABLE, Verdict.KNOWN, Verdict.NOT_RUN, Verdict.ERROR, Verdict.FAILED]
HELD = Event(Happened.HELD)
events = st.lists(st.builds(Event, st.sampled_from(Happened), st.text("ab", max_size=1)), max_size=5)
expectations = st.builds(Expectation, st.booleans(), st.booleans(), st.booleans())


@SEEDED
@given(events, st.sampled_from([kind for kind in Happened if kind is not Happened.HELD]), st.booleans())
def test_a_bad_event_never_improves_a_verdict(happened, bad, waived):
    before, after = (decide([HELD, *happened, *more], Expectation(waived)) for more in ([], [Event(bad)]))
    assert BEST_FIRST.index(after.verdict) >= BEST_FIRST.index(before.verdict)
    assert after.verdict is not Verdict.PASSED


@SEEDED
@given(events, st.sampled_from([Happened.FAILURE, Happened.ERROR]), expectations)
def test_no_expectation_excuses_a_failure_or_an_error(happened, bad, expected):
    decision = decide([*happened, Event(bad)], expected)
    assert decision.verdict in (Verdict.FAILED, Verdict.ERROR) and not decision.only_the_symptom


@SEEDED
@given(events, expectations, st.randoms())
def test_the_order_of_events_does_not_matter_and_a_pass_needs_a_judgement(happened, expected, chance):
    decision = decide(happened, expected)
    assert decide(chance.sample(happened, len(happened)), expected).verdict is decision.verdict
    if decision.verdict is Verdict.PASSED:
        assert {event.kind for event in happened} == {Happened.HELD}
    if decision.verdict is Verdict.KNOWN:
        assert expected.waived and {event.kind for event in happened} - {Happened.HELD} == {Happened.SYMPTOM}


@pytest.mark.parametrize(
    ("kinds", "expected", "decision"),
    [
        ("HELD", {}, Decision(Verdict.PASSED)),
        ("", {}, Decision(Verdict.ERROR, [NOTHING_JUDGED])),
        ("HELD ERROR UNMET", {}, Decision(Verdict.ERROR)),
        ("HELD", {"must_show": True}, Decision(Verdict.FAILED, unexpected_pass=True)),
        ("HELD", {"must_show": True, "known_race": True}, Decision(Verdict.NOT_RUN, race_missed=True)),
        ("HELD SYMPTOM", {}, Decision(Verdict.FAILED, only_the_symptom=True)),
        ("HELD SYMPTOM", {"waived": True}, Decision(Verdict.KNOWN, only_the_symptom=True)),
        ("SYMPTOM INAPPLICABLE", {"waived": True}, Decision(Verdict.NOT_RUN)),
        ("HELD UNMET INAPPLICABLE", {}, Decision(Verdict.NOT_RUN)),
        ("HELD INAPPLICABLE", {}, Decision(Verdict.NOT_APPLICABLE)),
    ],
)
def test_each_verdict_has_its_events(kinds, expected, decision):
    decided = decide([Event(Happened[kind]) for kind in kinds.split()], Expectation(**expected))
    assert replace(decided, reasons=list(decided.reasons)) == replace(decision, reasons=list(decision.reasons))


def test_a_pass_claims_nothing_else():
    decision = decide([HELD], Expectation())
    assert (decision.only_the_symptom, decision.race_missed, decision.unexpected_pass) == (False, False, False)


def test_reasons_are_told_once_with_the_worst_first():
    happened = [Event(Happened.UNMET, "no GPU"), Event(Happened.FAILURE, "wrong"), Event(Happened.ERROR, "wrong"), HELD]
    assert decide(happened, Expectation()).reasons == ["wrong", "no GPU"]
