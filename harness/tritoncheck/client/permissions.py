"""Says what a server may be sent. Someone else's may be production, so it gets far less than one of the run's own."""

import math
from dataclasses import dataclass

REPEATS_FOR_REPLICAS = 16  # in a row, so that a load balancer that takes its replicas in turn gives each of them one


@dataclass(frozen=True)
class Permissions:
    is_ours: bool = True  # the run has started it, so it may be sent what it must refuse, and a request may be dropped
    made_up_inputs: bool = True
    most_at_once: float = math.inf

    @property
    def may_be_replicas(self) -> bool:
        """If so, each request gets a new connection, which a load balancer may give to any of them."""
        return not self.is_ours

    @property
    def repeats_for_replicas(self) -> int:
        return REPEATS_FOR_REPLICAS if self.may_be_replicas else 0
