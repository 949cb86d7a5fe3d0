"""A portfolio's trades and scenarios from tables."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stopwise.books.csv_reader import read_csv
from stopwise.books.fields import squash, trade_type
from stopwise.books.options import BookOptions, CheckCount
from stopwise.books.rows import Row, locate
from stopwise.books.scenarios import read_scenarios
from stopwise.books.tables import File
from stopwise.market.scenarios import MOVED_FIELDS
from stopwise.spec import InvalidRequest, invalid, parse
from stopwise.spec.errors import MAX_ERRORS, under
from stopwise.spec.frames import RowIndex, split_tables
from stopwise.spec.portfolios import MAX_TRADES, PortfolioRequest, Trade, UnreadTrade
from stopwise.spec.reading import FileOptions, pairs


def portfolio_request(request: PortfolioRequest | Mapping[str, Any]) -> tuple[PortfolioRequest, RowIndex]:
    """For the library, where the tables may be frames, paths or bytes. A server must never come this way."""
    if not isinstance(request, Mapping):
        return parse(PortfolioRequest, request), RowIndex()
    fields, files, index = split_tables(request)
    return parse(PortfolioRequest, with_files(fields, files) if files else fields), index


def with_files(request: Any, files: Mapping[str, File], on_count: CheckCount = lambda _: None) -> dict[str, Any]:
    """The request with its `trades`, its `scenarios` or both from CSV or workbooks, read as its `reading` says."""
    if not isinstance(request, Mapping) or request.keys() & files.keys():
        raise invalid("", f"Beside a file of {' or '.join(files)}, the request is an object without that field")
    reading = _within("/reading", lambda: parse(FileOptions, request.get("reading") or {}))
    units = pairs(reading.units)
    moves = {name: units.pop(name) for name in MOVED_FIELDS if name in units and "scenarios" in files}
    if "trades" not in files and (units or reading.columns):
        raise invalid(
            "/reading", f"With no table of trades, this takes no `columns`, and `units` only of {MOVED_FIELDS}"
        )
    found = {name: value for name, value in request.items() if name != "reading"}
    if "trades" in files:
        options = parse(BookOptions, dict(reading) | {"units": units})
        found["trades"] = _within("/trades", lambda: list(_trades(files["trades"], options, on_count)))
    if "scenarios" in files:  # `sheet` is the trades', so that one workbook can hold both
        own = reading.model_copy(update={"sheet": None}) if "trades" in files else reading
        found["scenarios"] = _within("/scenarios", lambda: read_scenarios(files["scenarios"], request, own, moves))
    return found


def _within(pointer: str, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except InvalidRequest as error:
        raise InvalidRequest(under(pointer, error.errors)) from None


def _trades(data: File, options: BookOptions, on_count: CheckCount) -> Iterator[Trade | UnreadTrade]:
    def check_count(count: int) -> None:
        on_count(count)
        if count > MAX_TRADES:
            raise invalid("", f"A portfolio has at most {MAX_TRADES:,} trades")

    for row in read_csv(data, options, check_count, root=trade_type()):
        labels = {name: label for name, label in row.labels.items() if squash(name) != "quantity"}
        position: dict[str, Any] = {
            "id": row.id,
            "labels": {name: label for name, label in labels.items() if label != ""},
        }
        try:
            yield _trade(row, position, has_quantity=len(labels) < len(row.labels))
        except InvalidRequest as error:
            position["netting_set"] = json.loads(row.text or "{}").get("netting_set")
            yield parse(UnreadTrade, position | {"errors": error.errors[:MAX_ERRORS]})


def _trade(row: Row, position: dict[str, Any], has_quantity: bool) -> Trade:
    if row.text is None:
        raise InvalidRequest(row.faults)
    try:
        if has_quantity and row.quantity is None:
            raise invalid("/quantity", "It is empty; write 0 for a position that is closed")
        return parse(Trade, json.loads(row.text) | position | ({"quantity": row.quantity} if has_quantity else {}))
    except InvalidRequest as error:
        raise InvalidRequest(locate(error.errors, row.origin)) from None
