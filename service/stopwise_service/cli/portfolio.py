"""The options of `stopwise portfolio`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option


def _file(help: str) -> Any:
    return Option(help=help, exists=True, dir_okay=False)


def _reading(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Reading tables", **more)


def portfolio(
    file: Annotated[
        Path,
        Argument(
            exists=True, dir_okay=False, allow_dash=True, help="A portfolio (JSON), or trades (CSV, .xlsx); - is stdin."
        ),
    ],
    market: Annotated[Path | None, _file("For a table of trades: a portfolio's JSON without `trades`.")] = None,
    scenarios: Annotated[Path | None, _file("A table (CSV, .xlsx) with a column for each factor.")] = None,
    previous: Annotated[Path | None, _file("An earlier day's JSON, as for --market: splits the profit since.")] = None,
    greeks: Annotated[bool, Option("--greeks", help="Add the risk by factor.")] = False,
    quantile: Annotated[float | None, Option(help="Add the value at risk at this level, such as 0.99.")] = None,
    group_by: Annotated[str | None, Option(help="A label, each of whose values gets totals of its own.")] = None,
    url: Annotated[
        str | None, Option(envvar="STOPWISE_URL", help="Price on this server, with the key in STOPWISE_API_KEY.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for local pricing. By default, one per core.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a summary.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print one table as CSV instead.")] = False,
    table: Annotated[
        str | None, Option(help="Which CSV: trades (the default), totals, risk, scenarios, attribution and others.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json or .csv file instead.")
    ] = None,
    column: Annotated[list[str] | None, _reading("What a heading of the trades means.", metavar="NAME=HEADING")] = None,
    unit: Annotated[list[str] | None, _reading("Such as spot=percent or rate=bp.", metavar="NAME=UNIT")] = None,
    decimal: Annotated[str | None, _reading("The decimal mark of CSV, in and out.", metavar="point|comma")] = None,
    date_order: Annotated[str | None, _reading("How to read 03/04/2027 in CSV.", metavar="dmy|mdy|ymd")] = None,
    encoding: Annotated[str | None, _reading("Of a CSV file, such as cp1252. By default, UTF-8.")] = None,
    sheet: Annotated[str | None, _reading("Of a workbook that holds several tables.")] = None,
) -> None:
    """Value trades on one market, with their risk and scenarios. The exit codes are those of `price`."""
    from stopwise_service.cli.portfolio_run import Extras, run
    from stopwise_service.cli.price_run import Order

    formats = {name for name, wanted in [("json", json), ("csv", csv or table)] if wanted}
    reading = {"decimal": decimal, "date_order": date_order, "encoding": encoding, "sheet": sheet}
    order = Order(file, url, workers, None, formats, output, reading | {"columns": column, "units": unit})
    raise typer.Exit(run(order, Extras(market, scenarios, previous, greeks, quantile, group_by, table or "trades")))
