"""Joins what a table says of the market to what the request says, and refuses a contradiction."""

from collections import Counter
from math import isclose
from typing import Any

from stopwise.spec.errors import InvalidRequest, invalid
from stopwise.spec.frames import plain_column
from stopwise.spec.quotes.cells import value_of
from stopwise.spec.quotes.choice import likely_heading, missing
from stopwise.spec.quotes.columns import OF_THE_MODEL, TERMS, Columns
from stopwise.spec.quotes.headings import squashed
from stopwise.spec.quotes.units import mostly
from stopwise.spec.reading import ChainReading, saying
from stopwise.spec.spelling import Spelling

_DAY = slice(len("2027-01-04"))


def add_stated(columns: Columns, reading: ChainReading, request: dict[str, Any], model: dict[str, Any]) -> None:
    """What `reading` says fills the gaps, and every row must agree. The request's own spot or date must suit one."""
    values, homes = columns.values, {"spot": model, "valuation_date": request}
    for name in ("right", "expiry", *homes):
        cells, home = values.get(name, []), homes.get(name, {})
        if (stated := getattr(reading, name)) is None:
            own, distinct = plain_column(home.get(name)), set(filter(None, cells))
            if isinstance(own, str | float | int) and distinct and not any(_agree(each, own) for each in distinct):
                raise _contradiction(columns, name, own, next(filter(None, cells)))
            if not (isinstance(own, str) and distinct and all(own.startswith(each) for each in distinct)):
                continue
            stated = own  # it may add the time of day
        try:
            home[name] = value = value_of(name, stated, Spelling("point", reading.date_order))
        except ValueError as error:
            raise invalid(f"/reading/{name}", str(error)) from None
        for cell in dict.fromkeys(cells):
            if cell is not None and not _agree(cell, value):
                raise _contradiction(columns, name, stated, cell)
        if cells or name in TERMS:  # of two times that agree, the longer text also has the time of day
            cells = cells or [None] * len(columns.sheet.rows)
            values[name] = [max(cell, value, key=len) if isinstance(cell, str) else value for cell in cells]
    # The time of a quote matters only beside that of an expiry, and would part one day's quotes into many markets.
    if "valuation_date" in values and not any(type(cell) is str and "T" in cell for cell in values.get("expiry", ())):
        values["valuation_date"] = [cell and cell[_DAY] for cell in values["valuation_date"]]


def refuse_several_markets(columns: Columns) -> None:
    """One spot cannot serve several days or underlyings."""
    if "spot" in columns.values:
        return
    days = {cell[_DAY] for cell in set(columns.values.get("valuation_date", ())) if cell}
    counts = Counter(str(name) for name in columns.underlyings if name)
    shortest = min(counts, key=len, default="")
    # SPX and SPXW are one underlying, and names that never repeat are the options' own.
    several = max(counts.values(), default=0) > 1 and not all(name.startswith(shortest) for name in counts)
    if len(days) > 1 and squashed(columns.headings["valuation_date"]) != "valuationdate":
        name, found = "valuation_date", f"{len(days):,} days, from {min(days)} to {max(days)}"
    elif several and "underlying" not in columns.named:
        name, found = "underlying", f"several underlyings, such as {min(counts)[:20]!r} and {max(counts)[:20]!r}"
    else:
        return
    lead = f"The table holds {found}, so it needs a column of spots; if one spot will do, say {saying('column', name)}"
    raise InvalidRequest([missing(columns.sheet, "spot", columns.places, lead)])


def refuse_unread_markets(columns: Columns) -> None:
    """A table that quotes most of its options several times is a history, whose dates or spots may have gone unseen."""
    values = columns.values
    unread = [name for name in ("valuation_date", "spot") if name not in values and name not in columns.named]
    if "valuation_date" not in unread or not values.keys() & {"price", "bid"}:
        return
    if not any(isinstance(cell, str) for cell in values["expiry"]):
        unread.remove("valuation_date")
    if mostly(count > 1 for count in Counter(zip(*(values[name] for name in TERMS), strict=True)).values()):
        for name in unread:
            if likely_heading(columns.sheet, name, columns.places, varying=True):
                lead = f"The table quotes its options several times, but no column gives the {name}; if one serves all"
                raise InvalidRequest(
                    [missing(columns.sheet, name, columns.places, f"{lead}, say {saying('column', name)}")]
                )


def fill_model(columns: Columns, model: dict[str, Any]) -> None:
    """A column of one value gives the model that. A chain has one rate and one yield, so several are only labels."""
    for name in [name for name in ("spot", *OF_THE_MODEL) if name in columns.values]:
        found, own = {cell for cell in columns.values[name] if cell is not None and cell == cell}, model.get(name)
        if len(found) == 1 and own is None:
            model[name] = found.pop()
        elif name == "spot" or not found:
            continue
        elif own is None:
            detail = f"Column {columns.headings[name]!r} holds several values, and a chain takes one, or a curve"
            raise invalid(f"/model/{name}", f"{detail}; give that here, and the column is only copied to the result")
        elif len(found) > 1 or not isinstance(own, float | int):
            del columns.values[name]
        elif not (_agree(cell := found.pop(), own) or _agree(cell / 100, own)):  # in points, or not
            raise _contradiction(columns, name, own, cell)


def _contradiction(columns: Columns, name: str, given: Any, cell: Any) -> InvalidRequest:
    row = columns.sheet.rows[columns.values[name].index(cell)]
    found = f"row {row} has {cell} in column {columns.headings[name][:60]!r}"
    ignoring = saying("column", name if name in columns.places else "symbol")
    fix = f"Leave it out, so that each row takes its own, or ignore the column with {ignoring}"
    return invalid("/options", f"The {name} given, {str(given)[:60]}, contradicts the table: {found}. {fix}")


def _agree(cell: Any, value: Any) -> bool:
    """A date agrees with any time on that day."""
    if isinstance(cell, str) and isinstance(value, str):
        return cell.startswith(value) or value.startswith(cell)
    return isinstance(cell, float | int) and isinstance(value, float | int) and isclose(cell, value, rel_tol=1e-6)
