"""The `triton` fixture, with which a check starts its servers."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tritoncheck.authoring import catalog, observations, plain_asserts
from tritoncheck.authoring.declaration import Needs
from tritoncheck.authoring.model_under_test import ModelUnderTest
from tritoncheck.authoring.requirements import find_gpus, require_features, require_python, stand_ins_of
from tritoncheck.authoring.server import Server
from tritoncheck.deployment.command import CHOSEN_BY_THE_HARNESS
from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.starting import ServerRequest
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.models.source import Llm, ModelSource
from tritoncheck.models.written import Ensemble, Model
from tritoncheck.support import redaction
from tritoncheck.support.deadline import deadline_paused
from tritoncheck.support.errors import BadInput, LacksFeature, MissingBackend
from tritoncheck.support.failures import CannotLoad
from tritoncheck.support.flags import values_of
from tritoncheck.support.versions import release_of
from tritoncheck.targets.base import PreparedTarget

if TYPE_CHECKING:  # it is slow to import
    from tritoncheck.authoring.own_model import OwnModel
    from tritoncheck.authoring.own_server import OwnServer


class Triton:
    def __init__(
        self,
        testbed: Testbed,
        target: PreparedTarget,
        source: ModelSource | None,
        needs: Needs,
        under_test: ModelUnderTest | None = None,
        frontend: str | None = None,
    ) -> None:
        self._program = program_for(frontend)
        self._under_test = under_test
        self._model_needed = under_test.model if under_test else None  # None needs all to load, and "" none
        self.version = release_of(target.inventory.server_version)
        self._testbed = testbed
        self._target = target
        self._source = source
        self._seen = seen = observations.current()
        seen.stand_ins = stand_ins_of(source)
        require_features(needs, target, source, frontend)
        seen.servers.gpus, seen.servers.gpu_count = find_gpus(needs, target, source, testbed.gpus)
        seen.stand_ins = stand_ins_of(source, seen.servers.gpus)

    def serve(
        self,
        *models: Llm | Model,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        non_root: bool = False,
        ready: Sequence[str] | None = None,
    ) -> Server:
        """Starts a server, and returns when every model that it was told to load, or those in `ready`, is READY."""
        _require_usable(models, flags, env or {}, ready)
        replaced = self._source is not None and self._source.replaces_llms
        llms = tuple(model for model in models if isinstance(model, Llm) and not replaced)
        own = tuple(model for model in models if not isinstance(model, Llm))
        self._require_backends(llms, own)
        if llms and self._source and (reason := self._source.cannot_load()):
            raise CannotLoad(reason)
        request = ServerRequest(
            self._target,
            self._source if llms or replaced else None,
            llms,
            own,
            tuple(flags),
            tuple((env or {}).items()),
            non_root,
            None if ready is None else tuple(ready),
            self._program,
        )
        return self._provide(request)

    def _provide(self, request: ServerRequest) -> Server:
        try:
            with deadline_paused(), plain_asserts.not_watching():
                deployment = self._testbed.servers.provide(request, self._seen.servers, self._model_needed)
        except AssertionError:
            self._seen.asked_the_server = True
            raise
        self._seen.measurements.start_seconds = deployment.start_seconds
        self._seen.measurements.start_compiled = deployment.start_compiled
        self._seen.measurements.node_idle = self._seen.servers.node_was_idle
        for text in deployment.notes:
            observations.note(text)
        deployment.endpoint.watcher.note = observations.note
        return Server(deployment, self._seen, self._testbed.settings)

    def own_model(self) -> "OwnModel":
        """Serves the user's repositories, and returns the model that this check is made for."""
        if not (under_test := self._under_test):
            raise BadInput("Only a check with @needs(each_model=...) has a model of its own.")
        with plain_asserts.not_watching():
            from tritoncheck.authoring.own_model import own_model

        return own_model(under_test, self._testbed, self.serve(), self._testbed.spared[self._target.target])

    def own_server(self) -> "OwnServer":
        """Serves the user's repositories, with whichever of their models load."""
        if not (self._source and self._source.replaces_llms):
            raise BadInput('Only a check with @needs(repository="only") has a server of your own models.')
        with plain_asserts.not_watching():
            from tritoncheck.authoring.own_server import OwnServer

        self._model_needed = ""
        return OwnServer(self.serve, self._target, self._testbed)

    def is_known_to_have(self, case: str) -> bool:
        """Tells whether the `affects` of another case covers this release."""
        files = [file for file in catalog.case_files(self._testbed.settings) if file.stem == f"test_{case}"]
        if not files:
            raise BadInput(f"There is no case '{case}'.")
        return any(other.declaration.affects.covers(str(self.version), None) for other in catalog.load(files))

    def _require_backends(self, llms: Sequence[Llm], own: Sequence[Model]) -> None:
        if llms and not self._source:
            raise BadInput("A check that serves an Llm has to declare @needs(engine=True).")
        for llm in llms:
            if llm.gpu is not None and llm.ranks > 1:
                raise BadInput(f"{llm} cannot be both pinned to one GPU and split over several.")
            wanted = max(llm.ranks if llm.ranks > 1 else 0, 0 if llm.gpu is None else llm.gpu + 1)
            if wanted > self._seen.servers.gpu_count:
                raise BadInput(f"{llm} has to be declared with @needs(gpus={wanted}).")
        if llms or any(model.backend == "python" for model in own):  # every engine has Python models
            with deadline_paused(), plain_asserts.not_watching():
                require_python(self._target, self._testbed)
        for model in own:
            if model.backend and model.backend not in self._target.inventory.backends:
                raise MissingBackend(f"the target has no {model.backend} backend")
            if isinstance(model, Ensemble) and (reason := self._target.lacks_ensembles()):
                raise LacksFeature(reason)


def _require_usable(models: Sequence[Llm | Model], flags: Sequence[str], env: Mapping[str, str], ready: object) -> None:
    """Refuses what would otherwise be dropped in silence, so that a check could pass without it."""
    if isinstance(flags, str) or isinstance(ready, str) or not all(isinstance(m, Llm | Model) for m in models):
        raise BadInput("Give serve() each model as an argument of its own, and flags= and ready= as lists.")
    places = [(getattr(model, "repository", 0), model.name) for model in models]
    if twice := [name for repository, name in places if places.count((repository, name)) > 1]:
        raise BadInput(f"serve() was given two models named {twice[0]}. Give each a name of its own.")
    if taken := [name for name in CHOSEN_BY_THE_HARNESS if values_of(name, flags)]:
        raise BadInput(f"serve() cannot take {taken[0]}: tritoncheck chooses each server's address and ports.")
    if "CUDA_VISIBLE_DEVICES" in env:
        raise BadInput("serve() cannot take CUDA_VISIBLE_DEVICES. A check gets its GPUs through @needs(gpus=).")
    redaction.hide_variables(env)
    redaction.hide_settings_in(flags)
    redaction.hide_secrets_in(" ".join(flags))
