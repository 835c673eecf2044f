"""Runs `python -m tritoncheck` in a fork of a process that has already imported it. Imports are half of a short run."""

import importlib
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

# Nothing here may read the environment as it is imported, which huggingface_hub does.
_IMPORTED = [
    "tritoncheck.pytest_plugin.session",
    "tritoncheck.pytest_plugin.terminal",
    "tritoncheck.authoring.assertions",
    "tritoncheck.authoring.own_model",
    "tritoncheck.authoring.own_server",
    "tritoncheck.cli.answers",
    "tritoncheck.client.grpc",
    "tritoncheck.client.metrics",
    "tritoncheck.comparing.command",
    "tritoncheck.diagnosis.story",
    "tritoncheck.runtimes.docker",
    "google.protobuf.json_format",
    "pdb",
]
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(_IMPORTED)


def can_stand_in(env):
    """Python reads some variables only as it starts."""
    return all(env.get(name) == os.environ.get(name) for name in {*env, *os.environ} if name.startswith("PYTHON"))


def run(arguments, folder, env, seconds):
    """Returns the exit status and the output."""
    with tempfile.NamedTemporaryFile("r") as output:
        process = _FORK_SERVER.Process(target=_become_the_command, args=[arguments, folder, env, output.name])
        process.start()
        try:
            process.join(seconds)
            assert process.exitcode is not None, f"It took over {seconds} s:\n{output.read()}"
        finally:
            process.kill()
        return process.exitcode, output.read()


def _become_the_command(arguments, folder, env, output):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with Path(output).open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    tempfile.tempdir = None
    importlib.reload(sys.modules["tritoncheck.support.progress"])  # its clock starts with the command
    sys.path.insert(0, str(folder))
    sys.argv[1:] = arguments
    runpy.run_module("tritoncheck", run_name="__main__", alter_sys=True)
