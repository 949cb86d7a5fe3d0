"""Prices one contract at many spots, from one solution on each grid."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from stopwise.methods.grid.backward.induction import Cursor, Induction
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.backward.reading import Reading, read
from stopwise.methods.grid.backward.runs import Pause, Run, Runs, Variant
from stopwise.methods.grid.layout.costs import seconds
from stopwise.methods.grid.outputs.greeks import GridGreeks
from stopwise.methods.grid.refinement import prices
from stopwise.outputs.greeks import Sensitivity
from stopwise.outputs.report import Enclosure
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate

_MOST_SECONDS = 0.5
"""No grid is solved that would nominally take longer, since all of them are solved in one task."""


class _Solutions(Runs):
    """Keeps each solution, and reads it at today's spots times `multiple`."""

    def __init__(self, deal: Deal) -> None:
        super().__init__(deal, b"")
        self._solved: dict[Run, tuple[Induction, Cursor]] = {}
        self.move_to(1.0)

    def move_to(self, multiple: float) -> None:
        self._multiple, self._readings = multiple, {}

    def __call__(self, level: int, variant: Variant = None) -> Reading:
        if (run := Run(level, variant)) not in self._solved:
            if seconds(layout_of(self.deal), level) > _MOST_SECONDS:
                raise Pause
            cursor = (induction := Induction(self.lattice(*run))).begin()
            while not cursor.finished:
                cursor, _ = induction.advance(cursor)
            self._solved[run] = induction, cursor
        if run not in self._readings:
            with_derivatives = "greeks" in self.deal.outputs and not variant
            self._readings[run] = read(*self._solved[run], with_derivatives, self._multiple)
        return self._readings[run]


def at_spots(deal: Deal, multiples: Iterable[float]) -> Iterator[tuple[Enclosure | None, dict[Sensitivity, Estimate]]]:
    """At each multiple of the spot: the price and the Greeks, each on as many grids as it needs, or as can be had."""
    runs = _Solutions(deal)
    for multiple in multiples:
        runs.move_to(multiple)
        price, greeks = None, dict[Sensitivity, Estimate]()
        with suppress(Pause):
            for price in prices(runs, None):  # noqa: B007  # the last one stands
                pass
            if price and "greeks" in deal.outputs:
                finder = GridGreeks(runs, layout_of(deal), price.exercised, price.called)
                for found in finder.refined(len(price.values) - 1, {}):
                    greeks = found
        yield price.enclosure if price else None, greeks
