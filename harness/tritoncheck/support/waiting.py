"""Waits for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def poll(condition: Callable[[], T], seconds: float, *, longest_pause: float = 0.05) -> T:
    """Returns the first true value of `condition`, or its last false one when the time is up."""
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        if (value := condition()) or waited >= seconds:
            return value
        # Short waits end promptly, and long ones cost little.
        time.sleep(min(max(waited / 50, 0.002), longest_pause))
