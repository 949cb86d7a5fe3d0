"""Adds positions up as they pass, and reads the value at risk off the sums.

Errors add in full: they are biases, or noise from seeds that the trades share.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from typing import Any

import numpy as np

from stopwise.arrays import Array
from stopwise.risk.attribution import attribution_of
from stopwise.risk.sensitivities import Sensitivities, risk_of, summed
from stopwise.risk.sharing import Figure
from stopwise.spec import Estimate
from stopwise.spec.portfolio_results import Attribution
from stopwise.spec.portfolios import PortfolioRequest


class PortfolioSums:
    def __init__(self, scenarios: int) -> None:
        self.value = self.error = 0.0
        self.positions, self.left_out = 0, list[str]()
        self.profits, self.profit_errors = np.zeros(scenarios), np.zeros(scenarios)
        self.risk: Sensitivities = {}
        self.attribution = np.zeros((2, len(Attribution.model_fields)))

    def add(self, value: Figure, profits: tuple[Array, Array] | None, risk: Sensitivities | None) -> None:
        self.positions += 1
        self.value += value[0]
        self.error += value[1]
        if profits:
            self.profits += profits[0]
            self.profit_errors += profits[1]
        summed((risk or {}).items(), into=self.risk)

    def fields(self, request: PortfolioRequest, ids: Sequence[str]) -> dict[str, Any]:
        """The fields of `Totals`."""
        by_scenario = zip(ids, self.profits.tolist(), self.profit_errors.tolist(), strict=True)
        fields = {
            "total": Estimate(value=self.value, std_error=self.error),
            "positions": self.positions,
            "left_out": self.left_out,
            "risk": risk_of(self.risk) if "greeks" in request.outputs else None,
            "scenarios": [{"id": id, "pnl": {"value": value, "std_error": error}} for id, value, error in by_scenario],
        }
        if request.previous:
            fields["attribution"] = attribution_of(self.attribution)
        if request.value_at_risk:
            tail = tail_losses(self.profits, self.profit_errors, request.value_at_risk.quantile)
            fields["value_at_risk"], fields["expected_shortfall"] = tail
        return fields


def tail_losses(profits: Array, errors: Array, quantile: float) -> tuple[Estimate, Estimate]:
    """The value at risk and the expected shortfall.

    Both rise with every loss, so they move furthest when all losses err the same way, in whatever order that leaves
    the scenarios. That move, at two standard errors, is two of theirs.
    """
    count = ceil((1 - Fraction(str(quantile))) * len(profits))  # in floating point, (1 - 0.99) x 100 is over 1
    tails = [np.sort(side * 2 * errors - profits)[-count:] for side in (0, -1, 1)]

    def estimate(value: float, low: float, high: float) -> Estimate:
        return Estimate(value=value + 0.0, std_error=max(high - value, value - low) / 2)

    return estimate(*(float(tail[0]) for tail in tails)), estimate(*(float(tail.mean()) for tail in tails))
