"""Judges seeds, temperature, penalties and `n`. Each side is held to itself, since releases may draw other numbers."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.flaws import FEWEST_TO_BE_SURE
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.judges.text_requests import Replayed
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, some_of

_SEVERAL = 3  # different texts, of four

Both = tuple[Replayed, Replayed]


def sampling_differences(pair: Pair, served: Sequence[Both]) -> Iterator[Difference]:
    on_both = [(was, now) for was, now in served if not now.reply.error]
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
    yield from _of_penalties(pair, on_both)


def _of_penalties(pair: Pair, served: Sequence[Both]) -> Iterator[Difference]:
    """A penalty that changes most of production's replies is lost if most of those come as they do without it."""
    if unserved := [now for was, now in served if was.without_penalties and not now.without_penalties]:
        text = f"it has no reply to {counted(len(unserved), 'request')} sent again with no penalty, and production has"
        yield pair.difference(ANSWERS, "unknown", text, "repeated requests", "See its log, and compare again.")
    tried = [(name, was, now) for was, now in served if now.without_penalties for name in was.with_a_penalty]
    has_worked, lost = False, {}
    for (name, route), alike in grouped(tried, lambda each: (each[0], each[1].request.route)).items():
        if len(telling := [now for _, was, now in alike if _is_changed_by(name, was)]) > len(alike) / 2:
            has_worked = True
            if (count := sum(_ignores(name, now) for now in telling)) > len(telling) / 2:
                lost[f"{name} does nothing to {count} of {len(telling)} replies to {route}"] = count
    if lost and max(lost.values()) < FEWEST_TO_BE_SURE:
        remedy = f"To tell that from drift, give at least {FEWEST_TO_BE_SURE} requests with it."
        yield pair.difference(ANSWERS, "unknown", next(iter(lost)), "penalties", remedy)
    elif has_worked:
        text = "one that works on production is ignored or refused" if lost else "they work as on production"
        yield _difference(pair, "penalties", list(lost), text)


def _is_changed_by(penalty: str, replayed: Replayed) -> bool:
    """Tells whether the reply with it parts from those without it sooner than they part from each other."""
    plain, penalised = replayed.without_penalties, replayed.with_a_penalty[penalty]
    if not plain or penalised in plain:
        return False
    return common_prefix(penalised, plain[0]) < common_prefix(plain[0], plain[-1])


def _ignores(penalty: str, replayed: Replayed) -> bool:
    return penalty not in replayed.with_a_penalty or replayed.with_a_penalty[penalty] in replayed.without_penalties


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
