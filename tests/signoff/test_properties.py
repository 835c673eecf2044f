"""Taking good news out of a record never turns another answer into GO."""

from datetime import date

import pytest
from hypothesis import assume, find, given, settings, strategies as st
from reporting.records import FIRST_NIGHT, H100, entry, write

from tritoncheck.record.comparisons import Evidence
from tritoncheck.record.reading import read_run
from tritoncheck.record.schema import Measurements, Verdict
from tritoncheck.settings.file import Settings
from tritoncheck.settings.policy import Policy, Waiver
from tritoncheck.signoff.decision import decide
from tritoncheck.signoff.target_results import gather
from tritoncheck.signoff.upgrade import Upgrade

SEEDED = settings(derandomize=True, deadline=None, max_examples=120, database=None)
CHECKS = [("a.x", None), ("b.x", None), ("llm.x", "vllm")]
NOT_A_PASS = [
    {"verdict": "failed", "symptom": True},
    {"verdict": "failed", "symptom": False},
    {"verdict": "known", "symptom": True},
    {"verdict": "not_applicable"},
    {"verdict": "not_applicable", "missing_backend": True},
    {"verdict": "not_run"},
    {"verdict": "not_run", "race_missed": True},
    {"verdict": "error"},
]
# Mostly passes, so that many records are one step from GO.
ENDS = st.sampled_from([{"verdict": "passed"}] * 12 + NOT_A_PASS + [{"verdict": "unplanned"}, {"verdict": "lost"}])
RARELY = st.sampled_from([False] * 5 + [True])


@st.composite
def runs(draw):
    entries = [
        entry(
            name,
            engine=engine,
            gpus=[H100],
            simulated=draw(RARELY),
            measurements=Measurements(start_seconds=draw(st.sampled_from([1, 1, 5])), node_idle=True),
            **draw(ENDS),
        )
        for name, engine in CHECKS
    ]
    return entries, {"fault": "stall"} if draw(RARELY) else {}


@st.composite
def situations(draw):
    names = st.lists(st.sampled_from(["a", "b", "llm"]), unique=True, min_size=1)
    policy = Policy(require=draw(st.none() | names), limits={"load_time_percent": 20})
    waivers = [Waiver(check=name, reason="r", owner="o", expires=date.max) for name in draw(names | st.just([]))]
    return draw(st.lists(runs(), min_size=1, max_size=2)), draw(st.none() | runs()), policy, waivers


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """Writes a situation's runs. Returns them as read back, and a function that gives their answer."""
    scratch = tmp_path_factory.mktemp("runs")

    def recorded(name, entries, run):
        return read_run(write(scratch / str(name), *entries, **run))

    def record(candidate, baseline, policy, waivers):
        production = gather([recorded("baseline", *baseline)]) if baseline else None
        written = [recorded(place, *run) for place, run in enumerate(candidate)]

        def answer(runs):
            results = gather(runs)
            upgrade = production and Upgrade.between(production, results, Evidence(runs, []), Settings())
            return decide(results, upgrade, policy, waivers, None, FIRST_NIGHT).answer

        return written, answer

    return record


@SEEDED
@given(situations(), st.data())
def test_a_run_with_a_line_deleted_is_never_go(record, situation, data):
    written, answer = record(*situation)
    results = data.draw(st.sampled_from(written)).folder / "results.jsonl"
    lines = results.read_text().splitlines()
    assume(lines)
    lines.remove(data.draw(st.sampled_from(lines)))
    results.write_text("\n".join(lines))
    assert answer([read_run(run.folder) for run in written]) != "GO"


@SEEDED
@given(situations())
def test_turning_a_pass_into_anything_else_never_makes_a_go(record, situation):
    written, answer = record(*situation)
    if answer(written) == "GO":
        return
    for run in written:
        for line, result in enumerate(run.results):
            for end in NOT_A_PASS if result.verdict == "passed" else []:
                run.results[line] = result.model_copy(update=end | {"verdict": Verdict(end["verdict"])})
                assert answer(written) != "GO"
            run.results[line] = result


@pytest.mark.parametrize("wanted", ["GO", "NO-GO", "INCOMPLETE"])
def test_the_situations_reach_every_answer(record, wanted):
    def gives(situation):
        written, answer = record(*situation)
        return answer(written) == wanted

    assert find(situations(), gives, settings=settings(SEEDED, phases=["generate"]))
