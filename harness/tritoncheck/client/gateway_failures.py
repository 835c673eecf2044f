"""Tells a gateway's passing failure from a server's own error, by the status and the form of a reply.

Triton never answers 408, 429, 502 or 504, and its 503 is always `{"error": "TEXT"}`, as KServe's is. Over gRPC a
gateway uses UNAVAILABLE as Triton does, so only its words give it away.
"""

import re
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum

from tritoncheck.support.errors import Infrastructure

SERVERS_OWN_ERROR = re.compile(r'\s*\{\s*"error"\s*:\s*"')
_FROM_A_GATEWAY = (408, 502, 503, 504, 520, 521, 522, 523, 524, "DEADLINE_EXCEEDED")
_RATE_LIMIT = re.compile(r"status(?: code)?:? 429|^local_rate_limited|^too many requests", re.IGNORECASE)
_BARE_503 = re.compile(r"status(?: code)?:? 503|^(service )?unavailable$", re.IGNORECASE)
# Envoy's words for a request that it had no connection to send on. With "retried", an earlier try may have had one.
_NEVER_SENT = re.compile(
    r"no healthy upstream|upstream connect error or disconnect/reset before headers\. reset reason: "
    r"((local |remote )?connection (failure|timeout)|overflow)"
)
_GATEWAYS_WORDS = re.compile(
    r"status(?: code)?:? 50[24]|upstream (connect error|request timeout)|^stream timeout|RST_STREAM"
    r"|^(bad gateway|gateway time-?out|)$",
    re.IGNORECASE,
)


class Trouble(Enum):
    RATE_LIMIT = "its gateway limits the rate of requests"
    NO_SERVER = "its gateway has no server to pass requests to"
    NO_REPLY = "its gateway got no reply from the server"  # so the request may have reached the model
    # A bare 503. nginx gives one for its rate limit, and for the server's own error if it rewrites errors.
    UNEXPLAINED = "its gateway limits the rate of requests, or got no good reply from the server"


class GatewayFailure(Infrastructure):
    """A gateway answered in the server's place, and may not do so the next time."""

    def __init__(self, message: str, trouble: Trouble, retry_after: float = 0) -> None:
        super().__init__(message)
        self.trouble, self.retry_after = trouble, retry_after

    @property
    def may_have_arrived(self) -> bool:
        return self.trouble in (Trouble.NO_REPLY, Trouble.UNEXPLAINED)


def trouble_in(status: int | str, said: str) -> Trouble | None:
    """`status` is HTTP's number or the name of gRPC's code. Returns None for a reply that may be the server's."""
    if status == 429 or (status == "RESOURCE_EXHAUSTED" and "larger than max" not in said):
        return Trouble.RATE_LIMIT
    if status == "UNAVAILABLE" and _RATE_LIMIT.search(said):
        return Trouble.RATE_LIMIT
    if status in (503, "UNAVAILABLE") and _NEVER_SENT.match(said):
        return Trouble.NO_SERVER
    if status == 503 and SERVERS_OWN_ERROR.match(said):
        return None
    if (status == 503 and "upstream connect error" not in said) or (status == "UNAVAILABLE" and _BARE_503.search(said)):
        return Trouble.UNEXPLAINED
    is_cut_off = status == "INTERNAL" and "RST_STREAM" in said
    if status in _FROM_A_GATEWAY or is_cut_off or (status == "UNAVAILABLE" and _GATEWAYS_WORDS.search(said)):
        return Trouble.NO_REPLY
    return None


def seconds_in(retry_after: str | None) -> float:
    """Reads a Retry-After header, which has seconds or a date. One that has neither asks for no wait."""
    text = (retry_after or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return max(mktime_tz(date) - time.time(), 0)
    return 0
