"""Judges seeds, temperature and `n`. Each side is held to itself, since releases may draw other numbers."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.judges.text_requests import Replayed
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, some_of

_SEVERAL = 3  # different texts, of four

Both = tuple[Replayed, Replayed]


def sampling_differences(pair: Pair, on_both: Sequence[Both]) -> Iterator[Difference]:
    if seeded := [(was, now) for was, now in on_both if was.with_its_seed]:
        lines = [*_lost_sampling(seeded), *_lost_seeds(seeded)]
        text = f"{len(lines)} of {counted(len(seeded), 'seeded request')} are not sampled as on production"
        yield _difference(pair, "sampling", lines, text if lines else "seeds and temperature work as on production")
    if with_n := [(was, now) for was, now in on_both if was.choices_given and now.choices_given is not None]:
        lines = [
            f"{now.request.origin}: it gets {counted(now.choices_given or 0, 'choice')}, not {was.choices_given}"
            for was, now in with_n
            if now.choices_given not in (was.choices_given, was.request.body.get("n"))
        ]
        text = f"{len(lines)} of {counted(len(with_n), 'request')} with `n` get another number than on production"
        yield _difference(pair, "choices", lines, text if lines else "as many as on production, or as `n` asks for")


def _difference(pair: Pair, part: str, lines: Sequence[str], text: str) -> Difference:
    found = pair.difference(ANSWERS, "worse" if lines else "same", text, part)
    return found.model_copy(update={"evidence": some_of(lines)})


def _lost_sampling(seeded: Sequence[Both]) -> Iterator[str]:
    for was, now in seeded:
        if not now.with_its_seed:
            yield f"{now.request.origin}: it is refused unless it is greedy"
        elif len(set(was.with_other_seeds)) >= _SEVERAL and len(set(now.with_other_seeds)) == 1:
            yield f"{now.request.origin}: every seed gives the same text, as if there were no temperature"


def _lost_seeds(seeded: Sequence[Both]) -> Iterator[str]:
    """A server that drops the seed drops it from every such request, and rounding strikes only here and there."""
    telling = [now for was, now in seeded if len(set(was.with_its_seed)) == 1 and len(set(now.with_other_seeds)) > 1]
    for alike in grouped(telling, lambda now: (now.request.route, now.request.is_streamed)).values():
        if len(lost := list(filter(_ignores_its_seed, alike))) >= len(alike) / 2:
            yield from (f"{now.request.origin}: the same seed gives other text each time" for now in lost)


def _ignores_its_seed(sampled: Replayed) -> bool:
    """Rounding parts the replies to one seed too, but later than other seeds do."""
    own, others = sampled.with_its_seed, sampled.with_other_seeds[1:]  # the first of those is of its own seed
    by_chance = max(common_prefix(*pair) for pair in (*product(own, others), *combinations(others, 2)))
    stay_together = [common_prefix(*pair) > by_chance for pair in combinations(own, 2)]
    return len(set(own)) >= _SEVERAL and sum(stay_together) < len(stay_together) / 2
