"""`stopwise report`. Every command and worker imports this file, so the work is imported on use."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stopwise_service.cli import flags


def report(
    file: Annotated[Path, flags.input_file("A request (JSON) or a book")],
    output: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The .html file to write.")],
    trades: Annotated[Path | None, flags.other_file("A portfolio's trades, as CSV or .xlsx.")] = None,
    scenarios: Annotated[Path | None, flags.other_file("A portfolio's scenarios, as CSV or .xlsx.")] = None,
    url: flags.Url = None,
    workers: flags.Workers = None,
    spot_shifts: flags.SpotShifts = None,
    volatility_shifts: flags.VolatilityShifts = None,
    decimal: flags.DecimalFlag = None,
    date_order: flags.DateOrderFlag = None,
    encoding: flags.EncodingFlag = None,
    sheet: flags.SheetFlag = None,
    column: flags.ColumnFlags = None,
    unit: flags.UnitFlags = None,
) -> None:
    """Price any request, portfolio or book, and write its inputs, result, errors and versions as one HTML file."""
    from stopwise.books.portfolios import with_files
    from stopwise.spec import invalid
    from stopwise.spec.plain import json_bytes
    from stopwise_service.cli.book_report import report_book
    from stopwise_service.cli.orders import ExitCode, Order, pricer_for, read_input, reporting_errors
    from stopwise_service.cli.price_output import Output
    from stopwise_service.report import kind_of, report_html

    options = flags.file_options(decimal, date_order, encoding, sheet, column, unit, spot_shifts, volatility_shifts)

    def run() -> ExitCode:
        if output.suffix.lower() not in (".html", ".htm"):
            raise invalid("", "--output needs a name that ends in .html")
        Output.chosen({"html"}, output, [file], "point")  # which refuses a file that cannot be written
        order = Order(file, url, workers, None, set(), output, options)
        request = read_input(order)
        is_book = not isinstance(request, dict) or ("trades" in request and "market" not in request)
        kind = "book" if is_book else kind_of(request)
        tables = {"trades": trades, "scenarios": scenarios}
        if files := {name: path.read_bytes() for name, path in tables.items() if path}:
            if kind != "portfolio":
                raise invalid("", "--trades and --scenarios are for a portfolio, whose request has a `market`")
            request = json.loads(json_bytes(with_files(request, files)))
        if is_book:
            return report_book(order, request, output)
        if any(order.book_options.values()):
            raise invalid("", "The options for books need a book: CSV, a workbook, or a list of requests in JSON")
        with pricer_for(order) as pricer:
            calls = {"chain": pricer.price_chain, "calibration": pricer.calibrate}
            watched = {"price": pricer.price, "portfolio": pricer.price_portfolio}
            result = watched[kind](request, None) if kind in watched else calls[kind](request)
        output.write_text(report_html(request, result), encoding="utf-8")
        return ExitCode.PRICED

    raise typer.Exit(reporting_errors(run))
