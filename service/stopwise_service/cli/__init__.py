"""The `stopwise` command. Its modules import what they need when they run, so that it starts quickly."""

from typing import Annotated

import typer

from stopwise import __version__
from stopwise_service.cli.calibrate import calibrate
from stopwise_service.cli.chain import chain
from stopwise_service.cli.compile import compile_kernels
from stopwise_service.cli.portfolio import portfolio
from stopwise_service.cli.price import price
from stopwise_service.cli.report import report
from stopwise_service.cli.serve import serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(price)
app.command()(chain)
app.command()(portfolio)
app.command()(calibrate)
app.command()(report)
app.command("compile")(compile_kernels)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Prices Bermudan, American and perpetual contracts, with an interval that holds the true price."""
