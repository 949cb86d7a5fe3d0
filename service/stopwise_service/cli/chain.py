"""The options of `stopwise chain`. Every command and worker imports this file, so the work is imported on use."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from stopwise_service.cli import flags


def _market(help: str, **more: Any) -> Any:
    return Option(help=help, rich_help_panel="Market and settings", **more)


def chain(
    file: Annotated[Path, flags.input_file("Options (CSV, .xlsx), or a whole chain (JSON)")],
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
    url: flags.Url = None,
    workers: flags.Workers = None,
    json: flags.AsJson = False,
    csv: flags.AsCsv = False,
    output: flags.OutputFile = None,
    right: Annotated[
        str | None, flags.reading("Of every option, if the file does not say.", metavar="call|put")
    ] = None,
    expiry: Annotated[
        str | None, flags.reading("Of every option: a date, with or without a time of day, or years.")
    ] = None,
    column: Annotated[
        list[str] | None,
        flags.reading("What a heading means, as strike=K. With `price=`, none does.", metavar="NAME=HEADING"),
    ] = None,
    unit: Annotated[
        list[str] | None,
        flags.reading(
            "Such as volatility=percent, strike=thousandths, price=underlying or expiry=days.", metavar="NAME=UNIT"
        ),
    ] = None,
    decimal: flags.DecimalFlag = None,
    date_order: flags.DateOrderFlag = None,
    encoding: flags.EncodingFlag = None,
    sheet: flags.SheetFlag = None,
) -> None:
    """Price an option chain, or imply its volatilities from quotes. The exit codes are those of `price`."""
    from stopwise_service.cli.chain_run import run
    from stopwise_service.cli.orders import Order

    changes = {
        "model": {"spot": spot, "rate": rate, "dividend_yield": dividend_yield},
        "solver": {"tolerance": tolerance},
        "valuation_date": valuation_date,
        "style": style,
        "outputs": ["greeks"] if greeks else None,
        "imply": list(dict.fromkeys(name.strip() for each in imply for name in each.split(","))) if imply else None,
    }
    options = flags.file_options(decimal, date_order, encoding, sheet, column, unit)
    order = Order(file, url, workers, None, flags.formats(json=json, csv=csv), output, options)
    stated = {"right": right, "expiry": expiry, "spot": spot, "valuation_date": valuation_date}
    raise typer.Exit(run(order, market, changes, {name: each for name, each in stated.items() if each is not None}))
