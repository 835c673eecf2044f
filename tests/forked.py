"""Runs `python -m tritoncheck` in a fork of a process that has already imported it. Imports are half of a short run."""

import importlib
import multiprocessing
import os
import runpy
import sys
import tempfile

from tritoncheck.support import progress
from tritoncheck.support.background_thread import on_a_thread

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
    reader, writer = _FORK_SERVER.Pipe(duplex=False)
    process = _FORK_SERVER.Process(target=_become_the_command, args=[arguments, folder, env, writer])
    with reader, os.fdopen(reader.fileno(), closefd=False) as pipe:
        with writer:
            process.start()
        try:
            output = on_a_thread(pipe.read).result(seconds)
            process.join(seconds)
        finally:
            process.kill()
    return process.exitcode, output


def _become_the_command(arguments, folder, env, output):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    tempfile.tempdir = None
    importlib.reload(progress)  # its clock starts with the command
    sys.path.insert(0, str(folder))
    sys.argv[1:] = arguments
    runpy.run_module("tritoncheck", run_name="__main__", alter_sys=True)
