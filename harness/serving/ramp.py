"""Each prompt alone, then under a rising load, then alone again."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice

from tritoncheck import observations
from tritoncheck.checks import questions
from tritoncheck.checks.load import LoadRun, Step, judge_baseline, usable_baselines
from tritoncheck.checks.questions import Question
from tritoncheck.engines.base import TextModel
from tritoncheck.serving import streams
from tritoncheck.serving.instance import DYING_SECONDS, Instance
from tritoncheck.settings import Settings

REPLY_TOKENS = 48
MOST_AT_ONCE = 1024


def own_questions(model: TextModel, settings: Settings) -> list[Question]:
    """The user's prompts are for the user's models."""
    unique = {given.prompt: Question(given.prompt, given.answer) for given in settings.prompts}
    return [] if model.counts else list(unique.values())


def ramp(instance: Instance, name: str, model: TextModel, settings: Settings, peak: int) -> LoadRun:
    observations.current().asked_the_server = True
    stall_seconds = settings.timeouts.stall or model.stall_seconds

    def send(prompts: Sequence[str], concurrency: int) -> Step:
        step = streams.generate(
            instance.ports.http,
            model,
            prompts,
            concurrency=concurrency,
            max_tokens=REPLY_TOKENS,
            stall_seconds=stall_seconds,
        )
        instance.evidence.keep_json("replies.jsonl", step)
        broken = any("connection broke" in (reply.error or "") for reply in step.replies)
        instance.require_alive(f"at {concurrency} requests at once", grace=DYING_SECONDS * broken)
        return step

    asked, alone = _baseline(name, model, settings, send)
    run = LoadRun(name, asked, model.batch_size, alone)
    prompts = list(usable_baselines(asked, alone))
    if judge_baseline(run)[0].problems or not prompts:
        return run
    for concurrency in _levels(peak, model.batch_size):
        run.steps.append(send(list(islice(cycle(prompts), max(concurrency, len(prompts)))), concurrency))
        if run.steps[-1].stalled_for is not None:
            return run
    run.afterwards = send(prompts, 1)
    return run


def _baseline(
    name: str, model: TextModel, settings: Settings, send: Callable[[Sequence[str], int], Step]
) -> tuple[list[Question], Step]:
    if not model.streams:
        observations.note(f"{name}: it is not decoupled, so requests were not streamed.")
    if asked := own_questions(model, settings):
        return asked, send([question.prompt for question in asked], 1)
    context = model.context_tokens
    while True:
        asked = questions.for_load(model.tokens_per_number, context, REPLY_TOKENS, known=model.counts)
        alone = send([question.prompt for question in asked], 1)
        refused = {reply.prompt for reply in alone.replies if reply.error}
        shortest = min(len(question.prompt) for question in asked)
        longest = max(len(question.prompt) for question in asked)
        only_long_refused = refused and all(len(prompt) > shortest for prompt in refused)
        if model.context_tokens or not only_long_refused:
            break
        context = longest // 2  # its context is unknown, and evidently short
    if longest < questions.LONG_TOKENS - questions.MOST_TOKENS_PER_NUMBER:
        observations.note(f"{name}: its context is short, so the long prompts were cut to about {longest} characters.")
    return asked, alone


def _levels(peak: int, batch_size: int | None) -> list[int]:
    """The repeated tokens came with saturation, so the load has to go well past the batch size."""
    top = min(max(peak, 2 * (batch_size or 0)), max(MOST_AT_ONCE, peak, (batch_size or 0) + 8))
    return sorted({max(top // divisor, 2) for divisor in (32, 8, 4, 2, 1)})
