"""`stopwise report`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def report(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, allow_dash=True, help="A request (JSON); - is stdin.")],
    output: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The .html file to write.")],
    url: Annotated[
        str | None, Option(envvar="STOPWISE_URL", help="Price on this server, with the key in STOPWISE_API_KEY.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for local pricing. By default, one per core.")] = None,
) -> None:
    """Price a request, and write its inputs, result, method, errors and version as one HTML file."""
    from stopwise.spec import invalid
    from stopwise_service.cli.price_output import Output
    from stopwise_service.cli.price_run import Exit, Order, pricer_for, read_input, reporting_errors
    from stopwise_service.report import kind_of, report_html

    def run() -> Exit:
        if output.suffix.lower() not in (".html", ".htm"):
            raise invalid("", "--output needs a name that ends in .html")
        Output.chosen({"html"}, output, file, "point")  # which refuses a file that cannot be written
        order = Order(file, url, workers, None, set(), output, {})
        kind = kind_of(request := read_input(order))
        with pricer_for(order) as pricer:
            calls = {"chain": pricer.price_chain, "calibration": pricer.calibrate}
            result = pricer.price(request, None) if kind == "price" else calls[kind](request)
        output.write_text(report_html(request, result), encoding="utf-8")
        return Exit.PRICED

    raise typer.Exit(reporting_errors(run))
