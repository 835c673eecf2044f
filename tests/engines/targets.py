"""Engines on targets of any release, with no server started."""

from tritoncheck.engines import ENGINES
from tritoncheck.models.config import parse_config
from tritoncheck.models.source import ServerSite
from tritoncheck.record.schema import Gpu
from tritoncheck.settings.file import Settings
from tritoncheck.targets.inventory import Inventory

GIB = 1 << 30


def engine(name, server, packages, *, paths=(), digest="sha256:1", **settings):
    backends = {"python": [], "vllm": [], "tensorrtllm": []}
    inventory = Inventory(server, backends, packages, frozenset(paths), digest)
    return ENGINES[name](inventory, Settings(**settings))


def site(folder, *, gpus=2, gib=80, name="H100", confined=True, run=None, own_network=True):
    repository = folder / f"repository{len(list(folder.iterdir()))}"
    repository.mkdir()
    devices = [Gpu(uuid=f"GPU-{number}", name=name, memory_bytes=int(gib * GIB)) for number in range(gpus)]
    return ServerSite(repository, devices, confined, run, own_network)


def config_of(site, model):
    return parse_config((site.repository / model / "config.pbtxt").read_text(encoding="utf-8"))
