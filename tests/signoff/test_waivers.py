import json
from datetime import date
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from reporting.records import H100, IMAGE, entry, write

from tritoncheck.settings.policy import Waiver, find_waiver

TODAY = date(2026, 3, 1)
FIELDS = {"check": "a.x", "reason": "we pin no model", "owner": "platform", "expires": "2999-01-01"}


def toml(**fields):
    return "[[waivers]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in (FIELDS | fields).items())


@pytest.mark.parametrize(
    ("fields", "covers"),
    [
        ({}, True),
        ({"check": " A "}, True),
        ({"check": "a.y"}, False),
        ({"expires": TODAY}, True),
        ({"expires": "2026-02-28"}, False),
        ({"owner": "TODO"}, False),
        ({"owner": "<your name>"}, False),
        ({"owner": "Platform <platform@example.org>"}, True),
        ({"reason": " "}, False),
        ({"release": "2.51"}, True),
        ({"release": "2.5"}, False),
        ({"release": ">=2.50,<2.57"}, True),
        ({"release": "<2.51"}, False),
        ({"release": "24.10"}, True),
        ({"release": "24.1"}, False),
        ({"release": "sha256:aaa"}, True),
        ({"engine": "vLLM"}, True),
        ({"engine": "trtllm"}, False),
        ({"gpu": "h100"}, True),
        ({"gpu": "H10"}, False),
        ({"gpu": "GPU-1"}, True),
    ],
)
def test_what_a_waiver_covers(fields, covers):
    _, result = entry("a.x", "failed", engine="vllm", gpus=[H100])
    assert bool(find_waiver([Waiver(**FIELDS | fields)], result, IMAGE, TODAY)) == covers


@pytest.mark.parametrize(
    ("verdict", "fields", "answer"),
    [
        ("failed", {}, "GO"),
        ("known", {}, "GO"),
        ("not_run", {"race_missed": True}, "GO"),
        ("failed", {"symptom": False}, "NO-GO"),
        ("failed", {"simulated": True}, "INCOMPLETE"),
        ("not_run", {}, "INCOMPLETE"),
        ("error", {"symptom": True}, "INCOMPLETE"),
    ],
)
def test_a_waiver_covers_only_the_symptom_or_a_race_not_firing(signoff, verdict, fields, answer):
    assert signoff(write(Path("run"), entry("a.x", verdict, **fields)), policy=toml()).answer == answer


def test_the_printed_waivers_reach_go_once_they_are_filled_in(signoff):
    folder = write(
        Path("run"),
        entry("old.x", "known", affected=True, fixed_in="2.57", reports=["https://example.org/7786"]),
        entry("new.x", "failed", engine="vllm", message="[[waivers]] in a message".upper()),
        entry("race.x", "not_run", race_missed=True),
    )
    first = signoff(folder)
    assert first.answer == "NO-GO"
    assert [(failure["check"], failure["known_upstream"]) for failure in first.saved["failures"]] == [
        ("new.x with vllm", False),
        ("old.x", True),
    ]
    unfilled = signoff(folder, policy=first.paste)
    assert unfilled.answer == "NO-GO" and "needs its reason and owner filled in" in unfilled.output
    filled = signoff(folder, policy=first.paste.replace("TODO", "ours"))
    assert (filled.answer, len(filled.saved["waived"]), filled.paste) == ("GO", 3, "")


def test_no_waiver_is_offered_for_a_crash(signoff):
    done = signoff(write(Path("run"), entry("a.x", "failed", symptom=False)))
    assert not done.paste and "no waiver can cover it" in done.output


@pytest.mark.parametrize(
    ("verdict", "fields", "note"),
    [
        ("passed", {}, "is no longer needed"),
        ("failed", {"expires": "2020-01-01"}, "expired on 2020-01-01"),
        ("failed", {"check": "a.xx"}, "Did you mean 'a.x'?"),
        ("failed", {"gpu": "A100"}, "it is for gpu a100"),
        ("failed", {"release": "<<2"}, "not a range of server versions"),
    ],
)
def test_a_waiver_that_does_nothing_is_pointed_out(signoff, verdict, fields, note):
    assert note in signoff(write(Path("run"), entry("a.x", verdict)), policy=toml(**fields)).output


def test_markup_in_a_waiver_or_a_message_stays_text(signoff):
    markup = "<b>bold</b> [link](http://x) \x1b[2J\n# heading"
    folder = write(Path("run"), entry("a.x", "failed"), entry("b.x", "failed", message=markup))
    done = signoff(folder, policy=toml(reason=markup))
    page = MarkdownIt().render((folder / "signoff.md").read_text())
    assert page.count("&lt;b&gt;bold&lt;/b&gt; [link](http://x)") == 2
    assert "<a " not in page and page.count("<h1>") == 1 and "\x1b" not in done.output
