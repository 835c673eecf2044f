"""Gets upstream's model templates and Llama converter, from the image or else from its release on GitHub."""

import io
import shutil
import tarfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tritoncheck.engines.trtllm_releases import SOURCE_COMMITS, release_in
from tritoncheck.models.source import ServerSite
from tritoncheck.support import cache
from tritoncheck.support.errors import Infrastructure, NotRun
from tritoncheck.support.progress import say
from tritoncheck.support.versions import series_of
from tritoncheck.targets.inventory import Inventory

TEMPLATES = "all_models/inflight_batcher_llm"
TEMPLATES_IN_IMAGE = f"/app/{TEMPLATES}"
CONVERTERS_IN_IMAGE = (
    "/app/examples/models/core/llama/convert_checkpoint.py",
    "/app/examples/llama/convert_checkpoint.py",
)
BACKEND_ARCHIVE_URL = "https://github.com/triton-inference-server/tensorrtllm_backend/archive/{commit}.tar.gz"
CONVERTER_URL = "https://raw.githubusercontent.com/NVIDIA/TensorRT-LLM/{commit}/examples/llama/convert_checkpoint.py"


def downloaded_templates(inventory: Inventory) -> Path | None:
    """Returns the folder of downloaded templates, or None if the target has its own."""
    if TEMPLATES_IN_IMAGE in inventory.paths:
        return None
    commit, _ = _commits(inventory, TEMPLATES_IN_IMAGE)
    return _download(f"templates-{commit}", BACKEND_ARCHIVE_URL.format(commit=commit), _unpack_templates)


def copy_templates(inventory: Inventory, site: ServerSite, destination: Path) -> None:
    if downloaded := downloaded_templates(inventory):
        shutil.copytree(downloaded, destination)
    else:
        copy_from_target(TEMPLATES_IN_IMAGE, site, destination)


def copy_from_target(source: str, site: ServerSite, destination: Path) -> None:
    # An install's files may be read-only, and the copies are ours to fill in.
    site.run(["cp", "-RL", "--no-preserve=mode", source, str(destination)], writable=[destination.parent], seconds=300)


def converter(inventory: Inventory) -> tuple[str, list[Path]]:
    """Returns the path of the checkpoint converter, and the folders to mount for it."""
    for path in CONVERTERS_IN_IMAGE:
        if path in inventory.paths:
            return path, []
    _, commit = _commits(inventory, CONVERTERS_IN_IMAGE[0])
    name = "convert_checkpoint.py"
    url = CONVERTER_URL.format(commit=commit)
    folder = _download(f"converter-{commit}", url, lambda content, draft: (draft / name).write_bytes(content))
    return str(folder / name), [folder]


def _commits(inventory: Inventory, missing: str) -> tuple[str, str]:
    release = release_in(inventory)
    if series_of(release.version) not in SOURCE_COMMITS:
        raise NotRun(f"the target has no {missing}, which NVIDIA's images of TensorRT-LLM {release.version} have")
    return SOURCE_COMMITS[series_of(release.version)]


def _download(name: str, url: str, store: Callable[[bytes, Path], object]) -> Path:
    def fill(draft: Path) -> None:
        say(f"Downloading {url}")
        try:
            with urlopen(url, timeout=60) as response:
                store(response.read(), draft)
        except (OSError, EOFError, HTTPException, tarfile.TarError) as error:
            hint = "This image lacks that file. Offline, copy the cache from a machine that has it."
            raise Infrastructure(f"Could not download {url}: {error}. {hint}") from error

    return cache.entry(f"trtllm/{name}", fill)


def _unpack_templates(content: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            _, found, relative = member.name.partition(f"/{TEMPLATES}/")
            path = (folder / relative).resolve()
            if found and member.isfile() and path.is_relative_to(folder.resolve()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())  # type: ignore[union-attr]
    if not any(folder.iterdir()):
        raise tarfile.TarError(f"it holds no {TEMPLATES}")
