"""Richardson extrapolation from three grids, each with half the steps of the next, to continuous time."""

from stopwise.driver.intervals import Bracket

_UNFORESEEN = 0.04
"""This share of the extrapolated distance always stays in the interval: three grids can agree by accident."""


def leverage(order: float) -> float:
    """The finest grid's remaining bias, as a multiple of its distance from the one before."""
    return 1 / (2**order - 1)


def extrapolate(coarse: Bracket, middle: Bracket, fine: Bracket, order: float) -> Bracket:
    """Removes a bias in step^order, and keeps twice what the next term, in step^(order + 1/2), is seen to leave.

    If the bias in truth falls faster or slower than assumed, the extrapolations from the two pairs of grids disagree,
    and the interval widens with them.
    """
    lever = leverage(order)
    limit = fine * (1 + lever) + middle * -lever
    earlier = (1 + lever) * middle.centre - lever * coarse.centre
    remainder = (limit.centre - earlier) * leverage(order + 0.5)
    margin = abs(remainder) + _UNFORESEEN * lever * abs(fine.centre - middle.centre)
    return (limit + Bracket.exactly(remainder / 2)).widened(margin)
