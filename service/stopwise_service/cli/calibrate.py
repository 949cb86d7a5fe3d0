"""`stopwise calibrate`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stopwise_service.cli import flags


def calibrate(
    file: Annotated[Path, flags.input_file("A model and its quotes (JSON)")],
    url: flags.Url = None,
    json: flags.AsJson = False,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json file instead.")
    ] = None,
) -> None:
    """Fit a model of rates to swaptions, or Heston to a surface. The exit code is 4 if a quote is not met."""
    from stopwise.spec import invalid
    from stopwise_service.cli.orders import ExitCode, Order, pricer_for, read_input, reporting_errors
    from stopwise_service.cli.price_output import Output

    order = Order(file, url, 1, None, flags.formats(json=json), output, {})

    def run() -> ExitCode:
        destination = Output.chosen(order.formats, output, [file], "point")
        if destination.format == "csv" or not isinstance(request := read_input(order), dict):
            raise invalid("", "A calibration reads one JSON object, with `model` and its quotes, and writes JSON")
        with pricer_for(order) as pricer:
            result = pricer.calibrate(request)
        destination.write_calibration(result)
        return ExitCode.PRICED if result.converged else ExitCode.NOT_CONVERGED

    raise typer.Exit(reporting_errors(run))
