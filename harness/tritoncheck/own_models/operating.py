"""Looks at the whole server as its operator does: at its metrics and at the warnings in its log."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from tritoncheck.client.metrics import Metrics, scrape
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.diagnosis.formats import parse
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.client_view import MetricFamily, ServedMetrics, ServerFacts
from tritoncheck.record.stored_replies import Index, Replies, store_replies
from tritoncheck.settings.file import Settings
from tritoncheck.support import redaction
from tritoncheck.support.errors import CouldNotAsk, NotRun
from tritoncheck.support.waiting import poll
from tritoncheck.support.wording import first_line, gist_of
from tritoncheck.traffic.tensor_caller import TensorRequest

_SUCCESSES = "nv_inference_request_success"
_SECONDS_TO_COUNT = 2
_SECONDS_A_SCRAPE = 0.2  # at most, between two
_SECONDS_OF_A_QUICK_MODEL = 0.1
_MOST_WARNINGS = 200
_TYPE = re.compile(r"^# TYPE (\S+) (\S+)", re.MULTILINE)
_PART_OF_A_FAMILY = re.compile(r"_(bucket|count|sum)$")


class ModelClient(NamedTuple):
    """A request that one model has been seen to serve."""

    probe: Probe
    request: TensorRequest
    seconds: float


@contextmanager
def clients_of(deployment: Deployment, settings: Settings, spared: Collection[str]) -> Iterator[list[ModelClient]]:
    """Asks each model that a client would ask. One that does not answer is left out, since its own checks say so."""
    clients = []
    with ExitStack() as probes:
        asked = (name for name in deployment.models if name not in deployment.steps or name in settings.requests)
        for name in (name for name in asked if name not in spared):
            probe = probes.enter_context(closing(Probe(deployment, name, "", settings)))
            with suppress(CouldNotAsk, NotRun):
                sample = probe.samples[0]()
                request = probe.caller.prepare(replace(sample, steps=sample.steps[:1]))
                [exchange] = probe.send([request])
                if not exchange.error and exchange.seconds < _SECONDS_OF_A_QUICK_MODEL:  # most of that was connecting
                    [exchange] = probe.send([request])
                clients += [] if exchange.error else [ModelClient(probe, request, exchange.seconds)]
        yield clients


def served_metrics(deployment: Deployment, clients: Sequence[ModelClient]) -> ServedMetrics:
    """Reads them once each model has answered, since a model may add a family of its own only then."""
    pages: list[Metrics] = []

    def uncounted() -> list[str]:
        counted = {labels.get("model") for labels, value in pages[-1].series(_SUCCESSES) if value}
        return sorted({client.probe.name for client in clients} - counted)

    def has_caught_up() -> bool:
        pages[:] = [scrape(deployment.endpoint)]
        return not uncounted()

    try:
        poll(has_caught_up, _SECONDS_TO_COUNT, longest_pause=_SECONDS_A_SCRAPE)
        return ServedMetrics(families=_families(pages[-1].text), uncounted=uncounted())
    except ValueError:
        return ServedMetrics(problem="its page of metrics is not in Prometheus's format")


def _families(page: str) -> dict[str, MetricFamily]:
    types: dict[str, str] = dict(_TYPE.findall(page))
    labels: dict[str, set[str]] = {}
    models: dict[str, set[str]] = {}
    series = "\n".join(line for line in page.splitlines() if not line.startswith("#"))  # or counters would be renamed
    for sample in (sample for family in text_string_to_metric_families(series) for sample in family.samples):
        whole = _PART_OF_A_FAMILY.sub("", sample.name)
        name = whole if sample.name not in types and whole in types else sample.name
        labels.setdefault(name, set()).update(sample.labels)
        models.setdefault(name, set()).update(filter(None, [sample.labels.get("model")]))
    return {
        name: MetricFamily(type=types.get(name, "untyped"), labels=sorted(labels[name]), models=sorted(models[name]))
        for name in labels
    }


def record_warnings(deployment: Deployment, facts: ServerFacts, run_folder: Path) -> None:
    """Errors after the start are left out, since the checks have provoked them."""
    log = deployment.evidence.log
    whole = log.path.read_bytes()
    at_start = _lines_of(whole[: deployment.log_bytes_at_start], {"warning", "error"})
    later = [line for gist, line in _lines_of(whole, {"warning"}).items() if gist not in at_start]
    facts.warnings_at_start = list(at_start.values())
    facts.later_warnings = store_replies(
        Replies(Index(errors=dict(enumerate(later)))), log.private_folder(), run_folder
    )


def _lines_of(log: bytes, levels: set[str]) -> dict[str, str]:
    """Returns one message for each gist."""
    found: dict[str, str] = {}
    for entry in map(parse, log.decode(errors="replace").splitlines()):
        if entry.level in levels and entry.message.strip() and len(found) < _MOST_WARNINGS:
            found.setdefault(gist_of(message := first_line(entry.message)), redaction.clear(message))
    return found
