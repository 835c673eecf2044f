"""A model that only waits or spins, and has the change in speed or memory that its config names."""

import fcntl
import json
import os
import random
import threading
import time
from collections import deque
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb

SLOWDOWNS = {"slower_10": 1.1, "faster": 0.7}


class TritonPythonModel:
    def initialize(self, args):
        config = json.loads(args["model_config"])
        given = {name: each["string_value"] for name, each in config["parameters"].items()}
        self.change, self.work, self.seconds = given["change"], given["work"], float(given["seconds"])
        self.rows = config["max_batch_size"]
        self.chance, self.kept, self.cache = random.Random(), [], deque(maxlen=1200)
        time.sleep(30 * (self.change == "late_start"))

    def execute(self, requests):
        for _ in requests:
            self.hold(len(requests))
        if self.work == "stream":
            for request in requests:
                threading.Thread(target=self.stream, args=[request]).start()
            return None
        self.take(self.time_of(len(requests)))
        return [answer(request) for request in requests]

    def time_of(self, rows):
        seconds = self.seconds * SLOWDOWNS.get(self.change, 1)
        if self.change == "jitter":
            seconds *= self.chance.lognormvariate(0, 0.5)
        if self.change == "less_throughput" and (rows > 1 or self.rows < 2):
            seconds /= 0.65
        if self.change == "stalls":
            seconds += sum(self.chance.random() < 1 / 50 for _ in range(rows)) * max(10 * self.seconds, 0.1)
        return seconds

    def take(self, seconds):
        with Path(__file__).open() as shared_by_the_instances:
            if self.change == "serialised":
                fcntl.flock(shared_by_the_instances, fcntl.LOCK_EX)
            until = time.thread_time() + seconds
            while self.work == "spin" and time.thread_time() < until:
                pass
            time.sleep(seconds * (self.work != "spin"))

    def hold(self, rows):
        if self.change == "leak" or (self.change == "leak_in_batches" and rows > 1):
            self.kept.append(os.urandom(12 << 10))
        if self.change == "cache":
            self.cache.append(os.urandom(16 << 10))
        if self.change == "memory_at_a_full_batch" and rows == self.rows and not self.kept:
            self.kept.append(np.ones(200 << 20, np.uint8))

    def stream(self, request):
        sender, seconds = request.get_response_sender(), self.time_of(1)
        waits = [2, 1, 1] if self.change == "late_first_response" else [1, 1.5, 1.5]
        for wait in waits:
            time.sleep(seconds * wait)
            sender.send(answer(request))
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)


def answer(request):
    return pb.InferenceResponse([pb.Tensor("y", request.inputs()[0].as_numpy() * 2)])
