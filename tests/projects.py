"""Running tritoncheck as its users do, and looking at what is left afterwards."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import docker
import forked
import psutil

from tritoncheck.runtimes import cleanup
from tritoncheck.runtimes.docker import OWNER_LABEL
from tritoncheck.support.waiting import poll

CHECKOUT = Path(__file__).parent.parent
BASE_IMAGE = "tritoncheck-base:bookworm"  # made by tests/base-image.sh
RUNTIMES = {"process": [], "docker": ["--runtime", "docker", "--base-image", BASE_IMAGE]}
FOUR_CASES = "gpu_selection or mig_load or repeated_tokens or ucx_mpool"


@dataclass
class Ran:
    code: int
    output: str
    folder: Path

    @property
    def results(self):
        return [json.loads(line) for line in (self.folder / "results.jsonl").read_text().splitlines()]

    @property
    def by_check(self):
        return {result["check"]: result for result in self.results}

    @property
    def verdicts(self):
        return {check: result["verdict"] for check, result in self.by_check.items()}

    @property
    def only(self):
        (result,) = self.results
        return result

    @property
    def junit_is_red(self):
        text = (self.folder / "junit.xml").read_text()
        return "<failure" in text or "<error" in text

    @property
    def everything_written(self):
        return self.output + "".join(p.read_text(errors="replace") for p in self.folder.rglob("*") if p.is_file())

    @property
    def record(self):
        return json.loads((self.folder / "run.json").read_text())


class Project:
    """A user's folder, with a TMPDIR and GPU locks of its own, so that what its runs leave can be told apart."""

    PROGRAM = (sys.executable, "-m", "tritoncheck", "run")

    def __init__(self, folder, scratch):
        self.folder = folder
        self.scratch = scratch
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.env |= {"TMPDIR": str(scratch), "TRITONCHECK_LOCKS": str(scratch / "locks")}
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self._owners = set()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def case(self, name, checks, declared=""):
        header = f'"""Holds."""\nimport os, time, pytest\nfrom tritoncheck import {_AUTHORING}\n'
        self.write(
            f"cases/test_{name}.py", f"{header}pytestmark = case(reports=[], {declared})\n{textwrap.dedent(checks)}"
        )

    def start(self, *arguments, report="run", env=None, program=PROGRAM):
        command = [*program, *map(str, arguments), *(["--report-dir", report] if report else [])]
        env = self.env | (env or {})
        if tuple(command[:3]) == self.PROGRAM[:3] and forked.can_stand_in(env):
            return forked.ForkedCommand(command[3:], self.folder, env)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=env, start_new_session=True, **pipes)

    def finish(self, process, report="run"):
        try:
            output, _ = process.communicate(timeout=300)
        finally:
            process.kill()
        print(output)
        return Ran(process.returncode, output, self.folder / (report or "reports/latest"))

    def run(self, *arguments, report="run", **options):
        return self.finish(self.start(*arguments, report=report, **options), report)

    def command(self, name, *arguments, **options):
        """Any subcommand but `run`."""
        return self.run(*arguments, program=(*self.PROGRAM[:-1], name), report=None, **options)

    def model(self, name, body="pass", *, repository="models", start="pass", config=""):
        """A Python model in the user's repository. It runs `body` for each request, and then echoes `x` as `y`."""
        self.write(f"{repository}/{name}/config.pbtxt", _ECHO_CONFIG + config)
        return self.write(f"{repository}/{name}/1/model.py", _ECHO_MODEL.format(start=start, body=body))

    def server_processes(self):
        """Those in containers too: they all name the scratch folder."""
        found = []
        for process in psutil.process_iter(["cmdline", "status"]):
            words = process.info["cmdline"] or [""]
            if process.info["status"] != "zombie" and f"{self.scratch}/" in " ".join(words):
                found.append(process)
        return found

    def containers(self):
        everyones = docker.from_env().api.containers(all=True, filters={"label": OWNER_LABEL})
        return [c["Id"] for c in everyones if any(m["Source"].startswith(f"{self.scratch}/") for m in c["Mounts"])]

    def note_owners(self):
        self._owners |= {path.name for path in self.scratch.glob(f"{cleanup.PREFIX}*")}
        for command in self.folder.glob("**/command.txt"):
            with suppress(IndexError):
                self._owners.add(command.read_text().split(f"{self.scratch}/")[1].split("/")[0])

    def leftovers(self):
        self.note_owners()
        memory = [path for owner in self._owners for path in Path("/dev/shm").glob(f"{owner}*")]
        return [*self.server_processes(), *self.containers(), *memory, *self.scratch.glob(f"{cleanup.PREFIX}*")]

    def is_clean_within(self, seconds):
        return poll(lambda: not self.leftovers(), seconds)


_AUTHORING = "Fault, Llm, NotApplicable, NotRun, affects, assert_placed, assert_right, case, needs, symptom"
_ECHO_CONFIG = """
backend: "python"
input { name: "x" data_type: TYPE_INT32 dims: 1 }
output { name: "y" data_type: TYPE_INT32 dims: 1 }
instance_group { kind: KIND_CPU }
"""
_ECHO_MODEL = """
import json, os, pathlib, time
import triton_python_backend_utils as pb

HERE = pathlib.Path(__file__).parent

class TritonPythonModel:
    def initialize(self, args):
        {start}

    def execute(self, requests):
        {body}
        return [pb.InferenceResponse([pb.Tensor("y", r.inputs()[0].as_numpy())]) for r in requests]
"""


def waiver(check):
    return f'[[waivers]]\ncheck = "{check}"\nreason = "accepted"\nowner = "serving team"\nexpires = 2999-01-01\n'
