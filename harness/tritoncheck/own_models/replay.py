"""Sends a text model the built-in requests and the team's own, and stores each reply for a comparison."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tritoncheck.client.permissions import Permissions
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.penalties import NEUTRAL, OPENAIS, STRONGEST, penalties_in
from tritoncheck.judges.text_requests import EMBEDDINGS, Replayed, TextRequest, as_stored
from tritoncheck.judges.texts import MOST_KEPT
from tritoncheck.models.served import ServedModel
from tritoncheck.own_models.replay_senders import Sender
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.stored_replies import Index
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.settings.file import Settings
from tritoncheck.support.failures import Refused
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private
from tritoncheck.support.redaction import clear_replies
from tritoncheck.support.wording import counted, first_line
from tritoncheck.text import built_in_requests as built_in
from tritoncheck.text.prompt_files import are_openai_bodies, prompts_in
from tritoncheck.text.prompts import own_questions
from tritoncheck.text.request_kinds import of_the_user, some_of_each_kind

_USUAL_BATCH = 16
_MOST_SEEDED, _SEEDS, _SEEDED_TOKENS = 4, 4, 32
_MOST_PENALISED, _PENALISED_TOKENS = 8, 64  # in a shorter reply, a good model may have no word to avoid
_MOST_WITH_CHOICES = 2
_ONLY_FOR_SAMPLING = ("n", "best_of")


class Replay:
    def __init__(self, sender: Sender, served: ServedModel, settings: Settings, permissions: Permissions) -> None:
        self._sender, self._served, self._settings, self._permissions = sender, served, settings, permissions
        batch_size = (served.text and served.text.batch_size) or _USUAL_BATCH
        self._at_once = min(batch_size, permissions.most_replayed_at_once)
        self._gives_logprobs: dict[str, bool] = {}  # by route, once that is known
        self._replayed: list[Replayed] = []

    def into(self, index: Index, facts: ModelFacts) -> Findings:
        """No reply is judged here, since only production knows what is right. But some have to be served."""
        bodies = self._bodies(facts)
        sendable = list(filter(self._sender.takes, bodies))
        if self._permissions.made_up_inputs:
            self._send_the_built_in_set()
        own = self._ask(sendable)
        self._ask(self._prompts(facts))
        self._count_choices([each for each in own if each.request.body.get("n") not in (None, 1)])
        self._penalise([each for each in self._replayed if not each.reply.error])
        self._sample([each for each in self._replayed if each.request.is_seeded and not each.reply.error])
        index.replay = clear_replies(as_stored(self._replayed))
        index.context_tokens = self._served.text.context_tokens if self._served.text else None
        assert facts.answers
        facts.answers.left_to_the_frontend = unsent = len(bodies) - len(sendable)
        if unsent:
            facts.caveats.append(f"{self._served.name}: {counted(unsent, 'request')} can go only through a frontend.")
        return self._of_refusals(own, facts)

    def once(self, request: TextRequest) -> Completion:
        return self._ask([request])[0].reply

    def _bodies(self, facts: ModelFacts) -> list[TextRequest]:
        name = self._served.name
        if not (isinstance(given := self._settings.requests.get(name), Path) and are_openai_bodies(given)):
            return []
        logged = [of_the_user(*each) for each in openai_bodies(given)]
        chosen = some_of_each_kind(logged)
        facts.samples_read = f"{name}: {counted(len(logged), 'sample')} in {given}, read as OpenAI requests."
        if len(chosen) < len(logged):
            kinds = grouped(chosen, lambda request: request.kind.removeprefix("your "))
            counts = ", ".join(f"{kind} {len(alike)}" for kind, alike in kinds.items())
            how = "each only once, and in turn from every kind, set of fields and length"
            facts.caveats.append(f"{name}: {len(chosen)} of {len(logged):,} requests were taken, {how}: {counts}.")
        return chosen

    def _prompts(self, facts: ModelFacts) -> list[TextRequest]:
        """The check has kept the text of the first replies, so those are sent again only for log-probabilities."""
        if not self._served.text:
            texts = prompts_in(self._settings.requests.get(self._served.name))
            return some_of_each_kind(of_the_user(text.origin, {"input": text.prompt}) for text in texts)
        requests, questions = [], own_questions(self._served.text, self._settings)
        for question in questions if self._sender.may_give_logprobs else questions[MOST_KEPT:]:
            as_a_chat = {"messages": [{"role": "user", "content": question.prompt}]}
            for kind, body in (("your prompts", {"prompt": question.prompt}), ("your prompts in chat", as_a_chat)):
                requests.append(TextRequest({**body, "max_tokens": built_in.TOKENS}, question.origin, kind))
        chosen = some_of_each_kind(sendable := list(filter(self._sender.takes, requests)))
        if len(chosen) < len(sendable):
            facts.caveats.append(
                f"{self._served.name}: {len(chosen)} requests, of every length, stand for its prompts."
            )
        return chosen

    def _send_the_built_in_set(self) -> None:
        embeddings = built_in.embedding_requests()
        if not self._served.text:
            self._ask(embeddings)
            return
        room = self._served.text.context_tokens
        for tokens in built_in.LONG_PROMPT_TOKENS:
            requests = built_in.long_requests(tokens)
            if room and tokens > room:
                self._replayed += [Replayed(each, Completion("", error="it is past the context")) for each in requests]
            elif not self._ask_by_kind(requests):
                room = tokens
        self._ask_by_kind(list(filter(self._sender.takes, [*embeddings[:3], *built_in.short_requests()])))

    def _ask_by_kind(self, requests: Sequence[TextRequest]) -> bool:
        """Sends the rest of a kind only if its first request is served, and tells whether each first one was."""
        kinds = list(grouped(requests, lambda request: request.kind).values())
        rest, firsts = [], self._ask([alike[0] for alike in kinds])
        for (_, *others), first in zip(kinds, firsts, strict=True):
            if first.reply.error:
                self._replayed += [Replayed(other, first.reply) for other in others]
            else:
                rest += others
        self._ask(rest)
        return not any(first.reply.error for first in firsts)

    def _ask(self, requests: Sequence[TextRequest]) -> list[Replayed]:
        replies: dict[str, Completion] = {}
        for route, alike in grouped(requests, lambda request: request.route).items():
            # The first shows whether there are log-probabilities. A server may lack them only for streams or tools.
            alike.sort(key=lambda request: not _is_plain(request))
            first, rest = (alike[:1], alike[1:]) if route not in self._gives_logprobs else ([], alike)
            for some in filter(None, (first, rest)):
                replies |= zip((each.key for each in some), self._greedily(route, some), strict=True)
        replayed = [Replayed(request, replies[request.key]) for request in requests]
        self._replayed += replayed
        return replayed

    def _greedily(self, route: str, requests: Sequence[TextRequest]) -> list[Completion]:
        """What is refused is sent again alone and with no log-probabilities, since either may have been the cause."""
        greedy = [each if route == EMBEDDINGS else _changed(each, temperature=0) for each in requests]
        with_logprobs = self._sender.may_give_logprobs and self._gives_logprobs.get(route, route != EMBEDDINGS)
        replies = self._sender.send(greedy, min(self._at_once, len(greedy)), with_logprobs=with_logprobs)
        for place, request in enumerate(greedy):
            if not replies[place].error:
                self._gives_logprobs[route] = with_logprobs
            elif with_logprobs or min(self._at_once, len(greedy)) > 1:
                [replies[place]] = self._sender.send([request], 1, with_logprobs=False)
                if not replies[place].error and len(greedy) == 1:
                    self._gives_logprobs.setdefault(route, False)
        return replies

    def _count_choices(self, wanting_several: Sequence[Replayed]) -> None:
        """Sends a few as they are, since `n` was left out of the greedy ones."""
        for alike in grouped(wanting_several, lambda each: (each.request.route, each.request.is_streamed)).values():
            for each in alike[:_MOST_WITH_CHOICES]:
                [reply] = self._sender.send([each.request], 1, with_logprobs=False)
                each.choices_given = 0 if reply.error else reply.choices

    def _penalise(self, served: Sequence[Replayed]) -> None:
        """A weak penalty changes a reply as little as drift does, so each is tried at its strongest."""
        usual = [each for each in served if each.request.kind in built_in.KINDS_TO_PENALISE]
        with_any = [each for each in served if penalties_in(each.request.body)]
        groups = grouped([*usual, *with_any], lambda each: (each.request.route, each.request.is_built_in)).values()
        chosen = [each for alike in groups for each in alike[:_MOST_PENALISED]]
        for _ in range(2):
            for each, reply in self._send_penalised(chosen, {}):
                each.without_penalties.append(reply.wording)
        for name in NEUTRAL:
            asked = [each for each in chosen if name in (penalties_in(each.request.body) or OPENAIS)]
            for each, reply in self._send_penalised(asked, {name: STRONGEST}):
                each.with_a_penalty[name] = reply.wording

    def _send_penalised(
        self, chosen: Sequence[Replayed], penalties: Mapping[str, float]
    ) -> list[tuple[Replayed, Completion]]:
        """Returns those that are served."""
        requests = [
            _changed(_sized_for_a_penalty(each.request), NEUTRAL, temperature=0, **penalties) for each in chosen
        ]
        replies = self._sender.send(requests, min(self._at_once, len(requests)), with_logprobs=False) if chosen else []
        return [(each, reply) for each, reply in zip(chosen, replies, strict=True) if not reply.error]

    def _sample(self, seeded: Sequence[Replayed]) -> None:
        by_source = grouped(seeded, lambda each: each.request.is_built_in).values()
        for each in (each for alike in by_source for each in alike[:_MOST_SEEDED]):
            request, seed = _shortened(each.request, _SEEDED_TOKENS), each.request.body["seed"]
            temperature = request.body.get("temperature") or 1
            seeds = [*[seed] * _SEEDS, *range(seed + 1, seed + _SEEDS)]
            requests = [_changed(request, temperature=temperature, seed=one) for one in seeds]
            replies = self._sender.send(requests, min(self._at_once, len(seeds)), with_logprobs=False)
            if not any(reply.error for reply in replies):
                texts = [reply.wording for reply in replies]
                each.with_its_seed, each.with_other_seeds = texts[:_SEEDS], texts[_SEEDS - 1 :]
                self._sender.set_refusals_aside()  # these come last, so the engine has outlived whatever it refused

    def _of_refusals(self, own: Sequence[Replayed], facts: ModelFacts) -> Findings:
        needed = own or ([] if self._served.text else self._replayed)
        if not (refused := [each for each in needed if each.reply.error]):
            return Findings()
        first = f"{refused[0].request.origin} got the error: {private(first_line(refused[0].reply.error or ''))}"
        if len(refused) == len(needed):
            return Findings([Refused(f"{self._served.name}: it refuses every request, and {first}")])
        facts.caveats.append(f"{self._served.name}: it refuses {len(refused)} of {len(needed)} requests.")
        return Findings(notes=[f"{self._served.name}: {first}"])


def _changed(request: TextRequest, without: Collection[str] = (), /, **fields: object) -> TextRequest:
    """vLLM refuses to make several greedy choices."""
    kept = {name: value for name, value in request.body.items() if name not in (*_ONLY_FOR_SAMPLING, *without)}
    return replace(request, body=kept | fields)


def _shortened(request: TextRequest, most: int) -> TextRequest:
    limit = "max_completion_tokens" if "max_completion_tokens" in request.body else "max_tokens"
    return _changed(request, **{limit: min(request.max_tokens or most, most)})


def _sized_for_a_penalty(request: TextRequest) -> TextRequest:
    """Never asks for more than the user's own request does."""
    if request.is_built_in:
        return _changed(request, max_tokens=_PENALISED_TOKENS)
    return _shortened(request, _PENALISED_TOKENS)


def _is_plain(request: TextRequest) -> bool:
    return not (request.is_streamed or request.has_tools)
