"""Finds, pulls and builds images with Docker."""

from typing import IO

from docker.errors import NotFound
from docker.utils import parse_repository_tag

from tritoncheck.runtimes.base import ImageIdentity, ImageStore
from tritoncheck.runtimes.docker_daemon import Daemon, asking_docker
from tritoncheck.support import cache, progress
from tritoncheck.support.errors import Infrastructure


class DockerImages(ImageStore):
    def find(self, reference: str) -> ImageIdentity | None:
        with asking_docker(f"get the image {reference}") as api:
            try:
                details = api.inspect_image(reference)
            except NotFound:
                return None
        repository = parse_repository_tag(reference)[0]
        known = sorted(details.get("RepoDigests") or [], key=lambda entry: not entry.startswith(f"{repository}@"))
        # An image that was built here has only its id.
        return ImageIdentity(details["Id"], known[0].partition("@")[2] if known else details["Id"])

    def pull(self, reference: str) -> ImageIdentity:
        with cache.lock(f"pull-{reference}"[-200:]):
            if not self.find(reference):
                _download(reference)
            if image := self.find(reference):
                return image
        raise Infrastructure(f"Docker could not get the image {reference}: it is gone again.")

    def can_ask_registries(self) -> bool:
        with asking_docker("ask for its version") as api:
            return not Daemon.behind(api).podman  # whose socket has no route for it

    def require_in_registry(self, reference: str) -> None:
        with asking_docker(f"find {reference} here or in its registry") as api:
            api.inspect_distribution(reference)

    def build(self, tag: str, context: IO[bytes], base: str) -> None:
        options = {"buildargs": {"BASE": base}, "network_mode": "none", "forcerm": True, "rm": True, "decode": True}
        with asking_docker(f"build {tag}") as api:
            events = list(api.build(fileobj=context, custom_context=True, tag=tag, **options))
        if any("error" in event for event in events):
            said = "".join(event.get("stream") or event.get("error", "") for event in events[-4:])
            raise Infrastructure(f"Could not build {tag}: {' '.join(said.split())[-400:]}")


def _download(reference: str) -> None:
    """Pulls the image and reports progress. Docker's client finds the user's credentials by itself."""
    downloaded: dict[str, int] = {}
    with asking_docker(f"get the image {reference}") as api, progress.working(f"pulling {reference}") as step:
        for event in api.pull(reference, stream=True, decode=True):
            if "error" in event:
                raise Infrastructure(f"Docker could not get the image {reference}: {event['error']}")
            if event.get("status") == "Downloading":
                downloaded[event["id"]] = event["progressDetail"].get("current", 0)
                step.text = f"pulling {reference}: {sum(downloaded.values()) / 1e9:.1f} GB downloaded"
