"""Checks that a waiting request gets the slot of one that was cancelled."""

from tritoncheck import expect, require, symptom


def assert_cancel_frees_a_slot(llm):
    # One client stays. Its tokens are a clock that suits any GPU, and it ends no later than the others would.
    clock, *others = [llm.start(llm.longest_reply) for _ in range(llm.model.batch_size)]
    for generation in (clock, *others):
        generation.wait_for_chunks()
    waiting = llm.start(8)
    # This wait is short, since a fast engine runs ahead of its replies and could end before it hears of the cancel.
    clock.wait_for_chunks(len(clock.times) + llm.longest_reply // 24)
    require(not waiting.times, "a request did not have to wait, so the slots were not full")
    for generation in others:
        generation.cancel()
    cancelled = len(clock.times)
    expect("errors", [clock.finish().error, waiting.finish().error], [None, None])
    left, waited = len(clock.times) - cancelled, clock.chunks_by(waiting.times[0]) - cancelled
    require(left > len(clock.times) / 2, "the generations were nearly over before they could be cancelled")
    with symptom():
        assert waited < left * 0.75, (
            f"wanted a slot soon after the cancel, but it took {waited} of the {left} tokens left."
        )
