"""The cash that a trade paid between an earlier day and today: what its earlier price held, and today's does not.

The earlier day's deal is run over the closes, as a path is. A trade that is in today's portfolio was not exercised
early, so the only choice is the one at its expiry.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.tree import Formula, observed
from stopwise.contracts.fixings import Closes
from stopwise.contracts.watching import checks
from stopwise.market.clock import SAME_TIME
from stopwise.market.swaps import Swap
from stopwise.problem.deal import Deal
from stopwise.problem.step import Step
from stopwise.problem.timeline import Instant, instants


class UnknownCash(Exception):
    """The amount cannot be found, for the reason in the message."""


def cash_paid(earlier: Deal, today: Deal, years: float, closes: Closes | None) -> float:
    """To the holder of one unit, with no interest. Today is `years` later, and the closes count from today."""
    script, until = earlier.script, years + _last_left_out(today)
    if earlier.style == "perpetual":
        return 0.0
    if script.inventory and min(earlier.decisions, default=until) < until:
        raise UnknownCash("the volumes that were taken are not known")
    is_over = today.script.ended or today.horizon < 0
    if script.barriers and closes and (is_over or today.request.fixings):  # otherwise today's price has seen no close
        checked = checks(script.barriers, [time + years for time in closes.times if SAME_TIME - years < time < 0])
        earlier = replace(earlier, script=replace(script, events=(*checked, *script.events, *checked)))
    state, paid = earlier.start, 0.0
    for instant in _paying(earlier, until):
        close = closes.on(instant.time - years) if closes else None
        state = _at_the_close(earlier, instant, state, close, years)
        move = Step.at(earlier.model, 1, instant).advance(state, ())
        state, paid = move.state, paid + float(np.sum(move.flows))
        if not np.all(move.survival):
            if not is_over:
                raise UnknownCash(f"it ended {_ago(instant, years)}, but today's terms and `fixings` do not say so")
            break
        paid += _on_deciding(earlier, instant, state) if instant.decision else 0.0
    return paid / (script.quoting.growth if script.quoting else 1.0) + _gone_ex(earlier, today, until)


def _last_left_out(today: Deal) -> float:
    """Today's flows are in any price but a swap's. A bond that settles later lacks all up to its settlement."""
    settles = today.script.quoting.settles if today.script.quoting else 0.0
    return settles + (SAME_TIME if settles or isinstance(today.script.linear, Swap) else -SAME_TIME)


def _gone_ex(earlier: Deal, today: Deal, until: float) -> float:
    """A coupon that is still to be paid, and that a bond's price has dropped since the earlier day."""
    before, now = earlier.script.quoting, today.script.quoting
    if not (before and now and now.ex_coupon) or (before.ex_coupon and before.ex_coupon[0] > until):
        return 0.0
    return now.ex_coupon[1]


def _paying(deal: Deal, until: float) -> list[Instant]:
    """The instants up to the last that pays by that time, with no lags, no later payments and no idle decisions."""
    every = instants(deal)
    laid = [
        Instant(
            each.time,
            events=tuple((event, None) for event, paid_at in each.events if (paid_at or each.time) <= until),
            decision=each.decision and (each is every[-1] or bool(deal.script.running)),
        )
        for each in every
        if each.time <= until
    ]
    while laid and not (laid[-1].decision or any(event.pay for event, _ in laid[-1].events)):
        laid.pop()
    return laid


def _formulas(deal: Deal, instant: Instant) -> Iterator[Formula | None]:
    yield from (formula for event, _ in instant.events for formula in event.formulas())
    if instant.decision:
        yield deal.script.running
    if instant.decision and _expires(deal, instant):
        rights: Iterable[Formula] = (
            formula for each in deal.script.provisions if each.is_open(instant.time) for formula in each.formulas()
        )
        yield from rights if deal.script.provisions else [deal.script.payoff]


def _at_the_close(deal: Deal, instant: Instant, state: Array, close: Array | None, years: float) -> Array:
    """The state with that day's spots. The earlier day's own market stands in for its close."""
    reads = {kind for formula in _formulas(deal, instant) if formula for kind in observed(formula.root)}
    if instant.time > SAME_TIME and reads - {"spot"}:
        raise UnknownCash(f"it reads the rates or the variance of {_ago(instant, years)}, which no market gives")
    if close is not None:
        return np.concatenate([close[:, None, None], state[len(close) :]])
    if instant.time > SAME_TIME and reads:
        raise UnknownCash(f"`fixings` lacks the close of {_ago(instant, years)}")
    return state


def _on_deciding(deal: Deal, instant: Instant, state: Array) -> float:
    scope = deal.scope(instant.time, state)
    value = deal.running(scope)
    if _expires(deal, instant):
        value = deal.decision.value(deal.payoff(scope), value, deal.ceiling(scope))
    return deal.script.sign * float(np.sum(value))


def _expires(deal: Deal, instant: Instant) -> bool:
    return instant.time >= deal.horizon - SAME_TIME


def _ago(instant: Instant, years: float) -> str:
    days = round(365 * (years - instant.time))
    return "yesterday" if days == 1 else f"{days} days ago"
