from typing import Any

import click

from tritoncheck.cli.options import only_given, run_options
from tritoncheck.settings.options import OF_A_SIDE


@click.command()
@click.argument("name", metavar="MODEL")
@click.argument("sample")
@run_options(*OF_A_SIDE)
@click.option("--way-in", type=click.Choice(["grpc", "http_json", "http_binary", "generate"]), help="how to send it")
@click.option("--print", "prints", is_flag=True, help="print the reply even to a sample of your own")
def command(name: str, sample: str, way_in: str | None, prints: bool, **options: Any) -> None:
    """Send one sample to one side again.

    Starts the target with your models, or asks a running server, and saves the reply as JSON. MODEL may be
    NAME:VERSION, and SAMPLE is named as a comparison names it. Its private page has this command for each sample
    that differs. Exits 1 if the sample is refused.

    \b
    Example:
      tritoncheck send embed "made-up sample 3" --triton 2.51 --model-repository models
    """
    from tritoncheck.comparing.sending import send
    from tritoncheck.reporting.text import printable

    sent = send(name, sample, way_in, only_given(options))
    is_printed = prints or not sent.is_private
    if is_printed:
        click.echo(printable(sent.reply))
    lines = [f"It {'is served' if sent.is_served else 'fails'}. The reply is in {sent.file}"]
    lines += [f"The server's log is {sent.log}"] if sent.log else []
    lines += [] if is_printed else ["Add --print to see the reply here."]
    click.echo("\n".join(lines), err=True)
    raise SystemExit(0 if sent.is_served else 1)
