"""A comparison harms no file, shares its folder with nobody, and leaves nothing behind when it is stopped."""

import json
import signal
import subprocess
import sys

import pytest
from projects import Project
from tensor_models import write_model

from tritoncheck.support.waiting import poll

COMPARE = (*Project.PROGRAM[:-1], "compare", "2.46", "2.51", "--gpus", "none", "--model-repository", "models")


def everything_in(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def start_a_comparison_that_waits(project, *arguments):
    asked = project.folder / "asked"
    write_model(project, "m", f"open('{asked}', 'w').close()\ntime.sleep(25)\nreturn x")
    comparing = project.start("-k", "model_answers", *arguments, report="out", program=COMPARE)
    assert poll(asked.exists, 120)
    return comparing


@pytest.mark.parametrize(
    "theirs", ["production/models.txt", "candidate/models/notes.md", "candidate", "private/key", "index.html"]
)
def test_a_folder_with_the_users_file_is_refused_before_anything_is_written(project, theirs):
    write_model(project, "m")
    project.write(f"release/{theirs}", "mine")
    before = everything_in(project.folder / "release")
    ran = project.run(report="release", program=COMPARE)
    assert ran.code == 2 and "was not written by tritoncheck" in ran.output
    assert everything_in(project.folder / "release") == before


def test_bisect_keeps_the_users_file_too(project):
    mine = project.write("out/01.txt", "mine")
    ran = project.command("bisect", "float_parameter", "--triton", "2.46", "--triton", "2.51", "--report-dir", "out")
    assert ran.code == 2 and mine.read_text() == "mine"


def test_nothing_else_may_write_to_its_folder_and_a_kill_leaves_nothing(project):
    project.run("-k", "float_parameter", report="other")
    comparing = start_a_comparison_that_waits(project)
    for second in (COMPARE[3:], ("run", "-k", "float_parameter"), ("signoff", "other"), ("report", "other")):
        ran = project.command(*second, "--report-dir", "out")
        assert ran.code in (2, 4) and ("Another run is writing" in ran.output or "did not write" in ran.output)
    project.note_owners()
    comparing.kill()
    assert project.is_clean_within(15)
    assert poll(lambda: json.loads((project.folder / "out/production/models/run.json").read_text())["finished"], 15)
    # The run keeps the folder until its process has ended.
    assert poll(lambda: "did not end, so it has no answer" in project.command("signoff", "out").output, 15)


@pytest.mark.parametrize(("number", "arguments"), [(signal.SIGTERM, ["-n", "2"]), (signal.SIGINT, [])])
def test_a_signal_gives_no_verdict(project, number, arguments):
    comparing = start_a_comparison_that_waits(project, *arguments)
    comparing.send_signal(number)
    ran = project.finish(comparing, "out")
    assert ran.code == 128 + number and "Traceback" not in ran.output
    assert not project.leftovers() and not list(project.folder.glob("out/signoff.*"))


def test_an_earlier_comparison_is_set_aside_whole(project):
    write_model(project, "m")
    project.run("-k", "model_ready", report="out", program=COMPARE)
    first = everything_in(project.folder / "out")
    assert project.run("--fault", "stall", report="out", program=COMPARE).code == 2
    [earlier] = project.folder.glob("out/earlier/*")
    assert everything_in(earlier) == first


def test_a_sample_that_does_not_fit_in_memory_is_bad_input(project):
    write_model(project, "m")
    project.write("tritoncheck.toml", '[requests]\nm = "big.json"')
    (project.folder / "big.json").write_bytes(b'{"data": [' + b"[]," * (20 << 20) + b"[]]}")
    limited = ("sh", "-c", 'ulimit -v 1200000; exec "$@"', "sh", *COMPARE)
    ran = project.run(program=limited, env={"OPENBLAS_NUM_THREADS": "1"})
    assert ran.code == 2 and "big.json: it does not fit in memory" in ran.output and "Traceback" not in ran.output


def test_a_closed_pipe_is_no_verdict():
    listing = subprocess.Popen([sys.executable, "-m", "tritoncheck", "list"], stdout=subprocess.PIPE)
    listing.stdout.close()
    assert listing.wait(60) == 128 + signal.SIGPIPE
