"""Dynkin's game, in which both sides may stop. The decider maximises, the opponent minimises, and on a date

    value = max(payoff, min(ceiling, continuation)),

so the decider's choice counts if both act. A script with provisions for one side alone has no ceiling.
"""

from collections.abc import Iterable
from math import inf

import numpy as np

from stopwise.arrays import Value
from stopwise.contracts.exercise import Rights, Window, intersection, union
from stopwise.contracts.expressions.analysis import has_ridge, moves_with_market
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.provisions import Provision
from stopwise.contracts.script import Script
from stopwise.market.clock import SAME_TIME, distinct
from stopwise.models.protocol import Model


def joint_rights(provisions: Iterable[Provision]) -> Rights:
    """When anyone may stop."""
    windows = union([window for each in provisions for window in each.windows])
    if all(last - first <= SAME_TIME for first, last in windows):
        return Rights([first for first, _ in windows])
    return Rights(distinct([windows[0][0], windows[-1][1]]), tuple(windows))


def best_of(provisions: Iterable[Provision], model: Model, scope: Scope, alive: Value = 1.0) -> Value:
    """The most that one side can get by these provisions of its own; -∞ where none is open."""
    best: Value = -inf
    for place, provision in enumerate(provisions):
        worth = by_formula(provision, scope, alive) + by_payments(provision, model, scope.time, scope.factors)
        best = np.maximum(best, worth) if place else worth
    return best if np.ndim(best) else float(best)


def by_formula(provision: Provision, scope: Scope, alive: Value = 1.0) -> Value:
    """To the provision's own side; -∞ where its condition fails."""
    worth = provision.side * scope.checked(provision.payoff, alive) if provision.payoff else 0.0
    if not provision.only_if:
        return worth
    return np.where(scope.checked(provision.only_if, alive) != 0, worth, -inf).astype(scope.factors.dtype)


def by_payments(provision: Provision, model: Model, time: float, factors: Value) -> Value:
    """To the provision's own side. The market's factors matter only after notice."""
    if not provision.payments:
        return 0.0
    due = provision.payments(time)
    if provision.notice:
        return provision.side * sum(amount * model.deferred(time, paid_at, factors) for paid_at, amount in due)
    return provision.side * sum(amount for _, amount in due)


def stops_on_ridges(script: Script) -> bool:
    """Whether, within a window, either side may stop exactly where its payoff has a jump or a concave kink."""
    if not script.provisions:
        return has_ridge(script.payoff.root, script.sign)
    continuous = (each for each in script.provisions if each.continuous)
    return any(each.only_if or (each.payoff and has_ridge(each.payoff.root, each.side)) for each in continuous)


def contested_windows(script: Script) -> list[Window]:
    """When both sides may stop at any moment, and the market can make their payoffs cross, which is a ridge too."""
    continuous = [each for each in script.provisions if each.continuous]
    moving = [each for each in continuous if each.payoff and moves_with_market(each.payoff.root)]
    pairs = ((one, other) for one in moving for other in continuous if other.side != one.side)
    shared = (window for one, other in pairs for window in intersection(one.windows, other.windows))
    return [(first, last) for first, last in shared if last > first]
