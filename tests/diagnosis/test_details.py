"""Advice that fits its error, and quotes the tensor, field, file or version which the error names."""

import re

import pytest
import tomli
from diagnosis.logs import HERE, diagnosed

from tritoncheck.diagnosis.knowledge import ADVICE

DETAILS = tomli.loads((HERE / "details.toml").read_text(encoding="utf-8"))
LOOKALIKES = tomli.loads((HERE / "lookalikes.toml").read_text(encoding="utf-8"))
FAILED = "failed to load 'm' version 1: Internal: "


def advice_on(error):
    return diagnosed(FAILED + error).advice


def test_advice_names_what_to_change():
    for error, words in DETAILS.items():
        assert words in advice_on(error), error


def test_an_error_that_shares_words_with_another_cause_gets_its_own_advice():
    assert {error: diagnosed(FAILED + error).kind for error in LOOKALIKES} == LOOKALIKES


def test_a_detail_quotes_only_groups_that_its_pattern_has():
    for entry in ADVICE.values():
        for pattern, sentence in entry.details:
            assert all(int(group) <= re.compile(pattern).groups for group in re.findall(r"\\(\d)", sentence)), sentence


@pytest.mark.parametrize("name", [r"\1", r"C:\g<9>", "{0}"])
def test_a_quoted_name_stays_text(name):
    assert f"{name} was not found" in advice_on(f"FileNotFoundError: No such file or directory: '{name}'")


def test_a_type_that_a_config_cannot_spell_is_not_suggested():
    error = "configuration expects datatype TYPE_FP32 for input 'x', model provides TYPE_BYTES"
    assert "TYPE_BYTES" not in advice_on(error)
