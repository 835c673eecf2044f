"""Finds what the user asked for and the run would not use, since nothing may be dropped in silence."""

import re
from collections.abc import Iterator, Sequence

import pytest

from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.deployment.users_flags import UsersFlags, users_flags
from tritoncheck.engines.reference import Reference
from tritoncheck.models.users_repository import chosen_models
from tritoncheck.planning.own_models import unserved_names
from tritoncheck.planning.plan import Variant
from tritoncheck.planning.request import RunRequest
from tritoncheck.record.conditions import NOT_LOADED
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION
from tritoncheck.record.schema import Check, TargetRecord
from tritoncheck.settings.file import Settings
from tritoncheck.support.flags import read_flags, words_of
from tritoncheck.targets.base import PreparedTarget


def unmatched_words(expression: str, items: Sequence[pytest.Item]) -> Iterator[str]:
    """Yields a problem for each word of `-k "a or b"` that matches nothing, or the rest would pass without it."""
    words = re.split(r"\s+or\s+", expression.strip())
    if len(words) > 1 and all(re.fullmatch(r"[^\s()]+", word) for word in words):
        names = {name.lower() for item in items for name in (*item.keywords, *item.listextrakeywords())}
        for word in words:
            if not any(word.lower() in name for name in names):
                yield f"No check matches '{word}' in -k. `tritoncheck list` shows the cases."


def absent_engines(request: RunRequest, targets: Sequence[TargetRecord]) -> Iterator[str]:
    prepared = [target for target in targets if target.server_version]
    for engine in request.settings.engine if prepared and not request.settings.model_repository else []:
        if not any(engine in target.engines for target in prepared):
            yield f"--engine {engine} was asked for, but no target has that engine."


def idle_options(request: RunRequest, checks: Sequence[Check]) -> Iterator[str]:
    """Yields a note for each option that had no effect. Such options do no harm, so they are not problems."""
    engines = {check.engine for check in checks if check.planned} - {None}
    in_docker = any(target.kind == "embedded" and target.image for target in request.targets)
    on_repository = bool(request.settings.model_repository)
    why_not = {
        "model": "no real engine ran" if on_repository or engines <= {Reference.name} else "",
        "engine": "your repository takes its place" if on_repository else "",
        "fault": "no selected check uses an engine" if not engines else "",
        "soak": "it is only for --model-repository" if not on_repository else "",
        "samples": "it is only for your own models" if not request.settings.has_own_models else "",
        "base_image": "no embedded release ran in a container" if not in_docker else "",
    }
    for name, why in why_not.items():
        if why and name in request.given:
            yield f"--{name.replace('_', '-')} was not used: {why}."
    yield from _idle_settings(request)


def _idle_settings(request: RunRequest) -> Iterator[str]:
    settings = request.settings
    if settings.server.packages and settings.model_repository and any(t.kind != "embedded" for t in request.targets):
        yield "server.packages is only for embedded releases. An image or an install has to have its own."
    if not settings.side and {PRODUCTION, CANDIDATE} & settings.model_fields_set:
        yield "[production] and [candidate] were not used. They are for compare, or for a run with --side."
    if settings.model_repository and settings.side and (idle := unserved_names(settings)):
        yield f"The samples and tolerances of these models were not used on this side: {', '.join(sorted(idle))}."
    if unsent := sorted(settings.requests.keys() - request.settings_through(request.frontend).requests.keys()):
        yield f"The OpenAI frontend takes only prompts, so it was not sent the samples of: {', '.join(unsent)}."


def flags_in_force(variants: Sequence[Variant], testbed: Testbed) -> UsersFlags:
    """Returns those of `server.flags` that the servers of these checks get, with a note on each of the others."""
    kinds = dict.fromkeys((variant.target, program_for(variant.frontend)) for variant in variants if variant.source)
    if testbed.settings.server.flags and variants and not kinds:
        return UsersFlags(notes=["server.flags was not used: no selected check runs an engine or your repository."])
    found = []
    for target, program in kinds if testbed.settings.server.flags else ():
        prepared = testbed.prepare(target)
        if isinstance(prepared, PreparedTarget) and not program.why_absent(prepared):
            found.append(users_flags(testbed.settings, prepared.inventory, program))
    used = dict.fromkeys(flag for each in found for flag in read_flags(each.words))
    return UsersFlags(words_of(list(used)), notes=list(dict.fromkeys(note for each in found for note in each.notes)))


def unloaded_models(settings: Settings) -> Iterator[str]:
    if settings.model_repository and (left_out := chosen_models(settings)[1]):
        yield f"{NOT_LOADED}{', '.join(model.name for model in left_out)}."
