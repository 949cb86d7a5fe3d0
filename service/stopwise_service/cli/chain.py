"""The options of `stopwise chain`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option


def _market(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Market and settings", **more)


def _table(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Reading the file", **more)


def chain(
    file: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="Options (CSV, .xlsx), or a whole chain (JSON); - is stdin.",
        ),
    ],
    market: Annotated[
        Path | None, _market("A chain's JSON without `options`: for dividends and curves.", exists=True, dir_okay=False)
    ] = None,
    spot: Annotated[float | None, _market("Today's price of the underlying.")] = None,
    rate: Annotated[float | None, _market("Continuously compounded: 0.04 is 4%.")] = None,
    dividend_yield: Annotated[float | None, _market("Continuous, per year.")] = None,
    valuation_date: Annotated[str | None, _market("Today, as 2027-01-04. Needed if expiries are dates.")] = None,
    style: Annotated[str | None, _market("By default, american.", metavar="american|european")] = None,
    tolerance: Annotated[float | None, _market("The half-width to reach for each option.")] = None,
    greeks: Annotated[bool, Option("--greeks", help="Add the Greeks.")] = False,
    imply: Annotated[
        list[str] | None,
        Option(metavar="forwards|surface", help="Fit each expiry's forward, or also a model for `price --model`."),
    ] = None,
    url: Annotated[
        str | None, Option(envvar="STOPWISE_URL", help="Price on this server, with the key in STOPWISE_API_KEY.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes for local pricing. By default, one per core.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write to this .json or .csv file instead.")
    ] = None,
    right: Annotated[str | None, _table("Of every option, if the file does not say.", metavar="call|put")] = None,
    expiry: Annotated[str | None, _table("Likewise: a date, with a time of day or without, or years.")] = None,
    column: Annotated[
        list[str] | None, _table("What a heading means, as strike=K. With `price=`, none does.", metavar="NAME=HEADING")
    ] = None,
    unit: Annotated[
        list[str] | None,
        _table("Such as volatility=percent, strike=thousandths, price=underlying or expiry=days.", metavar="NAME=UNIT"),
    ] = None,
    decimal: Annotated[str | None, _table("The decimal mark of CSV, in and out.", metavar="point|comma")] = None,
    date_order: Annotated[str | None, _table("How to read 03/04/2027 in CSV.", metavar="dmy|mdy|ymd")] = None,
    encoding: Annotated[str | None, _table("Of a CSV file, such as cp1252. By default, UTF-8.")] = None,
    sheet: Annotated[str | None, _table("Of a workbook that holds several tables.")] = None,
) -> None:
    """Price an option chain, or imply its volatilities from quotes. The exit codes are those of `price`."""
    from stopwise_service.cli.chain_run import run
    from stopwise_service.cli.price_run import Order

    changes = {
        "model": {"spot": spot, "rate": rate, "dividend_yield": dividend_yield},
        "solver": {"tolerance": tolerance},
        "valuation_date": valuation_date,
        "style": style,
        "outputs": ["greeks"] if greeks else None,
        "imply": list(dict.fromkeys(name.strip() for each in imply for name in each.split(","))) if imply else None,
    }
    formats = {name for name, wanted in [("json", json), ("csv", csv)] if wanted}
    reading = {"decimal": decimal, "date_order": date_order, "encoding": encoding, "sheet": sheet}
    order = Order(file, url, workers, None, formats, output, reading | {"columns": column, "units": unit})
    stated = {"right": right, "expiry": expiry, "spot": spot, "valuation_date": valuation_date}
    raise typer.Exit(run(order, market, changes, {name: each for name, each in stated.items() if each is not None}))
