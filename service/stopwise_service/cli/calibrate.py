"""`stopwise calibrate`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def calibrate(
    file: Annotated[
        Path, Argument(exists=True, dir_okay=False, allow_dash=True, help="A model and its quotes (JSON); - is stdin.")
    ],
    url: Annotated[
        str | None, Option(envvar="STOPWISE_URL", help="Calibrate on this server, with the key in STOPWISE_API_KEY.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json file instead.")
    ] = None,
) -> None:
    """Fit a model of rates to swaptions, or Heston to a surface. The exit code is 4 if a quote is not met."""
    from stopwise.spec import invalid
    from stopwise_service.cli.price_output import Output
    from stopwise_service.cli.price_run import Exit, Order, pricer_for, read_input, reporting_errors

    order = Order(file, url, 1, None, {"json"} if json else set(), output, {})

    def run() -> Exit:
        destination = Output.chosen(order.formats, output, file, "point")
        if destination.format == "csv" or not isinstance(request := read_input(order), dict):
            raise invalid("", "A calibration reads one JSON object, with `model` and its quotes, and writes JSON")
        with pricer_for(order) as pricer:
            result = pricer.calibrate(request)
        destination.write_calibration(result)
        return Exit.PRICED if result.converged else Exit.NOT_CONVERGED

    raise typer.Exit(reporting_errors(run))
