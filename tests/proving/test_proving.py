"""`prove`, `bisect` and `new`."""

import sys

import pytest
from click.testing import CliRunner
from hypothesis import given, settings, strategies as st

from tritoncheck.authoring import catalog
from tritoncheck.cli import main
from tritoncheck.fixtures.reference_engine.faults import FAULTS
from tritoncheck.proving.aspects import FAULT_OF_ASPECT
from tritoncheck.proving.bisection import changes, changes_from_first_good
from tritoncheck.proving.claims import claims_of
from tritoncheck.proving.reference_repository import MODEL_FAULTS
from tritoncheck.targets.releases import RELEASES

ECHO = "from tritoncheck import Echo, attempts\ndef test_it(triton):\n    triton.serve()\n"
BEFORE_2_39 = "str(triton.version) < '2.39'"
MISSPELT = """
from tritoncheck import Echo, Refused

def test_it(triton):
    reply = triton.serve(Echo()).infer("echo", {"x": 1})
    with symptom(Refused):
        reply["yy"]
"""
FAILS_AT_THE_START = """
from tritoncheck import NotReady

def serve(triton):
    with symptom(NotReady):
        return triton.serve(Llm())

def test_own_block(triton):
    server = serve(triton)
    with symptom():
        assert server.is_ready()

def test_plain_assert(triton):
    assert serve(triton).is_ready()
"""
ONE_OF_TWO = """
def test_affected(triton):
    with symptom():
        assert_right(triton.serve(Llm()).ask())

def test_unaffected(triton):
    assert triton.serve(Llm()).is_ready()
"""


def command(project, name, *arguments):
    return project.run(*arguments, program=(sys.executable, "-m", "tritoncheck", name))


def test_the_corpus_uses_every_fault_and_each_range_is_tried_at_its_edges():
    cases = {case.name: case for case in catalog.load(catalog.PACKAGED.rglob("test_*.py"))}
    claims = [claim for case in cases.values() for claim in claims_of(case, list(RELEASES), [])]
    assert {claim.fault for claim in claims} | set(FAULT_OF_ASPECT.values()) == {None, *FAULTS, *MODEL_FAULTS}
    sides = {claim.release: claim.red for claim in claims if claim.case == "unload_blocked_by_sender"}
    assert sides == {"2.39": False, "2.41": True, "2.48": True, "2.49": False, "2.51": False}


def test_only_the_symptom_and_a_real_pass_prove_a_case(project):
    bodies = {
        "sound": f"with symptom(): assert not {BEFORE_2_39}",
        "never_fails": "assert triton.version",
        "fails_otherwise": f"assert not {BEFORE_2_39}",
        "never_passes": "with symptom(): assert False",
        "never_runs": f"with symptom(): assert not {BEFORE_2_39}\n    raise NotRun('no')",
        "lasts_longer": "with symptom(): assert triton.version.minor > 43",
        "second_symptom_unseen": f"with symptom(): assert not {BEFORE_2_39}\n    with symptom(): assert triton.version",
    }
    for name, body in bodies.items():
        project.case(name, f"{ECHO}    {body}\n", "affects='<2.39'")
    project.case("still_open", f"{ECHO}    assert triton.version\n    with symptom(): assert False\n", "affects=''")
    project.case("no_control", MISSPELT, "affects=''")
    project.case("undeclared", ECHO)
    ran = command(project, "prove", *bodies, "still_open", "no_control", "undeclared")
    assert ran.code == 1
    *_, one_sided, unproved, total = ran.output.splitlines()
    assert one_sided.endswith(": still_open")
    assert unproved == f"Not proved: {', '.join([*list(bodies)[1:], 'no_control', 'undeclared'])}"
    assert total.startswith("2 of 10 proved: 1 red and green on real releases")
    assert "wanted a pass on 2.39" in ran.output and "needs a control" in ran.output


def test_a_fault_proves_only_the_checks_that_it_fails_at_their_own_assertion(project):
    project.case("at_the_start", FAILS_AT_THE_START, "proof=Fault('model_missing')")
    project.case("one_of_two", ONE_OF_TWO, "proof=Fault('garbage')")
    ran = command(project, "prove", "at_the_start", "one_of_two")
    assert ran.code == 1 and "0 of 2 proved" in ran.output
    assert "own_block: the symptom at test_at_the_start.py:" in ran.output
    assert "plain_assert: no fault made it fail once its server was up" in ran.output
    assert "unaffected: " in ran.output and "affected: " not in ran.output.replace("unaffected: ", "")


def test_a_race_that_never_fires_is_tried_again_and_never_called_proved(project):
    project.case("shy", f"{ECHO}    assert list(attempts(5))\n", "affects='', race=True")
    ran = command(project, "prove", "shy", "--allow-missed-races")
    assert ran.code == 0
    assert "in 3 runs" in ran.output
    assert "Not proved, since the race did not fire: shy\n0 of 1 proved" in ran.output


def test_bisect_goes_by_what_it_sees_and_steps_over_what_cannot_run(project):
    body = "    if triton.version.minor == 44: raise NotRun('no')\n    with symptom(): assert triton.version.minor < 44"
    project.case("mislabelled", ECHO + body, "affects='<2.40'")
    ran = command(project, "bisect", "mislabelled", *(f"--triton={release}" for release in ("2.39", "2.44", "2.51")))
    assert ran.code == 0
    assert "2.44: stepped over" in ran.output
    assert ran.output.splitlines()[-1] == "mislabelled regressed between 2.39 and 2.51."


def test_a_new_case_runs_at_once_and_fails(project):
    link = 'https://example.com/issues/1?q="x"'
    made = project.run(
        "Slow-Start", "--report", link, program=(sys.executable, "-m", "tritoncheck", "new"), report=None
    )
    assert made.code == 0
    ran = project.run("-k", "slow_start")
    assert (ran.code, ran.only["verdict"], ran.only["symptom"]) == (1, "failed", False)
    assert "not been filled in" in ran.only["message"]
    assert [link] in [check["reports"] for check in ran.record["checks"]]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("new float_parameter --report x", "already a case"),
        ("new ../up --report x", "has to be a letter"),
        ("prove float_paramter", "Did you mean 'float_parameter'"),
        ("prove float_parameter --record", "--triton names"),
        ("prove float_parameter --triton 26.06", "unknown embedded release"),
        ("bisect float_parameter.other", "has no check 'other'"),
        ("bisect float_parameter --triton 2.51", "at least two"),
        ("bisect float_parameter --triton 2.51 --triton 2.40", "unknown embedded release"),
    ],
)
def test_mistakes_are_explained(arguments, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 2
    assert complaint in result.output
    assert not list(tmp_path.iterdir())


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([True, False, None]), max_size=14))
def test_bisection_finds_a_change_exactly_when_there_is_one(behaviour):
    found = changes(len(behaviour), behaviour.__getitem__)
    assert bool(found) == ({True, False} <= set(behaviour))
    for low, high in found:
        assert {behaviour[low], behaviour[high]} == {True, False}
        assert set(behaviour[low + 1 : high]) <= {None}


@pytest.mark.parametrize("fixed", range(1, 13))
def test_bisection_needs_six_runs_for_thirteen_releases(fixed):
    tried = []
    assert changes(13, lambda place: tried.append(place) or place < fixed) == [(fixed - 1, fixed)]
    assert len(tried) <= 6


def test_answers_are_held_to_the_oldest_release_that_gives_any():
    answers, right = [None, None, "right", "right", "zeros", "zeros"], []

    def is_bad(place):
        right.extend(filter(None, [answers[place]]))
        return answers[place] is None or answers[place] != right[0]

    assert changes_from_first_good(len(answers), is_bad) == [(1, 2), (3, 4)]


def test_bisect_refuses_releases_that_are_newest_first(project):
    ran = command(project, "bisect", "float_parameter", "--triton=2.51", "--triton=2.39")
    assert ran.code == 2 and "2.51 is newer than 2.39" in ran.output
