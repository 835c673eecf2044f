"""Made-up comparisons, stored as `compare` stores them, so that every rule can be tried without a server.

compared([Model(outputs=[{"y": [1.0, 2.0]}])], [Model(outputs=[{"y": [1.0, 3.0]}])]).states("answers")
"""

import shutil
from dataclasses import dataclass, field

import numpy as np
from reporting.records import IMAGE, NEXT_IMAGE, entry, write

from tritoncheck.judges.text_requests import as_stored
from tritoncheck.record import comparisons
from tritoncheck.record.holdings import Holdings
from tritoncheck.record.labels import label_of
from tritoncheck.record.model_facts import Answers, ModelFacts, TextReplies
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Round
from tritoncheck.record.schema import PRIVATE, RUNNING_SERVER, Measurements, ServerSetup, TargetRecord
from tritoncheck.record.stored_replies import Index, Replies, store_replies
from tritoncheck.support.privacy import private_folder

REPOSITORY, MIB = "/models", 1 << 20
CHECKS = {
    "model_ready": "is_ready",
    "model_answers": "outputs_are_as_declared",
    "model_under_load": "replies_are_their_own",
    "model_leaks": "memory_levels_off",
}


@dataclass
class Model:
    """What one side saw of one version of a model. By default it is healthy."""

    name: str = "m"
    version: str = "1"
    frontend: str | None = None
    # For each sample, the values of each output. A tuple has those of several responses. None stores nothing.
    outputs: list | None = field(default_factory=lambda: [{"y": [1.0, 2.0]}, {"y": [3.0, 4.0]}])
    errors: dict = field(default_factory=dict)  # by sample
    labels: dict | None = None  # by output and class
    texts: list = field(default_factory=list)  # of `replies`
    replay: list | None = None  # of `Replayed`
    context_tokens: int | None = None
    samples: str = "the usual ones"  # sides with another word here were sent other samples
    seconds: float | None = 0.01  # of a request alone; None is not timed
    seconds_under_load: float = 0.04
    answers: dict = field(default_factory=dict)  # further fields of `Answers`
    facts: dict = field(default_factory=dict)  # and of `ModelFacts`
    holdings: list = field(default_factory=list)
    # By case, a verdict, or a verdict and further fields for `entry`. None is a check that it does not have.
    verdicts: dict = field(default_factory=dict)

    @property
    def is_text(self):
        return bool(self.texts or self.replay)


def replies(texts, **fields):
    return TextReplies(**{"to_counts": False, "texts": texts, "digest": "prompts", **fields})


def growing(bytes_a_request):
    """Returns the holdings of a model whose host memory grows steadily."""
    counts = range(0, 4001, 250)
    return [Holdings(requests=n, host_bytes=100 * MIB + n * bytes_a_request, shared_bytes=MIB) for n in counts]


def running(address, **setup):
    """Returns the fields of a run on a running server."""
    target = TargetRecord(name=address, kind="address", runtime="attached")
    fields = {"model_repository": RUNNING_SERVER, "repository_digest": None, "gpus": []}
    return {**fields, "targets": [target], "setup": ServerSetup(**{"models": [], **setup})}


def write_models(folder, models, **fields):
    """Writes a run of these models, among which may be plain entries. `fields` are those of the run."""
    defaults = {"targets": [IMAGE], "model_repository": REPOSITORY, "repository_digest": "sha256:1"}
    run = {**defaults, "id": "-".join(folder.parts[-3:]), "setup": ServerSetup(models=[]), **fields}
    folder.mkdir(parents=True, exist_ok=True)
    private_folder(folder / PRIVATE)
    entries = []
    for model in models:
        entries += _entries(model, folder, run) if isinstance(model, Model) else [model]
    return write(folder, *entries, **run)


def _entries(model, folder, run):
    shared = {"model": model.name, "model_version": model.version, "frontend": model.frontend, "topic": "own_models"}
    shared |= {"target": run["targets"][0].name, "engine": "repository", "uses_engine": False}
    shared |= {"repository": run["model_repository"], "any_model": True, "only_repositories": True}
    facts = {
        "model_answers": ModelFacts(answers=_answers(model, folder), **{"largest_errors": {}, **model.facts}),
        "model_leaks": ModelFacts(holdings=model.holdings),
    }
    for case, check in CHECKS.items():
        if given := model.verdicts.get(case, "passed"):
            verdict, fields = (given, {}) if isinstance(given, str) else given
            usual = {"measurements": Measurements(model=facts.get(case)), "message": f"{case} is {verdict}."}
            yield entry(f"{case}.{check}", verdict, **(shared | usual | fields))


def _answers(model, folder):
    samples, stored = [] if model.is_text else model.outputs, None
    if samples is not None:
        origins = [f"samples.jsonl:{number + 1}" for number in range(len(samples))]
        index = Index(digests=[model.samples], origins=origins, errors=model.errors, texts=model.texts)
        index.labels, index.inputs = model.labels, [f"x: <input {number + 1}>" for number in range(len(samples))]
        index.replay, index.context_tokens = model.replay and as_stored(model.replay), model.context_tokens
        outputs = [{name: _arrays(values) for name, values in sample.items()} for sample in samples]
        stored = store_replies(Replies(index, outputs), folder / PRIVATE, folder)
    usual = {"samples": len(samples or []), "is_text": model.is_text, "seconds": model.seconds}
    return Answers(**{**usual, "outputs": stored, "host_bytes": 100 * MIB, **model.answers})


def _arrays(values):
    return [np.asarray(each) for each in (values if isinstance(values, tuple) else [values])]


def turns(seconds, side, *, label="m:1", load="alone", start=0, **fields):
    """Returns a round for each entry of `seconds`: the time of all of its requests, or a list with each one's."""
    shared = {"repository": REPOSITORY, "model": label, "side": side, "load": load, "start": start}
    at_once, rounds = 4 if load == "saturated" else 1, []
    for number, entry_of_a_turn in enumerate(seconds):
        times = entry_of_a_turn if isinstance(entry_of_a_turn, list) else [entry_of_a_turn] * at_once
        seen = {"microseconds": [round(each * 1e6) for each in times], "samples": [0] * len(times)}
        usual = {"at_once": at_once, "number": number, "requests": len(times), "seconds": sum(times) / at_once}
        rounds.append(Round(**shared | seen | usual | fields))
    return rounds


def _turns_of(production, candidate):
    """Returns steady rounds for each pair of models of one name, version and frontend."""
    rounds = []
    for side, models in ((PRODUCTION, production), (CANDIDATE, candidate)):
        for model in (model for model in models if isinstance(model, Model) and model.seconds):
            label = label_of(model.name, model.version, model.frontend)
            rounds += turns([model.seconds] * 12, side, label=label)
            rounds += turns([model.seconds_under_load] * 12, side, label=label, load="saturated")
    return rounds


def write_comparison(folder, production, candidate, *, rounds=None, there=None, here=None, night=0, **terms):
    """`there` and `here` are fields of production's run and the candidate's."""
    shutil.rmtree(folder, ignore_errors=True)
    here = {"targets": [NEXT_IMAGE], **(here or {})}
    ids = {side: f"{folder.name}-{side}-{night}" for side in (PRODUCTION, CANDIDATE)}
    for side, models, fields in ((PRODUCTION, production, there or {}), (CANDIDATE, candidate, here)):
        write_models(folder / side / "models", models, **{"id": ids[side], "side": side, "night": night, **fields})
    terms = {"repositories": [here.get("model_repository", REPOSITORY)], "frontends": [], **terms}
    record = comparisons.ComparisonRecord(
        harness_version="1.0",
        command="tritoncheck compare old new",
        terms=comparisons.Terms(**terms),
        runs={side: {"models": run_id} for side, run_id in ids.items()},
        rounds_sha256=comparisons.write_rounds(folder, _turns_of(production, candidate) if rounds is None else rounds),
    )
    comparisons.write_record(folder, record)
    return folder
