"""However a run ends, nothing is left behind and no finished result is lost.

TRITONCHECK_KILLS=50 makes the random test kill fifty runs in each runtime.
"""

import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from projects import RUNTIMES

from tritoncheck.support.waiting import poll

HELD = """
def test_first(triton):
    assert triton.serve().is_ready()

@needs(gpus=2, engine=True)
def test_held(triton):
    triton.serve(Llm(ranks=2))
    open("holding", "w").write(str(os.getpid()))
    time.sleep(600)
"""
BUSY = """
@pytest.mark.parametrize("turn", range(200))
@needs(gpus=2, engine=True)
def test_it(triton, turn):
    assert_right(triton.serve(Llm(f"m{turn}", ranks=1 + turn % 2)).ask(f"m{turn}"))
"""
# The promise is 5 s, which an otherwise idle machine keeps; other tests may be using the cores now.
CLEAN_WITHIN = float(os.environ.get("TRITONCHECK_CLEAN_WITHIN", "20"))


def start_and_hold(project, *arguments):
    project.case("kill", HELD)
    process = project.start("-k", "test_kill", "--gpus", "sim:2", *arguments)
    holding = project.folder / "holding"
    assert poll(lambda: holding.exists() and holding.read_text(), 200)
    assert poll(lambda: "first" in (project.folder / "run/results.jsonl").read_text(), 60)
    project.note_owners()
    assert project.server_processes()
    return process, int(holding.read_text())


def rebuild(project):
    return subprocess.run([*project.PROGRAM[:-1], "report", "run"], cwd=project.folder, capture_output=True).returncode


@pytest.mark.parametrize(
    ("number", "arguments"),
    [(signal.SIGTERM, []), (signal.SIGINT, RUNTIMES["docker"]), (signal.SIGTERM, ["-n", "2"])],
)
def test_a_stopped_run_writes_its_reports_and_cleans_up(project, number, arguments):
    process, _ = start_and_hold(project, *arguments)
    process.send_signal(number)
    ran = project.finish(process)
    assert ran.code != 0 and ran.verdicts == {"first": "passed"}
    assert (ran.folder / "junit.xml").read_text().count("<error") == 1
    assert project.is_clean_within(CLEAN_WITHIN), project.leftovers()


@pytest.mark.parametrize("victim", ["controller", "worker"])
def test_killing_one_process_under_xdist_leaves_nothing(project, victim):
    process, worker = start_and_hold(project, "-n", "2")
    os.kill(worker if victim == "worker" else process.pid, signal.SIGKILL)
    assert project.finish(process).code != 0
    assert project.is_clean_within(CLEAN_WITHIN), project.leftovers()
    assert rebuild(project) == 1


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_when_the_whole_job_is_killed_containers_stop_and_a_later_run_sweeps_up(project, runtime):
    process, _ = start_and_hold(project, *RUNTIMES[runtime])
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
    process.communicate()
    assert poll(lambda: not project.containers() and not project.server_processes(), CLEAN_WITHIN)
    assert project.leftovers()
    assert project.run("-k", "test_kill and first", report="later").code == 0
    assert project.leftovers() == []


def test_a_sweep_leaves_a_live_run_alone(project):
    process, _ = start_and_hold(project)
    servers = project.server_processes()
    assert project.run("-k", "test_kill and first", report="other").code == 0
    assert "Another run is writing" in project.run("-k", "test_kill and first").output
    assert project.server_processes() == servers
    process.terminate()
    project.finish(process)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRITONCHECK_KILLS", "1"))))
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_kill_at_a_random_moment(project, runtime, seed):
    chance = random.Random(f"{runtime}{seed}")
    project.case("kill", BUSY)
    workers = chance.choice([[], [], ["-n", "2"]])
    process = project.start("-k", "test_kill", "--gpus", "sim:4", "-v", *workers, *RUNTIMES[runtime])
    results = project.folder / "run/results.jsonl"
    assert poll(lambda: results.exists() and "\n" in results.read_text(), 200)
    time.sleep(chance.uniform(0, 3))  # the moment itself is what is random
    project.note_owners()
    finished = results.read_text()
    chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
    assert project.is_clean_within(CLEAN_WITHIN), project.leftovers()
    process.communicate()
    assert results.read_text().startswith(finished) and rebuild(project) == 1
    assert 0 < (project.folder / "run/junit.xml").read_text().count("<error") <= 200 - finished.count("\n")


@contextmanager
def docker_relay(path):
    """Stands between a run and the real daemon, so that the daemon can go away for that run alone."""
    connections = []

    def copy(source, destination):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)

    def relay():
        with suppress(OSError):
            while client := listener.accept()[0]:
                daemon = socket.socket(socket.AF_UNIX)
                daemon.connect("/var/run/docker.sock")
                connections.extend([client, daemon])
                for ends in ((client, daemon), (daemon, client)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    threading.Thread(target=relay, daemon=True).start()
    yield {"DOCKER_HOST": f"unix://{path}"}
    for connection in (listener, *connections):
        with connection, suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


ASKS_ON = """
def test_first(triton):
    server = triton.serve()
    open("holding", "w").close()
    while server.is_ready():
        time.sleep(0.05)

def test_second(triton):
    triton.serve()
"""


def test_a_daemon_that_goes_away_is_an_error_and_not_a_failure(project):
    project.case("asks", ASKS_ON)
    with docker_relay(project.scratch / "docker.sock") as env:
        process = project.start("-k", "test_asks", *RUNTIMES["docker"], env=env)
        assert poll((project.folder / "holding").exists, 200)
    ran = project.finish(process)
    assert (ran.code, ran.verdicts) == (1, {"first": "error", "second": "error"})
    assert all("Docker daemon" in result["message"] for result in ran.results)
    assert project.is_clean_within(CLEAN_WITHIN), project.leftovers()


SWALLOWS = """
import signal

def test_first(triton):
    triton.serve()
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        pass

def test_second(triton):
    triton.serve()
"""


def test_a_swallowed_sigterm_still_stops_the_run(project):
    project.case("swallows", SWALLOWS)
    ran = project.run("-k", "test_swallows")
    assert ran.code != 0 and ran.results == []
    assert (ran.folder / "junit.xml").read_text().count("<error") == 2


MAKES_REGIONS = """
from tritoncheck import Python

SOURCE = '''
import mmap, multiprocessing, os
class TritonPythonModel:
    def initialize(self, args):
        self.lock = multiprocessing.get_context("spawn").Lock()
        self.earlier = mmap.mmap(os.open(os.environ["EARLIER"], os.O_RDWR), 0)
        print("made /dev/shm/sem." + self.lock._semlock.name[1:], flush=True)
    def execute(self, requests): pass
'''

def test_it(triton):
    (made,) = triton.serve(Python("m", SOURCE)).wait_for_log(r"made (\\S+)")
    assert os.path.exists(made)
    open("made", "w").write(made)
"""


def test_regions_that_a_model_made_go_and_ones_that_it_only_used_stay(project):
    project.case("regions", MAKES_REGIONS)
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as earlier:
        earlier.write(b"someone else's")
        assert project.run("-k", "test_regions", env={"EARLIER": earlier.name}).code == 0
        assert Path(earlier.name).exists()
    assert not Path((project.folder / "made").read_text()).exists()
