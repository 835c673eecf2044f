"""Finds what the user asked for and the run would not use, since nothing may be dropped in silence."""

import re
from collections.abc import Iterator, Sequence

import pytest

from tritoncheck.engines.reference import Reference
from tritoncheck.planning.request import RunRequest
from tritoncheck.record.schema import Check, TargetRecord


def unmatched_words(expression: str, items: Sequence[pytest.Item]) -> Iterator[str]:
    """In `-k "a or b"`, a mistyped word would select nothing, and the rest would pass without it."""
    words = re.split(r"\s+or\s+", expression.strip())
    if len(words) > 1 and all(re.fullmatch(r"[^\s()]+", word) for word in words):
        names = {name.lower() for item in items for name in (*item.keywords, *item.listextrakeywords())}
        for word in words:
            if not any(word.lower() in name for name in names):
                yield f"No check matches '{word}' in -k. `tritoncheck list` shows the cases."


def absent_engines(options: RunRequest, targets: Sequence[TargetRecord]) -> Iterator[str]:
    prepared = [target for target in targets if target.server_version]
    for engine in options.settings.engine if prepared and not options.settings.model_repository else []:
        if not any(engine in target.engines for target in prepared):
            yield f"--engine {engine} was asked for, but no target has that engine."


def idle_options(options: RunRequest, checks: Sequence[Check]) -> Iterator[str]:
    """These do no harm, and so are only named."""
    engines = {check.engine for check in checks if check.planned} - {None}
    in_docker = any(target.kind == "embedded" and target.image for target in options.targets)
    why_not = {
        "model": "no real engine ran" * (bool(options.settings.model_repository) or engines <= {Reference.name}),
        "engine": "your repository takes its place" * bool(options.settings.model_repository),
        "fault": "no selected check uses an engine" * (not engines),
        "base_image": "no embedded release ran in a container" * (not in_docker),
    }
    for name, why in why_not.items():
        if why and name in options.given:
            yield f"--{name.replace('_', '-')} was not used: {why}."
