import json
import os
import re
import shlex
from pathlib import Path

import click

TEMPLATE = '''\
"""TODO: say in one sentence what must hold."""

from tritoncheck import Echo, Triton, case, expect, symptom

pytestmark = case(
    reports=[{reports}
    ],
    affects=None,  # TODO: the releases that have the bug, such as "<2.43". `tritoncheck bisect` finds them.
)


def test_{name}(triton: Triton) -> None:
    server = triton.serve(Echo())
    # The control: something close to the report that works on every release.
    expect("the echo", server.infer("echo", {{"x": [1]}})["y"], [1])
    with symptom():
        # TODO: do what the report does, and expect the right behaviour. Then delete the last line.
        expect("the echo", server.infer("echo", {{"x": [2]}})["y"], [2])
    raise AssertionError("This case has not been filled in yet.")
'''


@click.command()
@click.argument("name")
@click.option("--report", "reports", metavar="URL", multiple=True, required=True, help="the bug report (repeatable)")
@click.option("--topic", metavar="NAME", help="a folder of cases to put it in, such as queues")
def command(name: str, reports: tuple[str, ...], topic: str | None) -> None:
    """Start a case, which fails until it is filled in.

    It goes in the first folder that `cases` in tritoncheck.toml names, or else in `cases` beside that file.

    \b
    Example:
      tritoncheck new empty_batch_hangs --report https://github.com/triton-inference-server/server/issues/1234
    """
    from tritoncheck.authoring import catalog
    from tritoncheck.settings.file import load_settings, project_folder
    from tritoncheck.support.errors import BadInput

    name = _identifier("NAME", name.removesuffix(".py")).removeprefix("test_")
    if not all(report.strip() for report in reports):
        raise BadInput("--report was given an empty value.")
    settings = load_settings(Path.cwd())
    folder = settings.cases[0] if settings.cases else Path(os.path.relpath(project_folder(Path.cwd()) / "cases"))
    path = folder / (_identifier("--topic", topic) if topic else "") / f"test_{name}.py"
    if taken := next((file for file in catalog.case_files(settings) if file.name == path.name), None):
        raise BadInput(f"There is already a case named {name}: {taken}")
    links = "".join(f"\n        {json.dumps(report.strip(), ensure_ascii=False)}," for report in reports)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(TEMPLATE.format(name=name, reports=links))
    click.echo(f"Wrote {path}. Run it with:\n  {shlex.join(['tritoncheck', 'run', '-k', name])}")


def _identifier(what: str, text: str) -> str:
    name = text.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name):
        raise click.BadParameter(f"'{text}' has to be a letter, then letters, digits and underscores.", param_hint=what)
    return name
