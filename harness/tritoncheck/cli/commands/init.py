import os
import shlex
from pathlib import Path

import click


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.option("--ci", type=click.Choice(["github", "gitlab", "jenkins"]), help="add the template for a nightly job")
def command(folder: Path, ci: str | None) -> None:
    """Start a project, with example models and a tritoncheck.toml.

    A file that is already there is left as it is, and so is a folder named models.

    \b
    Examples:
      tritoncheck init demo
      tritoncheck init . --ci github
    """
    from tritoncheck.cli.new_project import ci_files, project_files

    has_models = os.path.lexists(folder / "models")
    for_ci, source = ci_files(ci) if ci else ({}, None)
    if has_models:
        click.echo(f"Left {folder / 'models'} as it is.")
    for name, content in (project_files(with_models=not has_models) | for_ci).items():
        if os.path.lexists(path := folder / name):
            click.echo(f"Left {path} as it is.")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
        click.echo(f"Wrote {path}")
    if ci:
        wanted = "TRITON and TRITON_PRODUCTION to the two images"
        wanted += "" if source else ", and TRITONCHECK_SOURCE to a wheel or git URL of tritoncheck"
        click.echo(f"\nFor the job, set the variables {wanted}.")
    click.echo(f"\nTo try it:\n  cd {shlex.quote(str(folder))} && tritoncheck compare 2.46 2.51")
