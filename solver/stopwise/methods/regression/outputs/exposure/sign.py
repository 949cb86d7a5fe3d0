"""Proves that a contract cannot be worth less than nothing, or more, so that a fit which says otherwise is wrong."""

import numpy as np

from stopwise.contracts.expressions.boxes import Box
from stopwise.contracts.expressions.tree import Formula
from stopwise.problem.deal import Deal


def sign_of_value(deal: Deal) -> int:
    """1 if holding on is provably worth 0 or more to the holder, -1 if 0 or less, and otherwise 0."""
    script, model = deal.script, deal.model
    if deal.waiting_is_free:
        return script.sign
    if script.provisions:
        return 0
    high = np.full(model.factors + len(script.opening), np.inf)
    low = -high
    low[: model.assets * model.positive] = 0

    def keeps(sign: int, formula: Formula, times: list[float]) -> bool:
        with np.errstate(all="ignore"):
            least, most = Box(np.array(times), low, high, model.assets, model.factors, model.bond)(formula.root).value
        return bool(np.all(least >= 0 if sign > 0 else most <= 0))

    # By induction, the state stays at or above 0 if it starts so and nothing that sets it can take it below.
    low[model.factors :] = 0
    dated = [event for event in script.events if event.times]
    starts = [*script.opening, *(value for barrier in script.barriers for _, value in barrier.assign)]
    stays = all(keeps(1, formula, event.times) for event in dated for _, formula in event.assign)
    if min(starts, default=0) < 0 or not stays:
        low[model.factors :] = -np.inf

    flows = [(event.pay, event.times) for event in dated if event.pay]
    undated = [formula for formula in script.flows() if all(formula is not event.pay for event in script.events)]
    for sign in (1, -1):
        # The decider exercises only to gain, which can change the sign only if the other side is the one in credit.
        anytime = undated if sign == script.sign or not deal.decisions else [*undated, script.payoff]
        untimed = all(not formula.root.timed and keeps(sign, formula, [0.0]) for formula in anytime)
        if untimed and all(keeps(sign, formula, times) for formula, times in flows):
            return sign
    return 0
