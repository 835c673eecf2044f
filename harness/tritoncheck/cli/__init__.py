"""The `tritoncheck` command. Its subcommands are the modules of `commands/`."""

import os
import pkgutil
import signal
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from tritoncheck.cli import commands
from tritoncheck.settings.options import values_given
from tritoncheck.support import garbage
from tritoncheck.support.errors import TritoncheckError


class Problem(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuses an option that was given twice, of which click would keep only the last."""
        name, command, arguments = super().resolve_command(ctx, args)
        for option in command.params if command else []:
            single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if single and len(set(values_given(option.opts[0], arguments))) > 1:
                raise Problem(f"{option.opts[0]} was given more than once, but takes one value.")
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        """Ends whatever goes wrong with a status that is no verdict. Python's and click's own is 1, which is NO-GO."""
        garbage.collect_rarely()
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            raise SystemExit(128 + signal.SIGINT) from None
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
            raise SystemExit(128 + signal.SIGPIPE) from None
        except MemoryError:
            raise Problem("tritoncheck ran out of memory.") from None
        except Exception as problem:
            from tritoncheck.support.redaction import clear

            is_explained = isinstance(problem, TritoncheckError | OSError)
            said = str(problem) if is_explained else f"a fault in tritoncheck itself.\n{traceback.format_exc()}"
            raise Problem(clear(said)) from problem


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tritoncheck")
def main() -> None:
    """Regression tests for NVIDIA's Triton Inference Server.

    \b
    Example:
      tritoncheck run -k gpu_selection
    """
