"""Adding a bad event never improves a verdict."""

from hypothesis import given, settings, strategies as st

from tritoncheck.judges.verdict import Event, Expectation, Happened, decide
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
