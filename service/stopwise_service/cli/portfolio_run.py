"""`stopwise portfolio` from the files to the exit code."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stopwise.books.portfolios import with_files
from stopwise.spec import invalid
from stopwise.spec.portfolio_tables import TABLES
from stopwise_service.cli.orders import ExitCode, Order, book_options, pricer_for, read_input, reporting_errors
from stopwise_service.cli.price_output import Output, progress_bar


class Extras(NamedTuple):
    """What the command line asked for beyond an `Order`."""

    market: Path | None
    scenarios: Path | None
    previous: Path | None
    greeks: bool
    quantile: float | None
    group_by: str | None
    table: str


def run(order: Order, extras: Extras) -> ExitCode:
    return reporting_errors(partial(_run, order, extras))


def _run(order: Order, extras: Extras) -> ExitCode:
    options = book_options(order)
    inputs = order.file, extras.market, extras.scenarios, extras.previous
    output = Output.chosen(order.formats, order.output, inputs, options.decimal or "point")
    if extras.table not in TABLES:
        raise invalid("", f"--table is one of {', '.join(TABLES)}")
    request = _request(order, extras, options.model_dump(exclude_defaults=True))
    with pricer_for(order) as pricer, progress_bar() as bar:
        result = pricer.price_portfolio(request, bar.show_trades if bar else None)
    output.write_portfolio(result, extras.table)
    if result.left_out:
        return ExitCode.ROWS_FAILED
    return ExitCode.PRICED if result.converged else ExitCode.NOT_CONVERGED


def _request(order: Order, extras: Extras, reading: dict[str, Any]) -> dict[str, Any]:
    request, files = read_input(order), dict[str, bytes]()
    if isinstance(request, bytes) != bool(extras.market):
        raise invalid("", "Give either one whole portfolio as JSON, or a table of trades and its --market")
    if extras.market:
        request, files["trades"] = read_input(replace(order, file=extras.market)), request
    if not isinstance(request, dict):
        raise invalid("", f"{extras.market or order.file} should hold a JSON object, with `currency` and `market`")
    if extras.scenarios:
        files["scenarios"] = extras.scenarios.read_bytes()
    if extras.previous:
        request["previous"] = _previous(read_input(replace(order, file=extras.previous)), request.get("currency"))
    if extras.greeks and isinstance(outputs := request.get("outputs", []), list) and "greeks" not in outputs:
        request["outputs"] = [*outputs, "greeks"]
    if extras.quantile is not None:
        request["value_at_risk"] = {"quantile": extras.quantile}
    if extras.group_by is not None:
        request["group_by"] = extras.group_by
    if not files:
        if reading.keys() - {"decimal"}:
            raise invalid("", "There are flags for reading a table, and no table")
        return request
    own = request.get("reading") or {}
    return with_files(request | {"reading": own | reading if isinstance(own, dict) else own}, files)


def _previous(stored: Any, currency: Any) -> dict[str, Any]:
    """The market of an earlier day's portfolio, with its date."""
    if not isinstance(stored, dict) or not isinstance(market := stored.get("market"), dict):
        raise invalid("", "--previous needs a portfolio's JSON, with its `market`")
    if stored.get("currency") != currency:
        raise invalid("", "--previous has another `currency`, so its exchange rates are against that one")
    return {"valuation_date": stored.get("valuation_date")} | market
