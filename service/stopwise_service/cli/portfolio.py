"""The options of `stopwise portfolio`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stopwise_service.cli import flags


def portfolio(
    file: Annotated[Path, flags.input_file("A portfolio (JSON), or trades (CSV, .xlsx)")],
    market: Annotated[
        Path | None, flags.other_file("For a table of trades: a portfolio's JSON without `trades`.")
    ] = None,
    scenarios: Annotated[Path | None, flags.other_file("A table (CSV, .xlsx) with a column for each factor.")] = None,
    previous: Annotated[
        Path | None, flags.other_file("An earlier day's JSON, as for --market: splits the profit since.")
    ] = None,
    greeks: Annotated[bool, Option("--greeks", help="Add the risk by factor.")] = False,
    quantile: Annotated[float | None, Option(help="Add the value at risk at this level, such as 0.99.")] = None,
    group_by: Annotated[str | None, Option(help="A label, each of whose values gets totals of its own.")] = None,
    url: flags.Url = None,
    workers: flags.Workers = None,
    json: flags.AsJson = False,
    csv: Annotated[bool, Option("--csv", help="Print one table as CSV instead.")] = False,
    table: Annotated[
        str | None, Option(help="Which CSV: trades (the default), totals, risk, scenarios, attribution and others.")
    ] = None,
    output: flags.OutputFile = None,
    column: Annotated[
        list[str] | None, flags.reading("What a heading of the trades means.", metavar="NAME=HEADING")
    ] = None,
    unit: Annotated[list[str] | None, flags.reading("Such as spot=percent or rate=bp.", metavar="NAME=UNIT")] = None,
    decimal: flags.DecimalFlag = None,
    date_order: flags.DateOrderFlag = None,
    encoding: flags.EncodingFlag = None,
    sheet: flags.SheetFlag = None,
) -> None:
    """Value trades on one market, with their risk and scenarios. The exit codes are those of `price`."""
    from stopwise_service.cli.orders import Order
    from stopwise_service.cli.portfolio_run import Extras, run

    options = flags.file_options(decimal, date_order, encoding, sheet, column, unit)
    order = Order(file, url, workers, None, flags.formats(json=json, csv=csv or table), output, options)
    raise typer.Exit(run(order, Extras(market, scenarios, previous, greeks, quantile, group_by, table or "trades")))
