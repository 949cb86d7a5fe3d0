"""The options of `stopwise price`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer

from stopwise_service.cli import flags


def price(
    file: Annotated[Path, flags.input_file("A request (JSON) or a book (CSV, .xlsx, JSON)")],
    url: flags.Url = None,
    workers: flags.Workers = None,
    paths: Annotated[Path | None, flags.other_file("A .npy file that holds a request's model.values.")] = None,
    model: Annotated[
        Path | None, flags.other_file("For trades with no model: one, or a result of `chain` or `calibrate`.")
    ] = None,
    json: flags.AsJson = False,
    csv: flags.AsCsv = False,
    output: flags.OutputFile = None,
    spot_shifts: flags.SpotShifts = None,
    volatility_shifts: flags.VolatilityShifts = None,
    decimal: flags.DecimalFlag = None,
    date_order: flags.DateOrderFlag = None,
    encoding: flags.EncodingFlag = None,
    sheet: flags.SheetFlag = None,
    column: flags.ColumnFlags = None,
    unit: flags.UnitFlags = None,
) -> None:
    """Price a request or a book, here or on a server.

    Exit codes: 0 priced; 1 a fault of the server or the network; 2 invalid input; 3 some rows failed; 4 priced, but short of the tolerance.
    """  # noqa: E501  # the help keeps line breaks
    from stopwise_service.cli.orders import Order
    from stopwise_service.cli.price_run import run

    options = flags.file_options(decimal, date_order, encoding, sheet, column, unit, spot_shifts, volatility_shifts)
    raise typer.Exit(run(Order(file, url, workers, paths, flags.formats(json=json, csv=csv), output, options), model))
