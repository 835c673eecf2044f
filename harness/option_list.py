"""The options of a run, each with its placeholder and its help. pytest and `tritoncheck run` both show them."""

from collections.abc import Sequence
from itertools import pairwise

OPTIONS: dict[str, tuple[str, str]] = {
    "triton": ("TARGET", "an image, an install's folder, an embedded release such as 2.46, or all (repeatable)"),
    "runtime": ("docker|process", "where servers run (default: docker for an image, otherwise process)"),
    "base-image": ("REF", "what an embedded release is built on for --runtime docker"),
    "gpus": ("SPEC", "indices or UUIDs, none, sim:N or sim:mig (default: those granted to this job)"),
    "engine": ("NAME", "vllm, trtllm, trtllm-llmapi or reference (repeatable; default: each that the target has)"),
    "model": ("ID_OR_DIR", "the model that real engines serve"),
    "backend": ("NAME=DIR", "lay a patched backend over the target's (repeatable)"),
    "model-repository": ("DIR", "run the cases that suit any model on your own repository"),
    "fault": ("NAME", "inject a fault into the reference engine"),
    "shard": ("I/N", "run this machine's share of the checks, counting from 1"),
    "repeat": ("N", "run each check N times, to measure how often it fails"),
    "report-dir": ("DIR", "the run's folder (default: a new one under reports/)"),
    "keep-server": ("", "at the first failure, keep its server up and say how to reach it"),
}
REPEATABLE = ("triton", "engine", "backend")


def values_given(option: str, arguments: Sequence[str]) -> list[str]:
    """Each value that the command line gives the option, in any of the forms that argparse takes."""
    joined = f"{option}=" if option.startswith("--") else option
    values = []
    for argument, following in pairwise([*arguments, ""]):
        if argument == option:
            values.append(following)
        elif argument.startswith(joined):
            values.append(argument.removeprefix(joined))
    return values
