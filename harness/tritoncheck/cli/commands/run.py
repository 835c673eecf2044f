import hashlib
import os
import sys
from importlib import import_module
from pathlib import Path

import click

from tritoncheck.support import lifeline, progress

_ONLY_LOOKING = {"--co", "--collect-only", "-V", "--version", "--fixtures", "--markers"}


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(context: click.Context, arguments: tuple[str, ...]) -> None:
    """Run the cases against a Triton.

    This is pytest on the packaged cases and your own, so it also takes pytest's options, such as -k, -n, -x and -v.

    \b
    Examples:
      tritoncheck run -k gpu_selection
      tritoncheck run --triton nvcr.io/nvidia/tritonserver:24.10-vllm-python-py3 -n auto
    """
    if {"-h", "--help"} & set(arguments):
        from tritoncheck.settings.options import OPTIONS

        formatter = context.make_formatter()
        context.command.format_help(context, formatter)
        with formatter.section("Options"):
            formatter.write_dl([(f"--{name} {metavar}", text) for name, (metavar, text) in OPTIONS.items()])
        click.echo(formatter.getvalue())
        return
    lifeline.follow()
    progress.borrow()
    sys.exit(run_cases(arguments))


def run_cases(arguments: tuple[str, ...]) -> int:
    import pytest

    from tritoncheck.support.errors import TritoncheckError

    class Witness:
        """Notices whether pytest got far enough for the plugin to record the run."""

        configured = False

        @pytest.hookimpl(tryfirst=True)
        def pytest_configure(self) -> None:
            self.configured = True

    witness, problem = Witness(), "pytest refused its arguments, or was stopped."
    try:
        own_arguments = _own_arguments()
        # Once it has started, pytest rewrites each module of a plugin. In a read-only install it does so in every run.
        import_module("tritoncheck.pytest_plugin.session")
        return pytest.main([*own_arguments, *arguments], plugins=[witness])
    except (TritoncheckError, OSError) as refusal:
        problem = str(refusal)
        raise
    finally:
        if not witness.configured and _ONLY_LOOKING.isdisjoint(arguments):
            _record_early_end(arguments, problem)


def _own_arguments() -> list[str]:
    from tritoncheck.authoring import catalog
    from tritoncheck.settings.file import load_settings, project_folder
    from tritoncheck.support import cache

    own = catalog.own_case_files(load_settings(Path.cwd()))
    root = project_folder(Path.cwd())
    # The user's own pytest settings have no place here, and -k must not match the folders above the package.
    isolation = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={catalog.PACKAGED}"]
    isolation += ["-p", "no:anyio"]  # a dependency brings this plugin, which is slow to load
    isolation += ["-p", "tritoncheck.pytest_plugin.shortcuts"]
    # What --lf remembers stays out of the user's project.
    isolation += ["-o", f"cache_dir={cache.root()}/pytest/{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"]
    # pytest warns that it cannot rewrite this package's asserts, since the package is already imported.
    isolation += ["--import-mode=importlib", "-W", "ignore::pytest.PytestAssertRewriteWarning"]
    return [*isolation, "-W", "ignore::pytest.PytestCacheWarning", str(catalog.PACKAGED), *map(str, own)]


def _record_early_end(arguments: tuple[str, ...], problem: str) -> None:
    from tritoncheck.pytest_plugin.early_end import record_early_end
    from tritoncheck.record.run_folder import RunFolder
    from tritoncheck.record.run_ids import new_run_id
    from tritoncheck.settings.options import values_given

    folders = [Path(value).expanduser().absolute() for value in values_given("--report-dir", arguments) if value]
    record_early_end(
        RunFolder(folders[-1] if folders else None, new_run_id()), ["tritoncheck", "run", *arguments], problem
    )
