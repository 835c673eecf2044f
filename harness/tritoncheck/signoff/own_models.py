"""Sums up each of the user's models, and holds its outputs, speed and memory to production's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tritoncheck.judges.leaks import growth_of
from tritoncheck.judges.paired import DEFAULT_LIMIT_PERCENT, describe_pairing, side_of
from tritoncheck.record.model_facts import Answers, ModelFacts
from tritoncheck.record.private_files import with_replies
from tritoncheck.record.schema import Verdict
from tritoncheck.signoff.answer import Aspect, ModelRow
from tritoncheck.signoff.requirements import Requirements
from tritoncheck.signoff.same_texts import compare_texts
from tritoncheck.signoff.target_results import SourcedResult, TargetResults
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, first_line, size

LEAST_MEMORY_GROWTH = 64 << 20
_ON_A_GPU = 32 << 20  # less than any context, and more than what a model that is on the CPU moves
_ANSWERS, _LEAKS, _UNDER_LOAD, _SURVIVES = "model_answers", "model_leaks", "model_under_load", "model_survives"
_GRAVEST_FIRST = ("blocks", "open", "fine")

Results = Sequence[SourcedResult]


def model_rows(candidate: TargetResults, baseline: TargetResults | None, required: Requirements) -> list[ModelRow]:
    if any(run.setup and run.setup.has_samples for side in (candidate, baseline) if side for run in side.runs):
        privacy.withhold()
    before = _by_model(baseline) if baseline else {}
    rows = []
    for (repository, name, version, frontend), found in _by_model(candidate).items():
        own = [seen for seen in found if required.cover(seen) and seen.check.case.startswith("model_")]
        if not any(seen.check.case != "model_ready" for seen in own):
            continue
        there = before.get((repository, name, version, frontend), [])
        row = ModelRow(repository=repository, name=name, version=version, frontend=frontend)
        row.made_up = any(facts.made_up for _, facts in _facts(own))
        row.answers = _own_verdict(own, _ANSWERS, "as declared")
        row.memory = _own_verdict(own, _LEAKS, "no leak")
        row.holdings = next((facts.holdings for _, facts in _facts(own) if facts.holdings), [])
        row.holdings_before = next((facts.holdings for _, facts in _facts(there) if facts.holdings), [])
        _add_speed(row, own, baseline, required)
        if baseline and row.answers.state != "untested":
            served = {(check.model, check.model_version) for check in baseline.for_models.get(repository, [])}
            is_new = bool(served) and (name, version) not in served
            # A running server's models are only those that it let be found, and a new version changes what clients get.
            _compare_answers(row, own, there, is_new=is_new and candidate.target.kind != "address")
            _compare_memory(row, own, there, required)
            if candidate.target.kind == "address":
                _note_speed(row, own, there)
        for aspect in (_own_verdict(own, case, "") for case in (_UNDER_LOAD, _SURVIVES)):
            row.answers = aspect if aspect.state == "see_checks" and row.answers.state == "fine" else row.answers
        rows.append(row)
    return rows


def shares_its_growth(seen: SourcedResult, in_production: Results) -> bool:
    """Tells whether production's memory grows about as fast, wherever this result's was found to grow."""
    here = seen.result.measurements.model
    there = next((facts for _, facts in _facts(in_production) if facts.holdings[1:]), None)
    if not (here and here.holdings[1:] and there):
        return False
    rates = {growth.resource: growth.rate for growth in growth_of(there.holdings) if growth.state != "level"}
    growing = [growth for growth in growth_of(here.holdings) if growth.state in ("leak", "undecided")]
    most = 1 + DEFAULT_LIMIT_PERCENT / 100
    return bool(growing) and all(growth.rate <= rates.get(growth.resource, 0) * most for growth in growing)


def _by_model(results: TargetResults) -> dict[tuple[str, str, str, str | None], list[SourcedResult]]:
    of_models = [seen for found in results.observations.values() for seen in found if seen.check.model and seen.counts]
    return grouped(
        of_models, lambda s: (s.repository or "", s.check.model or "", s.check.model_version or "", s.check.frontend)
    )


def _facts(results: Results) -> Iterator[tuple[SourcedResult, ModelFacts]]:
    return ((seen, facts) for seen in results if (facts := seen.result.measurements.model))


def _answers(results: Results) -> list[tuple[SourcedResult, Answers]]:
    return [(seen, facts.answers) for seen, facts in _facts(results) if facts.answers]


def _own_verdict(results: Results, case: str, if_passed: str) -> Aspect:
    """Repeats what a case found. The checks' own verdicts already count, so this adds nothing to the answer."""
    own = [seen.result for seen in results if seen.check.case == case and not _is_timed(seen)]
    failed = [result for result in own if result.verdict in (Verdict.FAILED, Verdict.KNOWN)]
    if not failed and any(result.verdict is Verdict.PASSED for result in own):
        return Aspect(state="fine", text=if_passed)
    if not own:
        return Aspect()
    result = (failed or own)[0]
    text = first_line(result.message).removeprefix(f"{result.model} (version {result.model_version}): ")
    return Aspect(state="see_checks", text=text.removesuffix("."))


def _is_timed(seen: SourcedResult) -> bool:
    return seen.check.check == "is_as_fast_as_production"


def _add_speed(row: ModelRow, results: Results, baseline: TargetResults | None, required: Requirements) -> None:
    limit = required.policy.limits.latency_percent
    for seen, facts in _facts(results):
        if facts.pairing and baseline and facts.pairing.beside == baseline.target.digest:
            row.pairing, side = facts.pairing, side_of(facts.pairing, limit)
            row.speed = Aspect(state="fine", text=describe_pairing(facts.pairing, limit))
            if not seen.passed:
                row.speed.state = "see_checks"
            elif side != "within":  # the limit has been lowered since the run
                row.speed.state = "blocks" if side == "past" else "open"
            if row.speed.state != "fine":
                return
    if not row.pairing:
        row.speed = _own_verdict(results, _UNDER_LOAD, "")
        loads = [(seen.result.measurements.load, facts) for seen, facts in _facts(results) if facts.requests_per_second]
        for steps, facts in loads[:1] if row.speed.state == "fine" else []:
            alone = (steps[0].latency_seconds or 0) * 1000
            row.speed.text = f"{alone:,.2f} ms alone, {facts.requests_per_second:,.0f} requests a second under load"


def _note_speed(row: ModelRow, here: Results, there: Results) -> None:
    before, after = (next((answers.seconds for _, answers in _answers(side)), None) for side in (there, here))
    if before and after and row.speed.state != "see_checks":
        row.speed = Aspect(text=f"{before * 1000:,.2f} to {after * 1000:,.2f} ms, which is not judged")


def _compare_answers(row: ModelRow, here: Results, there: Results, *, is_new: bool) -> None:
    before = [(seen, answers) for seen, answers in _answers(there) if answers.can_be_compared]
    before = [(seen, answers) for seen, answers in before if not (answers.is_text and seen.failed)]  # it stopped early
    if is_new:
        row.answers.text += "; production does not serve it, so it was not compared"
    elif not before and row.answers.state == "fine":
        tried = next((seen.result for seen in there if seen.check.case == _ANSWERS), None)
        why = first_line(tried.message) if tried else "no run of the baseline has asked it"
        row.answers = Aspect(state="open", text=f"there are no outputs of production's to compare with: {why}")
    elif before:
        compared = [_compared(row, *after, *before[-1]) for after in _answers(here)]
        row.answers = min(
            filter(None, compared), key=lambda aspect: _GRAVEST_FIRST.index(aspect.state), default=row.answers
        )


def _compared(row: ModelRow, seen: SourcedResult, after: Answers, was: SourcedResult, before: Answers) -> Aspect | None:
    """Returns None if the candidate's own result already says all that there is to say."""
    from tritoncheck.signoff.same_outputs import compare_outputs  # which imports NumPy

    if after.refusal:
        return Aspect(state="blocks", text=f"production takes these samples, but {after.refusal}")
    if newly_varying := [name for name in after.varying if name not in before.varying]:
        return Aspect(state="blocks", text=f"{newly_varying[0]} varies for one sample, and is steady on production")
    if not after.can_be_compared or after.varying or (after.is_text and seen.failed):
        return None
    if varied := [name for name in before.varying if after.tolerances.get(name) != "ignore"]:
        return Aspect(state="open", text=f"{varied[0]} varies on production, so it cannot be compared")
    if after.samples_digest != before.samples_digest:
        return Aspect(state="open", text="production was sent other samples, so the outputs cannot be compared")
    if before.counts_right and not after.counts_right:
        return Aspect(state="blocks", text="it no longer goes on with a count, which it does on production")
    try:
        if after.is_text:
            aspect = compare_texts(with_replies(before, Path(was.folder)), with_replies(after, Path(seen.folder)))
            return aspect if aspect.state == "blocks" or row.answers.state == "fine" else None
        assert before.outputs and after.outputs
        aspect, excerpt = compare_outputs(before, Path(was.folder), after, Path(seen.folder))
    except BadInput as problem:
        return Aspect(state="open", text=str(problem))
    row.excerpt = excerpt if aspect.state == "blocks" or not row.excerpt else row.excerpt
    if (kept := min(before.outputs.samples, after.outputs.samples)) < after.samples:
        aspect.text += f", in the first {kept:,} of {counted(after.samples, 'sample')}"
    return aspect if aspect.state == "blocks" or row.answers.state == "fine" else None


def _compare_memory(row: ModelRow, here: Results, there: Results, required: Requirements) -> None:
    if not (_answers(here) and _answers(there)):
        return
    (_, after), (_, before) = _answers(here)[-1], _answers(there)[-1]
    if not (after.outputs and before.outputs):  # the check ended before it measured anything
        return
    on_gpu = before.gpu_bytes or 0
    if on_gpu > _ON_A_GPU and after.gpu_bytes is None:
        has_no_gpu = not any(seen.result.gpus for seen in here)
        why = "the candidate's run had no GPU" if has_no_gpu else "here that could not be measured"
        row.memory = Aspect(state="open", text=f"it holds {size(on_gpu)} of GPU memory on production, and {why}")
        return
    if on_gpu > _ON_A_GPU and (after.gpu_bytes or 0) < min(_ON_A_GPU, on_gpu / 10):
        text = f"it has fallen back to the CPU: it holds {size(on_gpu)} of GPU memory on production, and none here"
        row.memory = Aspect(state="blocks", text=text)
        return
    gpu_limit = required.policy.limits.gpu_memory_percent
    sizes = [
        ("host", before.host_bytes, after.host_bytes, DEFAULT_LIMIT_PERCENT),
        ("GPU", before.gpu_bytes, after.gpu_bytes, DEFAULT_LIMIT_PERCENT if gpu_limit is None else gpu_limit),
    ]
    for kind, was, now, limit in sizes:
        if not (was and now):
            continue
        row.memory.text += f"{'; ' if row.memory.text else ''}{kind} memory {size(was)} to {size(now)}"
        # Only runs that were made side by side are alike enough for a limit that the user did not set.
        if row.pairing and now - was > max(LEAST_MEMORY_GROWTH, was * limit / 100):
            row.memory = Aspect(state="blocks", text=f"{row.memory.text}, past the limit of {limit:g}%")
