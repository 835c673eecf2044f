import base64
import html
import json
import shlex
from urllib.parse import quote

import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.support import redaction
from tritoncheck.support.addresses import parse_address
from tritoncheck.support.errors import BadInput


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    monkeypatch.setattr(redaction, "_known", [])
    monkeypatch.setattr(redaction, "_passwords", {})
    monkeypatch.setattr(redaction, "_header_values", {})


@pytest.mark.parametrize(
    "text",
    [
        "redis://:s3cr3t-x@host",
        "https://me:p@ss/@host".replace("p@ss/", "s3cr3t@x"),
        "https://blob.example.org/m?sv=1&sig=s3cr3t%2Fxyz&se=2",
        "--backend-config=python,password=s3cr3t",
        "--http-restricted-api=health,metadata:admin-key=s3cr3t",
        '{"hf_token": "s3cr3t-xyz"}',
        r"{\"api_key\": \"s3cr3t-xyz\"}",
        "{'db_password': 'my s3cr3t phrase'}",
        'parameters { key: "aws_secret" value: { string_value: "s3cr3t-xyz" } }',
        'parameters: { key: "api_key", value: { string_value: "s3cr3t-xyz" } }',
        'parameters: < key: "api_key"; value < string_value: "s3cr3t-xyz" > >',
        '"password": {\n            "string_value": "s3cr3t"\n        }',
        r"{\"password\":{\"string_value\":\"s3cr3t\"}}",
        "Authorization: Bearer s3cr3t-xyz",
        "AccountName=a;AccountKey=s3cr3t/xyz==;",
        f"hf_s3cr3t{'a' * 30}",
    ],
)
def test_a_secret_of_a_known_shape_is_hidden(text):
    assert "s3cr3t" not in redaction.clear(text) and "***" in redaction.clear(text)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=123456789 tokenizer_dir=/models/tokenizer",
        '{"eos_token": "<|endoftext|>", "token_id": 123456789}',
        'parameters { key: "gpt_model_path" value: { string_value: "/engines/llama" } }',
        "Unable to initialize shared memory key 'triton_python_backend_shm_region_2'",
        "http://127.0.0.1:8000/v2 and me@example.org",
        "no token for 10 s",
        '{"first_token": 4882.307152982}',
    ],
)
def test_ordinary_text_stays(text):
    assert redaction.clear_message(text) == text


@settings(derandomize=True, deadline=None)
@given(st.text("ab'\"\\ é/&+<", max_size=6), st.integers(0, 60))
def test_a_variable_is_hidden_however_it_is_quoted_and_wherever_it_is_cut(odd, length):
    redaction._known = []
    secret = f"Zq7Wx{odd}9Lm2Pv"
    redaction.hide_variables({"ANY": secret})
    forms = [
        secret,
        repr(secret),
        repr(secret.encode()),
        json.dumps(repr([secret])),
        quote(secret),
        shlex.quote(secret),
    ]
    for form in forms:
        assert "$ANY" in redaction.clear(form)
        assert "Zq" not in redaction.shorten(f"before {form}", length)


@pytest.mark.parametrize("value", ["q", "zqx", "zqxjk", "zq/x<'k", "zq7Wx+9Lm2/Pv&=="])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        lambda text: quote(text, safe=""),
        lambda text: quote(quote(text, safe="")).lower(),
        lambda text: html.escape(text).replace("&#x27;", "&#39;"),
        lambda text: json.dumps(f"\n{text}").replace("/", r"\/").replace("<", r"\u003c"),
        lambda text: base64.b64encode(text.encode()).decode(),
    ],
)
def test_a_header_is_hidden_in_a_reply_however_short_and_however_spelled(monkeypatch, value, spell):
    monkeypatch.setenv("Q", value)
    redaction.hide_headers(["Bearer $Q"])
    cleared = redaction.clear_reply(f"the request has {spell(f'Bearer {value}')} in it")
    assert cleared.startswith("the request has ") and "Bearer $Q" in cleared and value not in cleared[15:]
    assert redaction.clear_reply(cleared) == cleared


def test_a_header_is_hidden_when_it_is_cut_split_or_inside_base64(monkeypatch):
    monkeypatch.setenv("T", value := "zq7Wx9Lm2PvK")
    redaction.hide_headers(["$T"])
    assert redaction.clear_reply("zq7Wx9L, zq7W... and ****2PvK") == "$T, $T... and ****$T"
    assert redaction.clear_replies({"chunks": ["a zq7", "Wx9Lm", "2PvK"]}) == {"chunks": ["a $T"]}
    for before in ("a", "ab", "abc"):
        assert "$T" in redaction.clear_reply(base64.b64encode(f"{before}{value}z".encode()).decode())


def test_a_plain_header_leaves_our_own_words_alone(monkeypatch):
    for name, value in {"A": "1", "B": "model"}.items():
        monkeypatch.setenv(name, value)
    redaction.hide_headers(["$A", "$B"])
    assert redaction.clear_message(ours := "model (version 1) gave no answer in 1 s") == ours
    assert redaction.clear_reply("401 from 127.0.0.1: no tenant 1") == "401 from 127.0.0.1: no tenant $A"


@pytest.mark.parametrize(
    "flags",
    [
        ["--http-restricted-api", "health:admin=zq"],
        ["--grpc-restricted-protocol=health:admin=zq"],
        ["--openai-restricted-api", "inference", "admin", "zqxj"],
    ],
)
def test_the_key_of_a_restricted_api_is_hidden_in_each_word_of_the_flags(flags):
    redaction.hide_settings_in(flags)
    assert "zq" not in " ".join(map(redaction.clear, flags))


def test_a_short_password_is_hidden_and_a_short_setting_is_not():
    redaction.hide_variables({"DB_PASSWORD": "zqxjk", "USE_TOKEN": "true", "MODE": "fast"})
    assert redaction.clear("zqxjk is true and fast") == "$DB_PASSWORD is true and fast"


@pytest.mark.parametrize("address", ["http://zq@host", "http://host/a?k=zq"])
def test_a_short_secret_in_an_address_is_hidden(address):
    with pytest.raises(BadInput):
        parse_address(address)
    assert "zq" not in redaction.clear_message(f"--triton={address}")
