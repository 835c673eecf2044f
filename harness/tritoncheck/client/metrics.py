"""Reads and parses a server's metrics port."""

from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.http import own_request
from tritoncheck.support.failures import NoAnswer
from tritoncheck.support.waiting import poll


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        # Without its TYPE line a counter keeps the name that Triton gave it, rather than gaining "_total".
        samples = "\n".join(line for line in text.splitlines() if not line.startswith("#"))
        self._samples = [sample for family in text_string_to_metric_families(samples) for sample in family.samples]

    def series(self, name: str, /, **labels: object) -> list[tuple[dict[str, str], float]]:
        """Returns the labels and value of each series that has this name and at least these labels."""
        wanted = {label: str(value) for label, value in labels.items()}.items()
        return [(s.labels, s.value) for s in self._samples if s.name == name and wanted <= s.labels.items()]

    def value(self, name: str, /, **labels: object) -> float:
        """Returns the sum of the matching series. A missing series is a failure, never a zero."""
        if not (found := self.series(name, **labels)):
            raise AssertionError(f"wanted the metric {name} with {labels}, but there is no such series.")
        return sum(value for _, value in found)


def scrape(endpoint: Endpoint) -> Metrics:
    def page() -> list[str]:
        # Triton calls itself ready a moment before this service starts.
        with suppress(NoAnswer):
            return [own_request(endpoint.unwatched(), "GET", "/metrics", port=endpoint.ports.metrics).text]
        endpoint.explain_loss(when, False)
        return []

    when = "on GET /metrics"
    with endpoint.expecting_an_answer(when, endpoint.seconds):
        if not (pages := poll(page, endpoint.seconds)):
            raise TimeoutError
    return Metrics(pages[0])
