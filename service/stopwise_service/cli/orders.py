"""What every command that prices has in common: its input, where it is priced, and its exit code."""

import atexit
import gc
import sys
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Protocol

import jiter

from stopwise.books import BookOptions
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
from stopwise_service.cli.book_output import OnItems
from stopwise_service.cli.price_output import complain


class ExitCode(IntEnum):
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


def reporting_errors(command: Callable[[], ExitCode]) -> ExitCode:
    atexit.register(gc.freeze)  # collecting garbage on the way out takes about as long as a small price
    try:
        return command()
    except InvalidRequest as error:
        for line in [f"{each.pointer}: {each.detail}".removeprefix(": ") for each in error.errors] or [str(error)]:
            complain(f"Error: {line}")
        return ExitCode.INVALID
    except BrokenPipeError:
        raise  # as under `| head`; Typer ends quietly
    except OSError as error:
        complain(f"Error: {error}")
        return ExitCode.FAULT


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


def _with_paths(request: Any, file: Path) -> Any:
    from stopwise_service.npy import read_npy

    model = request.get("model") if is_request(request) else None
    if not isinstance(model, dict) or model.get("type") != "paths" or "values" in model:
        raise invalid("", "--paths needs a single request whose model has the type `paths` and no `values`")
    return request | {"model": model | {"values": read_npy(file.read_bytes())}}


def is_request(content: Any) -> bool:
    return isinstance(content, dict) and "trades" not in content


def pricer_for(order: Order) -> AbstractContextManager[Pricer]:
    if order.url is None:
        from stopwise_service.cli.price_local import local_pricer

        return local_pricer(order.workers)
    if order.workers:
        raise invalid("", "--workers is for local pricing, but --url or STOPWISE_URL names a server")
    from stopwise_service.cli.price_remote import remote_pricer

    return remote_pricer(order.url)
