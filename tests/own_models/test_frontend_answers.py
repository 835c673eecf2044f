"""A model's answers through a frontend that is wrong in only one way, by themselves and beside production's."""

import itertools
import random
from types import SimpleNamespace

import pytest

from tritoncheck.client.openai_api import APIS
from tritoncheck.client.permissions import Permissions
from tritoncheck.differences.difference import gravest
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.differences.texts import text_differences
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.garbling import garbling
from tritoncheck.own_models.frontend_answers import FrontendAnswers
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.schema import Check
from tritoncheck.settings.file import Settings
from tritoncheck.text.dialects import VllmDialect
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.openai_route import OpenAiRoute

FACTS = {
    "France": " Paris, which lies on the Seine and has been the seat of its kings and presidents for a long time.",
    "Japan": " Tokyo. Before that the emperor lived in Kyoto, whose temples many people still go to see each year.",
    "Peru": " Lima, a city by the Pacific where it hardly ever rains although the sky is grey all winter long.",
}
PROMPTS = [{"prompt": country, "answer": text[:5]} for country, text in FACTS.items()]
DAMAGE = {
    "cut": lambda text: text[:12],
    "no spaces": lambda text: text.replace(" ", ""),
    "a lost word": lambda text: " ".join(word for place, word in enumerate(text.split(" ")) if place != 3),
    "a loop": lambda text: text[:8] + " the" * 40,
    "a special token": lambda text: text + "</s>",
    "raw spaces": lambda text: text[:7] + text[7:].replace(" ", "\u0120"),
    "an error as text": lambda text: "Internal error: CUDA out of memory",
}


def healthy(prompt):
    if prompt in FACTS:
        return FACTS[prompt]
    last = int(prompt.split()[-1][:-1])
    return "".join(f" {last + step}," for step in range(1, 13))


def ask(reply, prompts=PROMPTS, running=False, times=(0.1, 1.0), pieces=list):
    """`reply` gets the right text, the API and whether it streams. It returns a text or an exception."""

    class Client(FrontendClient):
        def complete(self, prompt, tokens, *, stream=False, via, **sampling):
            text = reply(healthy(prompt), via, stream)
            if not isinstance(text, str):
                return Completion(prompt, error=str(text))
            return Completion(prompt, text, pieces(text), sent=1, first_token=1 + times[0], ended=1 + times[1])

    route = OpenAiRoute("llm", VllmDialect(), chat_keeps_the_prompt=not running)
    permissions = Permissions.for_a_running_server(made_up_inputs=True, most_at_once=1) if running else Permissions()
    client = Client(route, 1, SimpleNamespace(permissions=permissions), None, None, set())
    asking = FrontendAnswers(client, "llm", Settings(prompts=prompts), facts := ModelFacts())
    return asking.judge(), SimpleNamespace(answers=asking.replies.index, caveats=facts.caveats)


def compare_texts(before, after):
    model = ModelVersion("models", [Check(id="", case="", check="", target="", model="llm", model_version="1")], [])
    return gravest(text_differences(Pair(model, model), before, after, is_whole=True))


@pytest.mark.parametrize("running", [False, True])
def test_a_healthy_frontend_passes_and_is_the_same_as_itself(running):
    findings, facts = ask(lambda text, *_: text, running=running)
    assert not (findings.problems or findings.unasked or facts.caveats)
    assert compare_texts(facts.answers, facts.answers).text == "the same text"


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("way", [(api, stream) for api in APIS for stream in (False, True)])
@pytest.mark.parametrize(("prompts", "running"), [(PROMPTS, False), ([], False), (PROMPTS, True)])
def test_damage_in_one_way_fails(damage, way, prompts, running):
    findings, _ = ask(lambda text, *asked: DAMAGE[damage](text) if asked == way else text, prompts, running)
    assert findings.problems


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("way", [(api, stream) for api in APIS for stream in (False, True)])
@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("replica", [0, 1])
def test_damage_to_every_other_reply_fails(damage, way, running, replica):
    turns = itertools.count()

    def reply(text, *asked):
        return DAMAGE[damage](text) if (next(turns) % 2, asked) == (replica, way) else text

    assert ask(reply, running=running)[0].problems


def test_with_one_prompt_such_damage_is_no_pass():
    turns = itertools.count()
    findings, _ = ask(
        lambda t, _, streamed: t.replace(" on", "") if next(turns) % 2 and streamed else t, PROMPTS[:1], True
    )
    assert "give 3 [[prompts]]" in findings.unasked[0]


def test_an_error_with_a_new_id_each_time_is_no_drift():
    ids = itertools.count()
    findings, _ = ask(lambda t, api, _: f"Out of memory in request {next(ids)}" if api == "chat" else t, running=True)
    assert "never gives a text twice" in str(findings.problems[0])


@pytest.mark.parametrize("damage", ["cut", "a loop", "no spaces", "a lost word", "a special token", "raw spaces"])
@pytest.mark.parametrize("running", [False, True])
def test_damage_after_the_answer_in_every_way_is_worse_than_production(damage, running):
    before, after = (ask(reply, running=running)[1] for reply in (lambda t, *_: t, lambda t, *_: DAMAGE[damage](t)))
    assert compare_texts(before.answers, after.answers).state == "worse"


def test_one_odd_reply_is_too_few_to_be_sure():
    before, after = (ask(reply, PROMPTS[:1], True)[1] for reply in (lambda t, *_: t, lambda t, *_: DAMAGE["cut"](t)))
    assert compare_texts(before.answers, after.answers).state == "unknown"


def test_drift_is_no_failure():
    turns = itertools.count()
    findings, after = ask(lambda text, *_: text[:-10] + f" {next(turns)} times.", running=True)
    assert not findings.problems and "varies" in after.caveats[0]
    assert compare_texts(ask(lambda text, *_: text, running=True)[1].answers, after.answers).state == "changed"


@pytest.mark.parametrize("seed", range(20))
def test_nor_is_drift_between_two_wordings(seed):
    coin, other = random.Random(seed), " and we will say no more about it than that today."
    findings, _ = ask(lambda text, *_: coin.choice([text, text[:40] + other]), running=True)
    assert not (findings.problems or findings.unasked)


@pytest.mark.parametrize(("api", "error"), [("completions", 500), ("chat", 500), ("chat", "Unknown tokenizer")])
@pytest.mark.parametrize("replica", [0, 1])
def test_one_of_two_replicas_may_not_be_broken_over_one_api(api, error, replica):
    turns = itertools.count()
    findings, _ = ask(
        lambda t, via, _: OSError(error) if (next(turns) % 2, via) == (replica, api) else t, PROMPTS[:1], True
    )
    assert findings.problems


def test_a_frontend_without_chat_passes_with_a_caveat_but_may_not_replace_one_that_has_it():
    findings, after = ask(lambda text, api, _: OSError("Unknown tokenizer") if api == "chat" else text, running=True)
    assert not findings.problems and "Chat was not tested" in after.caveats[0]
    assert compare_texts(ask(lambda text, *_: text, running=True)[1].answers, after.answers).state == "worse"


def only_for_japan(damage):
    return lambda text, *_: damage(text) if "Tokyo" in text else text


@pytest.mark.parametrize(
    "junk", ["<unk>", "\ufffd", "\x00", "東京".encode().decode("latin-1"), "é".encode().decode("latin-1")]
)
def test_one_garbled_reply_blocks(junk):
    before = ask(lambda text, *_: text, running=True)[1]
    after = ask(only_for_japan(lambda text: text.replace("Kyoto", junk)), running=True)[1]
    assert compare_texts(before.answers, after.answers).state == "worse"
    assert compare_texts(after.answers, after.answers).state == "same"


@pytest.mark.parametrize("ending", ["« café »\xa0!", " 東京 😀\ufffd", "\x1b[0m <b>"])
def test_unusual_characters_are_not_garbled(ending):
    assert garbling(f"Paris{ending}", "Paris") is None


def test_one_of_three_replies_that_newly_loops_is_no_go():
    before, after = (ask(only_for_japan(damage))[1] for damage in (str, DAMAGE["a loop"]))
    assert compare_texts(before.answers, after.answers).state == "unknown"


def test_drift_right_after_the_known_answer_is_no_failure():
    coin = random.Random(0)
    findings, _ = ask(
        lambda text, *_: coin.choice([text, text[:7] + " Well, that is all that I can say of that city, I am afraid."]),
        running=True,
    )
    assert not (findings.problems or findings.unasked)


@pytest.mark.parametrize(("times", "state"), [((1.0, 1.01), "worse"), ((0.01, 0.1), "same"), ((9, 10), "same")])
def test_streams_that_are_newly_held_back_block(times, state):
    before, after = (ask(lambda text, *_: text, running=True, times=each)[1] for each in ((0.1, 1.0), times))
    assert compare_texts(before.answers, after.answers).state == state
    assert any("all at once" in caveat for caveat in after.caveats) == (times[0] >= 1)


def test_a_pause_after_the_only_piece_does_not_make_production_a_server_that_streams():
    before, after = (ask(lambda text, *_: text, times=(0.1, end), pieces=lambda text: [text])[1] for end in (1, 0.1))
    assert compare_texts(before.answers, after.answers).state == "same"
    assert compare_texts(ask(lambda text, *_: text)[1].answers, before.answers).state == "worse"
