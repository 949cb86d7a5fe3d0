"""`stopwise price` from the file to the exit code."""

import signal
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stopwise.books import BookOptions
from stopwise.books.json_reader import as_json
from stopwise.spec import (
    invalid,
)
from stopwise.spec.jobs import BatchItem
from stopwise_service.cli.book_output import BookOutput
from stopwise_service.cli.orders import (
    ExitCode,
    Order,
    book_options,
    is_request,
    pricer_for,
    read_input,
    reporting_errors,
)
from stopwise_service.cli.price_output import Output, progress_bar
from stopwise_service.report import MARKS


def run(order: Order, model: Path | None = None) -> ExitCode:
    return reporting_errors(partial(_run, order, model))


def _run(order: Order, model: Path | None) -> ExitCode:
    options = book_options(order)
    output = Output.chosen(order.formats, order.output, [order.file, order.paths, model], options.decimal or "point")
    content = read_input(order)
    _refuse_other_kinds(content)
    if options.decimal and not isinstance(content, bytes) and output.format != "csv":
        raise invalid("", "--decimal is for CSV, but neither the input nor the output is")
    if model:
        if isinstance(content, bytes):  # the model joins each trade as JSON
            content = as_json(content, options)
            options = BookOptions(spot_shifts=options.spot_shifts, volatility_shifts=options.volatility_shifts)
        content = _with_model(content, read_input(replace(order, file=model, paths=None)))
    if is_request(content) and options.model_dump(exclude_defaults=True, exclude={"decimal"}):
        content = [content | {"id": order.file.stem}]
    with pricer_for(order) as pricer:
        if is_request(content):
            with progress_bar() as bar:
                result = pricer.price(content, bar.show_interval if bar else None)
            output.write_result(result, order.file.stem)
            return ExitCode.PRICED if result.converged else ExitCode.NOT_CONVERGED
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a job runner's stop keeps the rows too
        with BookOutput(output) as book, progress_bar() as bar:

            def on_items(items: list[BatchItem], total: int) -> None:
                book.write(items, total)
                if bar:
                    bar.show_rows(book.rows, total)

            pricer.price_book(content, options, on_items)
    if book.priced < book.rows:
        return ExitCode.ROWS_FAILED
    return ExitCode.PRICED if book.converged else ExitCode.NOT_CONVERGED


def _refuse_other_kinds(content: Any) -> None:
    if isinstance(content, dict) and "contract" not in content:
        for field, kind in MARKS.items():
            if field in content:
                command = "calibrate" if kind == "calibration" else kind
                raise invalid("", f"A request with `{field}` is for `stopwise {command}`")


def _with_model(content: Any, source: Any) -> Any:
    """`source` is a model, or a result that holds one."""
    model = source.get("model", source) if isinstance(source, dict) else None
    if not isinstance(model, dict) or "type" not in model:
        raise invalid("", "--model needs a model, or the JSON result of `chain --imply surface` or `calibrate`")

    def completed(trade: Any) -> Any:
        if isinstance(trade, dict) and "model" in trade:
            raise invalid("", "--model is for trades that have no `model` of their own")
        return trade | {"model": model} if isinstance(trade, dict) else trade

    if isinstance(content, dict) and isinstance(content.get("trades"), list):
        return content | {"trades": list(map(completed, content["trades"]))}
    return list(map(completed, content)) if isinstance(content, list) else completed(content)
