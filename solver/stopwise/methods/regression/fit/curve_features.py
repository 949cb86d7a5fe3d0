"""A few numbers that stand for a long curve of forward rates, as far out as the contract reads it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from stopwise.arrays import Array, mix
from stopwise.contracts.expressions.analysis import kink_arguments
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.tree import Node, leaf, operation
from stopwise.models.capabilities import ForwardRates
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest

_AVERAGES = 5
"""A level, a slope, and three bends. Each level of detail adds two more."""


def curve_summaries(deal: Deal, model: ForwardRates, detail: int) -> Iterator[Node]:
    last, time = _last_read(deal, model), leaf("time", "t")
    forwards = replace(leaf("factor", "forwards", size=model.factors), value=slice(None))
    count = min(_AVERAGES + 2 * detail, last + 1)
    averages = partial(_averages, model, last, count)
    yield operation("curve", forwards, time, value=averages, size=count, text="averages of the forwards")
    if any(event.pay for event in deal.script.events):
        yield operation(
            "curve", forwards, time, value=partial(_bonds, model, last), size=2, text="annuity and last bond"
        )


def _last_read(deal: Deal, model: ForwardRates) -> int:
    """The last forward that moves any of the contract's quantities on its last date. Later ones move none before it."""
    raised = model.start[:, None, None] * (1 + np.eye(model.factors, model.factors + 1)[..., None] / 10)
    scope, last = Scope(model, deal.horizon, raised, deal.script.opening, strict=False), model.period(deal.horizon)
    for lead in (node for formula in deal.script.formulas() for node in kink_arguments(formula.root)):
        with suppress(InvalidRequest):  # a formula of earlier dates may reach past the curve from the last one
            values = np.ravel(scope(lead))
            last = max([last, *np.flatnonzero(np.abs(values - values[-1]) > 0).tolist()])
    return last


def _averages(model: ForwardRates, last: int, count: int, forwards: Array, time: float) -> Array:
    """Weighted by cosines in the root of the time to fixing, which tell the nearest forwards apart best."""
    now = min(model.period(time), last)
    places = np.sqrt((np.arange(now, last + 1) - now + 0.5) / (last + 1 - now))
    weights = np.cos(np.pi * np.outer(np.arange(count), places)) / (model.tenor[last + 1] - model.tenor[now])
    return mix(weights, forwards[now : last + 1])


def _bonds(model: ForwardRates, last: int, forwards: Array, time: float) -> Array:
    """Coupons and a redemption are linear in these two, whose convexity ridges are slow to learn."""
    now = min(model.period(time), last)
    growth = model.growth(forwards, now, last + 1)
    annuity = np.zeros_like(growth[0])
    for length, each in zip(np.diff(model.tenor[now : last + 2]).tolist()[::-1], growth[::-1], strict=True):
        annuity += length
        annuity /= each
    return np.array([annuity, 1 / growth.prod(0)])
