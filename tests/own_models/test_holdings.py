import os
import subprocess
import sys
from types import SimpleNamespace

import psutil

from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.own_models.holdings import Meter
from tritoncheck.runtimes.base import describe_processes

HOLDS_64_MIB = "held = b'x' * (64 << 20); print(flush=True); input()"


def children():
    return [child.pid for child in psutil.Process().children()]


def test_a_process_that_starts_between_two_readings_is_counted():
    earlier = set(children())
    server = SimpleNamespace(
        job=SimpleNamespace(pids=lambda: [os.getpid()]),
        tree=lambda: ProcessTree(describe_processes(set(children()) - earlier), [], []),
    )
    watch = SimpleNamespace(held_by_the_server=lambda tree: None)
    meter = Meter(SimpleNamespace(require_process=lambda: server, require_gpu_watch=lambda: watch))
    assert meter.read(0).host_bytes == 0
    with subprocess.Popen([sys.executable, "-c", HOLDS_64_MIB], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        held = meter.read(1)
        child.communicate(b"\n")
    assert held.host_bytes > 64 << 20 and held.threads == 1 and held.descriptors >= 3
