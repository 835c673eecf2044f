"""Sends many requests for text at once, over Triton's `generate` routes or the OpenAI frontend's."""

from collections.abc import Sequence

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.load import LoadLevel
from tritoncheck.text.route import STALLS_IN_A_REPLY, TextRoute
from tritoncheck.traffic.driving import drive
from tritoncheck.traffic.exchange import Prepared
from tritoncheck.traffic.json_bodies import Event, JsonBody, JsonCaller, JsonExchange, ReplyBounds, events_of

# A stream that sends this much for each token that it was asked for will never end.
_MOST_BYTES_PER_TOKEN = 1 << 16


class TextCaller(JsonCaller):
    """Asks for so many tokens of text, in the way that the route takes under load."""

    def __init__(self, endpoint: Endpoint, route: TextRoute, max_tokens: int, stall_seconds: float) -> None:
        bounds = ReplyBounds(max_tokens * _MOST_BYTES_PER_TOKEN, stall_seconds * STALLS_IN_A_REPLY)
        super().__init__(endpoint, route.triton_model, bounds, route.has_a_token)
        self._route, self._max_tokens = route, max_tokens

    def request_for(self, prompt: str) -> Prepared[JsonBody, Event]:
        path, fields = self._route.request_under_load(prompt, self._max_tokens)
        return self.prepare(JsonBody(path, fields, self._route.streams))

    def completion_in(self, exchange: JsonExchange, prompt: str) -> Completion:
        route, events = self._route, events_of(exchange)
        reply = Completion(prompt, error=exchange.error, connection_broke=exchange.connection_broke)
        reply.sent, reply.first_token, reply.ended = exchange.sent, exchange.first_response, exchange.ended
        route.read_into(reply, events)
        # An engine merges tokens into one response when its reader lags, so responses are counted as a last resort.
        is_whole = bool(reply.ended and reply.chunks) and not (reply.error or reply.ended_by_itself)
        has_the_asked_length = is_whole and (route.dialect.forces_length or not route.streams or len(reply.chunks) == 1)
        reply.tokens = reply.counted_tokens or (self._max_tokens if has_the_asked_length else len(reply.chunks))
        return reply


def generate(
    endpoint: Endpoint,
    route: TextRoute,
    prompts: Sequence[str],
    *,
    concurrency: int,
    max_tokens: int,
    stall_seconds: float,
) -> LoadLevel:
    """Sends each prompt once. Gives up when no request at all has moved for `stall_seconds`."""
    caller = TextCaller(endpoint, route, max_tokens, stall_seconds)
    traffic = drive(caller, list(map(caller.request_for, prompts)), concurrency, stall_seconds)
    replies = list(map(caller.completion_in, traffic.exchanges, prompts))
    stalled_for = stall_seconds if traffic.has_stalled else None
    return LoadLevel(concurrency, replies, traffic.seconds, traffic.client_cpu_seconds, stalled_for)
