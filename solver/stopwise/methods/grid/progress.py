"""How far the grids of a deal have got. It passes through the process that hands out tasks, which loads no kernels."""

from dataclasses import dataclass
from typing import NamedTuple

from stopwise.arrays import Array
from stopwise.outputs.report import Valuation


@dataclass(frozen=True)
class Progress:
    valuation: Valuation | None = None
    """The best that the grids so far give."""
    priced: bool = False
    """Whether only outputs are left to do."""
    finished: bool = False
    work: bytes = b""
    """The readings so far and the run under way, pickled."""


class StockCosts(NamedTuple):
    """What the market's grids leave room for, in levels of an inventory's stock."""

    seconds: float
    """Nominally, for each level, on the finest grid that any interval needs."""
    most_cells: int
    """For the price itself."""
    most_on_coarsest: int


class StockRun(NamedTuple):
    """An inventory on one coarse grid."""

    value: float
    """To the holder."""
    volumes: Array
    exposures: Array
    """The deltas to the logarithms of the forwards."""
