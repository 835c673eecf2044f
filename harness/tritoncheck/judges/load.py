"""Judges whether replies stay right as the load rises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.questions import Question
from tritoncheck.record.schema import BadReply, LoadStep
from tritoncheck.support.failures import CrossTalk, CutShort, Looping, NoAnswer, Refused, WrongAnswer
from tritoncheck.support.wording import quoted

RECURS = 3  # a flaw that could be mere drift counts once it shows on this many different prompts
_PROMPTS_THAT_CANNOT_AGREE = 8  # one reply to this many is an error message or the like
CLIENT_BOUND = 0.85  # of one core
_SAME_OPENING = 8
_KINDS = {"empty": WrongAnswer, "loop": Looping, "cut_short": CutShort, "cross_talk": CrossTalk}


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
    notes: list[str] = field(default_factory=list)  # how the load had to be adapted to the model


@dataclass(frozen=True)
class _Flaw:
    reply: Completion
    when: str
    kind: type[AssertionError]
    hard: bool
    problem: str
    span: tuple[int, int]


def usable_baselines(questions: Sequence[Question], alone: LoadLevel) -> dict[str, str]:
    """Returns each prompt's reply when sent alone. One that loops or is empty is dropped unless the answer is known."""
    known = {question.prompt for question in questions if question.answer is not None}
    return {
        reply.prompt: reply.text
        for reply in alone.replies
        if reply.prompt in known or (reply.text.strip() and not reply.error and not _loops(reply.text))
    }


def judge_baseline(run: LoadRun) -> tuple[Findings, list[BadReply]]:
    """Judges the replies that were sent alone. Otherwise a server that is always wrong would agree with itself."""
    questions = {question.prompt: question for question in run.questions}
    flaws = []
    for reply in run.alone.replies:
        question = questions[reply.prompt]
        if reply.error:
            flaws.append(_Flaw(reply, "alone", Refused, True, f"got the error: {reply.error}", (0, 0)))
        elif reply.ended and question.answer is not None and not question.is_right(reply.text):
            flaws.append(_wrong(reply, question, "alone", hard=True))  # with no batch, nothing can have drifted
        elif reply.ended and question.is_cut_short(reply.text):
            problem = f"is cut short: wanted {question.reply_tokens} tokens, but got only {quoted(reply.text)}"
            flaws.append(_Flaw(reply, "alone", CutShort, True, problem, (0, len(reply.text))))
    findings = _weigh(run, [("alone", run.alone)], flaws, RECURS)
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
    questions = {question.prompt: question for question in run.questions}
    alone = {reply.prompt: reply for reply in run.alone.replies}
    levels = [(f"at {level.concurrency} at once", level) for level in run.steps]
    if run.afterwards:
        levels.append(("after the load", run.afterwards))
    flaws_by_level = [
        [
            flaw
            for r in level.replies
            if (flaw := _cut(r, alone[r.prompt], when) or _flaw(r, when, questions[r.prompt], baselines))
        ]
        for when, level in levels
    ]
    flaws = [flaw for found in flaws_by_level for flaw in found]
    known = all(question.answer is not None for question in run.questions)
    findings = _weigh(run, levels, flaws, RECURS if known else max(RECURS, len(baselines) // 2), enough=len(baselines))
    measured = [_measure(run.alone, 0)]
    measured += [_measure(level, len(found)) for level, found in zip(run.steps, flaws_by_level, strict=False)]
    _qualify(run, findings, measured, known, len(baselines))
    return findings, _examples(flaws, baselines) if findings.problems else [], measured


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
    if dropped := len(run.questions) - usable:
        findings.notes.append(f"{run.model}: {dropped} prompts were dropped, as their replies loop or are empty alone.")
    if limited := [str(step.concurrency) for step in measured if step.client_bound]:
        findings.notes.append(f"The load generator, not the server, was the limit at {', '.join(limited)} at once.")


def _cut(reply: Completion, alone: Completion, when: str) -> _Flaw | None:
    """Finds a reply that the engine's own figures show to be cut, however its text reads."""
    if reply.error or reply.ended is None or reply.ended_by_itself or not alone.finish_reason:
        return None
    has_fewer = reply.counted_tokens is not None and reply.counted_tokens < (alone.counted_tokens or 0)
    if reply.finish_reason in ("length", alone.finish_reason) and not has_fewer:
        return None
    tokens = f"{reply.counted_tokens} of {alone.counted_tokens} tokens and " if has_fewer else ""
    problem = f"is cut short, with {tokens}the finish reason {reply.finish_reason or 'missing'}"
    return _Flaw(reply, when, CutShort, True, problem, (0, len(reply.text)))


def _flaw(reply: Completion, when: str, question: Question, baselines: Mapping[str, str]) -> _Flaw | None:
    text, baseline = reply.text, baselines[reply.prompt]
    if reply.error:
        return _Flaw(reply, when, Refused, True, f"got the error: {reply.error}", (0, 0))
    if reply.ended is None or text == baseline:
        return None
    others = [other for prompt, other in baselines.items() if prompt != reply.prompt and other != baseline]
    if found := degeneration(text, baseline, others):
        # Without a fixed length, drift may reach an end of text sooner.
        hard = found.kind != "cut_short" or (question.endless and not reply.ended_by_itself)
        return _Flaw(reply, when, _KINDS[found.kind], hard, str(found), (found.start, found.end))
    if question.endless and baseline.startswith(text):
        problem = f"is cut short after {len(text)} of {len(baseline)} characters"
        return _Flaw(reply, when, CutShort, not reply.ended_by_itself, problem, (0, len(text)))
    if question.answer is not None:
        # A batch may change a late number, but not how a known answer begins.
        return None if question.is_right(text) else _wrong(reply, question, when, not question.starts_right(text))
    if text[:_SAME_OPENING] != baseline[:_SAME_OPENING]:
        problem = f"begins {quoted(text, 20)}, but {quoted(baseline, 20)} alone"
        return _Flaw(reply, when, WrongAnswer, False, problem, (0, len(text)))
    return None


def _wrong(reply: Completion, question: Question, when: str, hard: bool) -> _Flaw:
    problem = f"is wrong: wanted {quoted(question.answer or '', 30)}, but got {quoted(reply.text)}"
    return _Flaw(reply, when, WrongAnswer, hard, problem, (0, len(reply.text)))


def _weigh(
    run: LoadRun,
    levels: Sequence[tuple[str, LoadLevel]],
    flaws: Sequence[_Flaw],
    recurs: int,
    enough: int | None = None,
) -> Findings:
    findings = Findings()
    for when, level in levels:
        if level.stalled_for is not None:
            waiting = sum(reply.sent is not None and reply.ended is None for reply in level.replies)
            stall = f"stalled {when}: no token for {level.stalled_for:g} s, with {waiting} waiting"
            findings.problems.append(NoAnswer(f"{run.model}: the server {stall}."))
    soft = [flaw for flaw in flaws if not flaw.hard]
    # With fewer prompts than that, a sign that shows on all of them is as much as can recur.
    recurring = len({flaw.reply.prompt for flaw in soft}) >= max(min(recurs, enough or len(run.questions)), 1)
    counted = [flaw for flaw in flaws if flaw.hard] + (soft if recurring else [])
    total = sum(len(level.replies) for _, level in levels)
    for kind in dict.fromkeys(flaw.kind for flaw in counted):
        alike = [flaw for flaw in counted if flaw.kind is kind]
        how_many = f"{len(alike)} of {total} are bad"
        findings.problems.append(kind(f"{run.model}: {alike[0].when}, a reply {alike[0].problem} ({how_many})."))
    if soft and not recurring:
        findings.notes.append(f"{run.model}: {len(soft)} replies drifted, on too few prompts to be a fault.")
    return findings


def _examples(flaws: Sequence[_Flaw], baselines: Mapping[str, str]) -> list[BadReply]:
    return [
        BadReply(
            prompt=flaw.reply.prompt,
            baseline=baselines[flaw.reply.prompt],
            observed=flaw.reply.text,
            problem=f"{flaw.when}, it {flaw.problem}",
            start=flaw.span[0],
            end=flaw.span[1],
        )
        for flaw in sorted(flaws, key=lambda flaw: not flaw.hard)
    ]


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


def _loops(text: str) -> bool:
    found = degeneration(text, "")
    return found is not None and found.kind == "loop"
