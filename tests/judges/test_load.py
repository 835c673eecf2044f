import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.judges import questions
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.load import LoadLevel, LoadRun, judge_load
from tritoncheck.judges.questions import Answer, Question, judge_answers
from tritoncheck.judges.shutdown import Shutdown, judge_ucx
from tritoncheck.support import privacy
from tritoncheck.support.failures import CrossTalk, CutShort, Looping, Refused, WrongAnswer
from tritoncheck.traffic import ramp

ASKED = questions.for_load(5, 2048, 48, known=True)
UNKNOWN = questions.for_load(5, 2048, 48, known=False)
RIGHT = [question.answer[:48] for question in ASKED]


def step(texts, concurrency=1, **more):
    replies = [
        Completion(question.prompt, text, sent=number // concurrency, ended=number // concurrency + 0.9, tokens=48)
        for number, (question, text) in enumerate(zip(ASKED, texts, strict=True))
    ]
    return LoadLevel(concurrency, replies, seconds=16, client_cpu_seconds=more.pop("cpu", 1), **more)


def judge(loaded=RIGHT, *, alone=RIGHT, afterwards=RIGHT, asked=ASKED, concurrency=16, **more):
    return judge_load(LoadRun("m", asked, 8, step(alone), [step(loaded, concurrency, **more)], step(afterwards)))[0]


def changed(**by_number):
    return [by_number.get(f"n{number}", text) for number, text in enumerate(RIGHT)]


def test_right_replies_pass():
    findings = judge()
    assert not (findings.problems or findings.unknowns or findings.notes)


def test_long_prompts_are_long_in_any_tokenizer():
    for tokens_per_number in (3, 5):
        numbers = [q.prompt.count(",") for q in questions.for_load(tokens_per_number, 2048, 48, known=True)]
        assert sorted(numbers)[-4] * tokens_per_number > 1100


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 15), st.integers(0, 47), st.sampled_from(["loop", "cut", "other"]), st.booleans())
def test_one_hard_sign_fails(number, start, kind, late):
    bad = {
        "loop": RIGHT[number][: min(start, 30)] + " meteor" * (48 - min(start, 30)),
        "cut": RIGHT[number][:start],
        "other": RIGHT[number - 1],
    }[kind]
    texts = changed(**{f"n{number}": bad})
    findings = judge(afterwards=texts) if late else judge(texts)
    assert ("after the load" if late else "at 16 at once") in str(findings.problems[0])


def test_a_reply_that_lacks_only_its_last_character_is_cut_short():
    [problem] = judge(changed(n3=RIGHT[3][:47])).problems
    assert isinstance(problem, CutShort) and "after 47 of 48 characters" in str(problem)


def test_a_wrong_number_fails_only_when_it_recurs():
    slips = {f"n{number}": RIGHT[number][:-7] + "999, 10" for number in range(3)}
    assert judge(changed(**slips)).problems
    slips.popitem()
    assert not judge(changed(**slips)).problems


def test_always_wrong_is_wrong_even_if_consistent():
    wrong = [text.replace("4", "7").replace("5", "8").replace("9", "1").replace("6", "2") for text in RIGHT]
    assert "alone, a reply is wrong" in str(judge(wrong, alone=wrong, afterwards=wrong).problems[0])


def test_replies_that_are_always_cut_short_fail():
    cut = [text[:10] for text in RIGHT]
    assert [type(problem) for problem in judge(cut, alone=cut, afterwards=cut).problems] == [CutShort]


def test_even_one_known_answer_that_is_wrong_alone_fails():
    slipped = changed(n5=RIGHT[5][:-7] + "999, 10")
    assert [type(problem) for problem in judge(slipped, alone=slipped, afterwards=slipped).problems] == [WrongAnswer]


def test_each_kind_of_bad_reply_is_a_finding_of_its_own():
    mixed = changed(n0=RIGHT[0][:10] + " meteor" * 38, n1=RIGHT[2], n3="")
    assert [type(problem) for problem in judge(mixed).problems] == [Looping, CrossTalk, WrongAnswer]


def test_without_known_answers_drift_passes_and_says_so():
    findings = judge(
        [text[:20] + f" and then {number} other words came to mind" for number, text in enumerate(RIGHT)], asked=UNKNOWN
    )
    assert not findings.problems and "only consistency" in findings.notes[0]


def test_without_known_answers_other_text_for_every_prompt_fails():
    assert judge(
        [f"{number} quite unrelated words, and many more of them too" for number in range(16)], asked=UNKNOWN
    ).problems


def test_a_model_that_always_loops_cannot_be_judged():
    run = LoadRun("m", UNKNOWN, 8, step([" la" * 48] * 16))
    findings = judge_load(run)[0]
    assert findings.unasked and not findings.problems


def test_a_load_that_never_fills_the_batch_proves_nothing():
    assert "never filled the batch" in judge(concurrency=8).unknowns[0]


def test_a_stall_fails():
    assert "stalled at 16 at once" in str(judge(stalled_for=10).problems[0])


def test_it_says_when_the_client_was_the_limit():
    assert "load generator" in judge(cpu=15).notes[0]


@pytest.mark.parametrize(
    ("question", "text", "problems", "unasked"),
    [
        (ASKED[0], RIGHT[0], 0, 0),
        (ASKED[0], RIGHT[0].replace(" ", ""), 0, 0),
        (ASKED[0], " 412, 413,", 1, 0),
        (ASKED[0], " 412,", 1, 0),
        (ASKED[0], ASKED[0].prompt, 1, 0),
        (ASKED[0], " 412, 413, 413, 413", 1, 0),
        (Question("Capital?", "Paris"), " Paris, of course", 0, 0),
        (Question("2+2=", "4"), " 4 5", 0, 0),
        (Question("2+2=", "4"), " 4096", 1, 0),
        (Question("Hello"), "", 1, 0),
        (Question("Hello"), "!" * 48, 0, 1),
    ],
)
def test_single_answers(question, text, problems, unasked):
    findings = judge_answers([Answer("m", question, text)])
    assert (len(findings.problems), len(findings.unasked)) == (problems, unasked)


IN_USE = "[1.0] [host:{} :0]      ucp_worker.c:1912 UCX  INFO    ucp_context_0 intra-node cfg#1 tag(sysv/memory)\n"
BOTH = IN_USE.format(7) + IN_USE.format(8)
LEAK = "[2.0] [host:7 :0]  mpool.c:54   UCX  WARN  object 0x1 was not returned to mpool ucp_requests\n"


@pytest.mark.parametrize(
    ("log", "exit_code", "problems", "unknowns"),
    [(BOTH, 0, 0, 0), (BOTH + LEAK, 0, 1, 0), (LEAK, 1, 2, 0), (IN_USE.format(7) * 2, 0, 0, 1), (BOTH, 143, 1, 0)],
)
def test_ucx_silence_counts_only_with_evidence(log, exit_code, problems, unknowns):
    findings = judge_ucx(Shutdown(2, exit_code, 1.0, log))
    assert (len(findings.problems), len(findings.unknowns)) == (problems, unknowns)


@pytest.mark.parametrize(
    ("asked", "reason", "tokens", "is_cut"),
    [
        (UNKNOWN, "length", 40, True),
        (UNKNOWN, "abort", 48, True),
        (UNKNOWN, None, None, True),
        (ASKED, "stop", 40, False),
    ],
)
def test_the_engines_own_word_tells_a_cut_from_an_early_end(asked, reason, tokens, is_cut):
    alone, loaded = step(RIGHT), step(changed(n3=RIGHT[3][:40]), 16)
    for reply in (*alone.replies, *loaded.replies):
        reply.finish_reason, reply.counted_tokens = "length", 48
    loaded.replies[3].finish_reason, loaded.replies[3].counted_tokens = reason, tokens
    findings = judge_load(LoadRun("m", asked, 8, alone, [loaded], alone))[0]
    assert [type(problem) for problem in findings.problems] == [CutShort] * is_cut


def with_unseen(asked, loaded, *, repeated=None, trial=None):
    """Judges a right load that also has eight tagged prompts, whose replies these functions make from the right one."""
    run = LoadRun("m", asked, 8, step(RIGHT), [step(RIGHT, 16)], step(RIGHT))

    def tagged(text):
        return [Completion(ramp.tagged(asked[n], run.unseen), text(RIGHT[n]), sent=0, ended=1) for n in range(1, 16, 2)]

    run.unseen.trials = tagged(trial or str)
    run.steps[0].replies.extend(replies := tagged(loaded))
    if repeated:
        run.unseen.repeats = {reply.prompt: Completion(reply.prompt, repeated(reply.text)) for reply in replies}
    return [type(problem) for problem in judge_load(run)[0].problems]


def stuck(text):
    return " meteor" * 48


def test_an_unseen_count_is_held_to_its_answer():
    assert with_unseen(ASKED, str) == []
    assert with_unseen(ASKED, stuck) == [Looping]
    assert with_unseen(ASKED, lambda text: " 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14,") == [WrongAnswer]


def test_other_unseen_prompts_are_held_to_their_own_repeats():
    def otherwise(text):
        return f"With a tag it says something else, such as{text[:5]} and then some more."

    assert with_unseen(UNKNOWN, otherwise, repeated=str, trial=otherwise) == []
    assert with_unseen(UNKNOWN, stuck, repeated=otherwise) == [Looping]


def test_a_spoiled_prefill_does_not_pass_by_staying_in_the_cache():
    assert with_unseen(UNKNOWN, stuck, repeated=str) == [WrongAnswer]
    assert with_unseen(UNKNOWN, stuck, repeated=str, trial=stuck) == []  # then it is the tag's doing


def test_a_right_beginning_does_not_excuse_what_follows_it():
    asked = [Question(question.prompt, question.answer[:5]) for question in ASKED]
    garbage = [f"{text[:5]} qz#@ xkvv zzq 8f!! lorem kjh {number} wq" for number, text in enumerate(RIGHT)]
    assert "goes on" in str(judge(garbage, asked=asked).problems[0])
    assert not judge(changed(n0=garbage[0]), asked=asked).problems
    assert "garbled" in str(judge(changed(n0=garbage[0] + "<unk>"), asked=asked).problems[0])


def test_a_load_reaches_its_end_only_with_replies_afterwards():
    ends = [None, step(RIGHT, stalled_for=3), step(RIGHT)]
    assert [LoadRun("m", ASKED, 8, step(RIGHT), [], end).reached_its_end for end in ends] == [False, False, True]


def test_an_error_alone_is_a_refusal():
    alone = step(RIGHT)
    alone.replies[3].error = "out of memory"
    (problem,) = judge_load(LoadRun("m", ASKED, 8, alone))[0].problems
    assert (type(problem), str(problem)) == (
        Refused,
        "m: alone, a reply got the error: out of memory (1 of 16 are bad).",
    )


def test_an_error_under_load_is_a_refusal():
    loaded = step(RIGHT, 16)
    loaded.replies[3].error = "queue full"
    (problem,) = judge_load(LoadRun("m", ASKED, 8, step(RIGHT), [loaded], step(RIGHT)))[0].problems
    assert str(problem) == "m: at 16 at once, a reply got the error: queue full (1 of 32 are bad)."


def test_one_reply_to_every_prompt_is_wrong():
    same = ["The service is busy."] * 16
    (problem,) = judge(same, alone=same, afterwards=same, asked=UNKNOWN).problems
    assert str(problem) == "m: it answers 'The service is busy.' to every prompt."


def test_prompts_with_no_room_for_a_tag_leave_the_cache_in_doubt():
    run = LoadRun("m", ASKED, 8, step(RIGHT), [step(RIGHT, 16)], step(RIGHT))
    run.unseen.trials = [Completion(ramp.tagged(ASKED[0], run.unseen), error="too long")]
    assert judge_load(run)[0].unknowns == ["m: no prompt had room for a tag, so a cache may have prefilled them all."]


@pytest.mark.parametrize(("name", "key"), [("m", "m"), ("acme/m", '"acme/m"')])
def test_made_up_input_that_is_refused_asks_for_a_sample(name, key):
    findings = judge_answers([Answer(name, None, "", "bad shape", made_up=True)])
    advice = f"Give it a request under [requests.{key}] in tritoncheck.toml."
    assert (
        findings.unasked == [f"{name}: it did not take made-up input (bad shape). {advice}"] and not findings.problems
    )


def test_a_private_prompt_is_named_by_its_origin():
    privacy.withhold()
    (problem,) = judge_answers([Answer("m", Question("Who?", "Ann", origin="prompt 2"), "Bob")]).problems
    assert privacy.public(str(problem)) == "m, for prompt 2: wanted [see private/], but it answered [see private/]."


def test_a_reply_that_is_garbled_only_under_load_is_wrong():
    alone = [f"Reply number {number} is about the weather, and goes on a while." for number in range(16)]
    loaded = [alone[0].replace("weather", "wea<unk>r"), *alone[1:]]
    (problem,) = judge(loaded, alone=alone, afterwards=alone, asked=UNKNOWN).problems
    assert "at 16 at once, a reply is garbled: 'ut the wea<unk>r" in str(problem)


def test_an_error_is_a_refusal_and_a_reply_with_no_known_answer_is_only_noted():
    findings = judge_answers([Answer("a", None, "", "no such input"), Answer("b", Question("Who?"), "Ann")])
    assert list(map(str, findings.problems)) == ["a: wanted an answer, but got the error: no such input"]
    assert findings.notes == ["b: it answered, but no right answer is known for this model."]


@pytest.mark.parametrize(("prompts", "damaged", "verdict"), [(16, 9, "problems"), (16, 8, "notes"), (2, 2, "unasked")])
def test_a_lost_word_is_as_much_a_flaw_under_load_as_between_releases(prompts, damaged, verdict):
    alone = [f"Reply {number} is about the weather today, and it goes on for quite a while." for number in range(16)]
    loaded = [text.replace(" the", "") if number < damaged else text for number, text in enumerate(alone)]
    levels = [step(alone), step(loaded, 16), step(alone)]
    for level in levels:
        del level.replies[prompts:]
    findings = judge_load(LoadRun("m", UNKNOWN[:prompts], 1, levels[0], [levels[1]], levels[2]))[0]
    assert (bool(findings.problems), bool(findings.unasked)) == (verdict == "problems", verdict == "unasked")
