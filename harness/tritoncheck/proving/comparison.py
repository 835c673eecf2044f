"""Runs production and a candidate, and signs off the one against the other. It has no rules of its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tritoncheck.models.users_repository import chosen_models
from tritoncheck.planning.expected import private_checks
from tritoncheck.planning.own_models import text_models
from tritoncheck.planning.request import RunRequest, read_settings
from tritoncheck.proving.trials import Given, Trials, trials_in
from tritoncheck.record.case_traits import OPENAI
from tritoncheck.record.comparison_folder import set_earlier_comparison_aside
from tritoncheck.record.outcome import outcome
from tritoncheck.settings.file import Settings, project_folder
from tritoncheck.settings.options import OPTIONS, values_given
from tritoncheck.settings.policy import TRAITS
from tritoncheck.signoff.answer import SignOff
from tritoncheck.signoff.junit import signoff_junit
from tritoncheck.signoff.signing import save, sign_off
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import write_whole

_PAGE, _JUNIT = "index.html", "junit.xml"


def compare(
    production: str,
    candidate: str,
    given: Given,
    for_pytest: Sequence[str],
    folder: Path | None,
    say: Callable[[str], None],
) -> tuple[SignOff, list[Path]]:
    """Returns the answer, and the files in which it is saved."""
    with trials_in(folder, "compare", {**given, "frontend": []}) as trials:
        if trials.folder.exists():  # an earlier GO must not outlive even a comparison that is refused
            _take_over(trials)
        settings = _settings(production, candidate, given, for_pytest)
        if any(map(trials.folder.resolve().is_relative_to, settings.model_repository)):
            raise BadInput(f"The runs would write into the repository, at {trials.folder}. Give a --report-dir.")
        _take_over(trials)
        runs: dict[str, list[Path]] = {"production": [], "candidate": []}
        for side, target in (("production", production), ("candidate", candidate)):
            for job, options in _with_frontends(_jobs(settings), settings).items():
                is_corpus, through = job.startswith("corpus"), " through the OpenAI frontend" * ("frontend" in options)
                say(f"Testing {'the corpus' if is_corpus else 'your models'}{through} on {target} ({side}).")
                is_timed = side == "candidate" and not (is_corpus or settings.attaches)
                selection = _required_cases(settings) if job == "corpus" and not values_given("-k", for_pytest) else []
                more: Given = {**options, "triton": target, **({"beside": production} if is_timed else {})}
                recorded = trials.start(f"{side}/{job}", more, [*selection, *for_pytest])
                say(f"  {outcome(recorded)}")
                runs[side].append(recorded.folder)
        expected = private_checks(settings)
        answer = sign_off(runs["candidate"], runs["production"], settings, expected, allow_inherited=True)
        say("")
        answer, saved = save(answer, trials.folder, _PAGE)
        return answer, [*saved, write_whole(trials.folder / _JUNIT, signoff_junit(answer))]


def _take_over(trials: Trials) -> None:
    trials.claim()
    set_earlier_comparison_aside(trials.folder)


def _settings(production: str, candidate: str, given: Given, for_pytest: Sequence[str]) -> Settings:
    """Returns the settings with the policy that applies, after refusing whatever either run would refuse."""
    for name in OPTIONS:
        if f"--{name}" in for_pytest or values_given(f"--{name}", for_pytest):
            raise BadInput(f"compare does not take --{name}. Use `tritoncheck run` and `signoff --baseline` for that.")
    if for_pytest and not for_pytest[0].startswith("-"):
        raise BadInput(f"compare takes two targets, and was also given '{for_pytest[0]}'.")
    sides = [RunRequest.from_options({**given, "triton": [target]}).targets for target in (production, candidate)]
    for target, named in zip((production, candidate), sides, strict=True):
        if named[1:]:
            raise BadInput(f"compare takes one target on each side, and '{target}' is several.")
    settings = read_settings({**given, "triton": [production, candidate]})
    if settings.attaches and sides[0] == sides[1]:
        raise BadInput(f"Both targets are {sides[0][0].name}, so it would be compared with itself.")
    changes: dict[str, list[str]] = {}
    if settings.model_repository:
        changes |= {"require": [], "engines": [], "repositories": list(map(str, settings.model_repository))}
    if given.get("frontend"):
        changes["frontends"] = [OPENAI]
    elif settings.attaches or (settings.model_repository and not text_models(chosen_models(settings)[0], settings)):
        changes["frontends"] = []
    return settings.model_copy(update={"signoff": settings.signoff.model_copy(update=changes)})


def _jobs(settings: Settings) -> dict[str, Given]:
    """Returns the options of each run that the policy calls for, by the name of its folder."""
    if settings.model_repository or settings.attaches:
        return {"models": {}}
    policy, project = settings.signoff, project_folder(Path.cwd())
    jobs: dict[str, Given] = (
        {} if policy.require == [] else {"corpus": {"engine": list(settings.engine or policy.engines)}}
    )
    for number, path in enumerate(policy.repositories, start=1):
        jobs[f"models{number}"] = {"model_repository": str(project / Path(path).expanduser())}
    if not jobs:
        raise BadInput("The policy requires nothing. Give a --model-repository, or name cases in `require`.")
    return jobs


def _with_frontends(jobs: dict[str, Given], settings: Settings) -> dict[str, Given]:
    """Adds each job again for each frontend that the policy requires. An address has only the one protocol."""
    names = settings.signoff.frontends
    more: dict[str, Given] = {f"{job}-{name}": {**jobs[job], "frontend": name} for name in names for job in jobs}
    return more if more and settings.attaches else jobs | more


def _required_cases(settings: Settings) -> list[str]:
    """Returns a `-k` for all that the policy requires. It may match more, which the sign-off then sets aside."""
    names = settings.signoff.require or []
    words = dict.fromkeys(name.partition(":")[2] if name in TRAITS else name.partition(".")[0] for name in names)
    return ["-k", " or ".join(words)] if words else []
