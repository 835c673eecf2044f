"""Sees whether a running server has died or restarted, by requests that only read."""

from contextlib import suppress
from dataclasses import replace

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.gateway import Unreachable
from tritoncheck.client.http import own_request
from tritoncheck.client.http_requests import model_path
from tritoncheck.deployment.attaching import READINESS_QUESTIONS
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NoAnswer

_NOBODY_BEHIND_THE_GATEWAY = (502, 503, 504)


class SignsOfLife:
    """Triton does not say when it started. But it counts each model's requests, and a restart sets that count back."""

    def __init__(self, name: str, endpoint: Endpoint, model: str, *, is_frontend: bool) -> None:
        self._name = name
        self._endpoint = endpoint
        self._model = model  # whose count is watched
        self._path = "/v1/models" if is_frontend else model_path(model)
        self._has_one_count = not is_frontend  # replicas have one each, which then shows nothing
        self._count = 0
        self._is_down = self._is_silent = self._has_been_down = self._count_fell = False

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

    def look(self, seconds: float, last_asked: str | None) -> None:
        endpoint = replace(self._endpoint, seconds=seconds, has_been_silent=False)
        # A gateway may fail one request of many, so the server is down only if all of them fail.
        tries = (self._answers(endpoint) or endpoint.has_been_silent for _ in range(READINESS_QUESTIONS))
        self._is_down = not any(tries)
        self._is_silent = endpoint.has_been_silent
        self._has_been_down |= self._is_down
        if self._has_one_count and not self.problem:
            if not self._count and last_asked:
                self._model = last_asked
            self._compare_counts(endpoint)

    def _answers(self, endpoint: Endpoint) -> bool:
        try:
            return own_request(endpoint, "GET", self._path).status not in _NOBODY_BEHIND_THE_GATEWAY
        except (NoAnswer, Unreachable):
            return False
        except (Infrastructure, AssertionError):  # a refusal or a redirect is an answer too
            return True

    def _compare_counts(self, endpoint: Endpoint) -> None:
        # A gateway may hide the statistics, and whatever stands in for Triton may have none.
        with suppress(AssertionError, Infrastructure, KeyError, TypeError, ValueError, AttributeError):
            counts = [self._requests_so_far(endpoint) for _ in range(READINESS_QUESTIONS)]
            self._has_one_count = counts == sorted(counts)
            self._count_fell = self._has_one_count and counts[-1] < self._count
            self._count = counts[0]

    def _requests_so_far(self, endpoint: Endpoint) -> int:
        versions = own_request(endpoint, "GET", f"{model_path(self._model)}/stats").json()["model_stats"]
        return sum(int(version.get("inference_count", 0)) for version in versions)
