import pytest
from projects import BASE_IMAGE

NO_DAEMON = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--triton", "2.40"], {}, "unknown embedded release '2.40'"),
        (["--triton", "24.10"], {}, "The NGC release 24.10 has Triton 2.51"),
        (["--triton", ""], {}, "--triton was given an empty value"),
        (["--triton", "./nowhere"], {}, "nowhere does not exist"),
        (["--triton", "127.0.0.1:1/no/such:image"], {}, "could not get the image 127.0.0.1:1/no/such:image"),
        (["--triton", BASE_IMAGE], {}, "does not start even with no model"),
        (["--fault", "wrong-gpu"], {}, "Did you mean 'wrong_gpu'?"),
        (["--fault", "wrong-gpu", "-n", "2"], {}, "Did you mean 'wrong_gpu'?"),
        (["--gpus", "97"], {}, "unknown GPU '97'"),
        (["--gpus", "sim:99"], {}, "Cannot simulate 'sim:99'"),
        (["--engine", "trt"], {}, "unknown engine 'trt'"),
        (["--model-repository", "nowhere"], {}, "nowhere does not exist"),
        (["--shard", "0/2"], {}, "--shard takes I/N"),
        (["--runtime", "docker"], NO_DAEMON, "Cannot reach the Docker daemon"),
        (["--runtime", "docker", "-n", "1"], NO_DAEMON, "Cannot reach the Docker daemon"),
        (["-k", "no_such_case"], {}, "No check matches -k 'no_such_case'"),
    ],
)
def test_bad_input_gets_one_clear_message(project, arguments, env, message):
    ran = project.run(*arguments, env=env)
    assert ran.code != 0
    assert ran.output.count(message) == 1
    assert "Traceback" not in ran.output


def test_a_target_that_cannot_be_had_is_an_error_in_the_record(project):
    ran = project.run("--runtime", "docker", "-k", "mig_load", env=NO_DAEMON)
    assert ran.only["verdict"] == "error"
    assert "<error" in (ran.folder / "junit.xml").read_text()


def test_a_mistyped_key_is_refused_once_by_plain_pytest(project):
    project.case("one", "def test_it(triton): triton.serve()")
    project.case("two", "def test_it(triton): triton.serve()")
    project.write("tritoncheck.toml", "[timeouts]\nstrat = 3")
    ran = project.run(program=(project.PROGRAM[0], "-m", "pytest"), report=None)
    assert ran.code != 0
    assert ran.output.count("unknown key 'timeouts.strat'. Did you mean 'start'?") == 1


def test_the_plugin_does_nothing_in_a_project_with_no_case(project):
    project.write(
        "test_plain.py", "import sys\ndef test_it(): assert 'tritoncheck.pytest_plugin.session' not in sys.modules"
    )
    ran = project.run("-n", "1", "-p", "no:cacheprovider", program=(project.PROGRAM[0], "-m", "pytest"), report=None)
    assert ran.code == 0
    assert not (project.folder / "reports").exists()
