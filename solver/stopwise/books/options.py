"""What a caller may say about a book besides its rows."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from stopwise.books.rows import Row
from stopwise.spec.base import Spec
from stopwise.spec.reading import FileOptions
from stopwise.spec.request import SpotShift, VolatilityShift
from stopwise.spec.spelling import number_readings

MAX_RUNGS = 201


def _shifts(value: Any) -> Any:
    """Shifts are a list, or text such as `-10%,0,10%`, as a query string or a command line gives it."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    return [shift for item in items for shift in (map(_shift, item.split(",")) if isinstance(item, str) else [item])]


def _shift(text: str) -> float:
    shift = number_readings(text.strip()).get("point")
    if shift is None:
        raise ValueError(f"{text!r} is not a shift; write them as -10%,0,10% or -0.1,0,0.1")
    return float(shift)


def _distinct(shifts: list[float]) -> list[float]:
    if len(set(shifts)) < len(shifts):
        raise ValueError("A shift is listed twice")
    return shifts


_SHIFTS, _ONCE = BeforeValidator(_shifts), AfterValidator(_distinct)


class Ladders(Spec):
    """Every trade is priced at each pair of a spot shift and a volatility shift."""

    spot_shifts: Annotated[list[SpotShift], _SHIFTS, _ONCE] = Field(
        default=[], max_length=MAX_RUNGS, description="Relative moves of every spot: -0.1, or `-10%`, is a tenth lower."
    )
    volatility_shifts: Annotated[list[VolatilityShift], _SHIFTS, _ONCE] = Field(
        default=[], max_length=MAX_RUNGS, description="Added to every volatility: 0.01, or `1%`, is one point higher."
    )

    @property
    def rungs(self) -> int:
        """The rows that each trade comes to."""
        return max(len(self.spot_shifts), 1) * max(len(self.volatility_shifts), 1)


class BookOptions(FileOptions, Ladders):
    """Ladders, and what a file leaves open about how to read it."""


NO_OPTIONS = BookOptions()

CheckCount = Callable[[int], None]
"""Is told how many rows a book comes to before any is read, and raises if those are too many."""
Expand = Callable[[Row, Ladders], Iterator[Row]]
"""Makes a trade's rungs."""
