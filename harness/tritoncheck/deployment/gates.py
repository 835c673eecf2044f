"""Holds a model's requests until the case lets them go, which needs no guess at how long anything takes."""

import re
from collections.abc import Callable
from pathlib import Path

EVERY_GATE = "every-gate-is-open"


class Gate:
    """Starts shut, and holds requests until opened. The model's side is `wait_at_gate` in `fixtures/model_kit.py`."""

    def __init__(self, name: str, folder: Path, wait_for_log: Callable[[str, int], object]) -> None:
        self._name = name
        self._opened = folder / f"{name}.open"
        self._wait_for_log = wait_for_log

    def wait_for_arrivals(self, count: int = 1) -> None:
        """Waits until `count` requests have reached the gate since the server started, whether open or shut."""
        self._wait_for_log(f"a request reached the gate '{re.escape(self._name)}'", count)

    def open(self) -> None:
        self._opened.touch()

    def shut(self) -> None:
        self._opened.unlink(missing_ok=True)
