"""Profits in scenarios, and their errors, against closed forms, QuantLib and full revaluation."""

from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import stopwise
from stopwise.risk import trades
from stopwise.risk.totals import tail_losses
from tests import barriers
from tests.portfolios import MARKET, SCENARIOS, days, option, request, trade
from tests.references import american, black_scholes


def bolt_in(scenario):
    """Its spot, volatility and rate."""
    moves = [
        scenario.get(kind, {}).get(name, 0)
        for kind, name in (("spot", "BOLT"), ("volatility", "BOLT"), ("rate", "EUR"))
    ]
    return 100 * (1 + moves[0]), 0.25 + moves[1], 0.025 + moves[2]


def misses(position, value, scenarios=SCENARIOS):
    """The largest, in standard errors, of a trade on BOLT whose value is known in any market."""
    true = np.array([value(*bolt_in(each)) for each in scenarios]) - value(*bolt_in({}))
    return ((np.abs(position.pnl - true) - 1e-9) / np.maximum(position.pnl_std_error, 1e-300)).max()


@pytest.fixture
def solves(monkeypatch):
    """The keys of the markets that are solved."""
    keys, value = set(), trades.Revaluation.value
    monkeypatch.setattr(trades.Revaluation, "value", lambda self, key, *more: keys.add(key) or value(self, key, *more))
    return keys


@pytest.mark.parametrize(("strike", "days"), [(100, 365), (115, 90), (90, 20)])
def test_a_few_solves_give_quantlibs_american_in_every_scenario(solves, strike, days):
    put = trade(option("american", strike=strike, expiry=days / 365), "BOLT")
    (found,) = stopwise.price_portfolio(request(put, scenarios=SCENARIOS[:100], solver={"tolerance": 0.005})).trades
    assert (
        misses(found, lambda *market: american("put", market[0], strike, *market[1:], days, 0.02), SCENARIOS[:100]) <= 2
    )
    assert max(found.pnl_std_error) <= 0.005
    assert len(solves) <= 50


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(70, 140), st.floats(-8, 1), st.integers(0, 1000))
def test_the_errors_hold_for_any_european(strike, log_years, seed):
    scenarios, years = days(100, ["BOLT"], ["EUR"], seed), exp(log_years)
    (found,) = stopwise.price_portfolio(
        request(trade(option(strike=strike, expiry=years), "BOLT"), scenarios=scenarios)
    ).trades
    assert (
        misses(found, lambda *market: black_scholes("put", market[0], strike, *market[1:], years, 0.02), scenarios) <= 3
    )


@pytest.mark.parametrize(("low", "high", "years"), [(100.5, 1e6, 1 / 365), (101.1, 101.4, 1e-5), (96, 97, 0)])
def test_a_digital_about_to_expire_hides_between_no_two_solves(low, high, years):
    def value(spot, volatility, rate):
        if not years:
            return float(low < spot < high)
        drift = (rate - 0.02 - volatility**2 / 2) * years
        above = [ndtr((log(spot / level) + drift) / (volatility * sqrt(years))) for level in (low, high)]
        return exp(-rate * years) * (above[0] - above[1])

    digital = {"type": "script", "events": [{"at": [years], "pay": f"(S > {low}) * (S < {high})"}]}
    scenarios = SCENARIOS[:120]
    (found,) = stopwise.price_portfolio(
        request(trade(digital, "BOLT"), scenarios=scenarios, solver={"tolerance": 0.005})
    ).trades
    assert max(found.pnl) > 0.3
    assert misses(found, value, scenarios) <= 2


@pytest.mark.parametrize("kind", ["down_and_out", "down_and_in"])
def test_a_barrier_that_some_scenarios_cross(solves, kind):
    def value(spot, volatility, rate):
        if spot <= 98.5:
            return black_scholes("call", spot, 100, volatility, rate, 1, 0.02) if kind.endswith("in") else 2.0
        model = {"spot": spot, "volatility": volatility, "rate": rate, "dividend_yield": 0.02}
        return barriers.european(model, kind, 98.5, 2, "call", 100, 1)

    call = option(right="call", strike=100, barrier={"kind": kind, "level": 98.5, "rebate": 2})
    (found,) = stopwise.price_portfolio(request(trade(call, "BOLT"), scenarios=SCENARIOS)).trades
    assert misses(found, value) <= 2
    assert len(solves) <= 80


def test_a_simulated_trade_keeps_its_terms_as_struck():
    """With no call and no barrier in reach, the note is a bond less a put that was struck at today's spot."""
    note = {"type": "callable_note", "coupon": 0, "coupon_dates": [1], "knock_in_barrier": 5}
    simulated = trade(note, "BOLT", solver={"method": "regression"})
    (found,) = stopwise.price_portfolio(request(simulated, scenarios=SCENARIOS)).trades
    assert misses(found, lambda *x: 100 * exp(-x[2]) - black_scholes("put", x[0], 100, *x[1:], 1, 0.02)) <= 3


def test_a_live_note_takes_its_state_from_its_fixings():
    note = {"type": "callable_note", "coupon": 0.02, "coupon_dates": [-0.5, 0.5], "knock_in_barrier": 0.6}
    note["knock_in_dates"] = note["coupon_dates"]
    live = trade(note | {"strike_date": -1}, "BOLT", fixings={"dates": [-1, -0.5], "values": [120, 70]})
    by_hand = trade(note | {"initial_spot": 120, "knocked_in": True}, "BOLT")
    first, second = stopwise.price_portfolio(request(live, by_hand, scenarios=SCENARIOS[:3])).trades
    assert [first.price, *first.pnl] == pytest.approx([second.price, *second.pnl], abs=1e-9)


def test_what_is_knocked_out_today_stays_out():
    dead = option(right="call", barrier={"kind": "down_and_out", "level": 100.5})
    (found,) = stopwise.price_portfolio(request(trade(dead, "BOLT"), scenarios=SCENARIOS[:20])).trades
    assert not any(found.pnl)


def test_a_commoditys_initial_spot_stays_as_struck():
    gas = {"type": "forward_curve", "forwards": {"times": [0], "values": [30]}, "reversion": 2, "volatility": 0.5}
    market = {"currencies": {"EUR": {"rate": 0}}, "assets": {"GAS": gas}}
    ratio = trade({"type": "script", "events": [{"at": [1], "pay": "S / S0"}]}, "GAS")
    found = stopwise.price_portfolio(request(ratio, market=market, scenarios=[{"id": "up", "spot": {"GAS": 0.1}}]))
    assert found.trades[0].pnl == pytest.approx([0.1], abs=1e-3)


def test_a_foreign_trade_moves_with_its_exchange_rate():
    (found,) = stopwise.price_portfolio(
        request(trade(option(), "ACME", quantity=-10), scenarios=[{"id": "a", "spot": {"ACME": -0.1, "USDEUR": 0.05}}])
    ).trades
    before, after = (black_scholes("put", spot, 85, 0.3, 0.04, 1, 0.01) for spot in (80, 72))
    assert found.pnl == pytest.approx([-9.2 * (1.05 * after - before)], rel=1e-9)


def test_no_pillar_goes_untried():
    """A forward reads one pillar of many, and only a few scenarios move that one."""
    times = list(range(1, 13))
    market = MARKET | {"currencies": MARKET["currencies"] | {"EUR": {"rate": {"times": times, "values": [0.02] * 12}}}}
    moves = [(time, size * (1e-5 if time == 7 else 1e-3)) for time in times for size in (-3, -2, -1, 1, 2, 3)]
    scenarios = [{"id": str(move), "rate": {"EUR": [move[1] * (x == move[0]) for x in times]}} for move in moves]
    forward = trade({"type": "forward", "strike": 1e4, "expiry": 7}, "BOLT", solver={"tolerance": 1e-3})
    (found,) = stopwise.price_portfolio(request(forward, market=market, scenarios=scenarios)).trades
    true = [1e4 * exp(-0.14) * (1 - exp(-7 * size)) * (time == 7) for time, size in moves]
    assert np.all(np.abs(np.subtract(found.pnl, true)) <= 2 * np.array(found.pnl_std_error))


def test_shifts_at_times_of_their_own_fall_between_no_pillars():
    scenario = {"id": "hump", "rate": {"EUR": {"times": [1, 2, 3], "values": [0, 0.01, 0]}}}
    scenario["volatility"] = {"BOLT": {"times": [2, 4], "values": [0.02, 0.03]}}
    (found,) = stopwise.price_portfolio(request(trade(option(expiry=2), "BOLT"), scenarios=[scenario])).trades
    after, before = (black_scholes("put", 100, 85, *market, 2, 0.02) for market in ((0.27, 0.035), (0.25, 0.025)))
    assert found.pnl == pytest.approx([after - before], rel=1e-9)


def test_full_revaluation_solves_every_scenario_and_the_tail_agrees(solves):
    book = request(
        trade(option("american"), "ACME", quantity=-500),
        trade(option("american", "call"), "BOLT", quantity=300),
        scenarios=SCENARIOS,
        value_at_risk={"quantile": 0.99},
    )
    fast, full = (stopwise.price_portfolio(book | {"full_revaluation": each}) for each in (False, True))
    losses = sorted((-each.pnl.value for each in full.scenarios), reverse=True)
    assert len(solves) == 251
    assert (full.value_at_risk.value, full.expected_shortfall.value) == pytest.approx((losses[2], np.mean(losses[:3])))
    for name in ("value_at_risk", "expected_shortfall"):
        ours, theirs = getattr(fast, name), getattr(full, name)
        assert abs(ours.value - theirs.value) <= 2 * ours.std_error <= 0.01 * ours.value


def test_the_tails_error_counts_scenarios_that_could_enter_it():
    profits, errors = -np.arange(100.0), np.zeros(100)
    assert tail_losses(profits, errors, 0.99)[0].value == 99
    errors[95] = 10
    value_at_risk, shortfall = tail_losses(profits, errors, 0.98)
    assert (value_at_risk.value, value_at_risk.std_error) == (98, 0.5)
    assert (shortfall.value, shortfall.std_error) == (98.5, (107 - 98.5) / 2)


def test_a_trade_that_runs_out_of_time_before_any_check_fails(monkeypatch):
    solve = trades.TradeSolves.solve

    def slowly(work, *more):
        solve(work, *more)
        work.seconds += 20

    monkeypatch.setattr(trades.TradeSolves, "solve", slowly)
    digital = {"type": "script", "events": [{"at": [1], "pay": "S > 100"}]}
    (found,) = stopwise.price_portfolio(request(trade(digital, "BOLT"), scenarios=SCENARIOS)).trades
    assert found.error.errors[0].pointer == "/solver/max_seconds"


@pytest.mark.parametrize(
    "model",
    [
        {"type": "black_scholes", "volatility": 0.2},
        {"type": "heston", "v0": 0.04, "kappa": 1, "theta": 0.04, "vol_of_vol": 0.3, "rho": -0.5},
    ],
)
def test_a_ladders_rung_is_the_scenario_with_the_same_shifts(model):
    put = {"type": "vanilla", "right": "put", "strike": 100, "exercise": {"style": "european", "expiry": 1}}
    book = [{"model": model | {"spot": 100, "rate": 0.03}, "contract": put}]
    today, *_, rung = stopwise.price_book(book, spot_shifts=[0, -0.1], volatility_shifts=[0, 0.02]).items
    market = {"currencies": {"EUR": {"rate": 0.03}}, "assets": {"A": model | {"spot": 100}}}
    scenario = {"id": "down", "spot": {"A": -0.1}, "volatility": {"A": 0.02}}
    held = {"currency": "EUR", "market": market, "trades": [{"id": "put", "on": ["A"], "contract": put}]}
    (position,) = stopwise.price_portfolio(held | {"scenarios": [scenario]}).trades
    assert position.pnl == pytest.approx([rung.result.price - today.result.price], abs=1e-9)
