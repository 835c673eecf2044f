"""Says how long a load may go on."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class LoadBudget:
    """It is spent at either limit. Requests are those of one server, and seconds those of all that take turns."""

    requests: float = math.inf
    seconds: float = math.inf

    def has_room(self, requests: int, seconds: float) -> bool:
        return requests < self.requests and seconds < self.seconds


USUAL = LoadBudget(requests=2000, seconds=20)
ON_A_SIGN = LoadBudget(requests=10_000, seconds=150)  # of a leak, a stall or an error
