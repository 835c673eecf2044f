import sys
from pathlib import Path
from typing import Any

import click

from tritoncheck.cli.options import only_given, run_options

_PORT = click.IntRange(0, 65535)


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("client", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@click.option("--into", metavar="DIR", required=True, type=click.Path(path_type=Path), help="a new folder for samples")
@click.option("--http-port", metavar="PORT", type=_PORT, default=8000, help="where the client finds HTTP (8000)")
@click.option("--grpc-port", metavar="PORT", type=_PORT, default=8001, help="where the client finds gRPC (8001)")
@run_options("triton", "model-repository", "frontend", "side", "runtime", "base-image", "gpus", "backend")
def command(client: tuple[str, ...], into: Path, http_port: int, grpc_port: int, **options: Any) -> None:
    """Turn your own client's requests into samples.

    Starts the target with your models, or forwards to a running server, and listens on 127.0.0.1. It records until
    COMMAND ends, or without one until Ctrl-C, and exits with the status of COMMAND.

    \b
    Examples:
      tritoncheck record --triton 2.51 --model-repository models --into samples -- python client.py
      tritoncheck record --triton https://triton.example.com --into samples
    """
    from tritoncheck.capture.command import record
    from tritoncheck.client.endpoint import Ports

    sys.exit(record(only_given(options), into, Ports(http_port, grpc_port, 0), client, click.echo))
