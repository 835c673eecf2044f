"""A run, and a report of it, exit non-zero exactly when the JUnit is red."""

import shutil

from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings, strategies as st
from reporting.records import entry, write

from tritoncheck.cli import main
from tritoncheck.record.schema import Shard, Verdict

SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
ENDINGS = {
    "passes": "assert triton.serve().is_ready()",
    "skips": "pytest.skip('no scene')",
    "does not apply": "raise NotApplicable('too old')",
    "fails": "assert not triton.serve().is_ready()",
    "breaks": "1 / 0",
    "exits": "pytest.exit('enough', returncode=0)",
}
BESIDE_THEM = ["", "", "def test_other(): assert False", "import no_such_module"]


@settings(SEEDED, max_examples=12)
@given(
    st.lists(st.sampled_from(["passes", *ENDINGS]), min_size=1, max_size=3),
    st.sampled_from(BESIDE_THEM),
    st.sampled_from([[], [], ["-x"], ["-n", "1"], ["--shard", "2/2"]]),
)
def test_of_a_real_run(project, endings, other_test, options):
    shutil.rmtree(project.folder / "cases", ignore_errors=True)
    project.case("any_ending", "\n".join(f"def test_{n}(triton): {ENDINGS[e]}" for n, e in enumerate(endings)))
    project.write("cases/test_any_other.py", other_test)
    ran = project.run("-k", "test_any_", *options)
    assert (ran.code != 0) == ran.junit_is_red


@settings(SEEDED, max_examples=150)
@given(
    st.lists(st.sampled_from([*map(str, Verdict), "passed", "lost", "unplanned"]), max_size=3),
    st.sampled_from([{}, {}, {"problems": ["a case is broken"]}, {"shard": Shard(index=1, count=2)}]),
    st.sampled_from(["", "", '{"torn']),
)
def test_of_a_report(tmp_path, verdicts, fields, more_lines):
    folder = write(tmp_path / "run", *(entry(f"a.x{n}", verdict) for n, verdict in enumerate(verdicts)), **fields)
    with (folder / "results.jsonl").open("a") as results:
        results.write(more_lines)
    done = CliRunner().invoke(main, ["report", str(folder), "--report-dir", str(tmp_path / "out")])
    junit = (tmp_path / "out/junit.xml").read_text()
    assert (done.exit_code != 0) == ("<failure" in junit or "<error" in junit)
