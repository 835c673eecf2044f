"""Works out each side of a comparison from the command and `tritoncheck.toml`, and refuses what cannot be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritoncheck.planning.own_models import models_of_the_policy, no_such_model, unserved_names
from tritoncheck.planning.request import RunRequest
from tritoncheck.planning.running_servers import OPTIONS_THAT_SUIT
from tritoncheck.record.rounds import CANDIDATE, SIDES, SideName
from tritoncheck.settings.file import Settings, load_settings
from tritoncheck.support.addresses import is_address
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest
from tritoncheck.targets.base import Target

# The options that are the candidate's alone, by the shared option that each replaces.
CANDIDATES_OWN = {"model_repository": "candidate_repository", "backend": "candidate_backend"}


@dataclass(frozen=True)
class Side:
    """A target with its repositories, settings and names of models."""

    name: SideName
    request: RunRequest

    @property
    def target(self) -> Target:
        return self.request.targets[0]

    @property
    def settings(self) -> Settings:
        return self.request.settings_through(self.request.frontend)

    def with_options(self, options: Mapping[str, Any]) -> "Side":
        return Side(self.name, RunRequest.from_options({**self.request.given, **options})) if options else self


def read_sides(targets: Mapping[SideName, str], given: Mapping[str, Any]) -> tuple[Side, Side]:
    stored = load_settings(Path.cwd())
    names = {side: _target_of(side, targets.get(side), stored) for side in SIDES}
    is_mixed = len(set(map(is_address, names.values()))) > 1
    production, candidate = (_side(side, names[side], _options_of(side, given, stored), is_mixed) for side in SIDES)
    is_one_route = (
        production.target == candidate.target and production.settings.server.host == candidate.settings.server.host
    )
    if production.settings.attaches and is_one_route and not stored.candidate.names:
        raise BadInput(f"Both targets are {candidate.target.name}, so it would be compared with itself.")
    if production.settings.has_own_models != candidate.settings.has_own_models:
        lacking = candidate if production.settings.has_own_models else production
        raise BadInput(f"Only one side has models. Give {lacking.name} its own with --model-repository.")
    _require_known_models(production, candidate, stored)
    return production, candidate


def _target_of(side: SideName, given: str | None, stored: Settings) -> str:
    if len(named := [given] if given is not None else stored.for_side(side).triton) != 1:
        raise BadInput(f"Give compare two targets, or one `triton` under [{side}] in tritoncheck.toml.")
    return named[0]


def _options_of(side: SideName, given: Mapping[str, Any], stored: Settings) -> dict[str, Any]:
    """An option goes before a side's table. But one for both sides does not undo what is the candidate's own."""
    options = {name: value for name, value in given.items() if name not in CANDIDATES_OWN.values()}
    for shared, own in CANDIDATES_OWN.items() if side == CANDIDATE else ():
        if own in given:
            options[shared] = given[own]
        elif shared in stored.candidate.model_fields_set:
            options.pop(shared, None)
    return options


def _side(name: SideName, target: str, options: Mapping[str, Any], is_mixed: bool) -> Side:
    if is_mixed and is_address(target):  # the others are for the side that is started
        options = {option: value for option, value in options.items() if option in OPTIONS_THAT_SUIT}
    side = Side(name, RunRequest.from_options({**options, "triton": [target], "side": name}))
    if side.request.targets[1:]:
        raise BadInput(f"compare takes one target on each side, and '{target}' is several.")
    return side


def _require_known_models(production: Side, candidate: Side, stored: Settings) -> None:
    """Refuses a name that is no model of either side. What a running server has is known only later."""
    names = stored.candidate.names
    if names and not candidate.settings.has_own_models:
        raise BadInput("[candidate] has `names`, and there is no --model-repository for them to be in.")
    for side, wanted in ((production, names.keys()), (candidate, names.values())):
        served = [model.name for model in side.request.own_models] if side.settings.model_repository else wanted
        if unknown := set(wanted) - set(served):
            raise BadInput(
                f"[candidate] names: {side.name} has no model '{min(unknown)}'. {nearest(min(unknown), served)}"
            )
    if production.settings.model_repository and candidate.settings.model_repository:
        idle_there = unserved_names(production.settings)
        if unknown := idle_there & (unserved_names(candidate.settings) | set(names.values())) - models_of_the_policy(
            stored
        ):
            served = [model.name for model in production.request.own_models]
            raise no_such_model(min(unknown), production.settings, served, "production")
