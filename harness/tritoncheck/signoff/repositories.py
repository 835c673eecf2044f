"""Matches the repository that a run tested with those that the policy requires, by their contents."""

from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.record.schema import Check, Run
from tritoncheck.settings.policy import Policy
from tritoncheck.support.digests import folder_digest


@dataclass(frozen=True)
class RequiredRepositories:
    digests: dict[str, str | None] = field(default_factory=dict)  # by path; None if it is not on this machine

    @classmethod
    def of(cls, policy: Policy, policy_folder: Path) -> "RequiredRepositories":
        folders = [(policy_folder / Path(path).expanduser()).resolve() for path in policy.repositories]
        return cls({str(folder): folder_digest(folder) if folder.is_dir() else None for folder in folders})

    @property
    def elsewhere(self) -> list[str]:
        return [path for path, digest in self.digests.items() if not digest]

    def names_for(self, run: Run, check: Check, *, in_baseline: bool) -> list[str | None]:
        """Returns the repositories that a check's results count for. A baseline may have had other contents."""
        own = {path: digest for path, digest in run.digests_by_repository.items() if check.repository in (None, path)}
        return [name for path, digest in own.items() for name in self._names(path, digest, in_baseline)] or [None]

    def _names(self, path: str, digest: str | None, in_baseline: bool) -> list[str]:
        if same := [required for required, now in self.digests.items() if digest and digest == now]:
            return same
        if path not in self.digests or in_baseline:
            return [path]
        if not digest:
            return [f"{path} (with contents that the run did not record)"]
        return [f"{path} (as it was before it changed)" if self.digests[path] else path]
