"""Says what a server may be sent. Someone else's may be production, so it gets far less than one of the run's own."""

import math
from dataclasses import dataclass

from tritoncheck.support.errors import NotRun

MOST_FOR_A_RUNNING_SERVER = 200  # of a model's samples, since recorded traffic may have side effects
_FAR_ABOVE_ANY_COUNTER = 3 << 61  # and any timestamp, which real clients use as ids


@dataclass(frozen=True)
class Permissions:
    """The defaults are for a server that the run has started."""

    may_refuse: bool = True  # it may be sent what it could refuse
    may_be_disturbed: bool = True  # by a mistake, a cancellation, shared memory or a signal
    is_unshared: bool = True  # it has no other clients, whose capacity would have to be spared
    may_be_replicas: bool = False  # then each request gets a new connection, which may go to any of them
    made_up_inputs: bool = True
    most_at_once: float = math.inf
    most_replayed_at_once: int = 64
    most_samples: int | None = None
    samples_in_each_way: int = 4
    tries: int = 2  # of a request that it does not serve
    sequence_ids: range = range(1, (1 << 31) + 1)
    # These come in a row, so that a load balancer that takes its replicas in turn gives each of them one.
    repeats_for_replicas: int = 0
    repeats_in_each_way: int = 0

    @classmethod
    def for_a_running_server(cls, *, made_up_inputs: bool, most_at_once: int) -> "Permissions":
        return cls(
            may_refuse=False,
            may_be_disturbed=False,
            is_unshared=False,
            may_be_replicas=True,
            made_up_inputs=made_up_inputs,
            most_at_once=most_at_once,
            most_replayed_at_once=1,
            most_samples=MOST_FOR_A_RUNNING_SERVER,
            samples_in_each_way=2,
            tries=1,
            sequence_ids=range(_FAR_ABOVE_ANY_COUNTER, _FAR_ABOVE_ANY_COUNTER + (1 << 61)),
            repeats_for_replicas=16,
            repeats_in_each_way=8,
        )

    def require_leave_to_disturb(self, otherwise: str) -> None:
        if not self.may_be_disturbed:
            raise NotRun(otherwise)
