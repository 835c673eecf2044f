"""Models that share the server's process are told apart by when it grew. Sizes are in MiB."""

from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.deployment.attribution import attribute
from tritoncheck.deployment.gpu_readings import Readings, Turn
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.gpus.machine import Usage
from tritoncheck.judges.placement import judge_placement
from tritoncheck.models.served import ServedModel
from tritoncheck.runtimes.base import Process
from tritoncheck.targets.idle import IdleServer

MIB = 1 << 20
IDLE = {"GPU-a": 1542, "GPU-b": 582}  # with a pool of 1 GiB on the first
TREE = ProcessTree([Process(10, 1, ["tritonserver", "rank0"], 0)], ["rank0"], [Path("/models")])


def model(name, gpus, backend="onnxruntime", **more):
    return ServedModel(name, [name], gpus=gpus, weights_in="server", backend=backend, **more)


def verdicts(models, history, listed_pid=10):
    """`history` has, for each turn, its models, their activity, and what the server took on each GPU.

    The activity "served" is a turn of answering in which the first of its models gave an answer.
    """
    held, turns = dict.fromkeys(IDLE, 0), []

    def sample():
        return {gpu: Usage(size * MIB, {listed_pid: size * MIB}) for gpu, size in held.items()}

    for names, activity, taken in history if history[0][1] == "starting" else [("", "starting", [0, 0]), *history]:
        before = sample()
        for gpu, size in zip(IDLE, taken, strict=True):
            held[gpu] += size + (IDLE[gpu] if activity == "starting" else 0)
        was_served = activity == "served"
        turns.append(Turn(names.split(), "answering" if was_served else activity, before, sample(), was_served))
    idle = IdleServer(0, {gpu: size * MIB for gpu, size in IDLE.items()}, 582 * MIB)
    memory, found = attribute(models, Readings(list(IDLE), idle, TREE, sample(), turns)), {}
    for each in (each for each in models if each.gpus):
        findings, _ = judge_placement(memory, {each.name: each.gpus})
        problems = [type(problem).__name__ for problem in findings.problems]
        found[each.name] = problems[0] if problems else "unknown" if findings.unknowns else "right"
    return found


_HABITS = st.tuples(
    st.integers(0, 1), st.sampled_from(["right", "Misplaced", "NotOnGpu"]), st.integers(4, 9000), st.booleans()
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(_HABITS, min_size=1, max_size=5), st.sampled_from([10, 999]))
def test_each_model_is_judged_by_what_it_took_itself_whatever_the_others_do(habits, listed_pid):
    models, loads, requests = [], [], []
    for number, (gpu, fate, size, is_lazy) in enumerate(habits):
        models.append(model(name := f"m{number}", [gpu]))
        taken = [0, 0]
        taken[gpu if fate == "right" else 1 - gpu] = 0 if fate == "NotOnGpu" else size
        loads.append((name, "loading", [0, 0] if is_lazy else taken))
        requests.append((name, "answering", taken if is_lazy else [0, 0]))
    assert list(verdicts(models, loads + requests, listed_pid).values()) == [fate for _, fate, _, _ in habits]


@pytest.mark.parametrize(
    ("backend", "taken", "verdict"),
    [
        ("pytorch", 2, "right"),  # as on a real H100
        ("pytorch", 0, "NotOnGpu"),
        ("tensorflow", 0, "right"),
        ("onnxruntime", 2, "unknown"),
        ("onnxruntime", 0, "NotOnGpu"),
        ("custom", 0, "NotOnGpu"),
    ],
)
def test_only_a_backend_with_one_pool_excuses_a_model_that_takes_next_to_nothing(backend, taken, verdict):
    models = [model("large", [0], backend), model("tiny", [0], backend), model("other_gpu", [1], backend)]
    history = [("large", "loading", [310, 0]), ("tiny", "loading", [taken, 0]), ("other_gpu", "loading", [0, 0])]
    assert verdicts(models, history) == {"large": "right", "tiny": verdict, "other_gpu": "NotOnGpu"}


@pytest.mark.parametrize(
    ("gpus", "taken", "verdict"),
    [
        ([1], [200, 210], "right"),  # kernels that were loaded on both
        ([1], [400, 200], "Misplaced"),
        ([1], [2000, 2000], "Misplaced"),
        ([0, 1], [12, 210], "right"),  # another model has paid for the kernels on the first
        ([0, 1], [24, 0], "Misplaced"),
        ([0, 1], [4000, 200], "Misplaced"),
    ],
)
def test_a_backends_kernels_are_not_taken_for_weights(gpus, taken, verdict):
    assert verdicts([model("m", gpus)], [("m", "starting", taken)]) == {"m": verdict}


@pytest.mark.parametrize(("alone", "verdict"), [("answering", "unknown"), ("served", "NotOnGpu")])
def test_what_two_steps_take_together_clears_neither(alone, verdict):
    models = [model("a", [0]), model("b", [0])]
    history = [("a", "loading", [50, 0]), ("b", "loading", [0, 0]), ("b", alone, [0, 0])]
    assert verdicts(models, [*history, ("ensemble a b", "answering", [900, 0])]) == {"a": "right", "b": verdict}


@pytest.mark.parametrize("listed_pid", [10, 999])
@pytest.mark.parametrize("caller", ["ensemble a b", "business_logic"])
@pytest.mark.parametrize(
    ("home_of_b", "alone", "taken", "expected"),
    [
        (0, "served", [0, 3000], ["Misplaced", "Misplaced"]),  # neither belongs there
        (0, "served", [0, 100], ["right", "right"]),  # kernels
        (0, "answering", [3000, 0], ["right", "right"]),
        (1, "answering", [3000, 0], ["right", "unknown"]),
        (1, "answering", [900, 900], ["unknown", "unknown"]),  # they may have swapped
        (1, "served", [900, 900], ["right", "right"]),  # each has shown where its first request puts it
    ],
)
def test_memory_that_either_of_two_may_have_taken_is_not_dropped(listed_pid, caller, home_of_b, alone, taken, expected):
    models = [model("a", [0]), model("b", [home_of_b])]
    loads = [("a", "loading", [100, 0]), ("b", "loading", [0, 100] if home_of_b else [100, 0])]
    history = [*loads, ("a", alone, [0, 0]), ("b", alone, [0, 0]), (caller, "answering", taken)]
    assert list(verdicts(models, history, listed_pid).values()) == expected


def test_what_a_model_takes_alone_is_its_own_though_it_loaded_with_others():
    history = [("a b", "starting", [100, 100]), ("b", "served", [3000, 0])]
    assert verdicts([model("a", [0]), model("b", [1])], history) == {"a": "right", "b": "Misplaced"}


def test_memory_that_is_taken_through_business_logic_is_no_fall_back_to_the_cpu():
    history = [("a", "loading", [50, 0]), ("b", "loading", [0, 0]), ("caller", "answering", [900, 0])]
    assert verdicts([model("a", [0]), model("b", [0])], history)["b"] == "unknown"


@pytest.mark.parametrize(
    ("homes", "taken", "expected"),
    [
        ([0, 1], [100, 100], ["right", "right"]),
        ([0, 1], [200, 0], ["right", "NotOnGpu"]),
        ([0, 0], [100, 900], ["Misplaced", "Misplaced"]),
    ],
)
def test_models_that_had_to_load_at_once_are_judged_together(homes, taken, expected):
    models = [model("a", homes[:1]), model("b", homes[1:])]
    assert list(verdicts(models, [("a b", "starting", taken)]).values()) == expected
    assert set(verdicts(models, [("a b", "starting", taken)], listed_pid=999).values()) == {"unknown"}
