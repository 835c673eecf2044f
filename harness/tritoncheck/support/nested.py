"""Walks the lists and dicts that a record is made of."""

from collections.abc import Callable
from typing import Any


def with_each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: with_each_text(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [with_each_text(value, change) for value in data]
    return change(data) if type(data) is str else data
