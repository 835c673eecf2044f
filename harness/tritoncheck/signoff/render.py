"""Lays a sign-off out for the terminal and as Markdown."""

import textwrap

from tritoncheck.judges.line_to_paste import BEFORE_THE_LINE
from tritoncheck.record.labels import describe_gpus
from tritoncheck.reporting.text import code_block, markdown, printable
from tritoncheck.signoff.answer import RunSummary, SignOff
from tritoncheck.signoff.items import MOST_REASONS, Item
from tritoncheck.signoff.sections import sections
from tritoncheck.signoff.summary import facts, headline

PASTE = "Waivers to paste into tritoncheck.toml; each counts once its reason and owner are filled in"


def as_text(answer: SignOff) -> str:
    """Returns the sign-off as plain text, without the headline and the waivers to paste."""
    lines = []
    for title, items in sections(answer):
        lines += ["", f"{title}:"]
        for item in items:
            lines.append(_wrapped(item.text, "  - ", "    "))
            lines += [_wrapped(detail, "    ", "    ") for detail in item.details if detail]
            lines += [f"    $ {item.command}"] if item.command else []
    return printable("\n".join([*lines, "", *facts(answer)]))


def waivers_as_text(answer: SignOff) -> str:
    """Returns the waivers to paste under a heading, as text that is valid TOML throughout."""
    if answer.standing_as("worse")[2 * MOST_REASONS :]:  # they would push the answer off the screen
        return "# The waivers to paste into tritoncheck.toml are on the page, and in signoff.md."
    return f"# {PASTE}.\n\n{answer.waivers_to_paste}"


def as_markdown(answer: SignOff) -> str:
    blocks = [f"# {markdown(headline(answer))}", *map(markdown, facts(answer))]
    records = [Item(_describe(record), _hashes(record)) for record in answer.records]
    if answer.baseline:
        records += [Item(f"Baseline: {_describe(record)}", _hashes(record)) for record in answer.baseline.records]
    settings = answer.policy.model_dump(exclude_defaults=True)
    policy = [Item(f"{name}: {value}") for name, value in settings.items()] or [Item("Every case is required.")]
    for title, items in [*sections(answer), ("Policy", policy), ("Records", records)]:
        blocks.append(f"## {markdown(title)}")
        blocks += map(_bullet, items)
    if answer.waivers_to_paste:
        blocks += [f"## {PASTE}", code_block(answer.waivers_to_paste, "toml")]
    return "\n\n".join(blocks) + f"\n\nDecided {answer.decided:%Y-%m-%d %H:%M} UTC.\n"


def _bullet(item: Item) -> str:
    text = "\\\n".join(markdown(line) for line in (item.text, *item.details) if line)
    if item.command:
        text += f"\n{code_block(item.command, 'sh')}"
    if item.folded:
        text += "\n\n".join(["", "<details><summary>Details</summary>", *map(_bullet, item.folded), "</details>"])
    return "- " + textwrap.indent(text, "  ").lstrip()


def _wrapped(text: str, first: str, rest: str) -> str:
    said, before, line = text.partition(BEFORE_THE_LINE)
    wrapped = textwrap.fill(
        said + before, 120, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
    return f"{wrapped}\n{rest}{line.strip()}" if line else wrapped  # TOML allows no break in it


def _describe(record: RunSummary) -> str:
    driver = f", driver {record.driver}" if record.driver else ""
    return (
        f"{record.folder}, started {record.started:%Y-%m-%d %H:%M} on {record.host} with "
        f"{describe_gpus(record.gpus)}{driver}, tritoncheck {record.harness_version}"
    )


def _hashes(record: RunSummary) -> list[str | None]:
    return [f"SHA-256 of {name}: {digest}" for name, digest in record.sha256.items()]
