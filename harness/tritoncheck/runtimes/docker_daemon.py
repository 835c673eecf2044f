"""Connects to the Docker daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import docker
import urllib3

from tritoncheck.support.errors import Infrastructure

REQUEST_SECONDS = 300


@contextmanager
def asking_docker(to_do: str) -> Iterator[docker.APIClient]:
    """Yields Docker's client, and turns whatever goes wrong in the block into one clear message."""
    try:
        yield _connect()
    except docker.errors.APIError as error:
        raise Infrastructure(f"Docker could not {to_do}: {error.explanation or error}") from error
    except (docker.errors.DockerException, OSError, urllib3.exceptions.HTTPError) as error:
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        raise Infrastructure(
            f"Cannot reach the Docker daemon to {to_do} ({cause}). Start it, and check that `docker info` works."
        ) from error


@cache
def _connect() -> docker.APIClient:
    return docker.from_env(timeout=REQUEST_SECONDS).api
