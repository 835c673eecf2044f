"""Describes the models of a running server as if they were the user's repository."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritoncheck.models.served import ServedModel
from tritoncheck.models.source import Llm, ServerSite
from tritoncheck.models.trtllm_engine import BuiltEngine
from tritoncheck.models.users_configs import UserModel
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.record.schema import RUNNING_SERVER
from tritoncheck.settings.samples_folder import entry_name
from tritoncheck.support.errors import Infrastructure


@dataclass(frozen=True)
class RunningModel(UserModel):
    served_as: str = ""  # which is no folder's name if it has a slash, as `vllm serve` gives it
    expected_versions: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.served_as

    @property
    def versions(self) -> list[str]:
        return list(self.expected_versions)


class RunningModels(UsersRepository):
    @cached_property
    def models(self) -> list[UserModel]:
        return [
            RunningModel(
                Path(RUNNING_SERVER, entry_name(name)),
                found.config,
                {},
                served_as=name,
                expected_versions=found.versions,
            )
            for name, found in self.inventory.served.items()
        ]

    @cached_property
    def built(self) -> list[BuiltEngine]:
        return []  # the paths in its configs are on another machine

    def gpus_needed(self, by_check: int) -> int:
        return 0

    def uses_gpu(self) -> bool:
        return False

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        raise Infrastructure("No model can be put on a running server.")

    def already_served(self) -> list[ServedModel]:
        served = [ServedModel(model.name, [model.name]) for model in self.models]
        configs = {model.name: model.config for model in self.models}
        return [self._with_text(model, configs) if configs[model.name].input else model for model in served]
