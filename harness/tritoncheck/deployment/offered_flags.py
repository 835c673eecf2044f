"""Asks a target's own programs which flags they have."""

import re
from dataclasses import replace

from tritoncheck.deployment.frontend import FRONTEND, invocation
from tritoncheck.runtimes.base import Launch
from tritoncheck.settings.file import Settings
from tritoncheck.support.flag_names import FRONTEND_FLAGS, SERVER_FLAGS
from tritoncheck.support.flags import read_flags
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.inventory import Inventory

HELP_SECONDS = 120  # the frontend imports all that it needs before it reads its arguments


def with_offered_flags(target: PreparedTarget, settings: Settings) -> Inventory:
    """Returns the target's inventory with those flags. It asks only where the answer matters for `server.flags`."""
    inventory = target.inventory
    names = {flag.name for flag in read_flags(settings.server.flags)}
    if names - SERVER_FLAGS - FRONTEND_FLAGS:
        listed = re.findall(r"^  (--[\w-]+)", _help([f"{target.home}/bin/tritonserver"], target, settings), re.M)
        inventory = replace(inventory, server_flags=frozenset(listed) - {"--help"})
    if names and not FRONTEND.why_absent(target):
        printed = _help(invocation(target.home), target, settings)
        # The descriptions that follow the usage also mention flags that it does not have.
        usage = re.search(r"^usage: .*(\n[ \t]+\S.*)*", printed, re.M)
        # A frontend that cannot even print that will say why when it is started.
        offered = frozenset(re.findall(r"--[\w-]+", usage[0])) if usage else FRONTEND_FLAGS
        inventory = replace(inventory, frontend_flags=offered)
    return inventory


def _help(program: list[str], target: PreparedTarget, settings: Settings) -> str:
    server = settings.server
    launch = Launch(*target.workspace.new_job(), [*program, "--help"], env=server.env, user_mounts=server.mounts)
    printed = target.runtime.run(launch, HELP_SECONDS)[1]
    return re.sub(r"\x1b\[[\d;]*m", "", printed)  # Python colours it from 3.14 on
