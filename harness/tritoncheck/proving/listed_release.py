"""Reads a release from its name alone: an image's reference or tag, or a server's version."""

import re
from dataclasses import dataclass

from tritoncheck.support.errors import BadInput
from tritoncheck.support.release_table import ENGINES_BY_SUFFIX, SERVER_VERSIONS, SUFFIXES_WITHOUT_A_SERVER
from tritoncheck.support.versions import release_of, series_of, short_version

_VERSION = re.compile(r"v?(\d\.\d{1,3}(?:\.\d{1,3})?)", re.ASCII)
_IMAGE = re.compile(r"(?:(?P<name>[^@\s]+):)?r?(?P<tag>\d\d\.\d\d)(?:-(?P<suffix>[\w.-]+))?(?:@\w+:\w+)?", re.ASCII)
_TAGS = {release_of(version): tag for tag, version in SERVER_VERSIONS.items()}
_NEWEST_TAG = max(SERVER_VERSIONS)
_NEWEST_VERSION = SERVER_VERSIONS[_NEWEST_TAG]


@dataclass(frozen=True)
class ListedRelease:
    version: str  # whose record answers for it
    engines: tuple[str, ...] | None = None  # None if its name does not tell
    foreign_image: str | None = None  # an image whose name does not say that it is Triton's
    unlisted_name: str | None = None  # of a release newer than the table, which has the version of the table's last

    @property
    def tag(self) -> str | None:
        return _TAGS.get(release_of(self.version))

    def __str__(self) -> str:
        if self.unlisted_name:
            return self.unlisted_name
        server = f"Triton {short_version(self.version)}"
        return f"{self.tag} ({server})" if self.tag else server


def read_release(given: str) -> ListedRelease:
    """Gives a release newer than the table the newest record. Refuses any other that the table lacks."""
    text = given.strip().lower()
    if version := _VERSION.fullmatch(text):
        return _of_version(version[1])
    if not (image := _IMAGE.fullmatch(text)):
        raise BadInput(
            f"Cannot tell which release '{given}' is from its name. Give an image with NVIDIA's tag, a tag such as "
            "26.06, or a server's version such as 2.70."
        )
    tag = image["tag"]
    is_newer = tag > _NEWEST_TAG and "01" <= tag[3:] <= "12"
    if tag not in SERVER_VERSIONS and not is_newer:
        raise _not_on_record(tag)
    if image["suffix"] in SUFFIXES_WITHOUT_A_SERVER:
        raise BadInput(f"The image {given} has no Triton server in it.")
    foreign = image["name"] if image["name"] and "triton" not in image["name"] else None
    # Someone's own image may hold any engine, whatever it was built on.
    engines = ENGINES_BY_SUFFIX.get(image["suffix"]) if not foreign else None
    if is_newer:
        return ListedRelease(_NEWEST_VERSION, engines, foreign, unlisted_name=tag)
    return ListedRelease(SERVER_VERSIONS[tag], engines, foreign)


def _of_version(version: str) -> ListedRelease:
    if series_of(version) in map(series_of, SERVER_VERSIONS.values()):
        return ListedRelease(str(release_of(version)))
    if release_of(version) > release_of(_NEWEST_VERSION):
        return ListedRelease(_NEWEST_VERSION, unlisted_name=f"Triton {version}")
    raise _not_on_record(f"Triton {version}")


def _not_on_record(name: str) -> BadInput:
    oldest, *_, newest = map(ListedRelease, SERVER_VERSIONS.values())
    return BadInput(
        f"Nothing is on record about {name}. This tritoncheck knows the releases from {oldest} to {newest}. "
        "To find out, test it: tritoncheck run --triton IMAGE"
    )
