"""The two ways to send a replay's requests: as they are to an OpenAI server, or as a model's own tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from tritoncheck.client.tensors import plain
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.logprobs import TOP_TOKENS
from tritoncheck.judges.structure import is_whole_json
from tritoncheck.judges.text_requests import CHAT, COMPLETIONS, EMBEDDINGS, TextRequest
from tritoncheck.models.declared_tensors import inputs_of
from tritoncheck.own_models.probe import Probe
from tritoncheck.samples.sample import Sample
from tritoncheck.text.dialects import is_vllms
from tritoncheck.text.direct_requests import LOGPROBS_INPUT, completion_inputs, guides_of
from tritoncheck.text.openai_replies import completion_of
from tritoncheck.text.route import STALLS_IN_A_REPLY, TextRoute
from tritoncheck.traffic.driving import drive
from tritoncheck.traffic.json_bodies import JsonBody, JsonCaller, JsonExchange, ReplyBounds, events_of

_MOST_BYTES = 256 << 20  # of one reply


class Sender(Protocol):
    may_give_logprobs: bool

    def takes(self, request: TextRequest) -> bool: ...

    def send(self, requests: Sequence[TextRequest], at_once: int, *, with_logprobs: bool) -> list[Completion]:
        """Returns whatever came back. It raises only if the server dies or falls silent."""

    def set_refusals_aside(self) -> None:
        """Keeps what the server has logged so far from being blamed for a later check's failure."""


class OpenAiSender:
    may_give_logprobs = True

    def __init__(self, deployment: Deployment, name: str, stall_seconds: float) -> None:
        self._name, self._listed, self._seconds = name, list(deployment.status.states()), stall_seconds
        self.set_refusals_aside = deployment.evidence.log.diagnose_only_what_follows
        bounds = ReplyBounds(_MOST_BYTES, stall_seconds * STALLS_IN_A_REPLY)
        self._caller = JsonCaller(deployment.endpoint, name, bounds, has_a_token=bool)

    def takes(self, request: TextRequest) -> bool:
        return True

    def send(self, requests: Sequence[TextRequest], at_once: int, *, with_logprobs: bool) -> list[Completion]:
        caller, endpoint = self._caller, self._caller.endpoint
        bodies = (JsonBody(each.route, self._fields(each, with_logprobs), each.is_streamed) for each in requests)
        traffic = drive(caller, list(map(caller.prepare, bodies)), at_once, self._seconds)
        with endpoint.expecting_an_answer(caller.when, self._seconds):
            if traffic.has_stalled:
                raise TimeoutError
        # The frontend cuts a stream to report an error, so that is only this reply's if the server lives.
        endpoint.explain_loss(caller.when, any(each.connection_broke for each in traffic.exchanges))
        return list(map(_completion_in, traffic.exchanges))

    def _fields(self, request: TextRequest, with_logprobs: bool) -> dict[str, Any]:
        fields = {**request.body, "model": self._model_for(request)}
        if with_logprobs and request.route == CHAT:
            fields |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
        elif with_logprobs and request.route == COMPLETIONS:
            fields["logprobs"] = TOP_TOKENS
        return fields

    def _model_for(self, request: TextRequest) -> str:
        """A body keeps its own name for an adapter of this model, or for another model that embeds."""
        named = str(request.body.get("model"))
        is_its_own = named.startswith(self._name) or request.route == EMBEDDINGS
        return named if is_its_own and named in self._listed else self._name


def _completion_in(exchange: JsonExchange) -> Completion:
    events = events_of(exchange)
    if exchange.error:
        return Completion("", error=exchange.error)
    return completion_of(events, exchange.media_type, streamed=exchange.request.sample.is_streamed)


class TensorSender:
    """Reaches any version of a model, over whichever protocol its probe uses."""

    def __init__(self, probe: Probe, route: TextRoute) -> None:
        self._probe, self._route, self._declared = probe, route, inputs_of(probe.config)
        self.set_refusals_aside = probe.deployment.evidence.log.diagnose_only_what_follows
        self.may_give_logprobs = LOGPROBS_INPUT in self._declared and is_vllms(route.dialect)

    def takes(self, request: TextRequest) -> bool:
        return request.route == COMPLETIONS and isinstance(request.body["prompt"], str)

    def send(self, requests: Sequence[TextRequest], at_once: int, *, with_logprobs: bool) -> list[Completion]:
        with_logprobs = with_logprobs and self.may_give_logprobs
        likelier, other = guides_of(self._declared)
        replies = self._send(requests, at_once, likelier, with_logprobs)
        for place, request in enumerate(requests):
            if request.wants_json and is_vllms(self._route.dialect) and not is_whole_json(replies[place].text):
                [again] = self._send([request], 1, other, with_logprobs)
                replies[place] = again if is_whole_json(again.text) or replies[place].error else replies[place]
        return replies

    def _send(self, requests: Sequence[TextRequest], at_once: int, guide: str, logprobs: bool) -> list[Completion]:
        prepared, replies = [], []
        for request in requests:
            values = completion_inputs(request, self._route, self._declared, guide, with_logprobs=logprobs)
            tensors = [self._declared[name].fit(value) for name, value in values.items()]
            prepared.append(self._probe.caller.prepare(Sample(request.origin, [tensors])))
        for request, exchange in zip(requests, self._probe.send(prepared, at_once), strict=True):
            reply = Completion(request.body["prompt"], error=exchange.error)
            responses = [] if exchange.error else exchange.responses()
            self._route.read_into(reply, [{tensor.name: plain(tensor.array) for tensor in each} for each in responses])
            replies.append(replace(reply, prompt="", chunks=()))
        return replies
