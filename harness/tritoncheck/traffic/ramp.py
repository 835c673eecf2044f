"""Sends each prompt alone, then under a rising load, then alone again."""

import secrets
from collections.abc import Callable, Sequence
from itertools import cycle, islice

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.judges import questions
from tritoncheck.judges.load import LoadLevel, LoadRun, judge_baseline, usable_baselines
from tritoncheck.judges.questions import Question
from tritoncheck.judges.unseen_prompts import FEWEST_TRIALS, UnseenPrompts
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import NotRun
from tritoncheck.text.prompts import REPLY_TOKENS, questions_for_a_load
from tritoncheck.text.route import TextRoute
from tritoncheck.traffic.text_load import generate

MOST_AT_ONCE = 1024
MOST_REPEATED = 8  # unseen prompts at one level, if each has to be sent again alone


def ramp(
    endpoint: Endpoint, name: str, route: TextRoute, settings: Settings, peak: int, keep: Callable[[object], None]
) -> LoadRun:
    """Runs the load, and its peak again in each other way to ask. `keep` is given each level, as evidence."""
    permissions = endpoint.permissions
    if not permissions.is_unshared:
        _require_permission(name, route, endpoint, settings)
    levels = sorted({int(min(level, permissions.most_at_once)) for level in _levels(peak, route.batch_size)})
    run = _climb(endpoint, name, route, settings, levels, keep)
    if not (permissions.is_unshared or route.batch_size):
        run.notes.append(f"{name}: its batch size is unknown, so {levels[-1]} requests at once may not have filled it.")
    if not route.streams:
        run.notes.append(f"{name}: it does not stream, so each reply came whole.")
    for how, way in route.other_ways_under_load().items():
        if not [run, *run.other_ways][-1].reached_its_end:  # the server is wrong or stalled, which is enough
            break
        run.other_ways.append(_climb(endpoint, f"{name} ({how})", way, settings, levels[-1:], keep))
    return run


def _climb(
    endpoint: Endpoint,
    name: str,
    route: TextRoute,
    settings: Settings,
    levels: Sequence[int],
    keep: Callable[[object], None],
) -> LoadRun:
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
    prompts = list(usable_baselines(run.questions, run.alone))
    if judge_baseline(run)[0].problems or not prompts:
        return run
    unseen, candidates = run.unseen, cycle(_worth_prefilling([q for q in run.questions if q.prompt in prompts]))
    may_tag = endpoint.permissions.made_up_inputs
    if not may_tag:
        run.notes.append(f"{name}: only your own prompts were sent, so a cache may have prefilled them all.")
    trial = send([tagged(original, unseen) for original in islice(candidates, FEWEST_TRIALS if may_tag else 0)], 1)
    unseen.trials, tried = list(trial.replies), set(unseen.originals)
    # One of the user's prompts may have no room for a tag. The harness's own prompts always have.
    taken = [unseen.originals[reply.prompt] for reply in trial.replies if not reply.error]
    if trial.stalled_for is not None or (route.counts and len(taken) < FEWEST_TRIALS):
        run.steps.append(trial)
        return run
    originals = cycle(dict.fromkeys(taken))
    for concurrency in levels:
        batch = list(islice(cycle(prompts), max(concurrency, len(prompts))))
        count = max(len(batch) // 4, 1) if unseen.keep_their_answers else min(len(batch) // 4 + 1, MOST_REPEATED)
        # They are spread from the back, so that they arrive when the batch is already full.
        for place, original in zip(range(len(batch), 0, -len(batch) // count), originals, strict=False):
            batch.insert(place, tagged(original, unseen))
        run.steps.append(send(batch, concurrency))
        if run.steps[-1].stalled_for is not None:
            return run
    run.afterwards = send(prompts, 1)
    if not unseen.keep_their_answers and run.afterwards.stalled_for is None:
        repeats = send([prompt for prompt in unseen.originals if prompt not in tried], 1)
        unseen.repeats = {reply.prompt: reply for reply in repeats.replies if reply.ended}
        if repeats.stalled_for is not None:
            run.afterwards = repeats
    return run


def tagged(original: Question, unseen: UnseenPrompts) -> str:
    """Returns a prompt that no cache has seen, and adds it to `unseen`."""
    prompt = f"#{secrets.randbelow(10**8):08d}\n\n{original.prompt}"
    unseen.originals[prompt] = original
    return prompt


def _require_permission(name: str, route: TextRoute, endpoint: Endpoint, settings: Settings) -> None:
    """Raises, before anything is sent, unless a running server may be given a load that fills the model's batch."""
    if not (endpoint.permissions.made_up_inputs or questions_for_a_load(route, settings)):
        raise NotRun(f"{name}: it was not asked. Give [[prompts]], or set server.made_up_inputs = true")
    if not endpoint.has_http:
        raise NotRun(f"{name}: the load of text goes over HTTP, and this address is for gRPC")
    if (settings.server.max_concurrency or 0) <= (batch_size := route.batch_size or 1):
        raise NotRun(f"{name}: filling its batch needs a server.max_concurrency of over {batch_size}")


def _worth_prefilling(asked: Sequence[Question]) -> list[Question]:
    """Returns the longer prompts, longest first. A short one hardly fills a block of the cache."""
    by_length = sorted(asked, key=lambda question: len(question.prompt), reverse=True)
    return [question for question in by_length if len(question.prompt) > len(by_length[0].prompt) / 2]


def _baseline(
    name: str, route: TextRoute, settings: Settings, send: Callable[[Sequence[str], int], LoadLevel]
) -> LoadRun:
    if asked := questions_for_a_load(route, settings):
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
