"""Holds each reply of the candidate's replay to production's: its structure first, and then its log-probabilities."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from tritoncheck.differences.difference import ANSWERS, INTERFACE, LOGPROBS, REFUSED, Difference, State
from tritoncheck.differences.outputs import output_differences
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.penalties import penalty_differences
from tritoncheck.differences.sampling import Both, sampling_differences
from tritoncheck.differences.texts import Judged, difference_of
from tritoncheck.judges.flaws import flaw_in, parting_of
from tritoncheck.judges.logprobs import FEWEST_FOR_A_MEAN, HARMFUL_DISTANCE, NOTABLE_DISTANCE
from tritoncheck.judges.outputs import GivenTolerances, tolerances_by_output
from tritoncheck.judges.questions import Question
from tritoncheck.judges.text_requests import Replayed, from_stored
from tritoncheck.record.stored_replies import Index, Replies
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import counted, first_line, some_of

EMBEDDING = "text_output"  # as the vLLM backend calls it, so that one tolerance holds with and without the frontend


def replay_differences(pair: Pair, before: Index, after: Index, tolerances: GivenTolerances) -> Iterator[Difference]:
    if after.replay is None:  # its check has failed before, or is of format 1
        if before.replay:
            yield pair.difference(ANSWERS, "unknown", "its run ended before the replay", "requests")
        return
    there, here = ({each.request.key: each for each in from_stored(side.replay or [])} for side in (before, after))
    if before.context_tokens and (after.context_tokens or before.context_tokens) < before.context_tokens:
        text = f"its context is {after.context_tokens:,} tokens, and production's {before.context_tokens:,}"
        yield pair.difference(INTERFACE, "worse", text, "context")
    if _of_the_user(there) != _of_the_user(here) and before.replay is not None:
        yield pair.difference(ANSWERS, "unknown", "production was sent other requests", "requests")
    both = [(was, here[key]) for key, was in there.items() if key in here]
    served = [(was, now) for was, now in both if not was.reply.error]
    yield from _of_productions_refusals(pair, both)
    by_kind = grouped(served, lambda each: each[0].request.kind)
    judged = {kind: [_judge(*each) for each in alike] for kind, alike in by_kind.items()}
    # Where nothing else has drifted, drift is a poor excuse for even one odd reply.
    has_drifted = any(_has_drifted(each) for replies in judged.values() for each in replies)
    yield from (
        difference_of(pair, kind, replies, len(served) if has_drifted else 0) for kind, replies in judged.items()
    )
    yield from _of_embeddings(pair, served, tolerances)
    on_both = [(was, now) for was, now in served if not now.reply.error]
    yield from sampling_differences(pair, on_both)
    yield from penalty_differences(pair, on_both)
    measured = [
        (was.request.is_built_in, each.parted.distance)
        for kind, alike in by_kind.items()
        for (was, _), each in zip(alike, judged[kind], strict=True)
        if each.parted
    ]
    if not (served and all(was.reply.embeddings for was, _ in served)):
        yield _of_distances(pair, measured)


def unsent_requests(pairs: Sequence[Pair]) -> Iterator[Difference]:
    """Only the frontend can turn a chat into a prompt."""
    through_it = {pair.production.name for pair in pairs if pair.candidate.frontend and pair.candidate.answers}
    for pair in (pair for pair in pairs if pair.production.name not in through_it):
        if count := max((answers.left_to_the_frontend for _, answers in pair.candidate.answers), default=0):
            text = f"{counted(count, 'request')} can be sent only through the OpenAI frontend"
            remedy = "Compare two targets that have one, with --frontend openai."
            yield pair.difference(ANSWERS, "unknown", text, "chat requests", remedy)


def _of_the_user(replay: Mapping[str, Replayed]) -> set[str]:
    return {key for key, each in replay.items() if not each.request.is_built_in}


def _has_drifted(judged: Judged) -> bool:
    return judged.before.meaning != judged.after.meaning and not judged.flaw


def _judge(was: Replayed, now: Replayed) -> Judged:
    request, origin = was.request, now.request.origin
    flaw = flaw_in(now.reply, was.reply, Question("", request.answer), request=request)
    return Judged(origin, was.reply, now.reply, flaw, parting_of(now.reply, was.reply, request))


def _of_productions_refusals(pair: Pair, both: Sequence[Both]) -> Iterator[Difference]:
    own = [(was, now) for was, now in both if not was.request.is_built_in]
    if not (refused := [(was, now) for was, now in own if was.reply.error]):
        return
    share = f"{len(refused)} of your {counted(len(own), 'request')}"
    kinds = grouped((was for was, _ in own), lambda was: was.request.kind)
    unseen = [kind for kind, alike in kinds.items() if all(was.reply.error for was in alike)]
    state: State = "unknown" if unseen or len(refused) > len(own) / 2 else "not_compared"
    text = f"production refuses {share}"
    if unseen:
        text += f", so none of {' or '.join(unseen)} was compared"
    remedy = "If it should not, give server.flags the flags of your frontend. If it should, take them out of the file."
    if state != "unknown" and (served := sum(not now.reply.error for _, now in refused)):
        state, text = "changed", f"{text}, and the candidate serves {served} of those"
    found = pair.difference(ANSWERS, state, text, REFUSED, remedy)
    lines = [f"{was.request.origin}: {private(first_line(was.reply.error or ''))}" for was, _ in refused]
    found.evidence = some_of(lines)
    yield found


def _of_embeddings(pair: Pair, served: Sequence[Both], given: GivenTolerances) -> Iterator[Difference]:
    if not (with_vectors := [each for each in served if each[0].reply.embeddings and each[1].reply.embeddings]):
        return
    index = Index(origins=[now.request.origin for _, now in with_vectors])
    before, after = (
        Replies(index, [{EMBEDDING: [np.array(vector, float) for vector in each.reply.embeddings]} for each in side])
        for side in zip(*with_vectors, strict=True)
    )
    yield from output_differences(
        pair, before, after, tolerances_by_output(pair.production.name, given, {EMBEDDING: True})
    )


def _of_distances(pair: Pair, measured: Sequence[tuple[bool, float]]) -> Difference:
    """The user's own requests are also taken by themselves, so that the built-in ones cannot water them down."""
    if not measured:
        return pair.difference(ANSWERS, "not_compared", "they are not given by both sides", LOGPROBS)
    everything, own = [each for _, each in measured], [each for is_built_in, each in measured if not is_built_in]
    distances = max([everything, own], key=fmean) if len(own) >= FEWEST_FOR_A_MEAN else everything
    distance = fmean(distances)
    text = f"they are {distance:.3f} from production's, over {counted(len(distances), 'request')}"
    if distance <= NOTABLE_DISTANCE:
        state: State = "same"
    elif distance <= HARMFUL_DISTANCE:
        state, text = "changed", f"{text}, which is about as much as 8-bit weights or an 8-bit cache move them"
    else:
        state, text = "worse", f"{text}, and rounding explains at most {HARMFUL_DISTANCE}"
    if len(distances) < FEWEST_FOR_A_MEAN and state != "same":
        remedy = f"To tell that from chance, give at least {FEWEST_FOR_A_MEAN} requests."
        return pair.difference(ANSWERS, "unknown" if state == "worse" else state, text, LOGPROBS, remedy)
    return pair.difference(ANSWERS, state, text, LOGPROBS)
