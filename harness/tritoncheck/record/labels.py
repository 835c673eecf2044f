"""Names the parts of a record in the same way for every report and sign-off."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tritoncheck.record.schema import Check, Gpu, Result, Run, TargetRecord
from tritoncheck.record.triage import shows_known_bug
from tritoncheck.support.wording import some_of


def check_name(entry: Check | Result) -> str:
    """Returns a check's name as a policy or waiver writes it."""
    return name_without_model(entry) + (f"[{entry.model}:{entry.model_version}]" if entry.model else "")


def case_in(name: str) -> str:
    """Takes a name from `check_name`, which is all that `signoff.json` keeps of a check that has not failed."""
    return name.partition(".")[0]


def name_without_model(entry: Check | Result) -> str:
    """A check through a frontend has a name of its own, so that neither form can stand in for the other."""
    check, bracket, parameters = entry.check.partition("[")
    return f"{entry.case}.{check}{frontend_mark(entry)}{bracket}{parameters}"


def label_of(model: str, version: str, frontend: str | None) -> str:
    return f"{model}:{version}" + (f"@{frontend}" if frontend else "")


def frontend_mark(entry: Check | Result) -> str:
    return f"@{entry.frontend}" if entry.frontend else ""


def server_name(frontend: str | None) -> str:
    return "the OpenAI frontend" if frontend else "the server"


def through(frontend: str | None) -> str:
    """Returns the words to put after what was asked."""
    return f" through {server_name(frontend)}" if frontend else ""


def check_on_engine(result: Result) -> str:
    return check_name(result) + (f" with {result.engine}" if result.engine and not result.model else "")


def verdict_label(result: Result) -> str:
    return f"{result.verdict} (simulated)" if result.simulated else str(result.verdict)


def describe_gpus(gpus: Iterable[Gpu]) -> str:
    kinds = Counter(
        gpu.name + (" (MIG slice)" if gpu.mig else "") + (" (simulated)" if gpu.simulated else "") for gpu in gpus
    )
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) or "no GPU"


def describe_target(target: TargetRecord) -> str:
    version = f", server {target.server_version}" if target.server_version else ""
    return f"{target.name} ({target.kind}{version})"


def upstream_status(run: Run, check: Check, result: Result) -> str:
    """Says whether a failure is a bug that upstream already knows in this release."""
    if not shows_known_bug(run, check, result):
        return "new: not a known bug of this release"
    return "known upstream bug, " + (f"fixed in {check.fixed_in}" if check.fixed_in else "with no fix released")


def advice_on_gpus(models: Sequence[str]) -> str | None:
    """Takes the models that need a GPU, on a machine that has too few."""
    if not models:
        return None
    return (
        f"A GPU is needed by {', '.join(some_of(models, 4))}. Run on a machine with the GPUs that production has. "
        "If production uses the CPU, give instance_group the kind KIND_CPU."
    )
