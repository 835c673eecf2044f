"""Says what a server may be sent. Someone else's may be production, so it gets far less than one of the run's own."""

import math
from dataclasses import dataclass

REPEATS_FOR_REPLICAS = 16  # in a row, so that a load balancer that takes its replicas in turn gives each of them one


@dataclass(frozen=True)
class Permissions:
    """The defaults are for a server that the run has started."""

    may_refuse: bool = True  # it may be sent what it could refuse
    may_be_disturbed: bool = True  # by a mistake, a cancellation, shared memory or a signal
    is_unshared: bool = True  # it has no other clients, whose capacity and sequence ids would have to be spared
    may_be_replicas: bool = False  # then each request gets a new connection, which may go to any of them
    made_up_inputs: bool = True
    most_at_once: float = math.inf

    @classmethod
    def for_a_running_server(cls, *, made_up_inputs: bool, most_at_once: int) -> "Permissions":
        return cls(
            may_refuse=False,
            may_be_disturbed=False,
            is_unshared=False,
            may_be_replicas=True,
            made_up_inputs=made_up_inputs,
            most_at_once=most_at_once,
        )

    @property
    def repeats_for_replicas(self) -> int:
        return REPEATS_FOR_REPLICAS if self.may_be_replicas else 0
