"""The European swaptions that hedge a trade, and that a model with a cube is calibrated to."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from stopwise import spec
from stopwise.contracts.coupons import Coupons
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.linear import swap_terms
from stopwise.contracts.swaption import entry_times
from stopwise.market.clock import SAME_TIME, Clock, distinct
from stopwise.market.cubes import POINTER, TradeCube, annual_swap, expiry_times
from stopwise.market.curves import rate_curve
from stopwise.market.european_swaptions import ForwardSwap
from stopwise.market.request_times import time_fields
from stopwise.market.swaps import Legs, SwapLeg
from stopwise.spec.cubes import SwaptionCube
from stopwise.spec.models import ModelSpec

_MOST_COTERMINALS = 40
"""Each is a step of volatility and a bump for vega. A cube has fewer expiries than this."""
Each = TypeVar("Each")


def calibrated_for(request: spec.Request, inputs: ModelSpec, clock: Clock) -> ModelSpec:
    """The inputs, with the trade's co-terminals in their cube if they have one."""
    cube, contract = getattr(inputs, "swaptions", None), request.contract
    if not isinstance(cube, SwaptionCube) or isinstance(cube, TradeCube):
        return inputs
    own: list[ForwardSwap] = []
    if isinstance(contract, spec.Swaption):
        own = _of_swaption(contract, clock)
    elif isinstance(contract, spec.CallableBond):
        own = _of_bond(contract, request.discount_spread, clock)
    return inputs.model_copy(update={"swaptions": TradeCube.of(cube, own or _at_the_money(contract, cube, clock))})


def _of_swaption(given: spec.Swaption, clock: Clock) -> list[ForwardSwap]:
    """For each time of exercise, the swap that it enters. In a window, the last time to enter each period."""
    legs, notionals, rates = swap_terms(given, clock)
    rights, deadlines = exercise_rights(given.exercise, clock), entry_times(given, legs, clock)[1]
    inside = [time for time in deadlines for opens, closes in rights.windows if opens <= time <= closes]
    times = distinct([*inside, *(closes for _, closes in rights.windows)]) if rights.windows else rights.decisions
    entries = [(time, bisect_left(deadlines, time - SAME_TIME)) for time in times if time > 0]
    return ForwardSwap.of_entries(
        legs, notionals, rates, _thinned([each for each in entries if each[1] < len(deadlines)])
    )


def _of_bond(given: spec.CallableBond, spread: float | spec.Curve, clock: Clock) -> list[ForwardSwap]:
    """From each coupon date from the first call or put on. Funding at a spread is like a coupon that is lower by it.

    Where the coupons depend on the market, it is every coupon date, at the money.
    """
    coupons = Coupons(given, clock)
    times, rights = coupons.times, [*given.calls, *given.puts]
    opens = [time for field in time_fields(rights or None) for time in clock.times(field.entries(clock), "/contract")]
    since = 0.0 if coupons.structured else min(opens, default=times[-1])
    leg = SwapLeg(coupons.boundaries, times, [coupons.unit(n) / each for n, each in enumerate(coupons.notionals)])
    funding = rate_curve(spread, clock, "/discount_spread")
    spreads = [funding.between(start, end) / (end - start) for start, end in pairwise(times)]
    rates = None if coupons.structured else np.subtract(coupons.rates, spreads).tolist()
    entries = [(start, n) for n, (start, end) in enumerate(pairwise(times)) if start > 0 and end > since + SAME_TIME]
    return ForwardSwap.of_entries(Legs.alike(leg), coupons.notionals, rates, _thinned(entries))


def _at_the_money(contract: Any, cube: SwaptionCube, clock: Clock) -> list[ForwardSwap]:
    """At the cube's own expiries, annual swaps to about the contract's last date, and no shorter than the cube's."""
    end = max(
        [0.0, *(time for field in time_fields(contract) for time in clock.times(field.entries(clock), "/contract"))]
    )
    expiries = expiry_times(cube, clock, POINTER)
    return [annual_swap(each, max(end - each, cube.lengths[0])) for each in expiries[: bisect_left(expiries, end) + 1]]


def _thinned(entries: Sequence[Each]) -> list[Each]:
    """Evenly, with the first and the last."""
    return [entries[round(place)] for place in np.linspace(0, len(entries) - 1, min(len(entries), _MOST_COTERMINALS))]
