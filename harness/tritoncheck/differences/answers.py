"""Finds which of production's replies a model's can be held to, and holds them to those."""

from collections.abc import Iterator
from pathlib import Path

from tritoncheck.differences.class_labels import label_differences
from tritoncheck.differences.difference import ANSWERS, LOGPROBS, Difference, gravest
from tritoncheck.differences.outputs import kinds_of_output, output_differences, refusals, served_by_both
from tritoncheck.differences.pairing import ANSWERS_CASE, ModelVersion, Pair
from tritoncheck.differences.replay import replay_differences
from tritoncheck.differences.texts import text_differences
from tritoncheck.judges.outputs import GivenTolerances, default_tolerance, tolerances_by_output
from tritoncheck.record.model_facts import Answers, Tolerance
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.record.stored_replies import MOST_STORED_BYTES, Replies, read_replies
from tritoncheck.record.tolerances import NamedRule, as_written
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, first_line, size

Asked = tuple[SourcedResult, Answers]

_WHOLE_FOLDER = "A sign-off needs each run's whole folder, with its private/."
_GIVE_SAMPLES = "Give it samples under [requests]."


def answer_differences(pair: Pair, today: GivenTolerances | None) -> list[Difference]:
    """`today` are the model's tolerances, or None for those that its run had."""
    usable = [asked for asked in pair.production.answers if asked[1].can_be_compared]
    if not usable:
        return [_nothing_from("production", pair.production, pair)]
    oracle = max(reversed(usable), key=lambda asked: asked[0].passed)
    found: list[Difference] = []
    for asked in pair.candidate.answers:  # one for each repetition
        own = list(_against(oracle, asked, pair, today))
        if oracle[0].failed and not asked[0].failed:
            own = [_without_an_oracle(each, oracle[0]) for each in own]
        found += own
    by_part = grouped(found, lambda difference: difference.part)
    return list(map(gravest, by_part.values())) or [_nothing_from("the candidate", pair.candidate, pair)]


def _nothing_from(side: str, model: ModelVersion, pair: Pair) -> Difference:
    if not model.is_asked:
        text = f"it is a step of an ensemble on {side}, so it was not asked there"
        return pair.difference(ANSWERS, "unknown", text, remedy=_GIVE_SAMPLES)
    tried = model.of_case(ANSWERS_CASE)
    why = first_line(tried[0].result.message).removesuffix(".") if tried else "no run that counts has asked it"
    return pair.difference(ANSWERS, "unknown", f"there are no outputs from {side} to compare: {why}")


def _without_an_oracle(found: Difference, oracle: SourcedResult) -> Difference:
    """The candidate may have mended what is wrong with production, so it cannot be blamed for differing."""
    if found.state != "worse":
        return found
    remedy = f"Production's own answers fail their check: {first_line(oracle.result.message)}"
    return found.model_copy(update={"state": "unknown", "remedy": remedy})


def _against(oracle: Asked, asked: Asked, pair: Pair, today: GivenTolerances | None) -> Iterator[Difference]:
    (was, before), (seen, after) = oracle, asked
    if after.refusal:
        yield pair.malfunction(ANSWERS, f"production takes these samples, but {after.refusal}", "refusals")
    elif after.were_resized and not before.were_resized and before.can_be_compared:
        yield pair.malfunction(
            ANSWERS, "its TensorRT profile refuses made-up samples that production takes", "refusals"
        )
    if not after.can_be_compared:
        return
    try:
        there, here = read_replies(before, Path(was.folder)), read_replies(after, Path(seen.folder))
    except BadInput as problem:
        yield pair.difference(ANSWERS, "unknown", str(problem), remedy=_WHOLE_FOLDER)
        return
    has_the_same_samples = not set(there.index.digests).isdisjoint(here.index.digests)
    if has_the_same_samples:
        yield from refusals(pair, there, here)
    if before.is_text == after.is_text and (there.index.texts or there.index.replay):
        if has_the_same_samples and before.counts_right and not after.counts_right:
            yield pair.difference(ANSWERS, "worse", "it no longer goes on with a count, as it does on production")
        replayed = list(replay_differences(pair, there.index, here.index, after.tolerances if today is None else today))
        is_measured = any(each.part == LOGPROBS and each.state in ("same", "changed") for each in replayed)
        yield from text_differences(pair, there.index, here.index, is_whole=not seen.failed, is_measured=is_measured)
        yield from replayed
    elif has_the_same_samples and not after.is_text:
        yield from _of_tensors(pair, (before, there), (after, here), today)
        yield from label_differences(pair, there.index, here.index)
    else:
        remedy = f"Made-up samples follow each side's config. {_GIVE_SAMPLES}"
        yield pair.difference(ANSWERS, "unknown", "production was sent other samples", remedy=remedy)


def _of_tensors(
    pair: Pair, production: tuple[Answers, Replies], candidate: tuple[Answers, Replies], today: GivenTolerances | None
) -> Iterator[Difference]:
    (before, there), (after, here) = production, candidate
    outputs, compared = kinds_of_output(there, here), len(served_by_both(there, here))
    tolerances = after.tolerances if today is None else tolerances_by_output(pair.production.name, today, outputs)
    sent_to_both = min(before.samples, after.samples) if before.samples_left_out else after.samples
    if (stored := min(len(there.outputs), len(here.outputs))) < sent_to_both:
        text = f"outputs were stored for only the first {stored:,} of {counted(after.samples, 'sample')}"
        remedy = f"Run both again, with samples whose outputs come to under {size(MOST_STORED_BYTES)}."
        yield pair.difference(ANSWERS, "unknown", text, remedy=remedy)
    if not compared:
        yield pair.difference(ANSWERS, "unknown", "no sample is served by both sides")
        return
    if not outputs:
        yield pair.difference(ANSWERS, "not_compared", "it gives no output")
    for found in output_differences(pair, there, here, tolerances):
        name, default = found.part, default_tolerance(outputs.get(found.part, False))
        tolerance, in_the_run = tolerances.get(name, default), after.tolerances.get(name, default)
        if compared < after.samples:
            found.text += f", in {compared:,} of {counted(after.samples, 'sample')}"
        if tolerance == "ignore":
            yield found
        elif _varies(name, before, pair.production, tolerance):
            remedy = 'Set its tolerance to "ignore", or widen it, and compare again.'
            yield pair.difference(ANSWERS, "unknown", "it varies for one sample on production", name, remedy)
        elif _varies(name, after, pair.candidate, tolerance):
            yield pair.malfunction(ANSWERS, "it varies for one sample, and is steady on production", f"{name} varies")
        elif found.state != "worse" and _might_fail(
            in_the_run, tolerance, default, _largest_error(name, pair.candidate)
        ):
            text = "its checks passed with a wider tolerance than today's"
            yield pair.difference(ANSWERS, "unknown", text, name, "Compare again.")
        else:
            yield found


def _varies(name: str, answers: Answers, model: ModelVersion, tolerance: float | NamedRule) -> bool:
    if name not in answers.varying:
        return False
    if isinstance(tolerance, NamedRule) or tolerance == answers.tolerances.get(name):
        return True
    return _largest_error(name, model) > tolerance


def _might_fail(then: Tolerance, today: float | NamedRule, default: float, largest_error: float) -> bool:
    """Tells whether a check of the candidate alone, such as the load, might fail with today's tolerance."""
    if then == "ignore" or as_written(then) == as_written(today):
        return then == "ignore"
    # What passes the default is taken to pass any rule by meaning.
    limit = min(default, today.share or default) if isinstance(today, NamedRule) else today
    return (isinstance(then, NamedRule) or limit < then) and largest_error > limit


def _largest_error(name: str, model: ModelVersion) -> float:
    facts = [each for seen in model.results if (each := seen.result.measurements.model)]
    recorded = [each.largest_errors for each in facts if each.largest_errors is not None]
    return max((errors.get(name, 0) for errors in recorded), default=float("inf"))
