"""Finds where behaviour changes along an ordered list, with few runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache


def changes(count: int, observe: Callable[[int], bool | None]) -> list[tuple[int, int]]:
    """Returns pairs of places that differ, with nothing usable between. `observe` gives None for an unusable place.

    Ends that differ are taken to have one change between them. Ends that agree may hide a bug that came and went,
    so then every place is tried until one differs.
    """
    seen = cache(observe)

    def first_usable(places: Iterable[int]) -> int | None:
        return next((place for place in places if seen(place) is not None), None)

    def narrow(low: int, high: int) -> tuple[int, int]:
        nearest_the_middle = sorted(range(low + 1, high), key=lambda place: abs(2 * place - low - high))
        if (middle := first_usable(nearest_the_middle)) is None:
            return low, high
        return narrow(middle, high) if seen(middle) == seen(low) else narrow(low, middle)

    first, last = first_usable(range(count)), first_usable(reversed(range(count)))
    if first is None or last is None:
        return []
    if seen(first) != seen(last):
        return [narrow(first, last)]
    other = next((place for place in _ever_finer(first, last) if seen(place) not in (None, seen(first))), None)
    return [] if other is None else [narrow(first, other), narrow(other, last)]


def changes_from_first_good(count: int, is_bad: Callable[[int], bool | None]) -> list[tuple[int, int]]:
    """Is like `changes`, where each place is judged against the first good one, which is therefore found first."""
    seen = cache(is_bad)
    start = next((place for place in range(count) if seen(place) is False), None)
    if start is None:
        return []
    recovery = [(place, start) for place in range(start) if seen(place)][-1:]
    later = changes(count - start, lambda offset: seen(start + offset))
    return recovery + [(start + low, start + high) for low, high in later]


def _ever_finer(low: int, high: int) -> Iterator[int]:
    spans = deque([(low, high)])
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield middle
            spans += [(low, middle), (middle, high)]
