"""Runs `signoff` in this process, for the fixtures `signoff` and `compared`."""

import json
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from tritoncheck.cli import main


@dataclass
class Signed:
    saved: dict  # signoff.json
    output: str

    @property
    def answer(self):
        return self.saved["answer"]

    @property
    def said(self):
        """The output, without the breaks of its lines."""
        return " ".join(self.output.split())

    @property
    def headline(self):
        """A line of progress may come before it."""
        return next(line for line in self.output.splitlines() if line.startswith(f"{self.answer}: "))

    @property
    def paste(self):
        return "".join(self.output.partition("[[waivers]]")[1:])

    def found(self, aspect):
        return [each for each in self.saved["differences"] + self.saved["not_compared"] if each["aspect"] == aspect]

    def states(self, aspect):
        return [each["state"] for each in self.found(aspect)]


def sign_off(*arguments, policy=""):
    Path("tritoncheck.toml").write_text(policy, encoding="utf-8")
    done = CliRunner().invoke(main, ["signoff", *map(str, arguments)], catch_exceptions=False)
    saved = Path(arguments[0], "signoff.json")
    signed = Signed(json.loads(saved.read_text()) if saved.exists() else {"answer": None}, done.output)
    assert done.exit_code == {"GO": 0, "NO-GO": 1, None: 2, "INCOMPLETE": 3}[signed.answer], done.output
    return signed
