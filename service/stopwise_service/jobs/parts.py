"""A portfolio's trades, written out as they end, so that the server's memory does not grow with its result."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel

from stopwise.spec import invalid
from stopwise_service.jobs.limits import allowance
from stopwise_service.settings import Limits

PART_SIZE = 1 << 20
"""In characters. A result below it is stored whole."""

KeepPart = Callable[[int, str], None]
"""Stores a piece of a result's text, under its number from 0."""


class ResultText:
    """A result's JSON. The text is that of its `parts` in order, and then what `rest` gives."""

    def __init__(self, keep: KeepPart, limits: Limits) -> None:
        self.parts = 0
        self._keep, self._limits = keep, limits
        self._pieces: list[str] = []
        self._size = self._kept = 0

    def add_trades(self, trades: Sequence[BaseModel]) -> None:
        """Raises `InvalidRequest` if the result has outgrown what was foreseen, and the limit with it."""
        for trade in trades:
            self._pieces.append(("," if self._size else '{"trades":[') + trade.model_dump_json())
            self._size += len(self._pieces[-1])
            if self._size > self._limits.max_stored_book:
                raise invalid("/trades", f"The result is too large; {allowance(self._limits, 'max_stored_book')}")
            if self._size - self._kept > PART_SIZE:
                self._keep(self.parts, "".join(self._pieces))
                self.parts, self._pieces, self._kept = self.parts + 1, [], self._size

    def rest(self, result: BaseModel) -> str:
        if not self._size:
            return result.model_dump_json()
        return "".join([*self._pieces, "],", result.model_dump_json(exclude={"trades"}).removeprefix("{")])
