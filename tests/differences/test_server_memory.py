"""Models that share the server's process have no figure of their own, so the server's is compared once."""

import pytest
from differences.stored import MIB, Model


def sharing(field, mebibytes):
    held = {"host_bytes": None, field: mebibytes * MIB}
    return [Model("a", answers=held), Model("b", answers=held)]


@pytest.mark.parametrize("field", ["server_host_bytes", "server_gpu_bytes"])
@pytest.mark.parametrize(("after", "states"), [(1000, ["same"]), (1300, ["worse"])])
def test_growth_is_one_difference_for_the_server(compared, field, after, states):
    assert compared(sharing(field, 1000), sharing(field, after)).states("memory") == states


def test_a_server_that_has_left_the_gpu_is_no_go(compared):
    answer = compared(sharing("server_gpu_bytes", 1000), sharing("server_gpu_bytes", 0))
    assert answer.answer == "NO-GO" and "fallen back to the CPU" in answer.said
