"""Holds what a server says about a reply to what the model wrote. Where that is the same, nothing else was drift."""

from collections.abc import Iterator

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.structure import FINISH_REASONS, Breach, protocol_word, tokens_at_least
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.support.wording import visible


def breaches_of_the_same_output(
    reply: Completion, reference: Completion, request: TextRequest, *, has_the_same_tokens: bool
) -> Iterator[Breach]:
    """A candidate that has mended a wrong figure of production's is not to blame."""
    are_valid = {reply.finish_reason, reference.finish_reason} <= set(FINISH_REASONS)
    if are_valid and reply.ending != reference.ending and not _may_mend_the_ending(reply, request):
        now, was = (protocol_word(each.finish_reason) for each in (reply, reference))
        yield Breach(f"has the finish reason {now}, not {was}, though it wrote the same")
    if reference.reasoning and visible(reply.reasoning) != visible(reference.reasoning):
        yield Breach("has lost or changed its reasoning, though its tokens are the same")
    is_in_doubt = reply.choices == 1 and reply.counted_tokens != len(reply.logprobs)  # a count is of all choices
    if is_in_doubt and reply.counted_tokens and reference.counted_tokens:
        end_tokens = 0 if reply.ending == "length" else 1  # which not every server counts
        if abs(reply.counted_tokens - reference.counted_tokens) > end_tokens:
            problem = f"counts {reply.counted_tokens} tokens, not {reference.counted_tokens}, though it wrote the same"
            # Tokens that were not seen may spell one text in two ways.
            yield Breach(problem, may_be_drift=request.may_hold_tokens_back or not has_the_same_tokens)


def _may_mend_the_ending(reply: Completion, request: TextRequest) -> bool:
    """Triton's frontend says `stop` for a reply that was cut, and for a call that the request forced."""
    if reply.ending != "length":
        return bool(reply.tool_calls) and reply.ending == "tool_calls"
    is_counted = reply.counted_tokens or (reply.logprobs and not request.may_hold_tokens_back)
    return not (request.max_tokens and is_counted) or tokens_at_least(reply) >= request.max_tokens
