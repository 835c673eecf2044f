"""Takes turns at a text model, with streamed requests for a few tokens."""

from collections.abc import Sequence

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.flaws import flaw_in
from tritoncheck.judges.questions import Question
from tritoncheck.judges.texts import COUNTS
from tritoncheck.own_models.load import MOST_AT_ONCE
from tritoncheck.own_models.turns import Turns, when_sent
from tritoncheck.record.rounds import Round
from tritoncheck.settings.file import Settings
from tritoncheck.support.failures import Refused, WrongAnswer
from tritoncheck.support.privacy import private
from tritoncheck.text.prompts import questions_for_a_load
from tritoncheck.text.route import TextRoute
from tritoncheck.traffic.driving import ask_all
from tritoncheck.traffic.json_bodies import JsonExchange
from tritoncheck.traffic.text_load import TextCaller

WAY_IN = "text"
_TOKENS, _MOST_PROMPTS = 16, 8
_FEWEST_AT_ONCE, _MOST_IF_UNKNOWN = 8, 128


class TextTurns(Turns):
    way_in = WAY_IN

    def __init__(self, endpoint: Endpoint, name: str, route: TextRoute, settings: Settings) -> None:
        self._name, self._seconds = name, settings.timeouts.stall or route.stall_seconds
        ways = [route, *route.other_ways_under_load().values()]
        self._callers = [TextCaller(endpoint, way, _TOKENS, self._seconds) for way in ways]
        self._questions = questions_for_a_load(route, settings)[:_MOST_PROMPTS] or COUNTS
        self._untagged: set[Question] = set()  # which have no room for a tag

        numbers = range(-len(self._questions), 0)
        exchanges, replies = self._send(numbers, 1)
        self.first_seconds = exchanges[0].seconds
        if refused := {question for question, reply in zip(self._questions, replies, strict=True) if reply.error}:
            self._untagged = refused
            exchanges, replies = self._send(numbers, 1)
        if problem := next(filter(None, (self._refusal(reply, "alone") for reply in replies)), None):
            raise problem
        self._alone = [reply.text for reply in replies]
        self.usual_seconds = min(exchange.seconds for exchange in exchanges)
        self.saturating = min(2 * route.batch_size, MOST_AT_ONCE) if route.batch_size else self._at_once_that_queue()

    def _at_once_that_queue(self) -> int:
        """For an engine that does not give its batch size, doubles the load until its requests have to wait."""
        at_once = _FEWEST_AT_ONCE
        while at_once < _MOST_IF_UNKNOWN:
            if self.take(range(-2 * at_once, -at_once), at_once).seconds > 3 * self.usual_seconds:
                break
            at_once *= 2
        return at_once

    def take(self, numbers: range, at_once: int) -> Round:
        """Alone, each number is asked in every way. A load takes the first way."""
        ways = len(self._callers) if at_once == 1 else 1
        each_way = range(numbers.start * ways, numbers.stop * ways)
        exchanges, replies = self._send(each_way, at_once, ways)
        prompts = [number // ways % len(self._questions) for number in each_way]
        samples = [number % (ways * len(self._questions)) for number in each_way]
        turn = self._round_of(exchanges, samples, self._problems(replies, prompts, when_sent(at_once)))
        turn.tokens = sum(max(reply.tokens, 1) for reply in replies if not reply.error)
        return turn

    def _send(self, numbers: range, at_once: int, ways: int = 1) -> tuple[list[JsonExchange], list[Completion]]:
        callers = [self._callers[number % ways] for number in numbers]
        prompts = [self._prompt(number // ways, number) for number in numbers]
        requests = [caller.request_for(prompt) for caller, prompt in zip(callers, prompts, strict=True)]
        exchanges = ask_all(self._callers[0], requests, at_once, self._seconds)
        for exchange in (exchange for exchange in exchanges if not exchange.request.sample.is_streamed):
            exchange.first_response = None
        asked = zip(callers, exchanges, prompts, strict=True)
        return exchanges, [caller.completion_in(exchange, prompt) for caller, exchange, prompt in asked]

    def _prompt(self, place: int, number: int) -> str:
        """The tag keeps a prefix cache from standing in for the model. Both sides get the same tags."""
        question = self._questions[place % len(self._questions)]
        return question.prompt if question in self._untagged else f"#{number * 7919 % 10**6:06d}\n\n{question.prompt}"

    def _refusal(self, reply: Completion, when: str) -> AssertionError | None:
        return Refused(f"{self._name}: {when}, a prompt got the error: {private(reply.error)}") if reply.error else None

    def _problems(
        self, replies: Sequence[Completion], prompts: Sequence[int], when: str
    ) -> list[AssertionError | None]:
        """A tag can send a healthy model another way, so damage counts only if most of a turn has it."""
        texts = [(reply.text, self._alone[prompt]) for reply, prompt in zip(replies, prompts, strict=True)]
        flaws = {pair: flaw_in(Completion("", pair[0]), Completion("", pair[1])) for pair in set(texts)}
        signs = {pair: flaw.problem for pair, flaw in flaws.items() if flaw and (flaw.is_certain or flaw.is_degenerate)}
        is_damaged = sum(pair in signs for pair in texts) > max(len(texts) / 2, _MOST_PROMPTS)
        problems = []
        for reply, pair in zip(replies, texts, strict=True):
            sign = signs.get(pair) if is_damaged else None
            damage = WrongAnswer(f"{self._name}: {when}, a reply {sign}") if sign else None
            problems.append(self._refusal(reply, when) or damage)
        return problems
