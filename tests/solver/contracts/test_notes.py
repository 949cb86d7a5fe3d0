"""Notes as they are written: autocalls, payment lags, and no decision."""

from datetime import date
from math import exp

import numpy as np
import pytest
import QuantLib as ql

import stopwise
from stopwise.market.calendars import business_days_from
from stopwise.methods.regression.discrete import Problem
from stopwise.methods.regression.fit.training_paths import simulate
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Walk
from tests import notes
from tests.solver.deals import assert_holds, black_scholes, certain, on, price, refusal

TODAY = "2027-01-04"
DATES = ["2027-03-22", "2027-06-21", "2027-09-20", "2027-12-20"]
PAID = ["2027-03-31", "2027-06-28", "2027-09-27", "2027-12-27"]
LAG = {"days": 5, "calendar": "TARGET"}


def years(days):
    return np.array([(date.fromisoformat(day) - date.fromisoformat(TODAY)).days / 365 for day in days])


def note(**changes):
    terms = {"coupon": 0.02, "coupon_dates": DATES, "coupon_barrier": 0.9, "memory": True, "knock_in_barrier": 0.8}
    return {"type": "callable_note", **terms, **changes}


def simulated(triggers, paths=400_000):
    """The note on one asset, written out from its term sheet: the mean and its standard error."""
    rng, level, alive, missed, worth = np.random.default_rng(1), np.ones(paths), np.ones(paths), 0, 0
    for step, paid, trigger in zip(np.diff(years(DATES), prepend=0), years(PAID), [*triggers, np.inf], strict=True):
        level = level * np.exp(0.03 * step + 0.2 * np.sqrt(step) * rng.standard_normal(paths))
        called = level >= trigger
        due = called | (level >= 0.9)
        redeemed = 100 * called if trigger < np.inf else 100 * np.where(level <= 0.8, level, 1)
        worth = worth + alive * exp(-0.05 * paid) * (2 * due * (1 + missed) + redeemed)
        alive, missed = alive * ~called, (1 + missed) * ~due
    return worth.mean(), worth.std() / np.sqrt(paths)


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_a_step_down_autocall_with_lagged_payments(method):
    triggers = [1.05, 0.95, 0.85]
    contract = note(autocall={"dates": DATES[:3], "barrier": triggers}, payment_lag=LAG)
    value, error = simulated(triggers)
    assert_holds(certain(black_scholes(), contract, today=TODAY, method=method, tolerance=0.02), value, 3.5 * error)


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_the_call_price_is_paid_late_too(method):
    contract = note(coupon=0.1, coupon_barrier=0, knock_in_barrier=0, payment_lag=LAG, exercise=on(*DATES[:3]))
    request = {"model": black_scholes(), "contract": contract, "valuation_date": TODAY, "discount_spread": 0.02}
    result = stopwise.price(request | {"solver": {"method": method}})
    assert result.price == pytest.approx(110 * exp(-0.07 * years(PAID)[0]), abs=2e-3)


def test_business_days_are_counted_as_quantlib_counts_them():
    days = [date.fromordinal(date(2027, 12, 1).toordinal() + each) for each in range(31)]
    for count in (0, 1, 5, 300):
        theirs = [ql.TARGET().advance(ql.Date.from_date(day), count, ql.Days).to_date() for day in days]
        assert business_days_from(days, count, "TARGET") == theirs


def test_levels_keep_their_dates_as_the_note_ages():
    live = {"payment_lag": LAG, "initial_spot": 100, "unsettled": 0}
    whole = note(autocall={"dates": DATES[:3], "barrier": [5, 1, 0.95]}, **live)
    left = note(autocall={"dates": DATES[1:3], "barrier": [1, 0.95]}, **live)
    aged, fresh = (price(black_scholes(), each, today="2027-03-24", method="grid") for each in (whole, left))
    assert aged.price == fresh.price


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_a_script_with_no_decision(method):
    forward = {"type": "script", "events": [{"at": [1], "pay": "S - 100"}]}
    result = certain(black_scholes(), forward, outputs=["greeks"], method=method)
    assert_holds(result, 100 - 100 * exp(-0.05))
    assert result.greeks.delta[0].value == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        (note(autocall={"dates": DATES, "barrier": [1, 0.9]}), "2 levels for 4 dates"),
        (note(autocall={"dates": ["2028-06-01"], "barrier": 1}), "past the last coupon"),
        (note(coupon_dates=[0.5, 1], payment_lag=LAG), "must be dates"),
        (note(payment_lag={"days": 2, "calendar": "Narnia"}), "no calendar"),
        (note(payment_lag=LAG, exercise={"style": "american", "expiry": 0.5}), "list the call dates"),
        (note(call_price=1.01), "no `exercise`"),
        ({"type": "script", "payoff": "S"}, "when one may exercise"),
        ({"type": "script", "exercise": on(1)}, "what exercise pays"),
        ({"type": "script"}, "pays nothing"),
    ],
)
def test_refusals(contract, words):
    assert words in refusal(black_scholes(), contract, today=TODAY)


WORST_OF = black_scholes([100, 90, 110, 95], [0.3, 0.2, 0.35, 0.25], dividend_yield=0.02, correlation=0.6)
AUTOCALL = note(
    coupon_dates={"end": 1, "count": 2},
    knock_in_dates={"end": 1, "count": 40},
    knock_in_barrier=0.7,
    autocall={"dates": [0.5], "barrier": [0.9]},
)


def test_a_worst_of_autocall_matches_plain_simulation():
    value, error = notes.worst_of(WORST_OF, AUTOCALL, points=2**13)
    assert_holds(certain(WORST_OF, AUTOCALL, tolerance=0.15), value, 4 * error)


def test_training_paths_lie_beyond_an_autocalls_level_too():
    request = stopwise.spec.parse(stopwise.spec.Request, {"model": WORST_OF, "contract": AUTOCALL})
    problem = Problem.of(Deal.of(request))
    walk = Walk(problem.starts(2000, np.float64), None, np.random.default_rng(0))
    after = simulate(problem, ((0, walk),), 1, 2)[0][0][0]
    assert problem.nodes[1].time == 0.5
    assert 0.05 < np.mean((after.state[:4, :, 0].T / WORST_OF["spot"]).min(1) >= 0.9) < 0.25
