"""Judges whether replies stay right as the load rises."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.flaws import FEWEST_TO_BE_SURE, Flaw, flaw_in, weigh, wrong_answer
from tritoncheck.judges.questions import Question
from tritoncheck.judges.unseen_prompts import UnseenPrompts, is_readable
from tritoncheck.record.schema import BadReply, LoadStep
from tritoncheck.support.failures import CutShort, NoAnswer, WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.wording import quoted

_PROMPTS_THAT_CANNOT_AGREE = 8  # one reply to this many is an error message or the like
CLIENT_BOUND = 0.85  # of one core


@dataclass(frozen=True)
class LoadLevel:
    concurrency: int
    replies: Sequence[Completion]
    seconds: float
    client_cpu_seconds: float
    stalled_for: float | None = None


@dataclass
class LoadRun:
    model: str
    questions: Sequence[Question]
    batch_size: int | None
    alone: LoadLevel
    steps: list[LoadLevel] = field(default_factory=list)
    afterwards: LoadLevel | None = None
    unseen: UnseenPrompts = field(default_factory=UnseenPrompts)
    notes: list[str] = field(default_factory=list)  # how the load had to be adapted to the model
    other_ways: list["LoadRun"] = field(default_factory=list)  # the same load, with the model asked in another way

    @property
    def reached_its_end(self) -> bool:
        return self.afterwards is not None and self.afterwards.stalled_for is None


@dataclass(frozen=True)
class _Bad:
    reply: Completion
    when: str
    flaw: Flaw
    question: Question | None = None  # that of the prompt without its tag


def usable_baselines(questions: Sequence[Question], alone: LoadLevel) -> dict[str, str]:
    """Returns each prompt's reply when sent alone. One that loops or is empty is dropped unless the answer is known."""
    known = {question.prompt for question in questions if question.answer is not None}
    return {reply.prompt: reply.text for reply in alone.replies if reply.prompt in known or is_readable(reply)}


def judge_baseline(run: LoadRun) -> tuple[Findings, list[BadReply]]:
    """Judges the replies that were sent alone. Otherwise a server that is always wrong would agree with itself."""
    questions = {question.prompt: question for question in run.questions}
    alone = ((reply, _flaw_alone(reply, questions[reply.prompt])) for reply in run.alone.replies)
    flaws = [_Bad(reply, "alone", flaw) for reply, flaw in alone if flaw]
    findings = _weigh(run, [("alone", run.alone)], flaws, len(questions))
    if not flaws and len(questions) >= _PROMPTS_THAT_CANNOT_AGREE and all(q.answer is None for q in run.questions):
        text, *others = {reply.text for reply in run.alone.replies} or {""}
        if not others and text.strip() and usable_baselines(run.questions, run.alone):
            findings.problems.append(WrongAnswer(f"{run.model}: it answers {quoted(text)} to every prompt."))
    answers = {prompt: (question.answer or "")[:80] for prompt, question in questions.items()}
    return findings, _examples(flaws, answers) if findings.problems else []


def judge_load(run: LoadRun) -> tuple[Findings, list[BadReply], list[LoadStep]]:
    findings, examples = judge_baseline(run)
    if findings.problems:
        findings.notes += run.notes
        return findings, examples, [_measure(run.alone, len(examples))]
    baselines = usable_baselines(run.questions, run.alone)
    levels = [(f"at {level.concurrency} at once", level) for level in run.steps]
    if run.afterwards:
        levels.append(("after the load", run.afterwards))
    held_to = baselines | run.unseen.baselines(baselines)
    flaws_by_level = [list(_flaws_in(level, when, run, baselines, held_to)) for when, level in levels]
    flaws = [flaw for found in flaws_by_level for flaw in found]
    flaws += [_Bad(each, "after the load", bad) for each in run.unseen.repeats.values() if (bad := flaw_in(each, each))]
    if not any(bad.flaw.is_certain for bad in flaws):
        flaws += _spoiled_prefills(run)
    known = all(question.answer is not None for question in run.questions)
    findings = _weigh(run, levels, flaws, len(baselines))
    measured = [_measure(run.alone, 0)]
    measured += [_measure(level, len(found)) for level, found in zip(run.steps, flaws_by_level, strict=False)]
    _qualify(run, findings, measured, known, len(baselines))
    return findings, _examples(flaws, held_to) if findings.problems else [], measured


def _flaw_alone(reply: Completion, question: Question) -> Flaw | None:
    """With no batch, nothing can have drifted."""
    if reply.error or not reply.ended:
        return flaw_in(reply, reply)
    if question.answer is not None and not question.is_right(reply.text):
        return Flaw(wrong_answer(question, reply.text), is_certain=True)
    problem = f"is cut short: wanted {question.reply_tokens} tokens, but got only {quoted(reply.text)}"
    return Flaw(problem, CutShort, is_certain=True) if question.is_cut_short(reply.text) else None


def _flaws_in(
    level: LoadLevel, when: str, run: LoadRun, usual: Mapping[str, str], held_to: Mapping[str, str]
) -> Iterator[_Bad]:
    questions = {question.prompt: question for question in run.questions}
    alone = {reply.prompt: reply for reply in run.alone.replies}
    for reply in (reply for reply in level.replies if reply.ended is not None or reply.error):
        original = run.unseen.originals.get(reply.prompt)
        question = original or questions[reply.prompt]
        if original and not run.unseen.keep_their_answers:
            flaw = flaw_under_load(reply, Completion("", held_to.get(reply.prompt, reply.text)), Question(""), [])
        else:
            flaw = flaw_under_load(reply, alone[question.prompt], question, list(usual.values()))
        if flaw:
            yield _Bad(reply, f"{when}, with a prompt that no cache had seen" if original else when, flaw, question)


def flaw_under_load(reply: Completion, alone: Completion, question: Question, others: Sequence[str]) -> Flaw | None:
    """A batch changes far less than another build does, so more of a reply's flaws are certain."""
    if not (flaw := flaw_in(reply, alone, question, others)):
        return None
    if flaw.kind is CutShort:  # without a fixed length, drift may reach an end of text sooner
        is_certain = question.endless and not reply.ended_by_itself
    else:  # a batch may change a late number, but not how a known answer begins
        is_certain = flaw.is_degenerate or not question.starts_right(reply.text)
    return replace(flaw, is_certain=flaw.is_certain or is_certain, is_degenerate=False)


def _spoiled_prefills(run: LoadRun) -> list[_Bad]:
    when, problem = "under load, with a prompt that no cache had seen", "is not as sound as such replies are alone"
    return [
        _Bad(reply, when, Flaw(f"{problem}: {quoted(reply.text)}", is_certain=True))
        for reply in run.unseen.spoiled(reply for level in run.steps for reply in level.replies)
    ]


def _qualify(run: LoadRun, findings: Findings, measured: Sequence[LoadStep], known: bool, usable: int) -> None:
    """Adds to the findings whatever limits the meaning of a pass, such as a batch that never filled."""
    peak = max(step.peak_in_flight for step in measured)
    if not usable:
        findings.unasked.append(f"{run.model}: every prompt's reply loops or is empty even alone. Give [[prompts]].")
    elif not findings.problems and (not run.afterwards or peak <= (run.batch_size or 1)):
        findings.unknowns.append(f"{run.model}: the load never filled the batch: at most {peak} were in flight.")
    findings.notes += run.notes
    if not known:
        findings.notes.append(f"{run.model}: no right answers are known, so only consistency was checked.")
    if run.unseen.trials and all(reply.error for reply in run.unseen.trials):
        findings.unknowns.append(f"{run.model}: no prompt had room for a tag, so a cache may have prefilled them all.")
    elif run.unseen.trials and not run.unseen.tags_are_harmless:
        findings.notes.append(f"{run.model}: prompts that no cache had seen were held only to their own repeats.")
    if dropped := len(run.questions) - usable:
        findings.notes.append(f"{run.model}: {dropped} prompts were dropped, as their replies loop or are empty alone.")
    if limited := [str(step.concurrency) for step in measured if step.client_bound]:
        findings.notes.append(f"The load generator, not the server, was the limit at {', '.join(limited)} at once.")


def _weigh(run: LoadRun, levels: Sequence[tuple[str, LoadLevel]], flaws: Sequence[_Bad], prompts: int) -> Findings:
    findings = Findings()
    for when, level in levels:
        if level.stalled_for is not None:
            waiting = sum(reply.sent is not None and reply.ended is None for reply in level.replies)
            stall = f"stalled {when}: no token for {level.stalled_for:g} s, with {waiting} waiting"
            findings.problems.append(NoAnswer(f"{run.model}: the server {stall}."))
    doubtful = [bad for bad in flaws if not bad.flaw.is_certain]
    by_prompt = {bad.question: bad.flaw for bad in doubtful}
    # A count does not drift, so a few that go wrong are enough.
    miscounted = {bad.question for bad in doubtful if bad.question and bad.question.endless}
    weight = "worse" if len(miscounted) >= FEWEST_TO_BE_SURE else weigh(by_prompt.values(), prompts)
    counted = [bad for bad in flaws if bad.flaw.is_certain] + (doubtful if weight == "worse" else [])
    total = sum(len(level.replies) for _, level in levels)
    for alike in grouped(counted, lambda bad: bad.flaw.kind.__name__).values():
        kind = alike[0].flaw.kind
        how_many = f"{len(alike)} of {total} are bad"
        findings.problems.append(kind(f"{run.model}: {alike[0].when}, a reply {alike[0].flaw.problem} ({how_many})."))
    if weight == "unknown":
        seen = f"{doubtful[0].when}, a reply {doubtful[0].flaw.problem}"
        findings.unasked.append(f"{run.model}: {seen}. To tell that from drift, give {FEWEST_TO_BE_SURE} [[prompts]].")
    elif doubtful and not weight:
        findings.notes.append(f"{run.model}: {len(doubtful)} replies drifted, on too few prompts to be a fault.")
    return findings


def _examples(flaws: Sequence[_Bad], baselines: Mapping[str, str]) -> list[BadReply]:
    examples = []
    for bad in sorted(flaws, key=lambda bad: not bad.flaw.is_certain):
        start, end = bad.flaw.span or (0, len(bad.reply.text))
        baseline, observed = clear_reply(baselines.get(bad.reply.prompt, "")), clear_reply(bad.reply.text)
        problem = f"{bad.when}, it {bad.flaw.problem}"
        examples.append(
            BadReply(
                prompt=bad.reply.prompt, baseline=baseline, observed=observed, problem=problem, start=start, end=end
            )
        )
    return examples


def _measure(level: LoadLevel, bad_replies: int) -> LoadStep:
    sent = [(reply, reply.sent) for reply in level.replies if reply.sent is not None]
    latencies = [reply.ended - start for reply, start in sent if reply.ended is not None]
    first_tokens = [reply.first_token - start for reply, start in sent if reply.first_token is not None]
    changes = sorted([(start, 1) for _, start in sent] + [(r.ended, -1) for r, _ in sent if r.ended is not None])
    return LoadStep(
        concurrency=level.concurrency,
        replies=len(latencies),
        bad_replies=bad_replies,
        peak_in_flight=max(accumulate(change for _, change in changes), default=0),
        first_token_seconds=median(first_tokens) if first_tokens else None,
        latency_seconds=median(latencies) if latencies else None,
        worst_latency_seconds=max(latencies, default=None),
        tokens_per_second=sum(reply.tokens for reply in level.replies) / level.seconds,
        client_bound=level.client_cpu_seconds > CLIENT_BOUND * level.seconds,
    )
