"""Sends each prompt alone, then under a rising load, then alone again."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.judges import questions
from tritoncheck.judges.load import LoadLevel, LoadRun, judge_baseline, usable_baselines
from tritoncheck.settings.file import Settings
from tritoncheck.text.load_generator import generate
from tritoncheck.text.prompts import REPLY_TOKENS, own_questions
from tritoncheck.text.route import TextRoute

MOST_AT_ONCE = 1024


def ramp(
    endpoint: Endpoint, name: str, route: TextRoute, settings: Settings, peak: int, keep: Callable[[object], None]
) -> LoadRun:
    """Runs the load. `keep` is given the replies of each level, as evidence."""
    stall_seconds = settings.timeouts.stall or route.stall_seconds

    def send(prompts: Sequence[str], concurrency: int) -> LoadLevel:
        level = generate(
            endpoint,
            route,
            prompts,
            concurrency=concurrency,
            max_tokens=REPLY_TOKENS,
            stall_seconds=stall_seconds,
        )
        keep(level)
        broken = any(reply.connection_broke for reply in level.replies)
        endpoint.explain_loss(f"at {concurrency} requests at once", broken)
        return level

    run = _baseline(name, route, settings, send)
    if not route.streams:
        run.notes.append(f"{name}: it is not decoupled, so requests were not streamed.")
    prompts = list(usable_baselines(run.questions, run.alone))
    if judge_baseline(run)[0].problems or not prompts:
        return run
    for concurrency in _levels(peak, route.batch_size):
        run.steps.append(send(list(islice(cycle(prompts), max(concurrency, len(prompts)))), concurrency))
        if run.steps[-1].stalled_for is not None:
            return run
    run.afterwards = send(prompts, 1)
    return run


def _baseline(
    name: str, route: TextRoute, settings: Settings, send: Callable[[Sequence[str], int], LoadLevel]
) -> LoadRun:
    if asked := own_questions(route, settings):
        return LoadRun(name, asked, route.batch_size, send([question.prompt for question in asked], 1))
    context = route.context_tokens
    while True:
        asked = questions.for_load(route.tokens_per_number, context, REPLY_TOKENS, known=route.counts)
        alone = send([question.prompt for question in asked], 1)
        refused = {reply.prompt for reply in alone.replies if reply.error}
        shortest = min(len(question.prompt) for question in asked)
        longest = max(len(question.prompt) for question in asked)
        only_long_refused = refused and all(len(prompt) > shortest for prompt in refused)
        if route.context_tokens or not only_long_refused:
            break
        context = longest // 2  # its context is unknown, and evidently short
    # A model that counts right alone, to the full length, is held to that under load.
    known = questions.for_load(route.tokens_per_number, context, REPLY_TOKENS, known=True)
    texts = {reply.prompt: reply.text for reply in alone.replies}
    if all(each.is_right(text := texts.get(each.prompt, "")) and not each.is_cut_short(text) for each in known):
        asked = known
    run = LoadRun(name, asked, route.batch_size, alone)
    if longest < questions.LONG_TOKENS - questions.MOST_TOKENS_PER_NUMBER:
        run.notes.append(f"{name}: its context is short, so the long prompts were cut to about {longest} characters.")
    return run


def _levels(peak: int, batch_size: int | None) -> list[int]:
    """Returns the rising concurrencies. They go well past the batch size, since tokens repeated only at saturation."""
    top = min(max(peak, 2 * (batch_size or 0)), max(MOST_AT_ONCE, peak, (batch_size or 0) + 8))
    return sorted({max(top // divisor, 2) for divisor in (32, 8, 4, 2, 1)})
