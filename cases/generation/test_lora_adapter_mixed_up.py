"""A LoRA adapter changes the replies that ask for it, and no others, even within one batch."""

from tritoncheck import Fault, Llm, assert_right, background, case, expect, needs, require, symptom

pytestmark = case(
    reports=[],
    proof=Fault("ignores_adapter", "adapter_sticks", "adapter_spills", "adapter_lost_in_batch"),
    impact="wrong_result",
    concerns=["llm_engines"],
)

TOKENS = 20
ADAPTED, BASE = {"lora_name": "adapter"}, {}


def count_from(first):
    """A model continues a count by a wide margin, so rounding in a batch does not change the reply."""
    return " ".join(f"{number}," for number in range(first, first + 12))


def ask(llm, prompt, which, tokens=TOKENS):
    reply = llm.complete(prompt, tokens, stream=True, **which)
    expect("the error", reply.error, None)
    # A random adapter may choose tokens that have no text. But a reply with no tokens is not a changed one.
    require(reply.text or reply.counted_tokens == tokens, "a reply had neither text nor a full count of tokens")
    return reply


def texts_beside(llm, prompt, which, other):
    """Asks again and again for as long as one long reply of the other kind lasts."""
    running, replies = background(ask, llm, count_from(701), other, llm.longest_reply // 3), []
    while not running.done():
        replies.append(ask(llm, prompt, which))
    long = running.result()
    overlapped = any(long.first_token < reply.first_token and reply.ended < long.ended for reply in replies)
    require(overlapped, "no reply was made while one of the other kind was under way")
    return {reply.text for reply in replies}


@needs(features=["lora"])
def test_only_the_adapters_reply_changes(triton):
    server = triton.serve(Llm(adapter="adapter"))
    assert_right(server.ask())
    llm, prompt = server.llm(), count_from(301)
    before, adapted, after = (ask(llm, prompt, which).text for which in (BASE, ADAPTED, BASE))
    with symptom():
        assert adapted != before, f"wanted the adapter to change the reply, but it is the base model's: {before!r}"
        expect("the base model's reply after the adapter's", after, before)


@needs(features=["lora", "streaming"])
def test_a_batch_keeps_them_apart(triton):
    server = triton.serve(Llm(adapter="adapter"))
    assert_right(server.ask())
    # The adapter first meets this prompt in a mixed batch, so no cached prefix can stand in for it there.
    llm, prompt = server.llm(), count_from(501)
    alone = ask(llm, prompt, BASE).text
    adapted, base = texts_beside(llm, prompt, ADAPTED, BASE), texts_beside(llm, prompt, BASE, ADAPTED)
    with symptom():
        # A random adapter leaves near ties, so its own replies may differ from each other.
        assert alone not in adapted, f"wanted the adapter to apply beside the base model, but it replied {alone!r}"
        expect("the base model's replies beside the adapter", base, {alone})
