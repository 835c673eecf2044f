"""Holds what an operator sees of the whole server to production: its metrics, its stop and its log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tritoncheck.differences.deviations import Deviation, missing_record, summed_up
from tritoncheck.differences.difference import LOG, METRICS, STOP, Compared, Difference, gravest
from tritoncheck.record.client_view import MetricFamily, ServedMetrics, ServerFacts, Stop
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.record.stored_replies import read_stored
from tritoncheck.support.errors import BadInput
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import counted, gist_of, some_of

CASES = {METRICS: "server_metrics", STOP: "server_stops"}
_MOST_MODELS = 4


class ServerPair(NamedTuple):
    """The results of both sides for the server of one repository."""

    of: Compared
    production: Sequence[SourcedResult]
    candidate: Sequence[SourcedResult]
    names: Mapping[str, str]  # the candidate's, for each of production's models that it has


def operation_differences(pair: ServerPair) -> Iterator[Difference]:
    for aspect, case in CASES.items():
        tried = [seen for seen in pair.production if seen.check.case == case]
        there, here = (_recorded(side, case) for side in (pair.production, pair.candidate))
        if not (there and here):
            yield missing_record(pair.of, aspect, tried, has_the_candidate=bool(here))
        elif aspect == STOP:
            yield gravest(_of_stops(pair, there[-1][1], facts) for _, facts in here)
        else:
            yield gravest(_of_metrics(pair, there[-1][1], facts) for _, facts in here)
            yield _of_logs(pair.of, there, here[-1])


def _recorded(results: Sequence[SourcedResult], case: str) -> list[tuple[SourcedResult, ServerFacts]]:
    facts = ((seen, seen.result.measurements.server) for seen in results if seen.counts and seen.check.case == case)
    return [(seen, each) for seen, each in facts if each and (each.metrics or each.stops)]


def _of_metrics(pair: ServerPair, there: ServerFacts, here: ServerFacts) -> Difference:
    before, after = there.metrics or ServedMetrics(), here.metrics or ServedMetrics()
    if before.problem:
        return Difference(of=pair.of, aspect=METRICS, state="not_compared", text=f"on production {before.problem}")
    if after.problem:
        return Difference(
            of=pair.of, aspect=METRICS, state="worse", text=f"every metric is gone, since {after.problem}"
        )
    deviations = [
        Deviation("changed", f"the metric {name}", "is new") for name in after.families if name not in before.families
    ]
    for name, family in before.families.items():
        deviations += _of_a_family(f"the metric {name}", family, after.families.get(name), pair.names)
    counted_there = {pair.names[name] for name in pair.names.keys() - set(before.uncounted)}
    for model in sorted(counted_there.intersection(after.uncounted)):
        deviations.append(Deviation("changed", model, "answers, and its count of successes stays at 0"))
    return summed_up(pair.of, METRICS, deviations, f"the same {len(after.families)} families, with the same labels")


def _of_a_family(
    subject: str, was: MetricFamily, now: MetricFamily | None, names: Mapping[str, str]
) -> Iterator[Deviation]:
    if not now:
        yield Deviation("worse", subject, "is gone")
        return
    if was.type != now.type:
        yield Deviation("worse", subject, f"is a {now.type}, and on production a {was.type}")
    for label in sorted(set(was.labels) - set(now.labels)):
        yield Deviation("worse", subject, f"has lost the label {label}")
    for label in sorted(set(now.labels) - set(was.labels)):
        yield Deviation("changed", subject, f"has gained the label {label}, so queries that join on it need `sum by`")
    lost = sorted({name for name in was.models if name in names and {name, names[name]}.isdisjoint(now.models)})
    if lost and "model" in now.labels:
        yield Deviation("worse", subject, f"has no series for {', '.join(some_of(lost, _MOST_MODELS))}")


def _of_stops(pair: ServerPair, there: ServerFacts, here: ServerFacts) -> Difference:
    was, now, deviations = there.stops[-1], here.stops[-1], []
    # Only a model whose requests production has been seen to finish, each time, can be held to that.
    finished = {pair.names.get(name) for name in was.in_flight if not any(name in each.lost for each in there.stops)}
    bad = [each for each in here.stops if (was.exit_code == 0 and each.exit_code != 0) or finished & each.lost.keys()]
    is_newly_unclean = len(bad) == len(here.stops)
    if is_newly_unclean and now.may_be_chance and not here.stops[1:]:
        chance = "a cancelled stream can cause that, so compare again, or waive it"
        deviations.append(Deviation("unknown", "on SIGTERM", f"{now}, and on production {was}", chance))
    elif is_newly_unclean:
        deviations.append(Deviation("worse", "on SIGTERM", f"{now}, and on production {was}"))
    elif other := [each for each in here.stops if _outcome(each) != _outcome(was)]:
        how_often = f" in {len(other)} of {len(here.stops)} tries" if len(other) < len(here.stops) else ""
        deviations.append(Deviation("changed", f"on SIGTERM{how_often}", _beside(other[-1], there.stops)))
    if None not in (idle := (there.idle_exit_code, here.idle_exit_code)) and idle[0] != idle[1]:
        how = f"it exits {idle[1]}, and production {idle[0]}"
        why = "close a proxy's idle connections before a rolling update" if idle[1] else None
        deviations.append(Deviation("changed", "on SIGTERM with an idle HTTP connection open,", how, why))
    same = _of_a_clean_stop(now) if now.is_clean else f"{now}, as on production"
    return summed_up(pair.of, STOP, deviations, same)


def _outcome(stop: Stop) -> tuple[int | None, bool]:
    return stop.exit_code, bool(stop.lost)


def _beside(stop: Stop, productions: Sequence[Stop]) -> str:
    if alike := sum(_outcome(each) == _outcome(stop) for each in productions):
        return f"{stop}, as production does in {alike} of {len(productions)} tries"
    return f"{stop}, and on production {productions[-1]}"


def _of_a_clean_stop(stop: Stop) -> str:
    text = f"it finishes {counted(stop.finished, 'request')} in flight, and exits 0"
    if not stop.finished:
        text = "it exits 0; whether it finishes requests in flight was not tested"
    if stop.refused:
        models = ", ".join(some_of(list(stop.refused), _MOST_MODELS))
        text += f"; Triton refuses steps that are not yet queued ({models}), so drain its traffic first"
    return text


def _of_logs(
    of: Compared, there: Sequence[tuple[SourcedResult, ServerFacts]], here: tuple[SourcedResult, ServerFacts]
) -> Difference:
    known = {gist_of(line) for seen, facts in there for line in (*facts.warnings_at_start, *_later(seen, facts))}
    new = [line for line in here[1].warnings_at_start if gist_of(line) not in known]
    new += [private(line) for line in _later(*here) if gist_of(line) not in known]
    return summed_up(of, LOG, (Deviation("changed", "its log newly says:", line) for line in new), "no new warning")


def _later(seen: SourcedResult, facts: ServerFacts) -> list[str]:
    assert facts.later_warnings
    with suppress(BadInput):  # the models' own differences say that private/ is lost
        return list(read_stored(facts.later_warnings, Path(seen.folder)).index.errors.values())
    return []
