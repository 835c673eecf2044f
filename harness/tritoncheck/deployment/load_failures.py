"""Tells which of a server's models did not load, and finds each one's own cause in the log that they share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tritoncheck.deployment.evidence import ServerLog, diagnose_log
from tritoncheck.models.served import ServedModel
from tritoncheck.support import privacy
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.waiting import poll

_GAVE_UP = "failed to load all models"  # the last words of a server that exits for its models' sake
_FAILED = re.compile(r"(?:failed to load|Poll failed for model directory) '([^'\n]+)'")
_OPENS_AN_ENTRY = re.compile(r"[IWE]\d{4} |\d{4}-\d\d-\d\dT|\[libprotobuf ")


@dataclass(frozen=True)
class LoadFailure:
    """All of it is public, since it comes from before any sample was sent."""

    message: str
    log: ServerLog  # the start of the server's log, to be diagnosed for this model alone
    steps: Sequence[str] = ()


def gave_up_on_its_models(log: ServerLog) -> bool:
    return _GAVE_UP in log.text()


def named_as_failed(log: ServerLog) -> set[str]:
    return set(_FAILED.findall(log.path.read_text(errors="replace")))


def load_failures(
    served: Sequence[ServedModel], states: Mapping[str, str], log: ServerLog, turns: Mapping[str, range]
) -> dict[str, LoadFailure]:
    """Returns the models that are not READY, and those that need one. `served` has each step before its ensemble.

    `turns` has the lines that were logged while a model was the only one loading.
    """
    unready = {model.name for model in served if states.get(model.name) != "READY"}
    at_fault = [model for model in served if model.name in unready and unready.isdisjoint(model.steps)]
    failures: dict[str, LoadFailure] = {}
    for model in served:
        if step := next((failures[name] for name in model.steps if name in failures), None):
            message = f"{model.name} needs a model that did not load. {step.message}"
            failures[model.name] = LoadFailure(message, step.log, model.steps)
        elif model.cannot_load:
            failures[model.name] = LoadFailure(model.cannot_load, replace(log, diagnosed_lines=()), model.steps)
        elif model.name in unready:
            await_mention(log, model.name)
            # An engine's innermost error does not name its model, so it counts only where it can be no other's.
            lines = range(log.line_count) if len(at_fault) == 1 else set(_entries_about(model.name, log))
            failures[model.name] = _explained(model, replace(log, diagnosed_lines=turns.get(model.name, lines)))
    return failures


def await_mention(log: ServerLog, model: str) -> None:
    """Waits a moment for a failed load to reach the log, which may trail the server's reply."""
    poll(lambda: model in named_as_failed(log), 1)


def _explained(model: ServedModel, own_log: ServerLog) -> LoadFailure:
    from tritoncheck.diagnosis import summarise  # which is slow to import

    found = diagnose_log(own_log)
    message = f"{model.name} did not load: {privacy.revealed(summarise(found) or 'the log does not say why.')}"
    if found.infrastructure:
        raise Infrastructure(message)
    return LoadFailure(message, own_log, model.steps)


def _entries_about(model: str, log: ServerLog) -> Iterator[int]:
    """Yields the index of each line of the entries that name the model. An entry may run over several lines."""
    is_about_it, as_an_ensemble = False, re.compile(rf"ensemble '?{re.escape(model)}[', ]")
    lines = log.text().split("\n")
    for index, line in enumerate(lines):
        if _OPENS_AN_ENTRY.match(line):
            is_about_it = model in _FAILED.findall(line) or bool(as_an_ensemble.search(line))
        if is_about_it and "text_format.cc" in lines[index - 1]:  # protobuf's parser comes first, and names no model
            yield index - 1
        if is_about_it:
            yield index
