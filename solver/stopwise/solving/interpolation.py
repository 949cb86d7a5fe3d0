"""What the trials so far say of the price as a function of the unknown."""

from collections.abc import Sequence
from itertools import pairwise

from stopwise.solving.trials import Trial

_DISTINCT = 2.0
"""Two prices give a slope once they differ by this many times their half-widths together."""


def differ(first: Trial, second: Trial) -> bool:
    return first.value != second.value and abs(first.miss - second.miss) > _DISTINCT * (first.error + second.error)


def slope_between(first: Trial, second: Trial) -> float:
    return (second.miss - first.miss) / (second.value - first.value)


def neighbours(anchor: Trial, trials: Sequence[Trial]) -> list[Trial]:
    """The two nearest trials, or fewer, whose prices differ from the anchor's and from each other's."""
    found = [anchor]
    for trial in sorted(trials, key=lambda each: abs(each.value - anchor.value)):
        if len(found) < 3 and all(differ(trial, other) for other in found):
            found.append(trial)
    return found[1:]


def root_near(anchor: Trial, trials: Sequence[Trial]) -> float | None:
    """By inverse quadratic interpolation, or by the secant where the curvature would halve or double its step."""
    if not (near := neighbours(anchor, trials)):
        return None
    run = 1 / slope_between(anchor, near[0])
    if len(near) == 2:
        curvature = (1 / slope_between(*near) - run) / (near[1].miss - anchor.miss)
        bent = run - curvature * near[0].miss
        run = bent if 0.5 < bent / run < 2 else run
    return anchor.value - anchor.miss * run


def crossings(trials: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
    """Each pair of neighbours, in rising order, that are certainly on opposite sides of the target."""
    certain = sorted((trial for trial in trials if trial.side), key=lambda each: each.value)
    return [(left, right) for left, right in pairwise(certain) if left.side != right.side]


def vertex(left: Trial, middle: Trial, right: Trial) -> float:
    """Where the parabola through three trials turns."""
    before, after = slope_between(left, middle), slope_between(middle, right)
    curvature = (after - before) / (right.value - left.value)
    slope = before + curvature * (middle.value - left.value)
    return middle.value - slope / (2 * curvature)
