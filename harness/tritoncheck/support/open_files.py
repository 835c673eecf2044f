"""Makes sure that this process, and those that it starts, may open enough files."""

import resource

from tritoncheck.support.errors import Infrastructure


def require_open_files(needed: int, what: str) -> None:
    """Raises the soft limit if it can. A client or server that runs out of files must not pass for a broken target."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise Infrastructure(f"{what} needs {needed} open files, but `ulimit -n` is {hard}.")
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
