"""Rates that step, exercise fees and cash settlement, against integrals over the short rate at the expiry."""

import numpy as np
import pytest

import stopwise
from stopwise.spec import InvalidRequest
from tests.short_rates import MODEL, X, back, zero

TIMES = np.array([2, 2.5, 3, 3.5, 4])
SWAPTION = {"type": "swaption", "notional": 100, "fixed_rate": 0.036, "schedule": TIMES.tolist()}


def legs(time, first):
    """Of the periods from that one on: the floating leg, the bond at its start, and each fixed payment's unit."""
    bonds = np.array([zero(time, each - time) for each in TIMES[first:]])
    return 100 * (bonds[0] - bonds[-1]), bonds[0], 100 * 0.5 * bonds[1:]


def priced(terms, dates, side="payer", **more):
    contract = SWAPTION | {"side": side, "exercise": {"style": "bermudan", "dates": dates}} | terms
    return stopwise.price({"model": MODEL, "contract": contract, "solver": {"tolerance": 1e-4}} | more)


def induction(exercised, dates):
    values, later = np.zeros(len(X)), dates[-1] + 1
    for time in dates[::-1]:
        values, later = np.maximum(back(values, time, later), exercised(time, int(TIMES.searchsorted(time)))), time
    return back(values, 0, later)[len(X) // 2]


@pytest.mark.parametrize("solver", [{"tolerance": 1e-4}, {"method": "regression", "tolerance": 0.005}])
def test_rates_that_step_and_fees_by_period(solver):
    rates, fees = np.array([0.03, 0.034, 0.038, 0.045]), [0.4, 0.3, 0.1, 0]

    def exercised(time, first):
        floating, _, units = legs(time, first)
        return floating - rates[first:] @ units - fees[first]

    interval = priced({"fixed_rate": rates.tolist(), "exercise_fee": fees}, [2, 2.9, 3.5], solver=solver).interval
    assert interval.low - 1e-5 <= induction(exercised, [2, 2.9, 3.5]) <= interval.high + 1e-5


@pytest.mark.parametrize(("side", "sign"), [("payer", 1), ("receiver", -1)])
def test_cash_at_the_par_yield(side, sign):
    def exercised(time, first):
        floating, bond, units = legs(time, first)
        rate = floating / units.sum(axis=0)
        return sign * (rate - 0.036) * bond * sum(50 / (1 + rate / 2) ** n for n in range(1, len(units) + 1))

    result = priced({"settlement": "par_yield"}, [1.5, 3], side)
    assert result.price == pytest.approx(induction(exercised, [1.5, 3]), abs=1e-4)
    assert abs(result.price - priced({}, [1.5, 3], side).price) > 1e-5


def test_cash_has_the_swaps_price_and_leaves_no_exposure():
    asked = {"outputs": ["exposure"], "exposure": {"dates": [1, 3]}}
    physical, cash = (priced({"settlement": each}, [2], **asked) for each in ("physical", "cash"))
    assert cash.price == physical.price
    assert [date.discounted_positive.value for date in cash.exposure.dates] == pytest.approx([cash.price, 0], abs=2e-3)
    assert cash.exposure.dates[1].discounted_positive.value == 0 < physical.exposure.dates[1].discounted_positive.value


def test_a_swaps_rate_may_step():
    swap = SWAPTION | {"type": "swap", "side": "receiver", "fixed_rate": [0.03, 0.04, 0.05, 0.06]}
    floating, _, units = (each[..., len(X) // 2] for each in legs(0, 0))
    assert stopwise.price({"model": MODEL, "contract": swap}).price == pytest.approx(
        swap["fixed_rate"] @ units - floating
    )


def test_a_par_yield_needs_one_rate():
    with pytest.raises(InvalidRequest, match="one fixed rate"):
        priced({"settlement": "par_yield", "fixed_rate": [0.03, 0.03, 0.04, 0.04]}, [2])
