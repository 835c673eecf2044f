"""Production's flags are used, replaced with a note, or refused."""

import json

import pytest
from projects import RUNTIMES

from tritoncheck.deployment.frontend import FRONTEND
from tritoncheck.deployment.program import TRITONSERVER
from tritoncheck.deployment.users_flags import require_usable_flags, users_flags
from tritoncheck.settings.file import load_settings
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flag_names import FRONTEND_FLAGS
from tritoncheck.support.flags import read_flags, words_of
from tritoncheck.targets.inventory import Inventory

TARGET = Inventory("2.70.0", {}, {}, frozenset({"/in/the/image.jinja"}), frontend_flags=FRONTEND_FLAGS)
PASTED = """/opt/tritonserver/bin/tritonserver \\
  --model-repository s3://name:Bucket5ecret@host/models --exit-on-error=false --strict-readiness true \\
  --http-port 8000 --grpc-port=8001 --metrics-port=8002 --metrics-address=192.0.2.1 --allow-grpc=false \\
  --log-file=/var/log/absent/triton.log --backend-directory=/opt/tritonserver/backends --grpc-use-ssl=1 \\
  --http-restricted-api=model-repository:admin=Header5ecret --model-control-mode=explicit --load-model='*' \\
  --chat-template absent.jinja
"""


def with_flags(project, *flags, more=""):
    project.model("m")
    project.write("tritoncheck.toml", f"[server]\nflags = {json.dumps(flags)}\n{more}")
    return load_settings(project.folder, model_repository=["models"])


@pytest.mark.parametrize(
    "given",
    [
        ["--model-repository=/m", "--id=a b"],
        ["tritonserver", "--model-store", "/m", "--id", "a b"],
        ["--model-rep /m \\", '--id="a b" \\'],
        ["exec tritonserver --model-s=/m \\\n --id 'a b'"],
    ],
)
def test_each_form_reads_the_same(given):
    assert words_of(read_flags(given)) == ["--model-repository=/m", "--id=a b"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--model-repository=more"], "names more with"),
        (["--model-repository=/absent", "--model-store", "s3://bucket/b"], "/absent and s3://bucket/b"),
        (["--model-repo=models", "--model-repository=/absent"], "names /absent with"),
        (["docker run image tritonserver --id=a"], "'docker' is no flag"),
        (["--model-config-name"], "needs a value"),
    ],
)
def test_what_no_target_could_use_is_refused(project, flags, complaint):
    project.model("further", repository="more")
    with pytest.raises(BadInput, match=complaint):
        require_usable_flags(with_flags(project, *flags))


@pytest.mark.parametrize("productions", ["models", "/absent", "gs://bucket/models", "copy"])
def test_productions_copy_of_the_repository_is_replaced(project, productions):
    project.model("m", repository="copy")
    settings = with_flags(project, f"--model-repository={productions}")
    require_usable_flags(settings)
    flags = users_flags(settings, TARGET, TRITONSERVER)
    assert not flags.words and "models is served in its place" in flags.notes[0]


def test_an_engine_is_not_told_to_load_the_users_models(project):
    with_flags(project, "--model-repository=/m --model-control-mode=explicit --load-model=m --id=a")
    assert users_flags(load_settings(project.folder), TARGET, TRITONSERVER).words == ["--id=a"]


def test_a_file_that_a_flag_names_is_made_visible(project):
    template = project.write("models/m/chat.jinja", "")
    named = ("--model-repository=/absent", "--chat-template=/absent/m/chat.jinja", "--tokenizer=org/model")
    flags = users_flags(with_flags(project, *named), TARGET, FRONTEND)
    assert (flags.words, flags.mounts) == ([f"--chat-template={template}", "--tokenizer=org/model"], [template])
    inside = users_flags(with_flags(project, "--chat-template=/in/the/image.jinja"), TARGET, FRONTEND)
    assert (inside.words, inside.mounts) == (["--chat-template=/in/the/image.jinja"], [])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_pasted_command_line_runs_and_the_record_has_only_what_was_used(project, runtime):
    with_flags(project, PASTED)
    ran = project.run("--model-repository=models", "--gpus=none", "-k", "model_answers", *RUNTIMES[runtime])
    assert ran.code == 0 and "5ecret" not in ran.everything_written
    names = [flag.partition("=")[0] for flag in ran.record["setup"]["flags"]]
    used = "--exit-on-error --strict-readiness --http-restricted-api --model-control-mode --load-model"
    assert names == used.split()
    assert all(flag.name in used + ran.output for flag in read_flags([PASTED]))


def test_a_flag_that_neither_program_has_is_refused(project):
    with_flags(project, "--log-verbos-level=1")
    ran = project.run("--model-repository=models", "--gpus=none", "-k", "model_ready")
    assert ran.code == 4 and "has --log-verbos-level. Did you mean --log-verbose?" in ran.output
    assert "Did you mean" in ran.record["problems"][0] and ran.junit_is_red


def test_a_server_that_stays_up_after_a_failed_start_is_no_hang(project):
    project.case("stuck", 'def test_it(triton): triton.serve(flags=["--model-store=/absent", "--exit-on-error=0"])')
    message = project.run("-k", "test_stuck").only["message"]
    assert "stays up, but failed to start" in message and "/absent" in message
