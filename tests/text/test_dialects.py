from itertools import accumulate

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.models.config import parse_config
from tritoncheck.text.dialects import TensorDialect, VllmDialect, recognise
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.text.route import TextRoute

PROMPT = "411, 412,"


def dialect_of(inputs, *, server="2.51.0", output="text_output", more=""):
    """A name that ends in ? is optional."""
    tensors = [f'input {{ name: "{name.rstrip("?")}" optional: {name.endswith("?")} }}' for name in inputs.split()]
    config = parse_config(f'{" ".join(tensors)} output {{ name: "{output}" }} {more}')
    return recognise(config, server)


def test_a_vllm_model_is_asked_for_a_fixed_length():
    inputs = dialect_of("text_input stream? sampling_parameters? image?").inputs(PROMPT, 5, stream=True)
    assert inputs["sampling_parameters"] == '{"temperature": 0, "max_tokens": 5, "ignore_eos": true}'


@pytest.mark.parametrize(
    ("server", "declared", "sent"),
    [
        (
            "2.39.0",
            "max_tokens bad_words stop_words top_k? temperature? min_length? stream?",
            {"max_tokens": 5, "bad_words": "", "stop_words": "", "top_k": 1, "stream": True},
        ),
        (
            "2.53.0",
            "max_tokens bad_words? top_k? min_length? exclude_input_in_output? stream?",
            {"max_tokens": 5, "top_k": 1, "min_length": 5, "exclude_input_in_output": True, "stream": True},
        ),
        ("2.71.0", "max_tokens min_tokens?", {"max_tokens": 5, "min_tokens": 5}),
        (
            "2.71.0",
            "streaming? sampling_param_max_tokens? sampling_param_top_k? sampling_param_exclude_input_from_output?",
            {
                "streaming": True,
                "sampling_param_max_tokens": 5,
                "sampling_param_top_k": 1,
                "sampling_param_exclude_input_from_output": True,
            },
        ),
    ],
)
def test_a_tensorrt_llm_model_gets_only_what_it_declares(server, declared, sent):
    dialect = dialect_of(f"text_input {declared}", server=server)
    assert dialect.inputs(PROMPT, 5, stream=True) == {"text_input": PROMPT, **sent}


def test_sampling_can_be_overridden():
    assert (
        dialect_of("text_input max_tokens temperature?").inputs("", 1, stream=False, temperature=-1)["temperature"] < 0
    )


def test_other_models_are_not_taken_for_text_models():
    assert dialect_of("text_input") is None
    assert dialect_of("text_input max_tokens", output="embedding") is None
    assert dialect_of("input_ids request_output_len") is None


def test_accumulate_tokens_says_how_a_bls_model_streams():
    parameter = 'parameters { key: "accumulate_tokens" value { string_value: "%s" } }'
    chunks = [" 4", " 41"]
    assert dialect_of("text_input max_tokens", more=parameter % "True").text(PROMPT, chunks) == " 41"
    assert dialect_of("text_input max_tokens", more=parameter % "${accumulate_tokens}").text(PROMPT, chunks) == " 4 41"


@pytest.mark.parametrize(
    "chunks",
    [
        [" 41", "3", ","],
        [f"{PROMPT} 413,"],
        [f"<s> {PROMPT} 413,"],
        ["<|begin_of_text|>411,412, 413,"],
        [" 4", " 41", " 413,", ""],
        [f"{PROMPT} 4", f"{PROMPT} 41\ufffd", f"{PROMPT} 413,"],
    ],
)
def test_a_model_of_unknown_habits_is_understood(chunks):
    assert TensorDialect(cumulative=None).text(PROMPT, chunks) == " 413,"


def test_a_repeated_token_is_not_taken_for_cumulative_text():
    assert VllmDialect(cumulative=None).text(PROMPT, [" meteor"] * 3) == " meteor meteor meteor"


def test_a_streamed_reply_that_repeats_its_prompt_keeps_it():
    assert VllmDialect().text("la la", ["la", " la", " la"]) == "la la la"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(min_size=1), st.lists(st.text(st.characters(exclude_characters="\ufffd"), min_size=1), min_size=1))
def test_echoed_and_cumulative_replies_give_the_same_text(prompt, tokens):
    dialect, text = VllmDialect(cumulative=None), "".join(tokens)
    assert dialect.text(prompt, [prompt + text]) == text
    assert dialect.text(prompt, [prompt + so_far for so_far in accumulate(tokens)]) == text


@pytest.mark.parametrize("chunks", [[" 413,", " 413, 414,"], [f"{PROMPT} 413,", " 414,"]], ids=["growing", "echo"])
def test_through_the_frontend_a_text_is_what_clients_read(chunks):
    own = dialect_of("text_input max_tokens stream?")
    through_it = OpenAiRoute.in_front_of(TextRoute("ensemble", own), is_vllm=False).dialect
    assert (own.text(PROMPT, chunks), through_it.text(PROMPT, chunks)) == (" 413, 414,", "".join(chunks))
