"""What `tritoncheck record` adds to a small request, and the memory that it holds over many.

Run: python benchmarks/recording.py [--only time|memory] [--requests 1000000]

Times are taken against a real Triton. For memory, a server that answers everything at once stands behind it.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import grpc
import psutil
from measuring import TRITONCHECK, interleaved, project, timed
from tritonclient.grpc import service_pb2

from tritoncheck.capture.upstream import destination_of
from tritoncheck.client.http_requests import http_request
from tritoncheck.planning.request import RunRequest

SERVICE = "/inference.GRPCInferenceService"
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
LAST_BYTE = b"\t"  # of each request over HTTP, and nowhere else in it
AT_ONCE = 200
numbers = count()  # no two requests are the same, so each has to be weighed for the set


def over_http() -> bytes:
    tensor = {"name": "x", "datatype": "INT32", "shape": [1], "data": [next(numbers)]}
    return http_request("POST", "/v2/models/echo/infer", json.dumps({"inputs": [tensor]}).encode() + LAST_BYTE)


def over_grpc() -> bytes:
    request = service_pb2.ModelInferRequest(model_name="echo", raw_input_contents=[next(numbers).to_bytes(4, "little")])
    request.inputs.add(name="x", datatype="INT32", shape=[1])
    return request.SerializeToString()


@contextmanager
def recording(into: Path, http_port: int, grpc_port: int) -> Iterator[tuple[psutil.Process, int, int]]:
    addresses = [f"--triton=http://127.0.0.1:{http_port}", f"--triton=grpc://127.0.0.1:{grpc_port}"]
    command = [TRITONCHECK, "record", *addresses, f"--into={into}", "--http-port=0", "--grpc-port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process, *map(int, re.findall(r":(\d+)", process.stdout.readline()))
        finally:
            process.terminate()
            print(*(f"  {line}" for line in process.stdout.readlines()[:-1]), sep="", end="")


def ways_to_ask(http_port: int, grpc_port: int) -> dict[str, Callable[[], object]]:
    connection = socket.create_connection(("127.0.0.1", http_port))
    channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}")
    infer = channel.unary_unary(f"{SERVICE}/ModelInfer")
    may_send = threading.Semaphore(0)
    stream = channel.stream_stream(f"{SERVICE}/ModelStreamInfer")(iter(lambda: may_send.acquire() and over_grpc(), 0))

    def post() -> None:
        connection.sendall(over_http())
        while not connection.recv(1 << 16).endswith(b"}"):
            pass

    return {"HTTP": post, "gRPC": lambda: infer(over_grpc()), "gRPC stream": lambda: (may_send.release(), next(stream))}


def added_time(folder: Path) -> None:
    print(f"{'median ms':<14}{'direct':>8}{'recorded':>10}{'added':>8}{'ratio':>7}{'its CPU':>9}")
    os.chdir(folder)  # which gets the server's log
    with destination_of(RunRequest.from_options({"model_repository": ["models"]})).reach() as server:
        ports = server.http.ports
        with recording(folder / "timed", ports.http, ports.grpc) as (process, *own_ports):
            direct, recorded, rounds = ways_to_ask(ports.http, ports.grpc), ways_to_ask(*own_ports), 3000
            for way in direct:
                before = sum(process.cpu_times()[:2])
                medians = interleaved({"direct": timed(direct[way]), "recorded": timed(recorded[way])}, rounds)
                cpu = (sum(process.cpu_times()[:2]) - before) / rounds * 1000
                alone, through = (1000 * seconds for seconds in medians.values())
                print(
                    f"{way:<14}{alone:>8.2f}{through:>10.2f}{through - alone:>8.2f}{through / alone:>7.2f}{cpu:>9.2f}"
                )


def answer_everything(listener: socket.socket) -> None:
    with listener.accept()[0] as connection:
        while received := connection.recv(1 << 16):
            connection.sendall(ANSWER * received.count(LAST_BYTE))


class AnsweringEverything(grpc.GenericRpcHandler):
    def service(self, _: object) -> object:
        return grpc.stream_stream_rpc_method_handler(lambda requests, _: (b"" for _ in requests))


def held_memory(folder: Path, requests: int) -> None:
    server = grpc.server(ThreadPoolExecutor(4), [AnsweringEverything()])
    grpc_port, listener = server.add_insecure_port("127.0.0.1:0"), socket.create_server(("127.0.0.1", 0))
    server.start()
    threading.Thread(target=answer_everything, args=[listener], daemon=True).start()
    with recording(folder / "many", listener.getsockname()[1], grpc_port) as (process, own_http, own_grpc):
        connection, channel = (
            socket.create_connection(("127.0.0.1", own_http)),
            grpc.insecure_channel(f"127.0.0.1:{own_grpc}"),
        )
        replies = connection.makefile("rb")
        infer, stream = (
            channel.unary_unary(f"{SERVICE}/ModelInfer"),
            channel.stream_stream(f"{SERVICE}/ModelStreamInfer"),
        )
        started_at, readings = time.monotonic(), []
        for turn in range(turns := requests // AT_ONCE):
            if turn % 10 == 0:
                for _ in range(AT_ONCE):
                    infer(over_grpc())
            elif turn % 10 == 1:
                list(stream(over_grpc() for _ in range(AT_ONCE)))
            else:
                connection.sendall(b"".join(over_http() for _ in range(AT_ONCE)))
                replies.read(len(ANSWER) * AT_ONCE)
            if (turn + 1) % (turns // 10) == 0:
                readings.append(f"{process.memory_info().rss / 2**20:.1f}")
        seconds = time.monotonic() - started_at
        print(
            f"\nMiB held after each tenth of {requests:,} requests ({seconds:.0f} s; 80% HTTP, 10% gRPC, 10% streamed):"
        )
        print(f"  {' '.join(readings)}")
    server.stop(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["time", "memory"])
    parser.add_argument("--requests", type=int, default=1_000_000)
    options = parser.parse_args()
    with project() as folder:
        if options.only != "memory":
            added_time(folder)
        if options.only != "time":
            held_memory(folder, options.requests)


if __name__ == "__main__":
    main()
