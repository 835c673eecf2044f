"""Judges whether MPI ranks stopped without leaving UCX requests or messages behind."""

import re
from dataclasses import dataclass

from tritoncheck.judges.findings import Findings
from tritoncheck.support.failures import ServerDied, UcxLeftover

UCX_LEFTOVER = r"was not returned to mpool|descriptor \S+ was not matched"
# At log level "info", a process prints this for each kind of connection that it makes through UCX.
_UCX_IN_USE = re.compile(r":\s*(\d+)\s*:\s*\w+\] +ucp_worker\.c:\d+ +UCX +INFO .*cfg")


@dataclass(frozen=True)
class Shutdown:
    ranks: int
    exit_code: int
    seconds: float
    log: str


def judge_ucx(shutdown: Shutdown) -> Findings:
    """Fails on UCX warnings or an unclean exit.

    Silence proves nothing if UCX was not in use, was told to keep quiet, or was killed before it could warn.
    """
    findings = Findings()
    warnings = [line.strip() for line in shutdown.log.splitlines() if re.search(UCX_LEFTOVER, line)]
    using_ucx = len(set(_UCX_IN_USE.findall(shutdown.log)))
    if warnings:
        leftover = UcxLeftover(f"wanted no UCX warning at shutdown, but got {len(warnings)}: {warnings[0]}")
        findings.problems.append(leftover)
    if shutdown.exit_code != 0:
        findings.problems.append(ServerDied(f"wanted a clean stop, but mpirun exited with {shutdown.exit_code}."))
    if not findings.problems and using_ucx < shutdown.ranks:
        findings.unknowns.append(f"only {using_ucx} of {shutdown.ranks} ranks showed that they use UCX.")
    return findings
