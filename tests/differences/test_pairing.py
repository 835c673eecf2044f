"""Which model is held to which, and what becomes of one that only one side has."""

from pathlib import Path

import pytest
from differences.stored import CHECKS, REPOSITORY, Model, replies, running, turns, write_models
from reporting.records import NEXT_IMAGE, entry, write

OTHER = [{"y": [1.0, 2.0]}, {"y": [3.0, 5.0]}]
UNTIMED = '[signoff]\nleave_out = ["model_under_load.is_as_fast_as_production"]\n'
OWN_MODELS = f'[signoff]\nrequire = []\nrepositories = ["{REPOSITORY}"]\n'
STEP = dict.fromkeys(["model_answers", "model_under_load", "model_leaks"])


def by_name(done, aspect):
    return {
        (each["of"]["name"], each["part"]): each["state"]
        for each in done.saved["differences"]
        if each["aspect"] == aspect
    }


def test_a_healthy_upgrade_is_go_with_every_aspect_the_same(compared):
    done = compared([Model()], [Model()])
    assert done.answer == "GO" and {each["state"] for each in done.saved["differences"]} == {"same"}
    assert {"answers", "latency", "throughput", "memory"} <= {each["aspect"] for each in done.saved["differences"]}


def test_a_dropped_model_blocks_and_an_added_one_is_listed(compared):
    dropped = compared([Model(), Model("old")], [Model()])
    assert dropped.answer == "NO-GO" and by_name(dropped, "interface") == {("old", ""): "worse"}
    added = compared([Model()], [Model(), Model("new")])
    assert added.answer == "GO" and by_name(added, "interface") == {("new", ""): "changed"}


def test_sides_with_no_model_in_common_are_still_held_to_each_other(compared):
    done = compared([Model("old")], [Model("new")], there={"model_repository": "/old", "repository_digest": "2"})
    assert by_name(done, "interface") == {("old", ""): "worse", ("new", ""): "changed"}


def test_a_renamed_model_is_held_to_its_old_self_under_its_old_name(compared):
    sides = [Model("ranker")], [Model("ranker_onnx", outputs=OTHER)]
    done = compared(*sides, UNTIMED, names={"ranker": "ranker_onnx"})
    assert by_name(done, "answers") == {("ranker", "y"): "worse"} and "ranker, now ranker_onnx" in done.said
    assert by_name(done, "interface") == {("ranker", "name"): "changed"}
    assert "the names of models" in done.saved["baseline"]["what_differs"]
    assert compared(*sides, UNTIMED + "[tolerances]\nranker = 0.5", names={"ranker": "ranker_onnx"}).answer == "GO"


@pytest.mark.parametrize(
    ("before", "after", "pairs"),
    [
        (["1"], ["2"], {("1", "2")}),
        (["9", "10"], ["9", "11"], {(None, "9"), ("10", "11")}),
        (["1"], ["1", "2"], {(None, "1"), ("1", "2")}),
        (["1", "2"], ["1"], {(None, "1"), ("2", "1")}),
    ],
)
def test_default_versions_pair_and_so_do_equal_ones(compared, before, after, pairs):
    done = compared(*([Model(version=each) for each in side] for side in (before, after)), UNTIMED)
    found = {(each["of"]["version_before"], each["of"]["version"]) for each in done.found("answers")}
    assert found == pairs and by_name(done, "interface") == {("m", "versions"): "changed"}
    assert done.answer == "GO"


def test_a_new_default_version_is_timed_against_the_old_one(compared):
    rounds = turns([0.01] * 12, "production", label="m:1-2") + turns([0.02] * 12, "candidate", label="m:1-2")
    assert compared([Model()], [Model(version="2")], rounds=rounds).states("latency") == ["worse"]


def test_namesakes_pair_within_their_own_repositories(signoff):
    def side(name, order, **run):
        for place, repository in enumerate(order):
            model, digest = Model(outputs=OTHER) if repository == "/b" else Model(), f"sha256:{repository}"
            write_models(Path(name, str(place)), [model], model_repository=repository, repository_digest=digest, **run)
        return name

    policy = '[signoff]\nrequire = []\nrepositories = ["/b", "/c"]'
    done = signoff(
        side("new", ["/c", "/b"], targets=[NEXT_IMAGE]), "--baseline", side("old", ["/b", "/d"]), policy=policy
    )
    assert done.answer == "GO" and done.states("answers") == ["same", "same"]
    only_one = signoff(
        side("one", ["/c", "/b"], targets=[NEXT_IMAGE]), "--baseline", side("lone", ["/b"]), policy=policy
    )
    assert sorted(only_one.states("answers")) == ["same", "unknown"]


def test_a_step_of_an_ensemble_is_compared_only_if_it_was_asked(compared):
    ensemble = [Model("a", verdicts=STEP), Model("z")]
    done = compared(ensemble, ensemble)
    assert [each["of"]["name"] for each in (*done.found("answers"), *done.saved["models"])] == ["z", "z"]
    for sides in ([Model(verdicts=STEP)], [Model()]), ([Model()], [Model(verdicts=STEP)]):
        done = compared(*sides)
        assert done.answer == "INCOMPLETE" and "it is a step of an ensemble" in done.said


@pytest.fixture
def with_a_baseline(signoff):
    def with_a_baseline(before, after, policy=OWN_MODELS, **there):
        baseline = write_models(Path("old"), before, **there)
        return signoff(write_models(Path("new"), after, targets=[NEXT_IMAGE]), "--baseline", baseline, policy=policy)

    return with_a_baseline


def test_a_baseline_from_another_night_holds_the_answers_and_sets_no_default_limit(with_a_baseline):
    done = with_a_baseline([Model()], [Model(answers={"host_bytes": 1 << 30})])
    assert done.answer == "GO" and done.states("latency") == ["not_compared"] and done.states("memory") == ["changed"]
    assert with_a_baseline([Model()], [Model(outputs=OTHER)]).answer == "NO-GO"
    assert with_a_baseline([Model(), Model("old")], [Model()]).answer == "NO-GO"


def test_a_baseline_of_another_repository_says_nothing_about_these_models(with_a_baseline, signoff):
    done = with_a_baseline([Model("other")], [Model()], model_repository="/other", repository_digest="2")
    assert done.answer == "INCOMPLETE" and done.states("answers") == ["unknown"] and not by_name(done, "interface")
    dropped_elsewhere = with_a_baseline(
        [Model("other")], [Model(verdicts=STEP)], model_repository="/other", repository_digest="2"
    )
    assert dropped_elsewhere.answer == "GO"
    write_models(Path("new"), [Model()], targets=[NEXT_IMAGE])
    left_out = OWN_MODELS + 'leave_out = ["model_answers"]'
    assert signoff("new", "--baseline", write(Path("corpus"), entry("a.x")), policy=left_out).answer == "GO"


def test_a_model_that_the_baseline_never_asked_is_not_taken_for_a_new_one(with_a_baseline):
    done = with_a_baseline([Model(verdicts={"model_answers": "unplanned"})], [Model()])
    assert done.states("answers") == ["unknown"] and "no run that counts has asked it" in done.said


def test_a_frontend_that_only_one_side_was_tested_through_drops_and_adds_no_model(with_a_baseline):
    plain = [Model(texts=[replies(["a"])])]
    both = [Model(frontend="openai", texts=[replies(["a"])]), *plain]
    for sides in ((both, plain), (plain, both)):
        done = with_a_baseline(*sides)
        assert done.answer == "GO" and not by_name(done, "interface")
    required = with_a_baseline(plain, both, OWN_MODELS + 'frontends = ["openai"]')
    assert required.answer == "INCOMPLETE" and "no run of production has it through the OpenAI" in required.said
    assert with_a_baseline([*both, Model("kept")], [Model("kept")]).states("interface")[:1] == ["worse"]


@pytest.mark.parametrize("sides", [["there"], ["here"], ["there", "here"]], ids="-".join)
def test_with_a_running_server_only_answers_are_compared(compared, sides):
    how = {side: running(f"http://{side}:8000") for side in sides}
    slower = Model(seconds=1, answers={"host_bytes": 1 << 40})
    done = compared([Model()], [slower], "[signoff.limits]\nlatency_percent = 1", rounds=[], **how)
    assert done.answer == "GO" and "compared by its answers alone" in done.headline
    assert {*done.states("latency"), *done.states("memory")} == {"not_compared"}
    assert compared([Model()], [Model(outputs=OTHER)], **how).answer == "NO-GO"
    assert compared([Model(), Model("old")], [Model()], **how).answer == "NO-GO"
    nothing = compared([Model()], [Model()], '[signoff]\nleave_out = ["model_answers"]', **how)
    assert nothing.answer == "INCOMPLETE" and "No model's answers were compared" in nothing.said


def test_a_running_server_is_spared_the_checks_that_only_an_image_gets(compared):
    spared = Model(verdicts={"model_leaks": None})
    assert compared([Model()], [spared], here=running("http://staging")).answer == "GO"
    for how in ({}, {"there": running("http://production"), "here": running("http://staging")}):
        assert "no longer tested" in compared([Model()], [spared], **how).said


def test_a_running_server_that_was_asked_for_some_models_may_have_the_others(compared):
    policy = '[server]\nmodels = ["m"]'
    narrowed = running("http://staging", models=["m"])
    assert compared([Model(), Model("b")], [Model()], policy, here=narrowed).states("interface")[0] == "unknown"
    assert compared([Model()], [Model(), Model("b")], policy, there=narrowed).states("answers") == ["unknown", "same"]


@pytest.mark.parametrize(("absent_there", "is_refused"), [(["mm"], True), ([], False)])
def test_samples_for_a_model_that_no_running_server_shows_are_refused(compared, absent_there, is_refused):
    there, here = running("http://old") | {"absent_models": absent_there}, running("http://new")
    done = compared([Model()], [Model()], there=there, here=here | {"absent_models": ["mm"]})
    assert ("neither side shows a model 'mm', so its samples were not sent. Did you mean" in done.said) == is_refused
    assert is_refused or "The sides differ in: the server." in done.said


@pytest.mark.parametrize("side", ["there", "here"])
def test_a_server_that_was_not_reached_is_no_reason_to_give_samples(compared, side):
    sides = {"there": running("http://old"), "here": running("http://new")}
    sides[side]["targets"][0].problem = "It refused access."
    unasked = [Model(verdicts=dict.fromkeys(CHECKS) | {"model_ready": "error"})]
    done = compared(unasked, unasked, **sides)
    assert done.answer == "INCOMPLETE" and "No model's answers were compared" in done.said
    assert "Give samples" not in done.said and "required repository" not in done.said


@pytest.mark.parametrize(("after", "state"), [(["2"], "worse"), (["1", "2"], "changed"), ([""], "changed")])
def test_a_version_that_a_recorded_client_names_has_to_stay(compared, after, state):
    pinned = {"versions_named": ["1"]}
    done = compared([Model(answers=pinned)], [Model(version=each, answers=pinned) for each in after], UNTIMED)
    assert by_name(done, "interface") == {("m", "versions"): state}
    assert ("a recorded client asks for version 1" in done.said) == (state == "worse")
