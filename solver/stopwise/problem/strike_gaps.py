"""Warns of a barrier at which a surface has no quotes. The price there rests on the interpolation."""

from bisect import bisect_left
from collections.abc import Iterator
from math import inf, log, sqrt
from statistics import NormalDist

from stopwise.contracts.barriers import compared_levels
from stopwise.contracts.script import Script
from stopwise.market.local_surface import LocalSurface
from stopwise.models.local_volatility import LocalVolatility
from stopwise.models.protocol import Model

_WIDE = 1.0
"""In deviations of the log spot. On a smooth skew, only wider gaps move a knock-out put by a percent."""
_LEAST_CHANCE = 0.03
"""Of ending in the gap. Ordinary surfaces thin out in their wings, where most prices depend on them little."""


def strike_gaps(script: Script, model: Model, horizon: float) -> Iterator[str]:
    """For each asset, the gap that the spot is likeliest to end in."""
    if not isinstance(model, LocalVolatility):
        return
    levels = _last_watched(script, model, horizon)
    for asset, surface in enumerate(model.surfaces):
        own = ((level, time) for (which, level), time in levels.items() if which == asset and level > 0 and time > 0)
        chance, where = max((_gap(surface, level, time) for level, time in own), default=(0.0, ""))
        if chance >= _LEAST_CHANCE:
            yield (
                f"{surface.pointer}: {where} Asset {asset} ends there with a chance of about {chance:.0%}, and the "
                "quotes do not say how that is spread. The price depends on the interpolation, which the interval "
                "does not cover: quote a strike near the barrier."
            )


def _last_watched(script: Script, model: Model, horizon: float) -> dict[tuple[int, float], float]:
    """By asset and level: the last time at which any condition compares the spot with it."""
    read = [(formula, event.times[-1]) for event in script.events if event.times for formula in event.formulas()]
    read += [(barrier.when, barrier.end) for barrier in script.barriers]
    read += [
        (formula, each.windows[-1][1]) for each in script.provisions if each.windows for formula in each.formulas()
    ]
    conditions = {
        (part.text, time): part for formula, time in [*read, (script.payoff, horizon)] for part in formula.root.walk()
    }
    ordered = sorted(conditions.items(), key=lambda each: each[0][1])
    return {level: min(time, horizon) for (_, time), part in ordered for level in compared_levels(part, model)}


def _gap(surface: LocalSurface, level: float, time: float) -> tuple[float, str]:
    """The lognormal chance of ending between the quotes on either side of the level, if they are far apart; else 0."""
    smile = surface.smiles[min(bisect_left(surface.expiries, time), len(surface.smiles) - 1)]
    deviation = sqrt(surface.variance(time))
    place = bisect_left(smile.strikes, level)
    low, high = (0.0, *smile.strikes, inf)[place : place + 2]
    if not low or high == inf:  # past the last quote, as if the next lay as far again
        edge = low or high
        width, where = 2 * abs(log(level / edge)), f"beyond the outermost strike, {edge:.6g},"
    else:
        width, where = log(high / low), f"in a wide gap between the strikes {low:.6g} and {high:.6g}"
    if not deviation or width <= _WIDE * deviation:
        return 0.0, ""
    law = NormalDist(log(surface.forward(time)) - deviation**2 / 2, deviation)
    chance = law.cdf(log(high)) - (law.cdf(log(low)) if low else 0.0)
    return chance, f"the barrier at {level:.6g} lies {where} of the expiry at {smile.time:.3g}."
