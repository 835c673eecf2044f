"""Runs `python -m tritoncheck` in a fork of a process that has already imported it. Imports are half of a short run."""

import importlib
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
from contextlib import suppress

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
    "unittest",
]
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(_IMPORTED)


def can_stand_in(env):
    """Python reads some variables only as it starts."""
    return all(env.get(name) == os.environ.get(name) for name in {*env, *os.environ} if name.startswith("PYTHON"))


class ForkedCommand:
    """Has as much of `subprocess.Popen` as the tests use. It leads a session, and `stdout` has its errors too."""

    def __init__(self, arguments, folder, env):
        reader, writer = _FORK_SERVER.Pipe(duplex=False)
        self._process = _FORK_SERVER.Process(target=_become_the_command, args=[arguments, folder, env, writer])
        with reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, f"It has not ended in {timeout} s."

    def communicate(self, timeout=None):
        output = on_a_thread(self.stdout.read).result(timeout)
        self.stdout.close()
        self.wait(timeout)
        return output, None

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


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
