"""Looks at the targets that `prove --triton` names, since their versions decide what has to be seen on them."""

from contextlib import closing

from tritoncheck.deployment.frontend import FRONTEND
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.proving.claims import NamedTarget
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput
from tritoncheck.targets.choosing import named_in


def examine_targets(settings: Settings) -> list[NamedTarget]:
    found = []
    with closing(Testbed(settings)) as testbed:
        for target in named_in(settings):
            if target.kind == "address":
                raise BadInput("A case has to start its own server, so it cannot be proved on a running one.")
            prepared = testbed.require(target)
            inventory = prepared.inventory
            version = target.name if target.kind == "embedded" else inventory.server_version
            has_frontend = not FRONTEND.why_absent(prepared)
            found.append(NamedTarget(target.name, target.kind, version, inventory.cpu_only, has_frontend))
    return found
