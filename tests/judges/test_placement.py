from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.deployment.attribution import BY_GROWTH, BY_PROCESS, attribute
from tritoncheck.deployment.command import rank_flag
from tritoncheck.deployment.gpu_readings import Readings, Turn
from tritoncheck.deployment.process_tree import STUB, ProcessTree
from tritoncheck.gpus.machine import Usage
from tritoncheck.judges.placement import judge_placement
from tritoncheck.judges.placement_evidence import GpuMemory, ModelMemory, OwnedMemory
from tritoncheck.models.served import ServedModel
from tritoncheck.runtimes.base import Process
from tritoncheck.support.failures import Misplaced, NotOnGpu
from tritoncheck.targets.idle import IdleServer

MIB = 1 << 20
ON_THE_CPU = "wanted GPU 0, but it holds no GPU memory, so it runs on the CPU. If it is meant to, give it KIND_CPU."
CONTEXT = 582
GPUS = ["GPU-a", "GPU-b", "GPU-c", "GPU-d"]
IDLE = IdleServer(0, dict.fromkeys(GPUS, CONTEXT * MIB), CONTEXT * MIB)


def server(pid, rank=0, parent=1):
    return Process(
        pid, parent, ["/bin/tritonserver", f"--backend-config=python,shm-region-prefix-name=x_rank{rank}_"], 0
    )


def stub(pid, parent, model="m"):
    return Process(pid, parent, [f"/backends/python/{STUB}", f"/tmp/x/repository0/{model}/1/model.py"], 0)


def tree(processes):
    return ProcessTree(processes, [rank_flag("x", rank) for rank in range(4)], [Path("/tmp/x/repository0")])


def sample(by_gpu, hide=lambda pid, size: (pid, size)):
    """`by_gpu` has MiB by pid for each GPU."""
    return {
        uuid: Usage(sum(sizes.values()) * MIB, dict(hide(pid, size * MIB) for pid, size in sizes.items()))
        for uuid, sizes in zip(GPUS, by_gpu, strict=False)
    }


def judge(processes, by_gpu, wanted, hide=lambda pid, size: (pid, size), leased=None, **model):
    gpus = GPUS[: leased or len(by_gpu)]
    now = sample(by_gpu, hide)
    readings = Readings(gpus, IDLE, tree(processes), now, [Turn(["m"], "starting", sample([{}] * len(by_gpu)), now)])
    return judge_placement(attribute([ServedModel("m", ["m"], gpus=wanted, **model)], readings), {"m": wanted})


HIDINGS = {
    "listed": lambda pid, size: (pid, size),
    "zero": lambda pid, size: (pid, 0),
    "none": lambda pid, size: (pid, None),
    "foreign": lambda pid, size: (pid + 10_000, size),
}


@pytest.mark.parametrize("hiding", HIDINGS)
def test_a_context_on_the_right_gpu_does_not_hide_weights_on_the_wrong_one(hiding):
    by_gpu = [{10: CONTEXT, 11: 28_000}, {10: CONTEXT, 11: 681}]
    findings, (placement,) = judge([server(10), stub(11, 10)], by_gpu, [1], HIDINGS[hiding])
    (problem,) = findings.problems
    assert (type(problem), str(problem)) == (Misplaced, "m: wanted GPU 1, but 26.8 GiB of 26.9 GiB is on GPU 0.")
    assert placement.method == (BY_PROCESS if hiding == "listed" else BY_GROWTH)


@settings(derandomize=True, deadline=None)
@given(st.permutations(range(4)), st.integers(1200, 70_000), st.integers(0, 90), st.sampled_from(["server", "stub"]))
def test_ranks_pass_only_in_order_whatever_their_size_and_remainders(homes, weights, remainder, weights_in):
    processes = [Process(5, 1, ["mpirun"], 0), *(server(10 + rank, rank, 5) for rank in range(4))]
    processes += [stub(20 + rank, 10 + rank) for rank in range(4)]
    by_gpu = [{10 + rank: CONTEXT + remainder for rank in range(4)} for _ in range(4)]
    for rank, home in enumerate(homes):
        by_gpu[home][(10 if weights_in == "server" else 20) + rank] = CONTEXT + weights
    findings, _ = judge(processes, by_gpu, [0, 1, 2, 3], weights_in=weights_in)
    assert (not findings.problems) == (list(homes) == [0, 1, 2, 3])
    assert not findings.unknowns


def test_weights_in_a_grandchild_count():
    processes = [server(10), stub(11, 10), Process(12, 11, ["python3"], 0), Process(13, 12, ["VLLM::EngineCore"], 0)]
    findings, _ = judge(processes, [{10: CONTEXT, 13: 9000}, {10: CONTEXT, 11: 520}], [1])
    assert "is on GPU 0" in str(findings.problems[0])


def test_weights_in_a_worker_that_left_the_tree_are_found_by_growth():
    findings, (placement,) = judge([server(10), stub(11, 10)], [{10: CONTEXT, 99: 9000}, {10: CONTEXT, 11: 520}], [1])
    assert findings.problems and placement.method == BY_GROWTH


def test_one_stray_instance_of_eight_fails():
    processes = [server(10), *(stub(20 + n, 10) for n in range(8))]
    by_gpu = [{10: CONTEXT, 27: 3000}, {10: CONTEXT} | dict.fromkeys(range(20, 27), 3000)]
    assert len(judge(processes, by_gpu, [1] * 8)[0].problems) == 1


@pytest.mark.parametrize(("second", "right"), [(9000, True), (600, False)])
def test_one_process_tree_over_two_gpus_must_use_both(second, right):
    findings, _ = judge([server(10), stub(11, 10)], [{10: CONTEXT, 11: 9000}, {10: CONTEXT, 11: second}], [0, 1])
    assert (not findings.problems) == right


def test_weights_outside_the_lease_fail():
    findings, _ = judge([server(10), stub(11, 10)], [{10: CONTEXT, 11: 520}, {11: 9000}], [0], leased=1)
    assert "GPU-b, which is not this check's" in str(findings.problems[0])


def test_a_small_model_is_unknown_unless_its_weights_are_known_to_be_large():
    processes, by_gpu = [server(10), stub(11, 10)], [{10: CONTEXT, 11: 600}]
    findings, _ = judge(processes, [*by_gpu, {10: CONTEXT}], [0])
    assert findings.unknowns and not findings.problems
    (problem,) = judge(processes, by_gpu, [0], least_gpu_bytes=1 << 30)[0].problems
    assert type(problem) is NotOnGpu and "holds only 18 MiB" in str(problem)


def test_no_figures_at_all_is_unknown():
    now = {"GPU-a": Usage(None, {10: None, 11: None})}
    readings = Readings(["GPU-a"], IDLE, tree([server(10), stub(11, 10)]), now, [Turn(["m"], "starting", now, now)])
    findings, _ = judge_placement(attribute([ServedModel("m", ["m"], least_gpu_bytes=1)], readings), {"m": [0]})
    assert findings.unknowns and not findings.problems


def placed(owners, wanted, gpus=GPUS[:2], *, is_rank=False, **model):
    """Judges a model whose instances hold these MiB on each GPU, beyond a context of 500 MiB."""
    nets = [{uuid: size * MIB for uuid, size in zip(gpus, sizes, strict=True)} for sizes in owners]
    owned = [OwnedMemory(f"m{number}", net, is_rank) for number, net in enumerate(nets)]
    findings, _ = judge_placement(
        GpuMemory(gpus, {"m": ModelMemory(owned, "process", 500 * MIB, **model)}), {"m": wanted}
    )
    return [*map(str, findings.problems), *findings.unknowns], findings.notes[1:]


@pytest.mark.parametrize(
    ("sizes", "wanted", "found"),
    [
        ([700, 300], [0, 1], []),
        ([701, 299], [0, 1], ["m: wanted about 500 MiB of 1000 MiB on GPU 1, but 299 MiB is there."]),
        ([360, 540], [0, 0, 1], []),
        ([359, 541], [0, 0, 1], ["m: wanted about 600 MiB of 900 MiB on GPU 0, but 359 MiB is there."]),
        ([250, 0], [0, 1], ["m: wanted about 125 MiB of 250 MiB on GPU 1, but 0 MiB is there."]),
        ([249, 0], [0, 1], ["m0: too small to place. It holds 249 MiB beyond a context of 500 MiB."]),
    ],
)
def test_each_gpu_needs_three_fifths_of_its_fair_share(sizes, wanted, found):
    assert placed([sizes], wanted)[0] == found


def test_instances_that_are_told_apart_may_differ_in_size_and_come_in_any_order():
    assert placed([[0, 300], [9000, 0]], [0, 1]) == ([], [])
    assert placed([[900, 0], [900, 0]], [0, 1])[0] == ["m1: wanted GPU 1, but 900 MiB of 900 MiB is on GPU 0."]


def test_a_remainder_elsewhere_is_only_noted():
    assert placed([[750, 250]], [0]) == ([], ["m0: 250 MiB of 1000 MiB is on GPU 1."])
    assert placed([[749, 251]], [0])[0] == ["m0: wanted GPU 0, but 251 MiB of 1000 MiB is on GPU 1."]


def test_a_misplaced_model_is_told_once_with_its_advice():
    found, _ = placed([[0, 0, 900]], [0, 1], ["MIG-a", "MIG-b", "MIG-c"], advice=["Pin it."])
    assert found == ["m0: wanted MIG slice 0 and MIG slice 1, but 900 MiB of 900 MiB is on MIG slice 2.\nPin it."]


def test_known_weights_are_divided_among_the_ranks():
    found, _ = placed([[400, 0], [0, 399]], [0, 1], is_rank=True, least_bytes=800 * MIB)
    assert found == ["m1: wanted its weights on GPU 1, but it holds only 399 MiB of GPU memory."]


def test_a_small_model_is_placed_only_where_there_is_no_other_gpu():
    assert placed([[10]], [0], GPUS[:1], gross_bytes=510 * MIB) == (
        [],
        ["m0: it holds 510 MiB on the server's only GPU."],
    )
    assert "too small to place" in placed([[10, 0]], [0], gross_bytes=510 * MIB)[0][0]
    found, _ = placed([[0]], [0], GPUS[:1], gross_bytes=0)
    assert found == [f"m0: {ON_THE_CPU}"]


def test_a_model_that_cannot_be_measured_hides_no_other():
    astray = ModelMemory([OwnedMemory("b", {"GPU-b": MIB})], "process")
    memory = GpuMemory(GPUS, {"a": ModelMemory([], "none"), "b": astray})
    findings, _ = judge_placement(memory, {"a": [0], "b": [0]})
    assert findings.unknowns == ["a: its GPU memory cannot be measured (method none)."]
    assert list(map(str, findings.problems)) == ["b: wanted GPU 0, but 1 MiB of 1 MiB is on GPU 1."]


def test_more_than_the_known_weights_is_right():
    assert placed([[900]], [0], GPUS[:1], least_bytes=800 * MIB, gross_bytes=1400 * MIB) == ([], [])


def test_more_processes_than_instances_are_judged_by_their_sum():
    assert placed([[900, 0], [0, 900], [0, 900]], [0, 1])[0] == []
    found, _ = placed([[300, 0], [300, 0], [300, 0]], [0, 1])
    assert found == ["m: wanted about 450 MiB of 900 MiB on GPU 1, but 0 MiB is there."]
