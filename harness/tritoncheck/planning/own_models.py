"""Decides, before any server starts, which of the user's models a check is made for, and if the samples fit them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tritoncheck.authoring.declaration import EachModel
from tritoncheck.models.users_configs import UserModel, read_models
from tritoncheck.record.rounds import CANDIDATE
from tritoncheck.settings.file import Settings, project_folder
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import values_of
from tritoncheck.support.wording import nearest
from tritoncheck.targets.releases import NEWEST
from tritoncheck.text.dialects import recognise
from tritoncheck.text.prompt_files import are_for_text, says_all_to_send


def versions_for(kind: EachModel, models: Sequence[UserModel], settings: Settings) -> list[tuple[UserModel, str]]:
    """Returns the served versions that a check is made for. One that an ensemble passes requests to is asked so."""
    served = [(model, version) for model in models for version in model.versions]
    if kind == "served":
        return served
    steps = {step for step in _steps_among(models) if step[0] not in settings.requests}
    asked = [(model, version) for model, version in served if (model.name, version) not in steps]
    return [(model, version) for model, version in asked if kind != "tensors" or not _is_prompted(model, settings)]


def _steps_among(models: Sequence[UserModel]) -> Iterator[tuple[str, str | None]]:
    """Yields the name and the version of each step. Unless it is pinned, that is the newest one served."""
    newest = {model.name: model.versions[-1] for model in models}
    for model in models:
        scheduled = [(step.model_name, step.model_version) for step in model.config.ensemble_scheduling.step]
        for name, pinned in scheduled or [(name, -1) for name in model.steps]:
            yield name, str(pinned) if pinned > 0 else newest.get(name)


def text_models(models: Sequence[UserModel], settings: Settings) -> list[UserModel]:
    """Returns the models that a client of the OpenAI frontend would send a prompt to."""
    settings = without_tensors(settings)
    asked = [model for model, version in versions_for("asked", models, settings) if version == model.versions[-1]]
    return [model for model in asked if _is_prompted(model, settings)]


def without_tensors(settings: Settings) -> Settings:
    """Keeps only those of the user's samples that are text. The OpenAI frontend has no way to send the others."""
    prompts = {name: given for name, given in settings.requests.items() if are_for_text(given)}
    return settings.model_copy(update={"requests": prompts})


def require_settings_to_fit(settings: Settings) -> None:
    """Refuses samples and tolerances that fit no model here, nor one of another repository that the policy requires."""
    models = {model.name: model for model in read_models(settings.model_repository, settings.server.flags)}
    if absent := set(values_of("--load-model", settings.server.flags)) - {"*", *models}:
        where = " and ".join(map(str, settings.model_repository))
        raise BadInput(f"server.flags: --load-model names {min(absent)}, which is not in {where}.")
    others = models_of_the_policy(settings)
    # The other side may have the model, and the comparison sees to it that one of them does.
    if not settings.side and (unknown := {*settings.requests, *settings.tolerances} - {*models, *others}):
        raise no_such_model(min(unknown), settings, list(models), " and ".join(map(str, settings.model_repository)))
    if not settings.side and (unknown := set(settings.raw_samples) - {*models, *others}):
        raise BadInput(f"raw_samples: there is no model {min(unknown)}. {nearest(min(unknown), models)}")
    if settings.side == CANDIDATE:  # a tensor that it has lost or changed is a difference, and no mistake of the user's
        return
    for name in settings.tolerances.keys() & models.keys():
        given, outputs = settings.tolerances[name], [output.name for output in models[name].config.output]
        if outputs and isinstance(given, dict) and (unknown := given.keys() - outputs):
            raise BadInput(f"[tolerances]: {name} has no output '{min(unknown)}'. {nearest(min(unknown), outputs)}")
    for name in settings.requests.keys() & models.keys():
        _require_samples_to_fit(models[name], settings)


def no_such_model(name: str, settings: Settings, models: Sequence[str], where: str) -> BadInput:
    """Blames what the user wrote: an entry of the samples' folder, or a table of the settings."""
    given, table = settings.requests.get(name), "requests" if name in settings.requests else "tolerances"
    hint = nearest(name, models)
    if isinstance(given, Path) and given.parent == settings.samples:
        if given.is_dir() and any(entry.name in models or entry.stem in models for entry in given.iterdir()):
            hint = f"Did you mean --samples {given}?"
        return BadInput(f"{given} is for a model {name}, but {where} has no such model. {hint}")
    if dotted := [model for model in models if model.startswith(f"{name}.")]:
        hint = f'Quote a name with a dot: [{table}."{dotted[0]}"].'
    return BadInput(f"[{table}.{name}]: {where} has no such model. {hint}")


def models_of_the_policy(settings: Settings) -> set[str]:
    required = [project_folder(Path.cwd()) / Path(path).expanduser() for path in settings.signoff.repositories]
    return {entry.name for folder in required if folder.is_dir() for entry in folder.iterdir()}


def unserved_names(settings: Settings) -> set[str]:
    """Returns the models that have samples or tolerances, and are not in these repositories."""
    models = read_models(settings.model_repository, settings.server.flags)
    return {*settings.requests, *settings.tolerances} - {model.name for model in models}


def require_usable_samples(settings: Settings) -> None:
    """Refuses the files that fit no model, whatever a running server has."""
    from tritoncheck.samples.given import require_usable_files  # which imports NumPy and gRPC

    for given in settings.requests.values():
        if isinstance(given, Path):
            require_usable_files(given)


def _require_samples_to_fit(model: UserModel, settings: Settings) -> None:
    from tritoncheck.samples.given import given_samples, require_usable_files

    given = settings.requests[model.name]
    if isinstance(given, Path) and not given.exists():
        raise BadInput(f"[requests]: the samples of {model.name}, {given}, do not exist.")
    # A config that Triton completes is known only once its server is up, and the samples are held to it then.
    if model.config.input and model.config.output and not _is_prompted(model, settings):
        for read in given_samples(given, model.config):
            read()
    elif isinstance(given, Path):
        require_usable_files(given)


def _is_prompted(model: UserModel, settings: Settings) -> bool:
    is_text = model.backend == "vllm" or recognise(model.config, NEWEST) is not None
    return is_text and not says_all_to_send(settings.requests.get(model.name, {}))
