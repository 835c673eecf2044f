"""The files that `tritoncheck init` writes. The links in `starter/` bring the examples and templates into the wheel."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tritoncheck.settings.file import FILE_NAME
from tritoncheck.support.folders import walk

_STARTER = Path(__file__).with_name("starter")
_CI_FOLDER = "deploy/ci"
_GITLAB_TEMPLATE = f"{_CI_FOLDER}/gitlab.yml"
# Each template, and where it goes.
CI_TEMPLATES = {
    "github": ("github.yml", ".github/workflows/tritoncheck.yml"),
    "gitlab": ("gitlab.yml", _GITLAB_TEMPLATE),
    "jenkins": ("Jenkinsfile", "Jenkinsfile"),
}
_DEFAULT_SOURCE = re.compile(r"""(?<=['"])\.(?=['"])""")
_NEEDS_NO_QUOTING = re.compile(r"[\w.+:/@=~%-]+", re.ASCII)


def project_files(*, with_models: bool) -> dict[str, bytes]:
    files = {FILE_NAME: (_STARTER / "settings.toml").read_bytes()}
    for path in walk(_STARTER / "models") if with_models else ():
        if path.is_file():
            files[str(path.relative_to(_STARTER))] = path.read_bytes()
    return files


def ci_files(name: str) -> tuple[dict[str, bytes], str | None]:
    """Returns the files, and what the job installs tritoncheck from, if a runner can have what this machine had."""
    source, files = _own_source()
    if source and not _NEEDS_NO_QUOTING.fullmatch(source):
        source, files = None, {}
    template, place = CI_TEMPLATES[name]
    files[place] = _DEFAULT_SOURCE.sub(source or ".", (_STARTER / "ci" / template).read_text()).encode()
    files[f"{_CI_FOLDER}/nightly.sh"] = (_STARTER / "ci/nightly.sh").read_bytes()
    if place == _GITLAB_TEMPLATE:
        files[".gitlab-ci.yml"] = f"include: {_GITLAB_TEMPLATE}\n".encode()
    return files, source


def _own_source() -> tuple[str | None, dict[str, bytes]]:
    """Reads what the installer has noted, which has no credentials: https://peps.python.org/pep-0610/"""
    installed = distribution("tritoncheck")
    if not (noted := installed.read_text("direct_url.json")):
        return f"tritoncheck=={installed.version}", {}
    origin = json.loads(noted)
    url = urlsplit(origin["url"])
    if url.scheme != "file":
        vcs = origin.get("vcs_info")
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"], {}
    wheel = Path(unquote(url.path))
    if wheel.suffix == ".whl" and wheel.is_file():
        return f"{_CI_FOLDER}/{wheel.name}", {f"{_CI_FOLDER}/{wheel.name}": wheel.read_bytes()}
    return None, {}
