"""Judges whether replies stay right as the load rises."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.garbling import garbling
from tritoncheck.judges.questions import Question
from tritoncheck.judges.unseen_prompts import UnseenPrompts, is_readable
from tritoncheck.record.schema import BadReply, LoadStep
from tritoncheck.support.failures import CrossTalk, CutShort, Looping, NoAnswer, Refused, WrongAnswer
from tritoncheck.support.privacy import private
from tritoncheck.support.redaction import clear_reply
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
    unseen: UnseenPrompts = field(default_factory=UnseenPrompts)
    notes: list[str] = field(default_factory=list)  # how the load had to be adapted to the model
    other_ways: list["LoadRun"] = field(default_factory=list)  # the same load, with the model asked in another way

    @property
    def reached_its_end(self) -> bool:
        return self.afterwards is not None and self.afterwards.stalled_for is None


@dataclass(frozen=True)
class _Flaw:
    reply: Completion
    when: str
    kind: type[AssertionError]
    hard: bool
    problem: str
    span: tuple[int, int]
    original: str = ""  # the prompt without its tag


def usable_baselines(questions: Sequence[Question], alone: LoadLevel) -> dict[str, str]:
    """Returns each prompt's reply when sent alone. One that loops or is empty is dropped unless the answer is known."""
    known = {question.prompt for question in questions if question.answer is not None}
    return {reply.prompt: reply.text for reply in alone.replies if reply.prompt in known or is_readable(reply)}


def judge_baseline(run: LoadRun) -> tuple[Findings, list[BadReply]]:
    """Judges the replies that were sent alone. Otherwise a server that is always wrong would agree with itself."""
    questions = {question.prompt: question for question in run.questions}
    flaws = []
    for reply in run.alone.replies:
        question = questions[reply.prompt]
        if reply.error:
            flaws.append(_refusal(reply, "alone"))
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
    levels = [(f"at {level.concurrency} at once", level) for level in run.steps]
    if run.afterwards:
        levels.append(("after the load", run.afterwards))
    held_to = baselines | run.unseen.baselines(baselines)
    flaws_by_level = [list(_flaws_in(level, when, run, baselines, held_to)) for when, level in levels]
    flaws = [flaw for found in flaws_by_level for flaw in found]
    flaws += [_refusal(reply, "after the load") for reply in run.unseen.repeats.values() if reply.error]
    if not any(flaw.hard for flaw in flaws):
        flaws += _spoiled_prefills(run)
    known = all(question.answer is not None for question in run.questions)
    findings = _weigh(run, levels, flaws, RECURS if known else max(RECURS, len(baselines) // 2), enough=len(baselines))
    measured = [_measure(run.alone, 0)]
    measured += [_measure(level, len(found)) for level, found in zip(run.steps, flaws_by_level, strict=False)]
    _qualify(run, findings, measured, known, len(baselines))
    return findings, _examples(flaws, held_to) if findings.problems else [], measured


def _flaws_in(
    level: LoadLevel, when: str, run: LoadRun, usual: Mapping[str, str], held_to: Mapping[str, str]
) -> Iterator[_Flaw]:
    questions = {question.prompt: question for question in run.questions}
    alone = {reply.prompt: reply for reply in run.alone.replies}
    for reply in level.replies:
        original = run.unseen.originals.get(reply.prompt)
        question = original or questions[reply.prompt]
        place = f"{when}, with a prompt that no cache had seen" if original else when
        others = [text for prompt, text in usual.items() if prompt != question.prompt]
        if original and not run.unseen.keep_their_answers:
            flaw = _flaw(reply, place, Question(reply.prompt), held_to.get(reply.prompt), [])
        else:
            flaw = _cut(reply, alone[question.prompt], place)
            flaw = flaw or _flaw(reply, place, question, held_to[reply.prompt], others)
        if flaw:
            yield replace(flaw, original=question.prompt)


def _spoiled_prefills(run: LoadRun) -> list[_Flaw]:
    when, problem = "under load, with a prompt that no cache had seen", "is not as sound as such replies are alone"
    return [
        _Flaw(reply, when, WrongAnswer, True, f"{problem}: {quoted(reply.text)}", (0, len(reply.text)))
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


def _flaw(
    reply: Completion, when: str, question: Question, baseline: str | None, others: Sequence[str]
) -> _Flaw | None:
    text = reply.text
    if reply.error:
        return _refusal(reply, when)
    if reply.ended is None or baseline is None or text == baseline:
        return None
    if found := degeneration(text, baseline, [other for other in others if other != baseline]):
        # Without a fixed length, drift may reach an end of text sooner.
        hard = found.kind != "cut_short" or (question.endless and not reply.ended_by_itself)
        return _Flaw(reply, when, _KINDS[found.kind], hard, str(found), (found.start, found.end))
    if question.endless and baseline.startswith(text):
        problem = f"is cut short after {len(text)} of {len(baseline)} characters"
        return _Flaw(reply, when, CutShort, not reply.ended_by_itself, problem, (0, len(text)))
    if question.answer is not None and not question.is_right(text):
        # A batch may change a late number, but not how a known answer begins.
        return _wrong(reply, question, when, not question.starts_right(text))
    if garbled := garbling(text, baseline):
        return _Flaw(reply, when, WrongAnswer, True, garbled, (0, len(text)))
    # Knowing how a reply begins must not excuse what comes next.
    rest, rest_alone = map(question.after_the_answer, (text, baseline))
    if not question.endless and rest[:_SAME_OPENING] != rest_alone[:_SAME_OPENING]:
        problem = f"{'goes on' if question.answer else 'begins'} {quoted(rest, 20)}, but {quoted(rest_alone, 20)} alone"
        return _Flaw(reply, when, WrongAnswer, False, problem, (0, len(text)))
    return None


def _refusal(reply: Completion, when: str) -> _Flaw:
    return _Flaw(reply, when, Refused, True, f"got the error: {private(reply.error)}", (0, 0))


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
    recurring = len({flaw.original for flaw in soft}) >= max(min(recurs, enough or len(run.questions)), 1)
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
            baseline=clear_reply(baselines.get(flaw.reply.prompt, "")),
            observed=clear_reply(flaw.reply.text),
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
