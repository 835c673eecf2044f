import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tritoncheck.gpus.lease import Lease
from tritoncheck.gpus.machine import Machine
from tritoncheck.gpus.simulated import SimulatedMachine
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.waiting import poll

STRANGER = """
import sys
from tritoncheck.fixtures.reference_engine.cuda import Cuda
Cuda().select(int(sys.argv[1]))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def simulation(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONCHECK_LOCKS", str(tmp_path / "locks"))
    return SimulatedMachine.create("4", tmp_path / "gpus")


@pytest.fixture
def lease(simulation):
    machines = []

    def take(count, busy_seconds=60):
        machines.append(Machine(simulation))
        return Lease(machines[-1], machines[-1].devices, count, busy_seconds)

    yield take
    for machine in machines:
        machine.close()


def stranger(simulation, gpu):
    env = os.environ | simulation.nvml_env()
    process = subprocess.Popen([sys.executable, "-c", STRANGER, str(gpu)], env=env, stdin=-1, stdout=-1)
    process.stdout.readline()
    return process


def tickets(simulation):
    return len(list(simulation.folder.parent.glob("locks/leases/*.ticket")))


def test_a_wide_check_is_not_overtaken_by_narrow_ones(simulation, lease):
    first = lease(1)
    with ThreadPoolExecutor() as pool:
        wide = pool.submit(lease, 4)
        assert poll(lambda: tickets(simulation) == 1, 30)
        narrow = pool.submit(lease, 1)
        assert poll(lambda: tickets(simulation) == 2, 30)
        first.release()
        assert len(wide.result(30).devices) == 4 and not narrow.done()
        wide.result().release()
        narrow.result(30).release()


def test_a_busy_gpu_is_avoided_and_is_an_error_if_it_is_needed(simulation, lease):
    with stranger(simulation, 0) as process:
        assert [device.index for device in lease(3).devices] == [1, 2, 3]
        with pytest.raises(Infrastructure, match=f"GPU 0 .* busy with someone else's work.*{process.pid}"):
            lease(4, busy_seconds=0.1)


def test_a_lease_lasts_until_the_memory_has_drained(simulation, lease):
    held = lease(4)
    with ThreadPoolExecutor() as pool, stranger(simulation, 2) as server:
        released, following = pool.submit(held.release), pool.submit(lease, 1)
        assert poll(lambda: tickets(simulation) == 1, 30)
        assert not released.done() and not following.done()
        server.kill()
        following.result(30).release()


def test_no_driver_is_told_from_a_broken_one(simulation):
    (simulation.folder / "devices").write_text("nonsense")
    with closing(Machine(simulation)) as machine, pytest.raises(Infrastructure, match="driver"):
        machine.sample()
