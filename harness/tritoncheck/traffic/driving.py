"""Sends requests through a caller, so many at once, until all have ended or the server has fallen silent."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from tritoncheck.client.flights import Flight
from tritoncheck.support.open_files import require_open_files
from tritoncheck.traffic.caller import Caller
from tritoncheck.traffic.event_loop import on_the_loop
from tritoncheck.traffic.exchange import Exchange, Prepared, R, S, seconds_lost_in

_OTHER_DESCRIPTORS = 64  # that this process or the server may have open besides the load's
_SECONDS_BETWEEN_LOOKS = 2  # at what a caller holds back, since a slow stream must not pass for a stalled one


@dataclass(frozen=True)
class Traffic(Generic[S, R]):
    exchanges: list[Exchange[S, R]]  # in the order of the requests
    seconds: float
    client_cpu_seconds: float
    has_stalled: bool  # so some exchanges never ended


def ask_all(
    caller: Caller[S, R], requests: Sequence[Prepared[S, R]], at_once: int, seconds: float
) -> list[Exchange[S, R]]:
    """Returns an exchange that has ended for each request. It raises if the server has fallen silent or died."""
    traffic = drive(caller, requests, at_once, seconds)
    with caller.endpoint.expecting_an_answer(caller.when, seconds):
        if traffic.has_stalled:
            raise TimeoutError
    if any(exchange.connection_broke for exchange in traffic.exchanges):
        caller.endpoint.explain_loss(caller.when, True)
    return traffic.exchanges


def drive(caller: Caller[S, R], requests: Sequence[Prepared[S, R]], at_once: int, seconds: float) -> Traffic[S, R]:
    """Sends each request once, unless a gateway fails it. It gives up when none at all has moved for `seconds`."""
    if at_once > 1:
        require_open_files(at_once + _OTHER_DESCRIPTORS, f"A load of {at_once} at once")
    flight = caller.endpoint.flight(caller.model, at_once)

    def carry() -> Traffic[S, R]:
        sending = on_the_loop(_send_all(caller, [Exchange(request) for request in requests], flight, seconds))
        flight.hang_up = sending.cancel
        try:
            return sending.result()
        finally:
            sending.cancel()

    with caller.endpoint.expecting_an_answer(caller.when, seconds):
        traffic = flight.run(carry)
    for exchange in traffic.exchanges:
        caller.conclude(exchange)
    return traffic


async def _send_all(
    caller: Caller[S, R], exchanges: list[Exchange[S, R]], flight: Flight, seconds: float
) -> Traffic[S, R]:
    started, cpu, queue = time.monotonic(), time.thread_time(), iter(exchanges)
    clients = [asyncio.create_task(_client(caller, queue, flight)) for _ in range(flight.requests)]
    ended = asyncio.gather(*clients, return_exceptions=True)
    try:
        if has_stalled := await _stalls(caller, clients, flight, seconds):
            # Requests that are left to end must not change what their sender has been told.
            exchanges = [replace(each, received=list(each.received)) for each in exchanges]
        took = time.monotonic() - started - seconds_lost_in(exchanges)
        traffic = Traffic(exchanges, took, time.thread_time() - cpu, has_stalled)
        flight.give_up()
        flight.answer(traffic)
        return traffic
    except Exception as failure:
        flight.fail(failure)
        raise
    finally:
        caller.look_for_signs_of_life()
        if flight.was_hung_up or not flight.is_left_to_end:
            ended.cancel()
        await asyncio.gather(ended, return_exceptions=True)


async def _client(caller: Caller[S, R], queue: Iterator[Exchange[S, R]], flight: Flight) -> None:
    try:
        while not flight.is_given_up and (exchange := next(queue, None)):
            await caller.send(exchange, flight)
            flight.moved()
    finally:
        flight.requests -= 1


async def _stalls(
    caller: Caller[S, R], clients: Sequence["asyncio.Task[None]"], flight: Flight, seconds: float
) -> bool:
    """Waits for the clients, and tells whether they stopped moving before they had ended."""
    busy, between_looks = set(clients), min(_SECONDS_BETWEEN_LOOKS, seconds / 4)
    flight.moved()
    while busy and (patience := seconds - flight.quiet_seconds) > 0:
        done, busy = await asyncio.wait(busy, timeout=min(patience, between_looks), return_when="FIRST_EXCEPTION")
        for client in done:
            client.result()
        if flight.quiet_seconds > between_looks:
            caller.look_for_signs_of_life()
    return bool(busy)
