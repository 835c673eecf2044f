"""Sees whether a running server has died or restarted, by requests that only read."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.gateway import Unreachable
from tritoncheck.client.gateway_failures import GatewayFailure, Trouble
from tritoncheck.client.http import own_request
from tritoncheck.client.http_requests import model_path
from tritoncheck.client.pace import GAPS, RequestPace
from tritoncheck.deployment.running_status import READINESS_QUESTIONS
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NoAnswer

_A_LITTLE_QUICKER = 0.8  # of the gap between requests, so that a pace at the very limit shows as too quick


class _Sign(Enum):
    ANSWER = auto()
    TURNED_AWAY = auto()  # by the gateway, which does not say why
    NONE = auto()


class SignsOfLife:
    """Triton does not say when it started. But it counts each model's requests, and a restart sets that count back."""

    def __init__(self, name: str, endpoint: Endpoint, models: Sequence[str]) -> None:
        self._name = name
        self._endpoint = endpoint
        self._models = models
        self._model = models[0]  # whose count is watched
        self._path = model_path(self._model)
        self._has_one_count = True  # replicas have one each, which then shows nothing
        self._count: int | None = None
        self._is_down = self._is_silent = self._has_been_down = self._count_fell = False
        self._was_only_turned_away = False  # when it was last found down
        self._lock = threading.Lock()
        self.pace = RequestPace()

    @property
    def problem(self) -> str | None:
        """What the looks so far have found."""
        if self._was_only_turned_away and (self._is_down or self._has_been_down):
            when = "now turns" if self._is_down else "for a time turned"
            return f"The gateway at {self._name} {when} every request away (503), so its server may have died."
        if self._is_down:
            return f"The server at {self._name} has died: it answered when the run began, and no longer does."
        if self._is_silent:
            return f"The server at {self._name} has died or hangs: it answered when the run began, and is now silent."
        if self._has_been_down:
            return f"The server at {self._name} died or restarted during the run: for a time it did not answer."
        if self._count_fell:
            why = "that model's count of requests went back"
            return f"The server at {self._name} restarted during the run, or loaded {self._model} again: {why}."
        return None

    def look(self, seconds: float, last_asked: str | None) -> bool:
        """Returns whether the server is up now."""
        with self._lock:
            endpoint, was_down = replace(self._endpoint, seconds=seconds, has_been_silent=False), self._is_down
            sign = self._best_sign(endpoint)
            self._is_down = sign is not _Sign.ANSWER
            if self._is_down:
                self._was_only_turned_away = sign is _Sign.TURNED_AWAY
            self._is_silent = endpoint.has_been_silent
            has_lived_on = not self.problem and self._has_kept_its_count(endpoint, last_asked)
            self._has_been_down |= was_down and not self._is_down and not has_lived_on  # or only its gateway was
            return not self._is_down

    def turns_reads_away(self, seconds: float) -> bool:
        """Tells whether the gateway turns away even requests that reach no model, if they come at today's pace."""
        endpoint = replace(self._endpoint, seconds=seconds, has_been_silent=False)
        for _ in range(READINESS_QUESTIONS):
            if (sign := self._sign(endpoint, _A_LITTLE_QUICKER)) is not _Sign.ANSWER:
                break
        return sign is _Sign.TURNED_AWAY

    def _best_sign(self, endpoint: Endpoint) -> _Sign:
        """A gateway may fail one request of many, or limit their rate. So all have to fail, and slow ones too."""
        pauses = [*GAPS, 2 * GAPS[-1]]
        for _ in range(READINESS_QUESTIONS):
            sign = self._sign(endpoint)
            if sign is _Sign.ANSWER or endpoint.has_been_silent:
                return _Sign.ANSWER
            if sign is _Sign.TURNED_AWAY and pauses:
                time.sleep(pauses.pop(0))
        return sign

    def _sign(self, endpoint: Endpoint, part_of_the_gap: float = 1) -> _Sign:
        self.pace.wait(part_of_the_gap)
        try:
            own_request(endpoint, "GET", self._path, is_retried=False)
        except GatewayFailure as failure:
            signs = {Trouble.RATE_LIMIT: _Sign.ANSWER, Trouble.UNEXPLAINED: _Sign.TURNED_AWAY}
            return signs.get(failure.trouble, _Sign.NONE)
        except (NoAnswer, Unreachable):
            return _Sign.NONE
        except (Infrastructure, AssertionError):  # a refusal or a redirect is an answer too
            pass
        return _Sign.ANSWER

    def _has_kept_its_count(self, endpoint: Endpoint, last_asked: str | None) -> bool:
        """Tells whether the count shows that this is still the process which the last look saw."""
        if not self._has_one_count:
            return False
        before = self._count
        # A gateway may hide the statistics, and whatever stands in for Triton may have none.
        with suppress(AssertionError, Infrastructure, KeyError, TypeError, ValueError, AttributeError):
            if not before:
                self._model = last_asked or self._a_model_in_use(endpoint)
            if counts := self._counts(endpoint, self._model, READINESS_QUESTIONS):
                self._has_one_count = counts == sorted(counts)
                self._count_fell = self._has_one_count and counts[-1] < (before or 0)
                self._count = counts[0]
                return self._has_one_count and before is not None and counts[0] >= max(before, 1)
        return False

    def _a_model_in_use(self, endpoint: Endpoint) -> str:
        """A count of 0 cannot go back, so it is watched only on a server that nobody else has asked."""
        for model in self._models if self._models[1:] else ():
            with suppress(KeyError):  # it is not loaded
                if any(self._counts(endpoint, model, 1)):
                    return model
        return self._model

    def _counts(self, endpoint: Endpoint, model: str, times: int) -> list[int]:
        counts = []
        for _ in range(times):
            self.pace.wait()
            with suppress(GatewayFailure):
                about = own_request(endpoint, "GET", f"{model_path(model)}/stats", is_retried=False).json()
                counts.append(sum(int(version.get("inference_count", 0)) for version in about["model_stats"]))
        return counts
