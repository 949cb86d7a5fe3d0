"""A table of options as the `options` of a chain's request."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from stopwise.spec.errors import FieldError, InvalidRequest, parse, under
from stopwise.spec.frames import RowIndex, is_frame
from stopwise.spec.plain import fields_of
from stopwise.spec.quotes.choice import missing
from stopwise.spec.quotes.columns import OF_THE_MODEL, TERMS, Columns
from stopwise.spec.quotes.headings import QUOTES
from stopwise.spec.quotes.market import add_stated, fill_model, refuse_several_markets, refuse_unread_markets
from stopwise.spec.quotes.sheet import Sheet
from stopwise.spec.quotes.units import PRICES, other_units
from stopwise.spec.reading import ChainReading, pairs


def with_columns(request: Mapping[str, Any]) -> tuple[dict[str, Any], RowIndex]:
    """The request with its table as plain columns, and the table's index. A table is a frame, or has a `reading`."""
    if not is_frame(table := request.get("options")) and request.get("reading") is None:
        return dict(request), RowIndex()
    reading = _reading_of(request)
    plain, columns = _read(request, reading, Sheet.of(table, pairs(reading.columns)))
    return plain, RowIndex.of(table).at(row - 2 for row in columns.sheet.rows)


def with_sheet(request: Mapping[str, Any], sheet: Callable[[ChainReading], Sheet]) -> dict[str, Any]:
    """The request with a file's table as its `options`."""
    reading = _reading_of(request)
    return _read(request, reading, sheet(reading))[0]


def _reading_of(request: Mapping[str, Any]) -> ChainReading:
    try:
        return parse(ChainReading, {} if request.get("reading") is None else request["reading"])
    except InvalidRequest as error:
        raise InvalidRequest(under("/reading", error.errors)) from None


def _read(given: Mapping[str, Any], reading: ChainReading, sheet: Sheet) -> tuple[dict[str, Any], Columns]:
    request = {name: value for name, value in given.items() if name != "reading"}
    model = dict[str, Any]()
    if isinstance(request.get("model"), BaseModel | Mapping):  # otherwise the request's own check names the fault
        model = request["model"] = fields_of(request["model"])
    lacks_volatility = model.get("type") in ("black_scholes", "merton") and model.get("volatility") is None
    columns = Columns(sheet, reading, request, lacks_volatility)
    add_stated(columns, reading, request, model)
    _refuse_what_is_missing(columns, request, model, lacks_volatility)
    refuse_several_markets(columns)
    refuse_unread_markets(columns)
    _convert(columns, model)
    fill_model(columns, model)
    options: dict[str, Any] = {name: cells for name, cells in columns.values.items() if name not in OF_THE_MODEL}
    return request | {"options": options | {"labels": _labels(columns)} | _unread(columns)}, columns


def _refuse_what_is_missing(columns: Columns, request: dict[str, Any], model: dict[str, Any], quoted: bool) -> None:
    values = columns.values
    dated = any(isinstance(cell, str) for cell in values.get("expiry", ()))
    needed = dict.fromkeys(TERMS, True) | {
        "price": quoted and not values.keys() & QUOTES,
        "spot": bool(model) and model.get("spot") is None,
        "valuation_date": dated and request.get("valuation_date") is None,
    }
    if lacking := [name for name, is_needed in needed.items() if is_needed and name not in values]:
        raise InvalidRequest(missing(columns.sheet, name, columns.places) for name in lacking)


def _convert(columns: Columns, model: dict[str, Any]) -> None:
    values, spot = columns.values, model.get("spot")
    spots = values.get("spot") or [spot if isinstance(spot, float | int) else None] * len(columns.sheet.rows)
    shares = {name: "" for name in OF_THE_MODEL if model.get(name) is not None}  # which must then agree with the model
    if faults := list(other_units(values, columns.headings, columns.units | shares, spots)):
        raise InvalidRequest(FieldError(pointer="/options", detail=fault) for fault in faults)
    for name in values.keys() & PRICES if columns.units.get("price") == "underlying" else ():
        values[name] = [cell and spot and cell * spot for cell, spot in zip(values[name], spots, strict=True)]


def _labels(columns: Columns) -> dict[str, list[Any]]:
    read = {place for name, place in columns.places.items() if name in columns.values}
    labels, seen = {}, Counter[str]()
    for place, (heading, cells) in enumerate(columns.sheet.columns):
        if place not in read:
            labels[f"{heading}.{seen[heading]}" if seen[heading] else heading] = cells
            seen[heading] += 1
    return labels


def _unread(columns: Columns) -> dict[str, list[str | None]]:
    sheet = columns.sheet
    if not (sheet.faults or columns.errors):
        return {}
    return {"unread": [sheet.faults.get(row) or columns.errors.get(place) for place, row in enumerate(sheet.rows)]}
