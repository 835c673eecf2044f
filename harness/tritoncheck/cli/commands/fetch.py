from typing import Any

import click

from tritoncheck.cli.options import WHAT_IS_TESTED, only_given, run_options


@click.command("fetch")
@run_options(*WHAT_IS_TESTED)
@click.option(
    "--python",
    "pythons",
    metavar="X.Y",
    multiple=True,
    help="also prepare embedded releases for a node with this Python (repeatable)",
)
def command(pythons: tuple[str, ...], **given: Any) -> None:
    """Download ahead all that a run would.

    Takes the options and tritoncheck.toml of the run, and needs no GPU. The cache can then be copied to a node with
    no network. Exits 2 if anything could not be fetched.

    \b
    Examples:
      tritoncheck fetch --triton all
      tritoncheck fetch --triton nvcr.io/nvidia/tritonserver:25.04-vllm-python-py3
    """
    import shlex
    from contextlib import closing

    from tritoncheck.deployment.testbed import Testbed
    from tritoncheck.doctor import fetching
    from tritoncheck.doctor.remarks import show
    from tritoncheck.planning.request import RunRequest
    from tritoncheck.support import cache
    from tritoncheck.support.errors import Infrastructure

    fetching.require_supported(pythons)
    # The GPUs that were named may be another machine's.
    request = RunRequest.from_options(only_given(given) | {"gpus": "none"})
    with closing(Testbed(request.settings)) as testbed:
        if show(fetching.fetch(request, testbed, pythons)):
            raise Infrastructure("Not everything was fetched. What was is kept for the next try.")
        images = fetching.images_of(request.targets, testbed)
    click.echo(f"\nFor a node with no network, copy {cache.root()} there, and name the copy in TRITONCHECK_CACHE.")
    if images:
        click.echo("Docker keeps the images. Save them here, and run `docker load --input images.tar` there:")
        click.echo(f"  docker save --output images.tar {shlex.join(images)}")
