"""Which of a table's columns gives each of a chain's."""

from collections.abc import Mapping
from typing import Any

from stopwise.spec.errors import FieldError, InvalidRequest, invalid
from stopwise.spec.quotes.cells import TIMES, is_blank, may_hold, sample
from stopwise.spec.quotes.headings import NAMES, QUOTES, STANDS_FOR, VAGUE, likeliest, meaning, sided, squashed
from stopwise.spec.quotes.sheet import Sheet, roughly
from stopwise.spec.quotes.symbols import read_symbol
from stopwise.spec.quotes.units import mostly
from stopwise.spec.reading import IN_THE_API, saying
from stopwise.spec.spelling import date_readings

_HEADINGS_SHOWN = 40
"""In an error that lists a table's headings."""
_OTHERWISE = {
    "right": ", nor does --right (`reading.right`)",
    "expiry": ", nor does --expiry (`reading.expiry`)",
    "price": ", a bid and an ask, or a volatility, and the model has no volatility (/model/volatility)",
    "spot": ", nor does --spot (/model/spot)",
    "valuation_date": ", nor does --valuation-date (/valuation_date)",
}
TEXTS = ("symbol", "underlying")


def chosen_places(sheet: Sheet, named: Mapping[str, str]) -> dict[str, int]:
    """By the names of `HEADINGS`. `named` is the caller's `columns`, where an empty heading means no column."""
    if unknown := named.keys() - NAMES:
        detail = f"{min(unknown)[:60]!r} is not a chain's column; those are {', '.join(NAMES)}"
        raise invalid("/reading/columns", detail)
    places = {name: _place_of(sheet, name, heading) for name, heading in named.items() if heading}
    ranked: dict[str, list[tuple[bool, int, int]]] = {}
    for place, (heading, cells) in enumerate(sheet.columns):
        name, rank = meaning(heading) or ("", 0)
        if mostly(map(bool, map(read_symbol, some := sample(cells)))):
            name = "symbol"
        elif not (name and some) or name == "symbol":
            continue
        if STANDS_FOR.get(name, name) not in named and place not in places.values():
            unreadable = name not in TEXTS and not may_hold(STANDS_FOR.get(name, name), cells)
            if not (unreadable and squashed(heading) in VAGUE):
                ranked.setdefault(name, []).append((unreadable, rank, place))
    for name, found in ranked.items():
        first, *others = sorted(found)
        heading, cells = sheet.columns[first[2]]
        twins = (sheet.columns[other[2]][1] for other in others if other[:2] == first[:2])
        if name in NAMES and name not in TEXTS and any(_differ(cells, twin) for twin in twins):
            raise invalid("/options", f"In this table two columns give the {name}, headed {heading!r}; rename one")
        places[name] = first[2]
    return places


def _differ(first: list[Any], second: list[Any]) -> bool:
    return any(one != other and not is_blank(other) for one, other in zip(first, second, strict=True))


def _place_of(sheet: Sheet, name: str, heading: str) -> int:
    for key in (str, str.casefold, squashed, lambda each: squashed(sided(each)[1])):
        if len(found := [place for place, (each, _) in enumerate(sheet.columns) if key(each) == key(heading)]) == 1:
            return found[0]
    detail = f"The table has no single column {heading[:60]!r} for the {name}. {_headings(sheet)}"
    raise invalid("/reading/columns", detail)


def quoted_by(sheet: Sheet, places: dict[str, int], named: Mapping[str, str], needed: bool, fitting: bool) -> list[str]:
    """Which of the `QUOTES` to read: what the caller named, else the best that the table has.

    A fit wants the spread. Last prices and a vendor's volatilities serve only if `needed`, as the model has none.
    """
    spread = ["bid", "ask"]
    given: list[str] = [name for name in ("price", "volatility") if name in places]
    if asked := [name for name in QUOTES if named.get(name)]:
        wanted = sorted({*asked, *(spread if set(asked) & set(spread) else ())})
    elif set(spread) & places.keys() and (not given or (fitting and set(spread) <= places.keys())):
        wanted = spread
    elif len(given) > 1:
        fix = f"{saying('column', 'volatility')} to imply them, or {saying('column', 'price')} to price at them"
        raise invalid("/options", f"The table has both prices and volatilities; say {fix} {IN_THE_API}")
    else:
        others: list[str] = [name for name in ("last", "implied") if name in places and needed]
        wanted = given or others[:1]
        if wanted == ["price"] and set(spread) <= places.keys():
            _refuse_stray_prices(sheet, places)
    if lacking := [name for name in wanted if name not in places]:
        raise InvalidRequest([missing(sheet, lacking[0], places)])
    return wanted


def _refuse_stray_prices(sheet: Sheet, places: Mapping[str, int]) -> None:
    """Some vendors head the underlying's price `Price`."""
    rows = zip(*(map(roughly, sheet.columns[places[name]][1]) for name in ("bid", "price", "ask")), strict=True)
    if mostly(not bid / 2 <= price <= 2 * ask for bid, price, ask in rows if bid and price and ask):
        heading = sheet.columns[places["price"]][0]
        fix = (
            f"{saying('column', 'spot', heading)} if it is the underlying's, or {saying('column', 'price')} to skip it"
        )
        raise invalid("/options", f"Column {heading!r} lies far from the bids and asks; say {fix} {IN_THE_API}")


def likely_heading(sheet: Sheet, name: str, places: Mapping[str, int], varying: bool = False) -> str | None:
    """Among the columns that mean nothing else, and whose cells fit: by its heading, or else by those cells alone."""
    taken = {place for other, place in places.items() if other != "underlying"}  # which may be its price

    def fits(place: int, heading: str, cells: list[Any]) -> bool:
        meant = (meaning(heading) or [name])[0]
        is_free = place not in taken and STANDS_FOR.get(meant, meant) in (name, "underlying")
        return is_free and may_hold(name, cells) and (not varying or any(cell != cells[0] for cell in cells))

    free = dict(column for place, column in enumerate(sheet.columns) if fits(place, *column))
    by_content = (heading for heading, cells in free.items() if name == "right" or _holds_dates(name, cells))
    return likeliest(name, free) or next(by_content, None)


def missing(sheet: Sheet, name: str, places: Mapping[str, int], lead: str = "") -> FieldError:
    """Lists the table's own headings, and the likely one."""
    likely = likely_heading(sheet, name, places, varying=bool(lead))
    guess = f"It may be {likely[:60]!r}: if so, say" if likely else "To name one, say"
    fix = f"{guess} {saying('column', name, likely or 'HEADING')} {IN_THE_API}"
    lead = lead or f"No column gives the {name}{_OTHERWISE.get(name, '')}"
    return FieldError(pointer="/options", detail=f"{lead}. {_headings(sheet)}. {fix}")


def _holds_dates(name: str, cells: list[Any]) -> bool:
    return name in TIMES and any(date_readings(str(cell)) for cell in sample(cells))


def _headings(sheet: Sheet) -> str:
    headings = [repr(heading[:60]) + " (empty)" * (not sample(cells)) for heading, cells in dict(sheet.columns).items()]
    return f"The headings are {', '.join(headings[:_HEADINGS_SHOWN])}{' and more' * (len(headings) > _HEADINGS_SHOWN)}"
