"""Rolled markets and the split of a profit, against Black and Scholes's formula and discount factors."""

from datetime import date, timedelta
from itertools import pairwise
from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import stopwise

TODAY = date(2027, 3, 15)
PARTS = ("time", "spots", "volatilities", "rates", "rest")
NOW = {"spot": 78, "fx": 0.93, "volatility": 0.32, "rate": 0.041, "dividend_yield": 0.02}
THEN = {"spot": 80, "fx": 0.92, "volatility": 0.3, "rate": 0.04, "dividend_yield": 0.01}


def day(days):
    return str(TODAY + timedelta(days))


def market(spot, fx, volatility, rate, dividend_yield, days=None, **more):
    acme = {"type": "black_scholes", "currency": "USD", "spot": spot, "volatility": volatility}
    return {
        "currencies": {"EUR": {"rate": 0.025}, "USD": {"rate": rate, "fx": {"spot": fx}}},
        "assets": {"ACME": acme | {"dividend_yield": dividend_yield} | more},
        "valuation_date": None if days is None else day(days),
    }


def put(expiry, style="european"):
    return {"type": "vanilla", "right": "put", "strike": 85, "exercise": {"style": style, "expiry": expiry}}


def priced(today, *contracts, previous=None, on=("ACME",), days=0, **more):
    trades = [
        {"id": str(n), "on": list(on), "quantity": -500, "contract": each, "labels": {"desk": str(n % 2)}}
        for n, each in enumerate(contracts)
    ]
    request = {"currency": "EUR", "valuation_date": day(days), "market": today, "previous": previous, "trades": trades}
    return stopwise.price_portfolio(request | more)


def black(years, spot, fx, volatility, rate, dividend_yield):
    """Of the position."""
    forward, deviation = spot * exp((rate - dividend_yield) * years), volatility * sqrt(years)
    d1 = log(forward / 85) / deviation + deviation / 2
    return -500 * fx * exp(-rate * years) * (85 * norm.cdf(deviation - d1) - forward * norm.cdf(-d1))


def holds(estimate, value):
    return abs(estimate.value - value) <= 2 * estimate.std_error + 1e-7


@pytest.mark.parametrize("expiry", [day(365), 1.0, "365D"])
def test_each_part_is_the_formulas_step_whether_times_are_dates_or_years(expiry):
    steps = [black(1 + 3 / 365, **THEN), black(1, **THEN)]
    moved = dict(THEN)
    for names in (["spot", "fx"], ["volatility"], ["rate"], ["dividend_yield"]):
        moved |= {name: NOW[name] for name in names}
        steps.append(black(1, **moved))
    result = priced(market(**NOW), put(expiry), previous=market(**THEN, days=-3), solver={"tolerance": 1e-5})
    assert (result.converged, result.warnings) == (True, [])
    assert holds(result.attribution.profit, steps[-1] - steps[0])
    for name, (before, after) in zip(PARTS, pairwise(steps), strict=True):
        assert holds(part := getattr(result.attribution, name), after - before)
        assert part.std_error < 0.01


def test_the_profit_is_the_difference_of_the_two_days_own_portfolios_and_all_adds_up():
    bermudan = put(1) | {"exercise": {"style": "bermudan", "dates": {"end": day(360), "count": 4}}}
    same_dates = put(1) | {"exercise": {"style": "bermudan", "dates": [day(90 * each) for each in (1, 2, 3, 4)]}}
    american = put(day(200), "american")
    result = priced(market(**NOW), bermudan, american, american, previous=market(**THEN, days=-30), group_by="desk")
    yesterday = priced(market(**THEN), same_dates, american, american, days=-30)
    assert result.attribution.profit.value == pytest.approx(result.total.value - yesterday.total.value, abs=1e-6)
    for holder in (result, *result.groups.values(), *result.trades):
        split = holder.attribution
        assert sum(getattr(split, name).value for name in PARTS) == pytest.approx(split.profit.value)
    assert sum(each.attribution.time.value for each in result.groups.values()) == pytest.approx(
        result.attribution.time.value
    )
    assert result.columns("attribution")["value"][0] == result.attribution.profit.value
    assert len(result.columns("trade_attribution")["id"]) == 18


def test_what_did_not_move_is_exactly_0_and_a_note_stays_struck():
    note = {"type": "callable_note", "coupon": 0.05, "coupon_dates": [0.5, 1], "knock_in_barrier": 0.8}
    result = priced(market(**NOW), note, previous=market(**NOW | {"spot": 70}))
    earlier = priced(market(**NOW | {"spot": 70}), note | {"initial_spot": 78})
    assert holds(result.attribution.spots, result.total.value - earlier.total.value)
    assert abs(result.attribution.spots.value) > 100
    for name in set(PARTS) - {"spots"}:
        assert tuple(dict(getattr(result.attribution, name)).values()) == (0, 0)


def test_a_trade_with_no_earlier_price_or_a_missing_close_says_so():
    previous = market(**THEN, days=-3)
    result = priced(market(**NOW), put(day(-1)), put(1), previous=previous)
    assert "lacks the close of yesterday" in result.trades[0].warnings[-1]
    assert "warning of their `attribution`: 0." in result.warnings[-1]
    result = priced(market(**NOW), put(1), previous=previous | {"assets": {}})
    (trade,) = result.trades
    assert (trade.attribution, result.converged, result.left_out) == (None, False, [])
    assert "no asset or pair named ACME" in trade.warnings[-1]


@pytest.mark.parametrize(("ago", "close", "paid"), [(1, 81, 4), (1, 90, 0), (3, None, 5), (0, None, 5)])
def test_an_option_that_expired_meanwhile_has_paid(ago, close, paid):
    closes = {"fixings": {"ACME": {"dates": [day(-ago)], "values": [close]}}} if close else {}
    result = priced(market(**THEN | {"fx": 0.93}) | closes, put(day(-ago)), previous=market(**THEN, days=-3))
    before = black((3 - ago) / 365 + 1e-12, **THEN)
    assert result.warnings == []
    assert holds(result.attribution.time, -500 * 0.92 * paid - before)
    assert holds(result.attribution.profit, -500 * 0.93 * paid - before)


def nothing_happens(contract, days, on=(), **trade):
    """The profit of one unit over so many days, with no interest and a spot that stands still."""
    still = {
        "currencies": {"EUR": {"rate": 0}},
        "assets": {"A": {"type": "black_scholes", "spot": 80, "volatility": 0}},
    }
    trades = [{"id": "0", "on": list(on), "contract": contract} | trade]
    request = {"currency": "EUR", "valuation_date": day(0), "market": still, "trades": trades}
    (result,) = stopwise.price_portfolio(request | {"previous": still | {"valuation_date": day(-days)}}).trades
    return result


@pytest.mark.parametrize("paid", [-5, -4, -1, 0, 1, 2, 7, 9])
@pytest.mark.parametrize("kind", ["bond", "settles later", "ex coupon", "last", "swap"])
def test_a_known_coupon_is_no_loss_on_any_day(kind, paid):
    schedule = [day(paid - 365), day(paid), day(paid + 365)]
    bond = {"type": "callable_bond", "notional": 100, "coupon_rate": 0.05, "schedule": schedule}
    swap = {"type": "swap", "side": "payer", "notional": 100, "fixed_rate": 0.05, "schedule": schedule}
    contract = {
        "bond": bond,
        "settles later": bond | {"settlement_days": 2},
        "ex coupon": bond | {"settlement_days": 1, "ex_coupon_days": 7},
        "last": bond | {"schedule": schedule[:2]},
        "swap": swap | {"floating": {"fixing": 0.0}},
    }[kind]
    assert holds(nothing_happens(contract, 4).attribution.profit, 0)


@pytest.mark.parametrize("lag", [None, 1, 5])
@pytest.mark.parametrize("autocall", [0.7, 1.2])
def test_a_notes_coupon_and_autocall_are_no_loss(autocall, lag):
    dates = [day(-4), day(200)]
    note = {"type": "callable_note", "notional": 100, "coupon": 0.05, "coupon_dates": dates, "coupon_barrier": 0.6}
    note |= {"initial_spot": 100, "knock_in_barrier": 0.5, "autocall": {"dates": dates[:1], "barrier": autocall}}
    note |= {"payment_lag": {"days": lag, "calendar": "weekends"}} if lag else {}
    result = nothing_happens(note, 6, ["A"], fixings={"dates": dates[:1], "values": [80]})
    assert not any("attribution" in each for each in result.warnings)
    assert holds(result.attribution.profit, 0)


def test_a_knock_out_pays_its_rebate_and_an_end_that_today_lacks_is_refused():
    barrier = {"kind": "down_and_out", "level": 70, "rebate": 2, "start": day(-9)}
    closes = {"dates": [day(-9), day(-2), day(-1)], "values": [80, 69, 80]}
    assert holds(nothing_happens(put(1) | {"barrier": barrier}, 3, ["A"], fixings=closes).attribution.profit, 2 - 5)
    events = [{"at": [day(-1), day(9)], "pay": "100"}, {"at": [day(-1)], "stop_if": "S > 70"}]
    assert "do not say so" in nothing_happens({"type": "script", "events": events}, 1, ["A"]).warnings[-1]


@pytest.mark.parametrize(
    ("previous", "pointer"),
    [
        (market(**THEN, days=1), "/previous/valuation_date"),
        (market(**THEN, currency="GBP"), "/previous/assets/ACME/currency"),
        (
            market(**THEN | {"rate": {"times": [1, 2], "values": [0.04]}}, days=-1),
            "/previous/currencies/USD/rate/values",
        ),
    ],
)
def test_a_fault_of_the_previous_market_is_named(previous, pointer):
    with pytest.raises(stopwise.InvalidRequest) as raised:
        priced(market(**NOW), put(1), previous=previous)
    assert raised.value.errors[0].pointer == pointer


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 500), st.integers(5, 700), st.booleans())
def test_a_rolled_market_keeps_its_forward_rates_and_variances(passed, left, as_dates):
    pillars = np.array([7, 30, 180, 365]) / 365
    times = [day(round(365 * each) - passed) for each in pillars] if as_dates else list(pillars)
    rates, volatilities = np.array([0.05, 0.045, 0.04, 0.038]), np.array([0.5, 0.35, 0.3, 0.31])

    def mean(totals):
        """Over the option's life. The last speed goes on."""
        far = totals[-1] + 9 * (totals[-1] - totals[-2]) / (pillars[-1] - pillars[-2])
        ends = np.interp([passed / 365, (passed + left) / 365], [0, *pillars, 10], [0, *totals, far])
        return (ends[1] - ends[0]) / (left / 365)

    curves = {"rate": {"times": times, "values": rates}, "volatility": {"times": times, "values": volatilities}}
    flat = {"rate": mean(rates * pillars), "volatility": sqrt(mean(volatilities**2 * pillars))}
    result = priced(market(**THEN | curves, days=-passed), put(day(left)), solver={"tolerance": 1e-5})
    assert holds(result.total, black(left / 365, **THEN | flat))


def test_rolling_pays_dividends_and_drops_a_surfaces_past_expiries():
    dividends = [{"time": day(-5), "amount": 2}, {"time": 0.01, "fraction": 0.1}, {"time": day(50), "amount": 1}]
    rolled = priced(market(**THEN, days=-10, dividends=dividends), put(1))
    assert rolled.total == priced(market(**THEN | {"spot": 70}, dividends=dividends[2:]), put(1)).total

    def surface(times, days):
        quotes = {"times": times, "strikes": [60, 80, 100], "values": [[0.3] * 3] * len(times)}
        return market(**THEN | {"volatility": quotes}, days=days, type="local_volatility")

    result = priced(surface(["1W", "1Y"], -10), put(day(356)))
    assert result.total == priced(surface([day(356)], None), put(day(356))).total
    with pytest.raises(stopwise.InvalidRequest, match="/market/assets/ACME/volatility: Every expiry has passed"):
        priced(surface(["1W"], -10), put(1))


@pytest.mark.parametrize("rate", [{"index": "ESTR", "swaps": {"1W": 0.02, "1Y": 0.03, "5Y": 0.025}}, 0.03])
def test_a_bond_earns_the_forward_rate_as_time_passes(rate):
    def bond(days):
        return {"type": "script", "events": [{"at": [day(days)], "pay": "1"}]}

    steps = {"times": ["1W", "1Y", "3Y"], "values": [0.02, 0.01, 0.008]}
    stored = {"currencies": {"EUR": {"rate": rate, "mean_reversion": 0.03, "volatility": steps}}}
    fine = {"on": (), "solver": {"tolerance": 1e-6}}
    near, far = (each.price for each in priced(stored, bond(0), bond(1000), days=-31, **fine).trades)
    (rolled,) = priced(stored | {"valuation_date": day(-31)}, bond(1000), **fine).trades
    assert rolled.price == pytest.approx(far / near, abs=3e-6)
