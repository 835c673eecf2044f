"""Finds the differences in what clients and operators see, beyond the answers and their speed."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tritoncheck.differences import attempts, operation
from tritoncheck.differences.difference import SERVER, Difference
from tritoncheck.differences.interface import interface_difference
from tritoncheck.differences.operation import ServerPair
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.outputs import GivenTolerances
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.support.grouping import grouped

# By case, the aspect in which a comparison judges what its check has recorded.
ASPECT_OF_CASE = {case: aspect for aspect, case in {**attempts.CASES, **operation.CASES}.items()}


def of_models(
    pairs: Sequence[Pair],
    tolerances: Mapping[str, GivenTolerances] | None,
    is_required: Callable[[SourcedResult], bool],
) -> Iterator[Difference]:
    """The OpenAI frontend shows no config, and a text model's requests are compared with its answers."""
    for pair in (pair for pair in pairs if not pair.candidate.frontend):
        yield interface_difference(pair)
        takes_text = any(answers.is_text for _, answers in pair.candidate.answers)
        if pair.production.is_asked and pair.candidate.is_asked and not takes_text:
            today = None if tolerances is None else tolerances.get(pair.production.name, {})
            yield from attempts.attempt_differences(pair, today, is_required)


def of_servers(
    pairs: Sequence[Pair],
    production: Sequence[SourcedResult],
    candidate: Sequence[SourcedResult],
    is_required: Callable[[SourcedResult], bool],
) -> Iterator[Difference]:
    """A server of several repositories has its results under each of them, and is compared once."""
    compared: set[tuple[str, ...]] = set()
    there, here = (grouped(filter(_is_of_a_server, side), lambda s: s.repository) for side in (production, candidate))
    own_pairs = grouped((pair for pair in pairs if not pair.candidate.frontend), lambda p: p.candidate.repository)
    names = {pair.production.name: pair.candidate.name for pair in pairs}
    for repository in own_pairs:
        results = list(filter(is_required, here.get(repository, [])))
        if (servers := tuple(f"{seen.run.id} {seen.result.id}" for seen in results)) not in compared:
            of = SERVER.model_copy(update={"repository": repository})
            yield from operation.operation_differences(ServerPair(of, there.get(repository, []), results, names))
        compared.add(servers)


def _is_of_a_server(seen: SourcedResult) -> bool:
    return seen.check.case in operation.CASES.values()
