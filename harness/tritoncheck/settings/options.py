"""Defines a run's options once, for pytest and for every command."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

DEFAULT_FOR_IMAGES, DEFAULT_FOR_FOLDERS = "docker", "process"  # runtimes

OPTIONS: dict[str, tuple[str, str]] = {
    "triton": ("TARGET", "an image, an install's folder, an embedded release such as 2.46, all, or a URL (repeatable)"),
    "runtime": (
        "NAME",
        "where servers run, such as docker or process (default: docker for an image, otherwise process)",
    ),
    "base-image": ("REF", "what an embedded release is built on for --runtime docker"),
    "gpus": ("SPEC", "indices or UUIDs, none, sim:N or sim:mig (default: those granted to this job)"),
    "engine": ("NAME", "vllm, trtllm, trtllm-llmapi or reference (repeatable; default: each that the target has)"),
    "model": ("ID_OR_DIR", "the model that real engines serve"),
    "backend": ("NAME=DIR", "lay a patched backend over the target's (repeatable)"),
    "model-repository": ("DIR", "test your own models in place of the corpus (repeatable)"),
    "samples": ("DIR", "a folder from `tritoncheck record`, or any with a file or folder named after each model"),
    "frontend": ("NAME", "openai: run the text and placement checks through the target's OpenAI frontend"),
    "soak": ("DURATION", "look for leaks in each of your models for this long, such as 90s, 20m or 2h"),
    "side": ("NAME", "production or candidate: use the keys of that table in tritoncheck.toml"),
    "fault": ("NAME", "inject a fault into the reference engine"),
    "shard": ("I/N", "run this machine's share of the checks, counting from 1"),
    "repeat": ("N", "run each check N times, to measure how often it fails"),
    "report-dir": ("DIR", "the run's folder (default: a new one under reports/)"),
    "keep-server": ("", "at the first failure, keep its server up and say how to reach it"),
}
# Those that say which server is asked, and with which samples.
OF_A_SIDE = (
    *("triton", "model-repository", "samples", "side", "frontend"),
    *("runtime", "base-image", "gpus", "model", "backend"),
)
REPEATABLE = ("triton", "engine", "backend", "model-repository")


def values_given(option: str, arguments: Sequence[str]) -> list[str]:
    """Returns each value that the command line gives the option, in any of the forms that argparse takes."""
    joined = f"{option}=" if option.startswith("--") else option
    values = []
    for argument, following in pairwise([*arguments, ""]):
        if argument == option:
            values.append(following)
        elif argument.startswith(joined):
            values.append(argument.removeprefix(joined))
    return values


def run_arguments(given: Mapping[str, Any], alternatives: Iterable[Sequence[str]]) -> list[str]:
    """Builds the arguments of `tritoncheck run` that select each check which matches all words of one alternative."""
    arguments = []
    for name, values in given.items():
        for value in values if isinstance(values, list) else [values]:
            arguments += [f"--{name.replace('_', '-')}", str(value)] if value else []
    # In -k, `and` binds tighter than `or`.
    selection = " or ".join(" and ".join(words) for words in alternatives)
    return [*arguments, "-k", selection] if selection else arguments
