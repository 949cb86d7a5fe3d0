"""The units of a table's columns, and the refusal of one that is plainly in others than were said."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stopwise.spec.errors import invalid
from stopwise.spec.reading import LARGEST_USUAL, in_points, other_unit

_SHARES = {"percent": 100, "fraction": 1}
_MONEY = {"currency": 1, "cents": 100, "thousandths": 1000}
UNITS = {
    **dict.fromkeys(("volatility", "rate", "dividend_yield"), _SHARES),
    **dict.fromkeys(("strike", "spot"), _MONEY),
    "price": _MONEY | {"underlying": 1},
    "expiry": {"years": 1, "days": 365},
}
"""How many of each make one of the request's own. The unit of `price` is also that of `bid` and `ask`."""
PRICES = ("price", "bid", "ask")
_LONGEST_USUAL_YEARS = 25
"""Expiries that are mostly larger than this are probably not in years."""
_FAR = 100
"""No listed strike is this many times the spot, but one in thousandths is unless it lies 90% below."""


def check_names(units: Mapping[str, str]) -> None:
    for name, unit in units.items():
        if unit not in UNITS.get(name, ()):
            choices = f"{name} is in {' or '.join(UNITS[name])}" if name in UNITS else f"name one of {', '.join(UNITS)}"
            raise invalid("/reading/units", f"{f'{name}={unit}'[:60]!r} is not a unit: {choices}")


def other_units(
    columns: Mapping[str, list[Any]], headings: Mapping[str, str], units: Mapping[str, str], spots: list[Any]
) -> Iterator[str]:
    """A message for each column that is plainly in another unit. Those named in `units` are taken on trust."""
    for name, limit in LARGEST_USUAL.items():
        cells = [cell for cell in columns.get(name, ()) if cell]
        if name not in units and mostly(abs(cell) > limit for cell in cells):
            yield in_points(headings[name], name, next(cell for cell in cells if abs(cell) > limit))
    years = (cell for cell in columns["expiry"] if isinstance(cell, float))
    if "expiry" not in units and mostly(cell > _LONGEST_USUAL_YEARS for cell in years):
        cause = "seems to be in days, and an expiry is in years"
        yield other_unit(headings.get("expiry", "expiry"), cause, "expiry", "days", "years")
    strikes = columns["strike"]
    ratios = (strike / spot for strike, spot in zip(strikes, spots, strict=True) if strike and spot)
    if "strike" not in units and mostly(ratio > _FAR for ratio in ratios):
        cause = f"seems to be in thousandths: most strikes are over {_FAR} times the spot"
        yield other_unit(headings["strike"], cause, "strike", "thousandths", "currency")
    quoted = next((name for name in ("ask", "price") if name in columns), None)
    if quoted and "price" not in units and _in_the_underlying(columns["right"], strikes, spots, columns[quoted]):
        cause = "seems to be in units of the underlying, such as coins: its prices are far below the intrinsic values"
        yield other_unit(headings[quoted], cause, "price", "underlying", "currency")


def _in_the_underlying(rights: list[Any], strikes: list[Any], spots: list[Any], quotes: list[Any]) -> bool:
    """Whether quotes are too low as they stand, and possible once multiplied by the spot."""
    rows = [row for row in zip(rights, strikes, spots, quotes, strict=True) if all(row) and row[3] > 0]
    if not mostly(quote < 1 < spot for _, _, spot, quote in rows):
        return False
    payoffs = (
        (spot - strike if right == "call" else strike - spot, spot, quote) for right, strike, spot, quote in rows
    )
    in_the_money = sorted(row for row in payoffs if row[0] >= 0)
    # At the money, a ten-thousandth of the spot is what a volatility of 10% gives three minutes before the expiry.
    deeper_half = in_the_money[len(in_the_money) // 2 :]
    return mostly(quote < max(payoff / 2, spot / 1e4) <= quote * spot for payoff, spot, quote in deeper_half)


def mostly(answers: Iterable[bool]) -> bool:
    answers = list(answers)
    return 2 * sum(answers) > len(answers)
