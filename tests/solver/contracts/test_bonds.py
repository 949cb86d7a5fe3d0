"""Callable and convertible bonds."""

from datetime import date
from math import exp

import numpy as np
import pytest

import stopwise
from tests import games
from tests.solver.deals import assert_holds, black_scholes, certain, hull_white, mean_reverting, price, refusal

METHODS = pytest.mark.parametrize("method", ["grid", "regression"])
SCHEDULE = (np.arange(11) / 2 - 0.2).tolist()
RATES, STOCK = hull_white(), black_scholes(100, 0.3, 0.04)


def bond(**terms):
    return {"type": "callable_bond", "coupon_rate": 0.045, "schedule": SCHEDULE, **terms}


def convertible(**terms):
    usual = {"type": "convertible_bond", "coupon_rate": 0.03, "conversion_ratio": 1}
    return bond(**usual, hazard_rate=0.03, recovery=0.4) | terms


def dated(*dates, price=1.0, **more):
    return [{"dates": list(dates), "price": price, **more}]


def window(start, end, price=1.0, **more):
    return [{"start": start, "end": end, "price": price, **more}]


def exact(model, contract, **options):
    return price(model, contract, method="grid", tolerance=1e-5, **options)


@METHODS
@pytest.mark.parametrize(
    "rights",
    [
        {},
        {"calls": dated(1.3 - 1 / 365, 2.3 + 1 / 365, 3.3)},
        {"puts": dated(2.1, price=1.01)},
        {"calls": dated(1.3, price=1.02) + dated(2.3, 3.3), "puts": dated(2.3, 3, price=1.005)},
    ],
)
def test_calls_and_puts_match_induction(method, rights):
    result = certain(RATES, bond(**rights), method=method, tolerance=1e-4 if method == "grid" else 5e-3)
    assert_holds(result, games.callable_bond(RATES, bond(**rights)), 1e-5)
    assert (result.accrued, result.clean_price) == pytest.approx((0.9, result.price - 0.9))


def test_a_callable_bond_agrees_with_quantlibs_tree():
    terms = bond(schedule=[0, 1, 2, 3, 4, 5], calls=dated(2, 3, 4), puts=dated(3, price=0.99))
    assert exact(RATES, terms).price == pytest.approx(games.quantlib_callable_bond(RATES, terms, 1000), abs=2e-3)


@pytest.mark.parametrize(("method", "tolerance"), [("grid", 2e-4), ("regression", 0.01)])
def test_windows_are_the_limit_of_dates(method, tolerance):
    def on_dates(per_year):
        calls, puts = (np.linspace(first, first + 2, 2 * per_year + 1).round(12) for first in (1.3, 2.3))
        rights = {"calls": dated(*calls.tolist(), price=1.01), "puts": dated(*puts.tolist(), price=0.99)}
        return games.callable_bond(RATES, bond(schedule=np.round(SCHEDULE, 12).tolist(), **rights))

    terms = bond(calls=window(1.3, 3.3, 1.01), puts=window(2.3, 4.3, 0.99))
    assert_holds(certain(RATES, terms, method=method, tolerance=tolerance), 2 * on_dates(128) - on_dates(64), 1e-4)


@METHODS
@pytest.mark.parametrize("calls", [dated(1.35, notice_days=73), window(1.35, 3, notice_days=73)])
def test_a_called_bond_pays_its_coupons_through_the_notice(method, calls):
    """So high a coupon is called at the first chance."""
    coupons = sum(10 * exp(-0.04 * time) for time in (0.3, 0.8, 1.3))
    result = certain(hull_white(volatility=0.002), bond(coupon_rate=0.2, calls=calls), method=method)
    assert_holds(result, coupons + (100 + 20 * 0.05) * exp(-0.04 * 1.35), 1e-5)


def test_notice_costs_the_issuer_and_can_be_too_late():
    prices = [exact(RATES, bond(calls=dated(1.3, 2.3, notice_days=days))).price for days in (0, 30, 90)]
    assert prices[0] + 1e-3 < prices[1] < prices[2] - 1e-3
    late = exact(RATES, bond(calls=dated(0.05, notice_days=30)))
    assert late.price == pytest.approx(exact(RATES, bond()).price)
    assert "too late to give notice" in late.warnings[0]


def test_accrued_interest_goes_by_the_bonds_day_count():
    schedule = {"start": "2026-11-15", "end": "2031-11-15", "every": "6M"}
    terms = bond(coupon_rate=0.12, schedule=schedule, day_count="30/360", calls=dated("2027-03-01"))
    result = exact(RATES, terms, today="2027-01-04")
    assert result.accrued == pytest.approx(12 * 49 / 360)
    assert_holds(result, (100 + 12 * 106 / 360) * exp(-0.04 * (date(2027, 3, 1) - date(2027, 1, 4)).days / 365), 1e-6)


def test_the_clean_price_does_not_jump_on_a_coupon_date():
    cleans = [exact(RATES, bond(schedule=[day - 1, day, day + 1])).clean_price for day in (-1e-6, 0, 1e-6)]
    assert np.ptp(cleans) < 1e-4


@METHODS
def test_a_bond_that_is_called_today_is_worth_its_call_price(method):
    terms = bond(coupon_rate=0.1, calls=window(-1, 4.8), puts=dated(2, price=0.9))
    result = price(RATES, terms, ["greeks"], method=method)
    assert_holds(result, 102)
    assert (result.greeks.rho.value, result.greeks.theta.value) == pytest.approx((0, 10), abs=1e-3)


def test_the_option_adjusted_spread_is_solved_for():
    request = {"model": RATES, "contract": bond(calls=dated(1.3, 2.3, 3.3))}
    quote = games.callable_bond(RATES | {"rate": 0.04 + 0.0125}, request["contract"])  # a flat spread adds to the curve
    solution = stopwise.price(request | {"solve": {"for": "/discount_spread", "price": quote}}).solution
    assert solution.low - 1e-8 <= 0.0125 <= solution.high + 1e-8


@METHODS
@pytest.mark.parametrize(
    "rights",
    [{}, {"calls": dated(2, 2.3, 3, 4, price=1.1), "puts": dated(3)}, {"calls": dated(1, 2, 3, 4, trigger=1.3)}],
)
def test_a_convertible_matches_induction(method, rights):
    result = certain(STOCK, convertible(**rights), method=method, tolerance=5e-4 if method == "grid" else 0.15)
    assert_holds(result, games.convertible(STOCK, convertible(**rights)), 1e-4)


def test_a_convertible_agrees_with_quantlibs_tree():
    terms = convertible(schedule=[0, 1, 2, 3, 4, 5], calls=dated(2, 3, 4, price=1.1), puts=dated(3), hazard_rate=0)
    terms["coupon_rate"] = 0  # there, one who converts on a coupon date loses the coupon
    model = STOCK | {"dividend_yield": 0.03}
    theirs = np.mean([games.quantlib_convertible(model, terms, steps) for steps in (1825, 1830)])
    assert price(model, terms, method="grid").price == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(("call", "level"), [({"price": 1.2}, 120), ({"price": 1, "trigger": 1.3}, 130)])
def test_a_call_window_forces_conversion(call, level):
    terms = convertible(coupon_rate=0, schedule=[0, 4], hazard_rate=0, calls=[{"start": 1, "end": 4} | call])
    ceiling = lambda spots: np.where(spots > level - 1e-9, 100 * call["price"], np.inf)  # noqa: E731
    periods = [(1, np.copy, None, None), (3, np.copy, ceiling, None)]
    truth = games.trinomial(STOCK, level, periods, final=lambda spots: np.maximum(spots, 100))
    assert_holds(price(STOCK, terms, method="grid", tolerance=2e-3), truth, 2e-4)


def test_conversion_is_open_only_in_its_window():
    terms = convertible(conversion_ratio=100, hazard_rate=0, conversion={"start": 1, "end": 2})
    coupons = sum(1.5 * exp(-0.04 * time) for time in (0.3, 0.8))
    assert_holds(exact(STOCK | {"dividend_yield": 0.05}, terms), coupons + 1e4 * exp(-0.05), 1e-4)


def test_a_flat_surface_with_dividends_and_default_is_black_scholes():
    surface = {"times": [1, 5], "strikes": [70, 100, 130], "values": [[0.3] * 3] * 2}
    model = STOCK | {"dividends": [{"time": year + 0.5, "fraction": 0.03} for year in range(4)]}
    terms = convertible(calls=dated(2, 3, 4, trigger=1.3), hazard_rate={"times": [1, 5], "values": [0.02, 0.04]})
    result = price(model | {"type": "local_volatility", "volatility": surface}, terms, method="grid")
    assert_holds(result, price(model, terms, method="grid", tolerance=1e-3).price, 5e-3)


def test_both_methods_agree_on_cash_dividends():
    model = STOCK | {"dividends": [{"time": year + 0.5, "amount": 5} for year in range(4)]}
    terms = convertible(calls=dated(2, 3, 4, price=1.2))
    truth = price(model, terms, method="grid", tolerance=1e-3).price
    assert_holds(certain(model, terms, tolerance=0.15), truth, 1e-3)


@pytest.mark.parametrize(
    ("model", "contract", "cause"),
    [
        (RATES, bond(calls=[{"price": 1}]), "either `dates`"),
        (RATES, bond(calls=dated(1, start=1, end=2)), "either `dates`"),
        (RATES, bond(puts=dated(5.5)), "after the maturity"),
        (RATES, bond(calls=window(3, 2)), "/contract/calls/0/end"),
        (RATES, bond(calls=dated(2, price=101)), "/contract/calls/0/price"),
        (RATES, bond(calls=dated(2, trigger=1.3)), "/contract/calls/0/trigger"),
        (RATES, convertible(hazard_rate=0), "needs a model with a spot"),
        (mean_reverting(), convertible(), "/contract/hazard_rate"),
        (STOCK, convertible(conversion={"start": 1, "end": 6}), "after the maturity"),
        (STOCK, convertible(hazard_rate=-0.01), "cannot be negative"),
    ],
)
def test_terms_that_make_no_sense_are_refused(model, contract, cause):
    assert cause in refusal(model, contract)
