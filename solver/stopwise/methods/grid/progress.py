"""How far the grids of a deal have got. It passes through the process that hands out tasks, which loads no kernels."""

from dataclasses import dataclass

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
