"""The regions in which an expression pays only if several things hold at once."""

import pytest

from stopwise.contracts.expressions.conditions import joint_conditions
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests.solver.deals import black_scholes, on, script


@pytest.mark.parametrize(
    ("payoff", "regions"),
    [("S * (1 - (S > 90))", 0), ("S * (S > 90) * (1 - (S > 91))", 1), ("S * (1 - (S > 90 and S < 91))", 1)],
)
def test_a_conditions_failure_is_not_joined_with_the_condition_itself(payoff, regions):
    deal = Deal.of(parse(Request, {"model": black_scholes(), "contract": script(payoff, on(1))}))
    assert len(list(joint_conditions(deal.script.payoff.root))) == regions
