"""The rules for a gateway's replies, with no server."""

import json
import time
from contextlib import nullcontext
from email.utils import formatdate

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.client import retries
from tritoncheck.client.gateway_failures import GatewayFailure, Trouble, seconds_in, trouble_in
from tritoncheck.client.pace import RequestPace
from tritoncheck.client.retries import OF_A_READ, OF_A_STEP, OF_AN_INFERENCE, Retries, Watcher
from tritoncheck.client.server_sent_events import has_data, parse_events, whole_events
from tritoncheck.support.errors import Infrastructure
from tritoncheck.traffic.exchange import Exchange, seconds_lost_in

RESET = "upstream connect error or disconnect/reset before headers. "


@pytest.mark.parametrize(
    ("status", "said", "trouble"),
    [
        (429, '{"error": "slow down"}', Trouble.RATE_LIMIT),
        ("RESOURCE_EXHAUSTED", "", Trouble.RATE_LIMIT),
        ("UNAVAILABLE", "local_rate_limited", Trouble.RATE_LIMIT),
        ("UNAVAILABLE", "Received http2 header with status: 429", Trouble.RATE_LIMIT),
        (503, "no healthy upstream", Trouble.NO_SERVER),
        ("UNAVAILABLE", f"{RESET}reset reason: remote connection failure", Trouble.NO_SERVER),
        (503, f"{RESET}retried and the latest reset reason: connection timeout", Trouble.NO_REPLY),
        (503, f"{RESET}reset reason: connection termination", Trouble.NO_REPLY),
        (503, '{"error": {"code": 503}}', Trouble.UNEXPLAINED),
        (503, "", Trouble.UNEXPLAINED),
        ("UNAVAILABLE", "Received http2 header with status: 503", Trouble.UNEXPLAINED),
        (504, '{"error": "timeout"}', Trouble.NO_REPLY),
        ("UNAVAILABLE", "upstream request timeout", Trouble.NO_REPLY),
        ("UNAVAILABLE", "Received http2 header with status: 502", Trouble.NO_REPLY),
        ("INTERNAL", "Received RST_STREAM with error code 2", Trouble.NO_REPLY),
        (503, '{"error":"Request timeout expired"}', None),
        (500, "Internal Server Error", None),
        ("UNAVAILABLE", "Exceeds maximum queue size", None),
        ("UNAVAILABLE", "Socket closed", None),
        ("INTERNAL", "its feature store said: upstream request timeout", None),
        ("RESOURCE_EXHAUSTED", "Received message larger than max (9 vs. 4)", None),
    ],
)
def test_a_gateways_failure_is_told_from_the_servers_error(status, said, trouble):
    assert trouble_in(status, said) is trouble


def test_retry_after_is_seconds_or_a_date():
    assert [seconds_in(text) for text in ("7", " 1.5 ", None, "soon", "-3", "nan", formatdate(0))] == [7, 1.5, *[0] * 5]
    assert 50 < seconds_in(formatdate(time.time() + 60, usegmt=True)) <= 60


@pytest.mark.parametrize(
    ("trouble", "retry_after", "repeats", "pauses"),
    [
        (Trouble.NO_REPLY, 0, OF_A_STEP, []),
        (Trouble.NO_REPLY, 0, OF_AN_INFERENCE, [0.25, 0.5]),
        (Trouble.NO_REPLY, 0, OF_A_READ, [0.25, 0.5, 1, 2, 4, 8]),
        (Trouble.NO_SERVER, 0, OF_A_STEP, [0.25, 0.5, 1, 2, 4, 8]),
        (Trouble.RATE_LIMIT, 12, OF_A_STEP, [12, 12]),
        (Trouble.RATE_LIMIT, 31, OF_A_READ, []),
    ],
)
def test_retries_are_bounded(monkeypatch, trouble, retry_after, repeats, pauses):
    waited = []
    monkeypatch.setattr(retries, "poll", lambda _, seconds: waited.append(seconds))

    def send():
        raise GatewayFailure("It failed.", trouble, retry_after)

    with pytest.raises(GatewayFailure, match=f"was sent {len(pauses) + 1} time"):
        Retries(Watcher(), 30, repeats).run(send)
    assert waited == pauses


@pytest.mark.parametrize(("is_up", "is_given_up"), [(False, False), (True, True)])
def test_nothing_is_sent_again_to_a_server_that_is_down_or_when_nobody_waits(is_up, is_given_up):
    with pytest.raises(GatewayFailure):
        Retries(Watcher(finds_it_up=lambda: is_up), 0.3, OF_A_READ).wait_after(
            GatewayFailure("It failed.", Trouble.NO_REPLY), lambda: is_given_up
        )


@pytest.mark.parametrize(
    ("trouble", "turns_reads_away", "failures", "requests", "counted", "is_rare"),
    [
        (Trouble.NO_REPLY, False, 1, 10, 1, True),
        (Trouble.NO_REPLY, False, 2, 100, 2, False),
        (Trouble.NO_REPLY, False, 20, 2000, 20, True),
        (Trouble.RATE_LIMIT, False, 10, 10, 0, True),
        (Trouble.NO_SERVER, False, 10, 10, 0, True),
        (Trouble.UNEXPLAINED, False, 5, 10, 5, False),
        (Trouble.UNEXPLAINED, True, 4, 10, 0, True),
        (Trouble.UNEXPLAINED, True, 10, 10, 6, False),  # a limit does not excuse what goes on at the slowest pace
    ],
)
def test_only_rare_failures_pass(monkeypatch, trouble, turns_reads_away, failures, requests, counted, is_rare):
    monkeypatch.setattr(retries, "poll", lambda *_: False)
    monkeypatch.setattr(RequestPace, "seconds_to_wait", lambda _: 0)
    watcher = Watcher(turns_reads_away=lambda: turns_reads_away)
    for number in range(requests):
        its_retries = Retries(watcher, 30, OF_AN_INFERENCE)
        its_retries.seconds_before_a_try()
        if number < failures:
            its_retries.wait_after(GatewayFailure("It failed.", trouble))
    assert (watcher.tally.resent, watcher.tally.inferences) == (counted, requests)
    with nullcontext() if is_rare else pytest.raises(Infrastructure, match=f"{counted} times in {requests} requests"):
        watcher.tally.require_failures_to_be_rare()


def test_a_failed_try_and_its_wait_count_in_no_timing():
    now = time.monotonic()
    retried, beside = Exchange(None, sent=now - 10), Exchange(None, sent=now - 10, ended=now - 7)
    retried.lose(since=now - 10)
    retried.ended = retried.sent + 1
    assert retried.sent >= now and seconds_lost_in([retried, beside]) == pytest.approx(retried.sent - beside.ended)
    assert seconds_lost_in([beside]) == 0


NOISE = st.sampled_from(["", ": keep-alive\n", ":\n\n", "id: 7\n", "event: message\n", "retry: 10\n\n", "data:\n\n"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.text(), NOISE, st.booleans(), st.booleans())), st.sampled_from(["\n", "\r\n"]))
def test_events_read_alike_in_every_valid_form(events, newline):
    stream = ""
    for text, noise, has_a_space, is_on_several_lines in events:
        lines = json.dumps({"text": text}, indent=1 if is_on_several_lines else None, ensure_ascii=False).split("\n")
        stream += noise + "".join(f"data:{' ' * has_a_space}{line}\n" for line in lines) + "\n"
        assert not has_data(noise.encode())
    cut = f'{stream}data: {{"te'.replace("\n", newline).encode()
    assert parse_events(whole_events(cut)) == [{"text": text} for text, *_ in events]
