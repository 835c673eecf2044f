"""Sends a text model each prompt through the OpenAI frontend, over both APIs, whole and streamed."""

import hashlib
from collections import Counter
from statistics import median

from tritoncheck.client.openai_api import APIS
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import HALF_CHARACTER
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.flaws import FEWEST_TO_BE_SURE, Flaw, flaw_in, weigh
from tritoncheck.judges.questions import Answer, Question, judge_answers
from tritoncheck.judges.texts import COUNTS, judge_variety, to_keep
from tritoncheck.own_models.replay import Replay
from tritoncheck.own_models.replay_senders import OpenAiSender
from tritoncheck.record.model_facts import Answers, ModelFacts, Pace
from tritoncheck.record.stored_replies import Replies
from tritoncheck.settings.file import Settings
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.support.wording import quoted
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.openai_route import Way
from tritoncheck.text.prompts import questions_for_answers, tokens_for

_FIRST_WORD = 4  # visible characters; among many replies to one prompt, even early drift will show
_TIMES_AGAIN = 6  # for a few prompts, once any two texts have differed


def judge_through_the_frontend(
    deployment: Deployment, client: FrontendClient | None, name: str, settings: Settings, facts: ModelFacts
) -> tuple[Replies, Findings]:
    """`client` is None for a model that only embeds."""
    replies, findings, endpoint = Replies(), Findings(), deployment.endpoint
    facts.answers = Answers(is_text=bool(client))
    if client and (asking := FrontendAnswers(client, name, settings, facts)).questions:
        findings, replies = asking.judge(), asking.replies
    if endpoint.permissions.may_refuse or not findings.problems:  # a waiver must not keep them from being compared
        seconds = client.seconds if client else settings.timeouts.request
        sender = OpenAiSender(deployment, name, seconds)
        findings.add(Replay(sender, deployment.models[name], settings, endpoint.permissions).into(replies.index, facts))
    return replies, findings


class FrontendAnswers:
    def __init__(self, client: FrontendClient, name: str, settings: Settings, facts: ModelFacts) -> None:
        self._client, self._name, self._facts = client, name, facts
        self.questions = questions_for_answers(name, client.model, settings, client.endpoint.permissions)
        self.replies = Replies()
        self._findings = Findings()
        self._texts: dict[tuple[Way, Question], list[str]] = {}  # of every reply so far

    def judge(self) -> Findings:
        """Stops at the first way that is wrong, since a running server should get no more than it has to."""
        digest = hashlib.sha256(repr(self.questions).encode()).hexdigest()
        self._facts.answers = Answers(is_text=True, samples=len(self.questions))
        self.replies.index.digests = [digest]
        for way in self._client.model.ways:
            if answers := self._ask_all(way):
                texts = [answer.text for answer in answers]
                self.replies.index.texts += to_keep(str(way), self.questions, texts, self._pace(way, answers))
                self._findings.add(judge_variety(answers[0].model, self.questions, texts))
                self._hold_to_its_peer(way)
            if self._findings.problems:
                return Findings(self._findings.problems[:1])
        if self._client.model.apis_it_lacks:
            self._facts.caveats.append("Chat was not tested, since the frontend was started without --tokenizer.")
        if all(question.answer is None for question in self.questions):
            self._facts.caveats.append(f"{self._name}: no right answer is known, so give [[prompts]] with answers.")
        return self._findings

    def _ask_all(self, way: Way) -> list[Answer]:
        repeats = self.questions[:1] * self._client.endpoint.permissions.repeats_in_each_way
        answers = []
        for question in [*self.questions, *repeats]:
            if not (answer := self._ask(question, way)) or self._findings.problems:
                return []
            answers.append(answer)
        return answers[: len(self.questions)]

    def _ask(self, question: Question, way: Way) -> Answer | None:
        answer = self._client.answer(self._name, question, tokens_for(question), way)
        if answer:
            self._texts.setdefault((way, question), []).append(answer.text.rstrip(HALF_CHARACTER).strip())
        # Not every model can count. Beside the user's prompts, the replies to counts are only held to each other.
        if answer and (answer.error or question not in COUNTS or self.questions == COUNTS):
            found = judge_answers([answer])
            self._findings.problems += found.problems
            if found.unasked:
                why = f"its reply loops, so it cannot be judged: {quoted(answer.text)}"
                self._findings.unasked = [f"{answer.model}: {why}. If production's does too, give other [[prompts]]."]
        return answer

    def _pace(self, way: Way, answers: list[Answer]) -> Pace | None:
        timed = [answer.completion for answer in answers if way.streamed and answer.completion]
        # A reply in one piece came at once, however long a busy machine took to see its end.
        times = [
            (each.first_token - each.sent, each.ended - each.first_token if each.chunks[1:] else 0)
            for each in timed
            if each.sent and each.first_token and each.ended
        ]
        if not times:
            return None
        waiting, streaming = map(median, zip(*times, strict=True))
        pace = Pace(waiting=waiting, streaming=streaming)
        if pace.comes_at_once:
            self._facts.caveats.append(f"{self._name}: its streams came all at once, so something may hold them back.")
        return pace

    def _hold_to_its_peer(self, way: Way) -> None:
        """Holds each text to those that the model gave, whole, when the same prompt reached it in another way."""
        peer = Way(APIS[0] if self._client.model.chat_keeps_the_prompt else way.api, streamed=False)
        differing = [each for each in self.questions if len(set(self._replies_to(each, peer, way))) > 1]
        if self._findings.problems or not differing:
            return
        # A text may drift when its prompt is cached or shares a batch, so a difference alone is no fault.
        few = self.questions[-FEWEST_TO_BE_SURE:]
        for question in dict.fromkeys([*few, *differing]):
            self._ask_again(question, [peer, way], _TIMES_AGAIN if question in few else 2)
            if self._findings.problems:
                return
            if question in differing and (problem := self._steady_difference(question, peer, way)):
                self._fail(way, problem)
                return
        self._tell_from_drift(few, peer, way)

    def _ask_again(self, question: Question, ways: list[Way], times: int) -> None:
        for way in dict.fromkeys(ways):
            for _ in range(times):
                if not self._findings.problems:
                    self._ask(question, way)

    def _tell_from_drift(self, few: list[Question], peer: Way, way: Way) -> None:
        """Judges the many replies that each of these prompts has by now."""
        flaws = list(filter(None, (flaw_among(self._replies_to(question, peer, way)) for question in few)))
        if all(self._never_repeats(question, way) for question in few):
            self._fail(
                way, f"it never gives a text twice, as it does over {APIS[0]}: {quoted(self._texts[way, few[0]][0])}"
            )
        elif not (weight := weigh(flaws, len(few))):
            self._facts.caveats.append(f"{self._name}: its text varies, which was taken for drift.")
        elif weight == "worse":
            self._fail(way, f"when a prompt is sent again, a reply {flaws[0].problem}")
        else:
            advice = f"To tell that from drift, give {FEWEST_TO_BE_SURE} [[prompts]]."
            self._findings.unasked = [
                f"{self._name} ({way}): when a prompt is sent again, a reply {flaws[0].problem}. {advice}"
            ]

    def _replies_to(self, question: Question, *ways: Way) -> list[str]:
        return [text for way in dict.fromkeys(ways) for text in self._texts[way, question]]

    def _steady_difference(self, question: Question, peer: Way, way: Way) -> str | None:
        theirs, ours = self._texts[peer, question], self._texts[way, question]
        if set(ours) & set(theirs) or len(set(theirs[1:])) > 1:  # the first may have found no cache
            return None
        return f"wanted {quoted(theirs[-1], 100)}, as {peer}, but it answered {quoted(ours[-1], 100)}"

    def _never_repeats(self, question: Question, way: Way) -> bool:
        """Tells whether each reply was new, as an error with a request's id is, though the model itself is steady."""
        ours, plain = self._texts[way, question], self._texts[Way(APIS[0], streamed=False), question]
        return len(set(ours)) == len(ours) and len(set(plain)) == 1

    def _fail(self, way: Way, problem: str) -> None:
        self._findings.problems.append(WrongAnswer(f"{self._name} ({way}): {problem}."))


def flaw_among(texts: list[str]) -> Flaw | None:
    """Holds the replies to one prompt to the usual one, if there is one. That may be the damaged one."""
    (usual, times), *others = Counter(texts).most_common()
    pairs = [pair for text, _ in others for pair in ((usual, text), (text, usual))]
    flaws = (flaw_in(Completion("", now), Completion("", was), opening=_FIRST_WORD) for was, now in pairs)
    return next(filter(None, flaws), None) if times >= len(texts) / 3 else None
