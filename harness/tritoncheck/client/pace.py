"""Spaces out the requests to a server whose gateway has been seen to turn quicker ones away."""

import threading
import time

GAPS = (0.15, 0.3, 0.6, 1.2)  # in seconds. Each is a little more than a usual limit asks for.


class RequestPace:
    def __init__(self) -> None:
        self.gap = 0.0
        self._last = 0.0  # when the latest request is due
        self._lock = threading.Lock()

    def seconds_to_wait(self, part_of_the_gap: float = 1) -> float:
        """Books the next turn."""
        with self._lock:
            now = time.monotonic()
            self._last = max(now, self._last + self.gap * part_of_the_gap)
            return self._last - now

    def wait(self, part_of_the_gap: float = 1) -> None:
        if seconds := self.seconds_to_wait(part_of_the_gap):
            time.sleep(seconds)

    @property
    def is_slowest(self) -> bool:
        return self.gap == GAPS[-1]

    def slow_down(self, too_short: float) -> None:
        """Several requests may find the same gap too short."""
        self.gap = max(self.gap, next((gap for gap in GAPS if gap > too_short), too_short))
