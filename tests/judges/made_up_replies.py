"""Replies with log-probabilities. Each word is a token, and its runner-up is the word with a star."""

from tritoncheck.judges.completion import Completion

USUAL = " The capital of France is Paris, which lies on the river Seine."


def reply(text=USUAL, *, lead=5.0, shift=0.0, tokens=None, has_logprobs=True, **fields):
    """`lead` is how far each runner-up is behind, and `shift` moves every rival."""
    words = [f" {word}" for word in (tokens or text).split()]
    steps = [[(word, -0.1), *_rivals(word, -0.1 - lead - shift)] for word in words] if has_logprobs else []
    usual = {"role": "assistant", "finish_reason": "stop", "prompt_tokens": 20, "counted_tokens": len(words)}
    return Completion("", text, **{"logprobs": steps, **usual, **fields})


def _rivals(word, logprob):
    runner_up = word.removesuffix("*") if word.endswith("*") else f"{word}*"
    return [(runner_up, logprob), *((f"<{rank}>", logprob - rank) for rank in (1, 2, 3))]
