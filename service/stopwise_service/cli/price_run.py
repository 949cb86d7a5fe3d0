"""`stopwise price` from the file to the exit code."""

import atexit
import gc
import signal
import sys
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import jiter

from stopwise.books import BookOptions
from stopwise.books.json_reader import as_json
from stopwise.spec import (
    CalibrationResult,
    ChainResult,
    InvalidRequest,
    PortfolioResult,
    Progress,
    Result,
    invalid,
    parse,
)
from stopwise.spec.jobs import BatchItem
from stopwise_service.cli.book_output import BookOutput, OnItems
from stopwise_service.cli.price_output import Output, complain, progress_bar


class Exit(IntEnum):
    PRICED = 0
    FAULT = 1
    INVALID = 2
    ROWS_FAILED = 3
    NOT_CONVERGED = 4


@dataclass(frozen=True)
class Order:
    """What the command line asked for."""

    file: Path
    url: str | None
    workers: int | None
    paths: Path | None
    formats: set[str]
    output: Path | None
    book_options: dict[str, Any]


class Pricer(Protocol):
    """This machine, or a server. A book is the bytes of a CSV file or a workbook, or parsed JSON."""

    def price(self, request: Any, on_progress: Callable[[Progress], None] | None) -> Result: ...

    def calibrate(self, request: Any) -> CalibrationResult: ...

    def price_chain(self, request: Any) -> ChainResult: ...

    def price_portfolio(self, request: Any, on_progress: Callable[[Progress], None] | None) -> PortfolioResult: ...

    def price_book(self, book: Any, options: BookOptions, on_items: OnItems) -> None:
        """Passes on the items in order, as they end. If it is interrupted, it first passes on all that have ended."""


def run(order: Order, model: Path | None = None) -> Exit:
    return reporting_errors(partial(_run, order, model))


def reporting_errors(command: Callable[[], Exit]) -> Exit:
    atexit.register(gc.freeze)  # collecting garbage on the way out takes about as long as a small price
    try:
        return command()
    except InvalidRequest as error:
        for line in [f"{each.pointer}: {each.detail}".removeprefix(": ") for each in error.errors] or [str(error)]:
            complain(f"Error: {line}")
        return Exit.INVALID
    except BrokenPipeError:
        raise  # as under `| head`; Typer ends quietly
    except OSError as error:
        complain(f"Error: {error}")
        return Exit.FAULT


def _run(order: Order, model: Path | None) -> Exit:
    options = book_options(order)
    output = Output.chosen(order.formats, order.output, order.file, options.decimal or "point")
    content = read_input(order)
    if options.decimal and not isinstance(content, bytes) and output.format != "csv":
        raise invalid("", "--decimal is for CSV, but neither the input nor the output is")
    if model:
        if order.output and order.output.exists() and order.output.samefile(model):
            raise invalid("", "--output names the --model file, which it would overwrite")
        if isinstance(content, bytes):  # the model joins each trade as JSON
            content = as_json(content, options)
            options = BookOptions(spot_shifts=options.spot_shifts, volatility_shifts=options.volatility_shifts)
        content = _with_model(content, read_input(replace(order, file=model, paths=None)))
    if _is_request(content) and options.model_dump(exclude_defaults=True, exclude={"decimal"}):
        content = [content | {"id": order.file.stem}]
    with pricer_for(order) as pricer:
        if _is_request(content):
            with progress_bar() as bar:
                result = pricer.price(content, bar.show_interval if bar else None)
            output.write_result(result, order.file.stem)
            return Exit.PRICED if result.converged else Exit.NOT_CONVERGED
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a job runner's stop keeps the rows too
        with BookOutput(output) as book, progress_bar() as bar:

            def on_items(items: list[BatchItem], total: int) -> None:
                book.write(items, total)
                if bar:
                    bar.show_rows(book.rows, total)

            pricer.price_book(content, options, on_items)
    if book.priced < book.rows:
        return Exit.ROWS_FAILED
    return Exit.PRICED if book.converged else Exit.NOT_CONVERGED


def book_options(order: Order) -> BookOptions:
    try:
        return parse(BookOptions, {name: value for name, value in order.book_options.items() if value is not None})
    except InvalidRequest as error:
        first = error.errors[0]
        name = first.pointer.split("/")[1]
        flag = name.removesuffix("s") if name in ("columns", "units") else name.replace("_", "-")
        raise invalid("", f"--{flag}: {first.detail}") from None


def read_input(order: Order) -> Any:
    suffix = order.file.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods"):
        raise invalid("", f"A {suffix} workbook cannot be read; save it as .xlsx")
    data = (sys.stdin.buffer.read() if str(order.file) == "-" else order.file.read_bytes()).removeprefix(BOM_UTF8)
    is_json = suffix == ".json" or (suffix != ".csv" and data.lstrip().startswith((b"{", b"[")))
    try:
        content = jiter.from_json(data, catch_duplicate_keys=True) if is_json else data
    except ValueError as error:
        raise invalid("", f"{order.file} is not valid JSON in UTF-8: {error}") from None
    return _with_paths(content, order.paths) if order.paths else content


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


def _with_paths(request: Any, file: Path) -> Any:
    from stopwise_service.npy import read_npy

    model = request.get("model") if _is_request(request) else None
    if not isinstance(model, dict) or model.get("type") != "paths" or "values" in model:
        raise invalid("", "--paths needs a single request whose model has the type `paths` and no `values`")
    return request | {"model": model | {"values": read_npy(file.read_bytes())}}


def _is_request(content: Any) -> bool:
    return isinstance(content, dict) and "trades" not in content


def pricer_for(order: Order) -> AbstractContextManager[Pricer]:
    if order.url is None:
        from stopwise_service.cli.price_local import local_pricer

        return local_pricer(order.workers)
    if order.workers:
        raise invalid("", "--workers is for local pricing, but --url or STOPWISE_URL names a server")
    from stopwise_service.cli.price_remote import remote_pricer

    return remote_pricer(order.url)
