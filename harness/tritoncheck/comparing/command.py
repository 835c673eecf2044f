"""Runs each side, times both, and signs off the comparison from its folder. It has no rules of its own."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tritoncheck.comparing.rounds import pairs_to_time, time_both
from tritoncheck.comparing.sides import Side, read_sides
from tritoncheck.planning.expected import private_checks
from tritoncheck.planning.own_models import text_models
from tritoncheck.proving.trials import Trials, trials_in
from tritoncheck.record import comparisons
from tritoncheck.record.case_traits import OPENAI
from tritoncheck.record.comparisons import ComparisonRecord, Terms
from tritoncheck.record.labels import through
from tritoncheck.record.outcome import outcome
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.rounds import Round, SideName
from tritoncheck.record.schema import RUNNING_SERVER
from tritoncheck.settings.file import Settings, load_settings, project_folder
from tritoncheck.settings.options import OPTIONS, values_given
from tritoncheck.settings.policy import TRAITS
from tritoncheck.settings.recorded import sides_in_the_file
from tritoncheck.signoff.answer import SignOff
from tritoncheck.signoff.saving import save
from tritoncheck.signoff.signing import sign_off
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import counted
from tritoncheck.text.prompt_files import are_openai_bodies

Say = Callable[[str], None]


class Task(NamedTuple):
    """One run that each side makes."""

    name: str  # of its folder
    options: dict[str, Any]
    is_corpus: bool = False

    def __str__(self) -> str:
        what = "the corpus" if self.is_corpus else "your models"
        return what + through(self.options.get("frontend"))


def compare(
    targets: Mapping[SideName, str],
    given: Mapping[str, Any],
    for_pytest: Sequence[str],
    folder: Path | None,
    say: Say,
) -> tuple[SignOff, list[Path]]:
    """Returns the answer, and the files in which it is saved."""
    with trials_in(folder, "compare", {}) as trials:
        if trials.folder.exists():  # an earlier GO must not outlive even a comparison that is refused
            _take_over(trials)
        _require_pytests_own(for_pytest)
        sides = read_sides(targets, {name: value for name, value in given.items() if name != "frontend"})
        terms = _terms(sides, given)
        tasks = [(task, [side.with_options(task.options) for side in sides]) for task in _tasks(sides, terms)]
        repositories = [path for _, both in tasks for side in both for path in side.settings.model_repository]
        if any(map(trials.folder.resolve().is_relative_to, repositories)):
            raise BadInput(f"The runs would write into the repository, at {trials.folder}. Give a --report-dir.")
        _take_over(trials)
        command = shlex.join(map(redaction.clear_message, ["tritoncheck", *sys.argv[1:]]))
        record = ComparisonRecord(harness_version=version("tritoncheck"), command=command, terms=terms)
        comparisons.write_record(trials.folder, record)
        rounds: list[Round] = []
        for task, both in tasks:
            runs = [_run(task, side, trials, for_pytest, say) for side in both]
            for side, recorded in zip(both, runs, strict=True):
                record.runs.setdefault(side.name, {})[task.name] = recorded.run.id
            if pairs := pairs_to_time(both, runs, terms):
                say(f"Timing {counted(len(pairs), 'model')} on both sides, in turns.")
                rounds += time_both(both, pairs, trials.folder / comparisons.ROUNDS_FOLDER)
        record.rounds_sha256 = comparisons.write_rounds(trials.folder, rounds)
        comparisons.write_record(trials.folder, record)
        say("")
        settings = load_settings(Path.cwd())
        answer = sign_off(comparisons.read_comparison(trials.folder), settings, private_checks(settings))
        return save(answer, trials.folder, is_a_comparison=True)


def _take_over(trials: Trials) -> None:
    trials.claim()
    comparisons.set_earlier_comparison_aside(trials.folder)


def _require_pytests_own(arguments: Sequence[str]) -> None:
    for name in OPTIONS:
        if f"--{name}" in arguments or values_given(f"--{name}", arguments):
            raise BadInput(f"compare does not take --{name}, which is only for `tritoncheck run`.")
    if arguments and not arguments[0].startswith("-"):
        raise BadInput(f"compare takes two targets, and was also given '{arguments[0]}'.")


def _terms(sides: tuple[Side, Side], given: Mapping[str, Any]) -> Terms:
    candidate = sides[1]
    settings = candidate.settings
    terms = Terms(model=settings.model if "model" in given else None, names=settings.candidate.names)
    terms.in_the_file = sides_in_the_file(load_settings(Path.cwd()), project_folder(Path.cwd()))
    if "samples" in given:
        terms.samples = str(settings.samples)
    if settings.has_own_models:
        terms.repositories = [RUNNING_SERVER] if settings.attaches else _repositories_in_use(candidate)
    if "frontend" in given:
        terms.frontends = [candidate.with_options({"frontend": given["frontend"]}).request.frontend or OPENAI]
    elif any(map(are_openai_bodies, settings.requests.values())) and not any(map(_is_embedded, sides)):
        terms.frontends = [OPENAI]
    elif any(side.settings.attaches for side in sides) or (
        terms.repositories and not text_models(candidate.request.own_models, settings)
    ):
        terms.frontends = []
    return terms


def _repositories_in_use(side: Side) -> list[str]:
    """Leaves out one from which the flags load no model, since it could never be tested."""
    used = {model.folder.parent for model in side.request.own_models}
    return [str(path) for path in side.settings.model_repository if path in used or not used]


def _is_embedded(side: Side) -> bool:
    """Such a release has no frontend."""
    return side.target.kind == "embedded"


def _tasks(sides: tuple[Side, Side], terms: Terms) -> list[Task]:
    """Returns the runs that the policy calls for, and each again for each frontend. An address has only one way in."""
    settings = sides[1].settings
    tasks = [Task("models", {})] if terms.repositories else _tasks_of_the_policy(settings)
    frontends = settings.signoff.frontends if terms.frontends is None else terms.frontends
    again = [
        Task(f"{task.name}-{name}", {**task.options, "frontend": name}, task.is_corpus)
        for name in frontends
        for task in tasks
    ]
    return again if again and any(side.settings.attaches for side in sides) else [*tasks, *again]


def _tasks_of_the_policy(settings: Settings) -> list[Task]:
    policy, project = settings.signoff, project_folder(Path.cwd())
    tasks = [] if policy.require == [] else [Task("corpus", {"engine": list(settings.engine or policy.engines)}, True)]
    for number, path in enumerate(policy.repositories, start=1):
        tasks.append(Task(f"models{number}", {"model_repository": [str(project / Path(path).expanduser())]}))
    if not tasks:
        raise BadInput("The policy requires nothing. Give a --model-repository, or name cases in `require`.")
    return tasks


def _run(task: Task, side: Side, trials: Trials, for_pytest: Sequence[str], say: Say) -> RecordedRun:
    say(f"Testing {task} on {side.target.name} ({side.name}).")
    is_unselected = task.is_corpus and "frontend" not in task.options and not values_given("-k", for_pytest)
    selection = _required_cases(side.settings) if is_unselected else []
    recorded = trials.start(f"{side.name}/{task.name}", side.request.given, [*selection, *for_pytest])
    say(f"  {outcome(recorded)}")
    return recorded


def _required_cases(settings: Settings) -> list[str]:
    """Returns a `-k` for all that the policy requires. It may match more, which the sign-off then sets aside."""
    names = settings.signoff.require or []
    words = dict.fromkeys(name.partition(":")[2] if name in TRAITS else name.partition(".")[0] for name in names)
    return ["-k", " or ".join(words)] if words else []
