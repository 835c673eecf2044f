"""Decides what a run may do to a server that someone else has started, and says what it therefore leaves out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.authoring.declaration import Needs
from tritoncheck.record.schema import TargetRecord
from tritoncheck.settings.file import Settings
from tritoncheck.support.addresses import is_address
from tritoncheck.support.errors import BadInput
from tritoncheck.targets.inventory import Inventory
from tritoncheck.targets.releases import NEWEST
from tritoncheck.text.dialects import recognise

OPTIONS_THAT_SUIT = {"triton", "report_dir", "repeat", "frontend", "side", "samples"}


def require_suitable_options(given: Mapping[str, Any], targets: Sequence[str]) -> None:
    if not all(map(is_address, targets)):
        raise BadInput("Running servers cannot be mixed with targets that tritoncheck starts itself.")
    if unsuited := [name for name, value in given.items() if value and name not in OPTIONS_THAT_SUIT]:
        raise BadInput(
            f"--{unsuited[0].replace('_', '-')} does not apply to a running server, whose models are its own."
        )


def may_run(needs: Needs, settings: Settings) -> bool:
    return (needs.running_server == "load" and bool(settings.server.max_concurrency)) or needs.running_server is True


def known_crashes(addresses: Sequence[TargetRecord], cases: Sequence[DeclaredCase]) -> Iterator[str]:
    """Warns of each address whose version, as the cases declare, can crash when a request is cancelled."""
    crashes = [
        each for each in cases if each.declaration.impact == "crash" and "cancellation" in each.declaration.concerns
    ]
    versions = {each.name: each.server_version for each in addresses if each.server_version}
    for address, version in versions.items():
        if names := sorted(case.name for case in crashes if any(c.affects.covers(version, None) for c in case.checks)):
            yield (
                f"{address} is Triton {version}, which has a known crash when a request is cancelled "
                f"({', '.join(names)}). The run lets its requests end, up to timeouts.drain. Do not kill it."
            )


def absent_models(inventories: Sequence[Inventory], settings: Settings) -> list[str]:
    shown = {name for inventory in inventories for name in (*inventory.served, *inventory.listed)}
    return sorted(settings.requests.keys() - shown) if inventories else []


def what_is_left_out(inventories: Sequence[Inventory], settings: Settings, frontend: str | None) -> Iterator[str]:
    only_if_allowed = "load" if frontend else "load and streamed text"
    load = "" if settings.server.max_concurrency else f"{only_if_allowed} (see server.max_concurrency), "
    yield f"Not tested on a running server: {load}leaks, bad requests, GPU placement and the upstream bugs."
    yield "If the address has several replicas, some may not have been asked. This run signs off no image."
    if settings.server.models:
        yield "Only the models in server.models were tested."
    served = [found for inventory in inventories for found in inventory.served.items()]
    if unused := {*settings.requests, *settings.tolerances} - {name for name, _ in served}:
        yield f"The samples and tolerances of these models were not used: {', '.join(sorted(unused))}."
    if settings.prompts and not any(recognise(found.config, NEWEST) for _, found in served):
        yield "[[prompts]] were not used, since no model here takes a prompt."
