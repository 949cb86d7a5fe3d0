"""Chooses the cheapest way to a narrower interval: more replicates, more children, or a better fit."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from stopwise.certify import Tally
from stopwise.costs import PATHS_PER_REPLICATE, Costs
from stopwise.driver.intervals import Bracket

LEAST_REPLICATES = 32
_GAIN_PER_FIT = 0.4
"""What a refit at the next effort is expected to leave of the squared residual."""
_GAP_POWER = 0.7
"""The duality gap goes about as this power of the squared residual."""
_AIM = 0.9
"""Plans aim this far inside the target, since just missing it costs another round."""
_SERIAL = 1.6
"""A fit runs on one worker while others wait, so its seconds count this many times."""


@dataclass(frozen=True)
class Option:
    """A fit, what it takes to make, and what certifying it costs."""

    effort: int
    fit_seconds: float
    costs: Costs


@dataclass(frozen=True)
class Plan:
    option: Option
    points: int
    replicates: int
    """In all, with those already run if the fit and the points stay."""
    seconds: float


def plan(options: list[Option], points: int, tally: Tally, bracket: Bracket, target: float) -> Plan | None:
    """The cheapest plan expected to meet the target, or else the boldest that helps; None if nothing would.

    The first option is the fit in hand, which `tally` and `bracket` measured with so many points.
    """
    done, convergence = len(tally.bounds), options[0].costs.convergence
    paths = done * PATHS_PER_REPLICATE
    noise = min(tally.held_noise, tally.held_residual) / paths + PATHS_PER_REPLICATE * float(np.var(tally.roots))
    misfit = max(tally.held_residual - tally.held_noise, 0.1 * tally.held_residual) / paths
    noise_share = noise / (noise + misfit) if noise + misfit else 1.0

    def forecast(refits: int, tried: int) -> Plan:
        left = noise_share * (points / tried) ** (2 * convergence) + (1 - noise_share) * _GAIN_PER_FIT**refits
        room, option = _AIM * target - bracket.half_gap * left**_GAP_POWER, options[refits]
        if room <= 0:
            return Plan(option, tried, LEAST_REPLICATES, inf)
        needed = max(ceil(min(done * left * (bracket.sampling / room) ** 2, 1e15)), LEAST_REPLICATES)
        kept = done if (refits, tried) == (0, points) else 0
        needed = max(needed, kept + kept // 4)
        return Plan(
            option,
            tried,
            needed,
            _SERIAL * option.fit_seconds * (refits > 0) + (needed - kept) * option.costs.replicate(tried),
        )

    most = options[0].costs.most_points
    choices = sorted({min(max(int(points * factor), 8), most) for factor in (0.5, 1, 2, 4, 8)} | {points})
    best = min(
        (forecast(refits, tried) for refits in range(len(options)) for tried in choices), key=lambda each: each.seconds
    )
    if best.seconds < inf:
        return best
    if noise_share > 0.5 and points < most:
        return Plan(options[0], min(4 * points, most), LEAST_REPLICATES, inf)
    return Plan(options[-1], points, LEAST_REPLICATES, inf) if len(options) > 1 else None
