"""Sees whether a running server has died or restarted, by requests that only read."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.gateway import Unreachable
from tritoncheck.client.gateway_failures import GatewayFailure, Trouble
from tritoncheck.client.http import own_request
from tritoncheck.client.http_requests import model_path
from tritoncheck.deployment.running_status import READINESS_QUESTIONS
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NoAnswer


class SignsOfLife:
    """Triton does not say when it started. But it counts each model's requests, and a restart sets that count back."""

    def __init__(self, name: str, endpoint: Endpoint, models: Sequence[str], *, is_frontend: bool) -> None:
        self._name = name
        self._endpoint = endpoint
        self._models = models
        self._model = models[0]  # whose count is watched
        self._path = "/v1/models" if is_frontend else model_path(self._model)
        self._has_one_count = not is_frontend  # replicas have one each, which then shows nothing
        self._count: int | None = None
        self._is_down = self._is_silent = self._has_been_down = self._count_fell = False
        self._lock = threading.Lock()

    @property
    def problem(self) -> str | None:
        """What the looks so far have found."""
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
            # A gateway may fail one request of many, so the server is down only if all of them fail.
            tries = (self._answers(endpoint) or endpoint.has_been_silent for _ in range(READINESS_QUESTIONS))
            self._is_down = not any(tries)
            self._is_silent = endpoint.has_been_silent
            has_lived_on = not self.problem and self._has_kept_its_count(endpoint, last_asked)
            self._has_been_down |= was_down and not self._is_down and not has_lived_on  # or only its gateway was
            return not self._is_down

    def _answers(self, endpoint: Endpoint) -> bool:
        try:
            own_request(endpoint, "GET", self._path, is_retried=False)
        except GatewayFailure as failure:
            return failure.trouble is Trouble.RATE_LIMIT
        except (NoAnswer, Unreachable):
            return False
        except (Infrastructure, AssertionError):  # a refusal or a redirect is an answer too
            pass
        return True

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
            with suppress(GatewayFailure):
                about = own_request(endpoint, "GET", f"{model_path(model)}/stats", is_retried=False).json()
                counts.append(sum(int(version.get("inference_count", 0)) for version in about["model_stats"]))
        return counts
