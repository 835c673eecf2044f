"""Reads `tritoncheck.toml`, and applies the options that override it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, get_args

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    PrivateAttr,
    StrictBool,
    ValidationError,
    ValidationInfo,
)

from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.rounds import CANDIDATE, SIDES, SideName
from tritoncheck.settings.policy import Policy, Section, Waiver
from tritoncheck.settings.samples_folder import entries_by_model
from tritoncheck.settings.tolerances import read_tolerances, require_functions
from tritoncheck.support import redaction
from tritoncheck.support.addresses import is_address, parse_address
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import Flag, read_flags, restriction_in, words_of
from tritoncheck.support.sample_files import RawFiles
from tritoncheck.support.wording import nearest

FILE_NAME = "tritoncheck.toml"
MAX_FILE_BYTES = 10 << 20
DEFAULT_CONCURRENCY = 4  # on a running server


def _anchored(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context or Path.cwd()
    return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def _anchored_if_there(name: str, info: ValidationInfo) -> str:
    """Resolves a target or a model against the file's folder if it is a path, and leaves a plain name as it is."""
    path = _anchored(Path(name), info)
    looks_like_path = name.startswith((".", "/", "~"))
    return str(path) if looks_like_path or (path.is_dir() and not name[:1].isdigit() and name != "all") else name


UserPath = Annotated[Path, AfterValidator(_anchored)]
NameOrFolder = Annotated[str, Field(min_length=1), AfterValidator(_anchored_if_there)]
Seconds = Annotated[float, Field(gt=0, le=10**7)]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # what a program can be given
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Mount(Section):
    """A mount shows a path to the server, read-only. It is written as "HERE" or "HERE:INSIDE"."""

    source: Path
    inside: Path


def _mount(text: object, info: ValidationInfo) -> Mount:
    if not isinstance(text, str):
        raise ValueError('write a mount as "HERE" or "HERE:INSIDE"')
    here, colon, inside = text.removesuffix(":ro").rpartition(":/")
    source = _anchored(Path(here if colon else inside), info)
    return Mount(source=source, inside=Path("/", inside) if colon else source)


def _origin(text: str) -> str:
    if not is_address(text):
        raise ValueError('name the host that may have the headers, as in [server.headers."https://triton.example.com"]')
    return parse_address(text).origin


def _from_a_variable(value: str) -> str:
    if not re.fullmatch(r"[ -#%-~]*(\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})[ -#%-~]*)+", value, re.ASCII):
        raise ValueError(
            'name an environment variable, as in "Bearer $TRITON_TOKEN", so that no secret is in this file. '
            "A Host goes in server.host"
        )
    return value


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+(:\d{1,5})?", text, re.ASCII):
        raise ValueError('give a host\'s name with no scheme or path, as in "ranker.default.example.com"')
    return text


def _model_name(name: str) -> str:
    if not name.strip(". ") or not name.isprintable():
        raise ValueError("give a model's name as the server lists it")
    return name


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
HeaderValue = Annotated[str, AfterValidator(_from_a_variable)]


class ServerSettings(Section):
    flags: list[Word] = []  # only for servers that run an engine or the user's repository
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Word] = {}
    mounts: list[Annotated[Mount, BeforeValidator(_mount)]] = []
    ranks: PositiveInt | None = None
    gpus: PositiveInt | None = None  # the least that the user's repository is given
    shm_mib: PositiveInt = 2048  # of a container's /dev/shm
    packages: UserPath | None = None  # a requirements file, for an embedded release's Python models
    # The rest are for a running server.
    headers: dict[Annotated[str, AfterValidator(_origin)], dict[HeaderName, HeaderValue]] = {}  # by host
    ca: UserPath | None = None
    host: Annotated[str, AfterValidator(_host)] | None = None
    models: Annotated[list[Annotated[str, AfterValidator(_model_name)]], OneOrMany, Field(min_length=1)] = []
    made_up_inputs: StrictBool = False
    max_concurrency: Annotated[int, Field(strict=True, gt=0, le=4096)] | None = None
    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def model_post_init(self, folder: Path | None, /) -> None:
        self._folder = folder or self._folder

    @property
    def folder(self) -> Path:
        """The folder of the file that these came from. A relative path in a flag or a requirement starts there."""
        return self._folder

    def on_host(self, path: Path) -> Path:
        """Returns where this machine has what the server sees at `path`."""
        for mount in self.mounts:
            if path.is_relative_to(mount.inside):
                return mount.source / path.relative_to(mount.inside)
        return path


class Timeouts(Section):
    """The `[timeouts]` table, in seconds. None leaves the choice to the engine."""

    start: Seconds | None = None  # without progress, while a server loads
    request: Seconds = 30
    stall: Seconds | None = None  # without a token on any stream
    stop: Seconds = 40
    drain: Seconds = 120  # for a request to a running server to end, once the run has given up on it
    gpu_wait: Seconds = 600  # for a GPU that is busy with someone else's work
    check: Seconds = 3600  # a check's own steps, without waiting for GPUs or loading


class Bounds(Section):
    """The `[bounds]` table, in MiB. A check fails when its server goes past a bound."""

    reply_mib: PositiveInt = Field(default=256, lt=2048)  # one reply, or all the replies on one stream
    log_mib: PositiveInt = 128  # one server's log


class Prompt(Section):
    prompt: str = Field(min_length=1)
    answer: str | None = Field(None, pattern=r"\S")  # white space is ignored, so any reply would begin with it


def _samples(given: object, info: ValidationInfo) -> Path | dict[str, Any]:
    if not given or not isinstance(given, str | dict):
        raise ValueError("give a table of input tensors, or the path of a file or folder of samples")
    return _anchored(Path(given), info) if isinstance(given, str) else given


class SideSettings(Section):
    """The `[production]` table. Each key that it has replaces the shared one, and so does each key of its `server`."""

    triton: NameOrFolder | None = None
    model_repository: Annotated[list[UserPath], OneOrMany] = []
    backend: dict[str, UserPath] = {}
    server: ServerSettings = Field(default_factory=ServerSettings)


def _one_to_one(names: dict[str, str]) -> dict[str, str]:
    if len(set(names.values())) < len(names):
        raise ValueError("two of production's models have the same new name")
    return names


class CandidateSettings(SideSettings):
    names: Annotated[dict[str, str], AfterValidator(_one_to_one)] = {}  # the candidate's, by production's


class Settings(Section):
    triton: Annotated[list[NameOrFolder], OneOrMany] = []
    runtime: str | None = None
    base_image: str = "python:3.11-slim-bookworm"
    gpus: str | None = None
    engine: Annotated[list[str], OneOrMany] = []
    model: NameOrFolder | None = None
    backend: dict[str, UserPath] = {}
    model_repository: Annotated[list[UserPath], OneOrMany] = []
    cases: Annotated[list[UserPath], OneOrMany] = []  # folders of private cases
    retries: NonNegativeInt = 1
    server: ServerSettings = Field(default_factory=ServerSettings)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    bounds: Bounds = Field(default_factory=Bounds)
    prompts: list[Prompt] = []
    requests: dict[str, Annotated[Path | dict[str, Any], PlainValidator(_samples)]] = {}  # by model
    samples: UserPath | None = None  # a folder, whose entries `with_samples` adds to `requests`
    raw_samples: Annotated[list[str], OneOrMany] = []  # the models whose files are sent as they are
    tolerances: dict[str, Annotated[Tolerance | dict[str, Tolerance], PlainValidator(read_tolerances)]] = {}  # by model
    signoff: Policy = Field(default_factory=Policy)
    waivers: list[Waiver] = []
    production: SideSettings = Field(default_factory=SideSettings)
    candidate: CandidateSettings = Field(default_factory=CandidateSettings)
    _side: SideName | None = PrivateAttr(None)
    _written_requests: dict[str, Any] = PrivateAttr(default_factory=dict)

    def model_post_init(self, _: object, /) -> None:
        self._written_requests = self.requests

    @property
    def side(self) -> SideName | None:
        return self._side

    def with_samples(self, folder: Path | None) -> "Settings":
        """Returns these settings with each entry of the folder in the place of that model's `[requests]`."""
        requests = self._written_requests | (entries_by_model(folder) if folder else {})
        for name in self.raw_samples:
            if isinstance(path := requests.get(name), Path):
                requests[name] = RawFiles(path)
        return self.model_copy(update={"samples": folder, "requests": requests}) if folder or requests else self

    def for_side(self, side: SideName) -> "Settings":
        """Returns these settings as one side of a comparison has them, with its own names for the models."""
        own, names = (self.candidate, self.candidate.names) if side == CANDIDATE else (self.production, {})
        changes = _given_in(own) | ({"triton": [own.triton]} if own.triton else {})
        if names:
            changes["requests"], changes["tolerances"] = (
                _renamed(self.requests, names),
                _renamed(self.tolerances, names),
            )
        if "server" in changes or (names and self.server.models):
            models = {"models": [names.get(name, name) for name in self.server.models]}
            changes["server"] = self.server.model_copy(update=models | _given_in(own.server))
        changes.pop("names", None)
        settings = self.model_copy(update=changes)
        settings._side = side
        return settings

    @property
    def attaches(self) -> bool:
        return any(map(is_address, self.triton))

    @property
    def has_own_models(self) -> bool:
        return bool(self.model_repository) or self.attaches

    def refuse_addresses(self, why: str) -> None:
        if self.attaches:
            raise BadInput(why)

    def for_running_servers(self) -> "Settings":
        """Returns these settings without those that say how to start a server, or which bugs an image may have."""
        server = self.server.model_copy(update={"flags": [], "env": {}, "mounts": [], "ranks": None, "packages": None})
        policy = Policy(require=[], leave_out=self.signoff.leave_out)
        unused: dict[str, Any] = {"model_repository": [], "backend": {}, "engine": [], "model": None, "runtime": None}
        return self.model_copy(update={**unused, "gpus": "none", "server": server, "signoff": policy})

    def require_paths(self) -> None:
        """Refuses paths that do not exist. Only a run asks, since a sign-off may read the file on another machine."""
        for folder in (*self.model_repository, *self.backend.values(), *self.cases):
            if not folder.is_dir():
                raise BadInput(f"The folder {folder} does not exist.")
        if self.samples and not entries_by_model(self.samples):
            why = "has no entry for any model" if self.samples.is_dir() else "is not a folder"
            raise BadInput(f"samples: {self.samples} {why}.")
        if self.server.packages and not self.server.packages.is_file():
            raise BadInput(f"server.packages: {self.server.packages} does not exist.")
        for mount in self.server.mounts:
            if not mount.source.exists():
                raise BadInput(f"server.mounts: {mount.source} does not exist.")
        require_functions(self.tolerances)


def _given_in(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}


def _renamed(by_model: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    kept = {name: value for name, value in by_model.items() if name not in names and name not in names.values()}
    return kept | {names[name]: value for name, value in by_model.items() if name in names}


def find_settings_file(start: Path) -> Path | None:
    """Returns the nearest `tritoncheck.toml` in or above `start`. A broken link is found too, and refused later."""
    return next((folder / FILE_NAME for folder in (start, *start.parents) if os.path.lexists(folder / FILE_NAME)), None)


def project_folder(start: Path) -> Path:
    """Returns the folder of `tritoncheck.toml`, or `start` if there is no such file."""
    return (find_settings_file(start) or start / FILE_NAME).parent


def load_settings(start: Path, side: str | None = None, **options: Any) -> Settings:
    """Returns the settings in force in the folder `start`. Options that are None or empty were not given."""
    path = find_settings_file(start)
    stored = _validated(_read(path), path.parent, str(path)) if path else Settings()
    for server in (stored.server, stored.production.server, stored.candidate.server):
        redaction.hide_variables(server.env)
        _hide_secrets_in(read_flags(server.flags))
        redaction.hide_headers(value for headers in server.headers.values() for value in headers.values())
    given = _validated(
        {name: value for name, value in options.items() if value not in (None, [], {})}, start, "options"
    )
    stored = stored.with_samples(given.samples or stored.samples)
    if side is not None:
        if side not in SIDES:
            raise BadInput(f"--side takes {' or '.join(SIDES)}, not '{side}'.")
        stored = stored.for_side(side)
    return stored.model_copy(update=_given_in(given))


def _hide_secrets_in(flags: list[Flag]) -> None:
    redaction.hide_settings_in(words_of(flags))
    for _, _, key in filter(None, map(restriction_in, flags)):
        redaction.hide_parameter("password", key)


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB.")
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomli.TOMLDecodeError) as error:
        raise BadInput(f"{path}: {error}") from error


def _validated(values: dict[str, Any], folder: Path, source: str) -> Settings:
    try:
        return Settings.model_validate(values, context=folder)
    except ValidationError as error:
        # A mistyped key also leaves the real one missing; the typo is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        location = first["loc"]
        where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
        if first["type"] == "extra_forbidden":
            hint = nearest(str(location[-1]), _keys_at(location[:-1]))
            raise BadInput(f"{source}: unknown key '{where}'. {hint}") from None
        raise BadInput(f"{source}: {where}: {first['msg']}.") from None


def _keys_at(location: tuple[int | str, ...]) -> list[str]:
    section: type[BaseModel] = Settings
    for part in location:
        if isinstance(part, str) and part in section.model_fields:
            annotation = section.model_fields[part].annotation
            kinds = (*get_args(annotation), annotation)
            section = next(kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel))
    return list(section.model_fields)
