"""The aspects from `batches` to `stop`, on made-up records."""

from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from differences.stored import REPOSITORY, Model, running, write_comparison
from reporting.records import IMAGE, NEXT_IMAGE, entry

from tritoncheck.judges.attempts import AnsweredAttempts
from tritoncheck.own_models.operating import ModelClient
from tritoncheck.own_models.stopping import stop_of, to_keep_busy
from tritoncheck.record.client_view import (
    GENERATE,
    HTTP_JSON,
    NOT_PASSED_ON,
    SHARED_MEMORY,
    SWITCHED_OFF,
    Attempt,
    Attempts,
    DeclaredTensor,
    Interface,
    MetricFamily,
    ServedMetrics,
    ServerFacts,
    Stop,
)
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.schema import PRIVATE, RUNNING_SERVER, Measurements
from tritoncheck.record.stored_replies import Index, Replies, store_replies
from tritoncheck.support.privacy import private_folder

ALONE = [[[1.5, 2.5]], [[3.5, 4.5]]]
RIGHT, SWAPPED, OTHER = [[1.5, 2.5], [3.5, 4.5]], [[3.5, 4.5], [1.5, 2.5]], [[7.5, 8.5], [9.5, 6.5]]
FLOATS = DeclaredTensor(datatype="FP32", shape=[-1, 2])
FAMILIES = {"nv_count": MetricFamily(type="counter", labels=["model", "version"], models=["m"])}
CLEAN = Stop(exit_code=0, in_flight={"m": 8})
WAIVER = '[[waivers]]\ndifference = "%s"\nreason = "accepted"\nowner = "us"\nexpires = 2999-01-01\n'


def tried(name, y=None, *, kind="request", outcome=None, digest=None, error="", **fields):
    attempt = Attempt(kind=kind, name=name, outcome=outcome or ("refused" if y is None else "served"), **fields)
    return attempt, {} if y is None else {"y": [np.float32(y)]}, name if digest is None else digest, error


def plain(*answers, digest="sample"):
    return [tried("a sample", y, kind="plain", number=n % 2, digest=f"{digest} {n % 2}") for n, y in enumerate(answers)]


def batch(y=None, **fields):
    return tried("the largest batch", y, rows=[0, 1], **fields)


def formed(y):
    return tried("a request among many", y, rows=[0], digest="", origin="first.json")


def long(y=None, **fields):
    return tried("a long request", y, kind="made_up", **fields)


def mistake(y=None, name="a request with NaN", **fields):
    return tried(name, y, kind="mistake", **fields)


def interface(**fields):
    return Interface(**{"inputs": {"x": FLOATS}, "outputs": {"y": FLOATS}, "max_batch_size": 8, **fields})


@dataclass
class Side:
    attempts: list = field(default_factory=lambda: [batch(RIGHT)])
    alone: list = field(default_factory=lambda: plain(*ALONE))
    record: dict = field(default_factory=dict)  # further fields of `Attempts`
    interface: Interface | None = field(default_factory=interface)
    metrics: ServedMetrics | None = field(default_factory=lambda: ServedMetrics(families=FAMILIES))
    stops: list = field(default_factory=lambda: [CLEAN])
    idle_exit_code: int = 0
    warnings: tuple = ((), ())  # at the start, and later
    failing: tuple = ()  # cases
    others: list = field(default_factory=list)  # entries


def entries(side, folder, target, repository):
    folder.mkdir(parents=True)
    private = private_folder(folder / PRIVATE)
    sent, outputs, digests, errors = zip(*side.alone, *side.attempts, strict=True)
    index = Index(digests=list(digests), errors={place: error for place, error in enumerate(errors) if error})
    attempts = Attempts(
        entries=list(sent), stored=store_replies(Replies(index, outputs), private, folder), **side.record
    )
    later = store_replies(Replies(Index(errors=dict(enumerate(side.warnings[1])))), private, folder)
    scraped = ServerFacts(metrics=side.metrics, warnings_at_start=list(side.warnings[0]), later_warnings=later)
    shared = {"target": target, "engine": "repository", "uses_engine": False, "topic": "own_models"}
    shared |= {"any_model": True, "only_repositories": True}
    for case, facts in {
        "model_batches": ModelFacts(attempts=attempts),
        "server_metrics": scraped,
        "server_stops": ServerFacts(stops=side.stops, idle_exit_code=side.idle_exit_code),
    }.items():
        is_a_model = isinstance(facts, ModelFacts)
        own = {"model": "m", "model_version": "1", "repository": repository} if is_a_model else {}
        own["measurements"] = Measurements(**{"model" if is_a_model else "server": facts})
        own |= {"message": f"{case} has failed.", "symptom": case in side.failing}
        yield entry(f"{case}.holds", "failed" if case in side.failing else "passed", **shared, **own)


@pytest.fixture
def between(signoff):
    def between(before, after, policy="", harm=lambda folder: None, **how):
        sides = []
        for name, side, fields, usual in (
            ("production", before, how.get("there", {}), IMAGE),
            ("candidate", after, how.get("here", {}), NEXT_IMAGE),
        ):
            target, repository = fields.get("targets", [usual])[0].name, fields.get("model_repository", REPOSITORY)
            own = entries(side, Path("made", name, "models"), target, repository)
            sides.append([Model(facts={"interface": side.interface}), *own, *side.others])
        folder = write_comparison(Path("out"), *sides, **how)
        for file in Path("made").rglob("*.bin"):
            file.rename(folder / file.relative_to("made"))
        harm(folder)
        return signoff(folder, policy=policy)

    return between


def whole(done, aspect):
    return next(each for each in done.found(aspect) if not each["part"])


def test_a_healthy_upgrade_is_the_same_in_each_aspect(between):
    done = between(Side(), Side(record={"largest_formed": 8}))
    assert done.answer == "GO" and "What changes" not in done.said and "formed batches of up to 8" in done.said
    assert [done.states(aspect) for aspect in ("batches", "interface", "metrics", "stop", "log")] == [["same"]] * 5


@pytest.mark.parametrize(
    ("before", "after", "state", "said"),
    [
        ([batch(RIGHT)], [batch(error="no memory"), batch(error="no memory")], "worse", "is refused, and on"),
        ([batch(RIGHT)], [batch(), batch(RIGHT)], "changed", "served when it is sent again"),
        ([batch(RIGHT)], [batch(SWAPPED)], "worse", "gets y that is not as it is alone"),
        ([batch(RIGHT)], [batch(RIGHT[:1])], "worse", "has the shape [1, 2] for 2 rows"),
        ([batch(RIGHT)], [batch(SWAPPED, digest="more rows")], "worse", "not as it is alone"),
        ([batch(RIGHT[:1])], [batch(RIGHT[:1])], "same", "1 kind of request"),
        ([batch(SWAPPED)], [batch(OTHER)], "worse", "is not as on production"),
        ([batch(SWAPPED)], [batch(RIGHT)], "changed", "is answered as its samples are alone"),
        ([batch(), batch()], [batch(RIGHT)], "changed", "is served, and on production it is refused"),
        ([batch(RIGHT)], [batch(outcome="killed")], "worse", "kills the server"),
        ([batch(outcome="silent")], [batch(outcome="killed")], "same", "so it was asked nothing more"),
        ([formed(ALONE[0])], [formed(ALONE[0]), formed(ALONE[1])], "worse", "not as it is alone"),
        ([formed([[0, 0]])], [formed([[9, 9]])], "same", "the same"),
        ([tried(GENERATE, RIGHT[0], rows=[0])], [tried(GENERATE, ALONE[0], rows=[0])], "same", "the same"),
        ([tried(GENERATE, RIGHT[0], rows=[0])], [tried(GENERATE, RIGHT[1], rows=[0])], "worse", "not as it is alone"),
        ([long(OTHER), long(OTHER)], [long(OTHER), long(RIGHT)], "worse", "is not as on production"),
        ([long(OTHER), long(SWAPPED)], [long(RIGHT), long(RIGHT)], "same", "the same"),
        ([mistake(RIGHT)], [mistake(OTHER)], "same", "the same"),
        ([mistake(RIGHT)], [mistake()], "changed", "is refused, and on production it is served"),
        ([mistake()], [mistake(), mistake(outcome="broken")], "worse", "unable to answer as before"),
        ([mistake(status="400")], [mistake(status="404")], "changed", "refused with 404, and on production with 400"),
        ([mistake(counted=1)] * 2, [mistake(counted=2)] * 2, "changed", "counts as 2 failures"),
        ([mistake(counted=1)] * 2, [mistake(counted=1), mistake(counted=2)], "same", "the same"),
        ([mistake()], [mistake(), mistake(name="another", outcome="silent")], "worse", "another gets no answer"),
        ([mistake(outcome="killed")], [mistake(), long(outcome="killed")], "unknown", "could not be asked"),
        ([], [], "not_compared", "it takes no batch"),
    ],
)
def test_what_becomes_of_a_request(between, before, after, state, said):
    done = between(Side(before), Side(after))
    assert whole(done, "batches")["state"] == state and said in done.said
    assert done.answer == {"worse": "NO-GO", "unknown": "INCOMPLETE"}.get(state, "GO")


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        (Side([long(RIGHT)]), Side([long(OTHER)], plain([[0, 0]], [[9, 9]])), "same"),  # `answers` tells of that
        (Side(alone=plain(*ALONE, [[0, 0]])), Side([batch(OTHER)]), "same"),  # it varies anyway
        (Side(), Side(alone=plain(*ALONE, digest="others")), "not_compared"),
        (Side([], [tried("a sample", kind="plain", outcome="silent")]), Side(), "unknown"),
    ],
)
def test_the_samples_alone_say_what_can_be_held_to_production(between, before, after, state):
    assert whole(between(before, after), "batches")["state"] == state


@pytest.mark.parametrize(("y", "lines_up"), [(SWAPPED, True), (RIGHT[:1], False), ([[1], [2]], False)])
def test_a_batch_lines_up_if_each_row_has_its_shape(y, lines_up):
    sent, outputs, *_ = zip(*plain(*ALONE), batch(y), strict=True)
    assert AnsweredAttempts(sent, outputs, {}).lines_up(2) == lines_up


def test_todays_tolerance_and_policy_judge_the_stored_batches(between, signoff):
    assert between(Side(), Side([batch(np.float32(RIGHT) * 1.03)])).answer == "NO-GO"
    assert signoff("out", policy="[tolerances]\nm = 0.1").answer == "GO"
    assert signoff("out", policy='[signoff]\nleave_out = ["model_batches"]').states("batches") == ["not_compared"]
    apart = signoff("out/candidate/models", "--baseline", "out/production/models")
    assert apart.states("batches") == ["worse"]


def test_lost_files_are_incomplete(between):
    done = between(Side(), Side(), harm=lambda folder: [file.unlink() for file in folder.rglob("*.bin")])
    assert done.states("batches") == ["unknown"] and done.states("log") == ["same"]


@pytest.mark.parametrize(("error", "has_a_remedy"), [("use --allow-client-shm", True), ("no", False)])
def test_shared_memory_that_is_switched_off_has_a_remedy(between, error, has_a_remedy):
    done = between(Side([tried(SHARED_MEMORY, ALONE[0], rows=[0])]), Side([tried(SHARED_MEMORY, error=error)]))
    assert done.answer == "NO-GO" and ("--allow-client-shm=true" in done.said) == has_a_remedy


@pytest.mark.parametrize(
    ("reason", "how", "answer"),
    [
        (SWITCHED_OFF, {}, "NO-GO"),
        (NOT_PASSED_ON, {"here": running("http://new"), "repositories": [RUNNING_SERVER]}, "GO"),
        (NOT_PASSED_ON, {"there": running("http://old"), "here": running("http://new")}, "NO-GO"),
    ],
)
def test_a_way_in_that_the_candidate_has_closed(between, reason, how, answer):
    before = Side([batch(RIGHT), tried(HTTP_JSON, ALONE[0], rows=[0])])
    done = between(before, Side(record={"left_out": {HTTP_JSON: reason}}), **how)
    assert done.answer == answer and f"on one side {reason}" in done.said


def tensor(shape=(-1, 2), datatype="FP32", **fields):
    return DeclaredTensor(datatype=datatype, shape=list(shape), **fields)


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        ({}, {"inputs": {}}, "worse"),
        ({"outputs": {"y": FLOATS, "z": FLOATS}}, {}, "worse"),
        ({}, {"outputs": {"y": FLOATS, "z": FLOATS}}, "changed"),
        ({}, {"inputs": {"x": FLOATS, "z": FLOATS}}, "worse"),
        ({}, {"inputs": {"x": FLOATS, "z": tensor(optional=True)}}, "changed"),
        ({}, {"outputs": {"y": tensor(datatype="FP16")}}, "worse"),
        ({}, {"inputs": {"x": tensor([-1, -1])}}, "changed"),
        ({}, {"inputs": {"x": tensor([1, 2])}}, "worse"),
        ({}, {"inputs": {"x": tensor([-1, 2, -1])}}, "worse"),
        ({}, {"inputs": {"x": tensor(optional=True)}}, "changed"),
        ({"inputs": {"x": tensor(optional=True)}}, {}, "worse"),
        ({}, {"max_batch_size": 4}, "worse"),
        ({}, {"max_batch_size": 16}, "changed"),
        ({}, {"max_batch_size": 0}, "changed"),
        ({"max_batch_size": 0}, {}, "worse"),
        ({"max_batch_size": 0, "inputs": {"x": tensor([1, 2])}}, {}, "changed"),
        ({}, {"is_decoupled": True}, "worse"),
        ({"takes_sequences": True}, {}, "worse"),
        ({"scheduling": {"a": "on", "b": "on"}}, {"scheduling": {"a": "on", "b": "off"}}, "changed"),
    ],
)
def test_an_interface_may_only_widen(between, before, after, state):
    done = between(Side(interface=interface(**before)), Side(interface=interface(**after)))
    assert done.states("interface") == [state]


def metrics(**changes):
    return ServedMetrics(families={"nv_count": FAMILIES["nv_count"].model_copy(update=changes)})


@pytest.mark.parametrize(
    ("after", "state", "said"),
    [
        (ServedMetrics(), "worse", "the metric nv_count is gone"),
        (ServedMetrics(problem="it is off"), "worse", "every metric is gone"),
        (metrics(type="gauge"), "worse", "is a gauge, and on production a counter"),
        (metrics(labels=["model"]), "worse", "has lost the label version"),
        (metrics(models=[]), "worse", "has no series for m"),
        (metrics(labels=["model", "version", "reason"]), "changed", "has gained the label reason"),
        (ServedMetrics(families={**FAMILIES, "more": MetricFamily(type="gauge")}), "changed", "more is new"),
        (ServedMetrics(families=FAMILIES, uncounted=["m"]), "changed", "stays at 0"),
    ],
)
def test_what_becomes_of_the_metrics(between, after, state, said):
    done = between(Side(), Side(metrics=after))
    assert done.states("metrics") == [state] and said in done.said
    assert ("What changes for your clients and dashboards" in done.said) == (state == "changed")


HUNG, LOSSY = Stop(exit_code=None, still_loaded=["m"]), Stop(exit_code=0, in_flight={"m": 8}, lost={"m": 3})


@pytest.mark.parametrize(
    ("before", "after", "state", "said"),
    [
        ([CLEAN], [HUNG, HUNG], "worse", "it never exits without unloading m, and on production it exits 0"),
        ([CLEAN], [LOSSY, LOSSY], "worse", "it loses 3 requests in flight (m) and exits 0"),
        ([LOSSY, CLEAN], [LOSSY, LOSSY], "changed", "it loses 3 requests"),
        ([Stop(exit_code=0)], [LOSSY, LOSSY], "changed", "it loses 3 requests"),
        ([CLEAN], [HUNG, CLEAN], "changed", "in 1 of 2 tries it never exits without unloading m, and on production"),
        ([LOSSY] * 3, [LOSSY, HUNG, LOSSY], "changed", "in 1 of 3 tries it never exits"),
        ([LOSSY] * 3, [LOSSY, LOSSY, HUNG], "changed", "in 1 of 3 tries it never exits"),
        ([LOSSY] * 3, [HUNG] * 3, "worse", "it never exits"),
        ([HUNG, CLEAN], [HUNG, CLEAN], "changed", "as production does in 1 of 2 tries"),
        ([CLEAN], [HUNG.model_copy(update={"may_be_chance": True})], "unknown", "a cancelled stream can cause that"),
        ([CLEAN], [HUNG.model_copy(update={"may_be_chance": True})] * 3, "worse", "it never exits"),
        ([HUNG, HUNG], [CLEAN], "changed", "it exits 0, and on production it never exits"),
    ],
)
def test_what_becomes_of_the_stop(between, before, after, state, said):
    done = between(Side(stops=before), Side(stops=after))
    assert done.states("stop") == [state] and said in done.said


CLOSED = "Server is stopping, scheduler for model has stopped accepting new inference requests"


@pytest.mark.parametrize(
    ("errors", "exit_code", "state", "said"),
    [
        ([None, None, CLOSED], 0, "same", "it finishes 2 requests in flight, and exits 0; Triton refuses steps"),
        ([CLOSED], 0, "same", "whether it finishes requests in flight was not tested"),
        ([], 0, "same", "whether it finishes requests in flight was not tested"),
        ([CLOSED, "Socket closed"], 0, "worse", "it loses 1 request in flight (m)"),
        ([CLOSED], 1, "worse", "it exits 1"),
    ],
)
def test_a_step_that_a_stopping_server_refuses_is_neither_lost_nor_finished(between, errors, exit_code, state, said):
    done = between(Side(stops=[CLEAN]), Side(stops=[stop_of([("m", error) for error in errors], exit_code)]))
    assert done.states("stop") == [state] and said in done.said


@pytest.mark.parametrize("declared", [interface(), None])
@pytest.mark.parametrize("tolerance", ["0.4", "{ y = 0.4 }"])
def test_a_models_tolerances_reach_its_batches(between, declared, tolerance):
    before, after = Side(interface=declared), Side([batch(np.float32(RIGHT) + 0.3)], interface=declared)
    assert between(before, after, f"[tolerances]\nm = {tolerance}\n").states("batches") == ["same"]


def test_no_ensemble_is_half_way_through_a_request_at_the_stop():
    ensemble, model = (ModelClient(SimpleNamespace(steps=steps), None, 0.01) for steps in ({"step": None}, {}))
    assert to_keep_busy([ensemble, model]) == [model] and not to_keep_busy([ensemble])


def test_an_idle_stop_and_new_warnings_are_listed(between):
    before = Side(warnings=(["pool 0x7f1 at /tmp/a is small"], ["slow"]))
    after = Side(idle_exit_code=1, warnings=(["pool 0x9e2 at /tmp/b is small", "falling back"], ["slow", "obsolete"]))
    done = between(before, after)
    assert done.answer == "GO" and "idle HTTP connection open, it exits 1, and production 0" in done.said
    assert "newly says: falling back" in done.said and "obsolete" in done.said and "is small" not in done.said


def test_a_failed_check_is_left_to_its_difference(between, signoff):
    done = between(Side(), Side(stops=[HUNG], failing=("server_stops",)))
    assert (
        done.answer == "NO-GO"
        and not done.saved["failures"]
        and 'difference = "stop"\nmodel = "the server"' in done.paste
    )
    assert signoff("out", policy=WAIVER % "stop").answer == "GO"
    assert signoff("out", policy=WAIVER % "metrics").answer == "NO-GO"


def test_a_failure_that_no_difference_shows_is_inherited_only_if_production_has_it(between):
    alike = Side([batch(SWAPPED)], stops=[HUNG], metrics=ServedMetrics(problem="it is off"))
    alike.failing = ("model_batches", "server_stops")
    done = between(alike, alike)
    assert done.answer == "GO" and len(done.saved["inherited"]) == 2 and done.states("metrics") == ["not_compared"]


def test_a_failure_of_the_candidate_alone_is_never_dropped(between):
    assert between(Side(), Side(failing=("model_batches",))).answer == "NO-GO"


@pytest.mark.parametrize(("failing", "state"), [((), "not_compared"), (("server_stops",), "unknown")])
def test_what_production_has_not_recorded(between, failing, state):
    done = between(Side(stops=[], interface=None, failing=failing), Side())
    assert done.states("stop") == [state] and done.states("interface") == ["not_compared"]


def test_known_bugs_are_listed_if_the_upgrade_brings_them_to_these_models(between):
    def bugs(target, *affected):
        concerns = {"brought": ["ensembles"], "kept": ["ensembles"], "unused": ["bls"], "for_clients": ["http"]}
        fields = {"target": target.name, "uses_engine": False, "engine": None}
        return [
            entry(f"{case}.holds", "unplanned", affected=case in affected, concerns=concerns[case], **fields)
            for case in concerns
        ]

    before, after = bugs(IMAGE, "kept"), bugs(NEXT_IMAGE, "brought", "kept", "unused", "for_clients")
    done = between(Side(others=before), Side(others=after), here={"features_used": ["ensembles"]})
    named = {each["part"]: [line.split(".")[0] for line in each["evidence"]] for each in done.found("known_bugs")}
    assert done.answer == "GO" and named == {"your models": ["brought"], "clients": ["for_clients"]}


def test_the_page_sets_a_row_beside_its_answer_alone_and_a_refusal_beside_productions_answer(between):
    def over_json(y=None, **fields):
        return tried(HTTP_JSON, y, rows=[0], origin="first.json", **fields)

    before = Side([batch(RIGHT), over_json(ALONE[0]), long(RIGHT)])
    after = Side([batch([RIGHT[0], OTHER[1]]), over_json(error="no JSON"), long(OTHER)])
    row, refusal, made_up = between(before, after).found("batches")[0]["exhibits"]
    assert row["titles"] == ["Its answer alone", "Its answer in the largest batch"] and not row["is_sent_alike"]
    assert [(each["before"], each["after"]) for each in row["numbers"]["places"]] == [("3.5", "9.5"), ("4.5", "6.5")]
    assert (refusal["origin"], refusal["way_in"], refusal["texts"][0]["after"]) == (
        "first.json",
        "http_json",
        "no JSON",
    )
    assert made_up["titles"][0] == "Production" and made_up["numbers"]["differing"] == 4
