"""Triggers that count closes, notice of a call, and protection against dividends."""

from datetime import date, timedelta
from math import exp, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import stopwise
from stopwise.methods.grid.called import layout
from stopwise.methods.grid.called.histories import count, histories
from tests.solver.deals import assert_holds, black_scholes, heston

STOCK = black_scholes(120, 0.35, 0.04)
BOND = {"type": "convertible_bond", "coupon_rate": 0.04, "schedule": [0, 0.1, 0.2, 0.4], "conversion_ratio": 1}
CLOSES = (np.arange(1, 100) / 250).tolist()


def counted(days, of, closes=CLOSES, **more):
    trigger = {"level": 1.3, "days": days, "of": of, "dates": closes}
    return BOND | {"calls": [{"price": 1, "trigger": trigger, **(more or {"dates": closes})}]}


def priced(contract, model=STOCK, **more):
    return stopwise.price({"model": model, "contract": contract, **more})


def call(spots, strike, years):
    d1 = (np.log(spots / strike) + 0.04 * years) / (0.35 * sqrt(years)) + 0.35 * sqrt(years) / 2
    return spots * ndtr(d1) - strike * exp(-0.04 * years) * ndtr(d1 - 0.35 * sqrt(years))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(1, 8), st.integers(0, 6), st.lists(st.booleans(), max_size=60), st.integers(0, 20))
def test_the_two_roundings_enclose_the_rule(days, spare, closes, known):
    of, found = days + spare, []
    for upward in (False, True):
        table = histories(days, of, upward)
        assert len(table.kept) == count(days, of)
        line, opens = table.of_closes(np.array(closes[:known][::-1][:of], float)), []
        for close in closes[known:]:
            opens.append((line := table.following[int(close), line]) >= table.first_open)
        found.append(opens)
    truth = [sum(closes[:end][-of:]) >= days for end in range(known + 1, len(closes) + 1)]
    assert all(low <= true <= high for low, true, high in zip(found[0], truth, found[1], strict=True))
    assert spare > 1 or found[0] == found[1]


def test_20_of_30_matches_plain_simulation():
    """With no dividends the holder waits, and with the shares so far above par the issuer calls at once."""
    times, rng = np.arange(1, 101) / 250, np.random.default_rng(0)
    moves = (0.04 - 0.35**2 / 2) / 250 + 0.35 / sqrt(250) * rng.standard_normal((100, 60_000), np.float32)
    spots = 120 * np.exp(moves.cumsum(0))
    counts = (spots >= 130).cumsum(0)
    counts[30:] -= counts[:-30].copy()
    ends = np.vstack([counts[:-1] >= 20, np.ones(60_000, bool)]).argmax(0)
    coupons = np.zeros(100)
    coupons[[24, 49, 99]] = np.array([0.4, 0.4, 0.8]) * np.exp(-0.04 * times[[24, 49, 99]])
    # The discounted spot is a martingale, so only what is paid beyond it needs simulating.
    beyond = coupons.cumsum()[ends] + np.exp(-0.04 * times[ends]) * np.maximum(100 - spots[ends, range(60_000)], 0)
    result = priced(counted(20, 30))
    assert_holds(result, 120 + beyond.mean(), 3 * beyond.std() / sqrt(60_000))
    assert result.price > priced(counted(1, 1)).price + 0.3


@pytest.mark.slow
@pytest.mark.parametrize("when", [{}, {"start": 0.05, "end": 0.3}])
def test_a_short_count_matches_the_general_grid_which_keeps_every_close(when, monkeypatch):
    closes = (np.arange(1, 20) / 50).tolist()
    terms = counted(2, 4, closes, **when) | {
        "hazard_rate": 0.05,
        "recovery": 0.4,
        "puts": [{"dates": [0.3], "price": 1.1}],
    }
    model = STOCK | {"dividend_yield": 0.02, "dividends": [{"time": 0.15, "amount": 3}]}
    result = priced(terms, model)
    monkeypatch.setattr("stopwise.methods.grid.called.refinement.takes", lambda deal: False)
    general = priced(terms, model, solver={"method": "grid", "tolerance": 0.02})
    assert_holds(result, general.price, general.interval.half_width)


@pytest.mark.parametrize("spot", [70, 220])
def test_far_from_the_level_one_history_gives_what_all_of_them_give(spot, monkeypatch):
    """Both spots start far from the level, and a dividend takes the second there at once."""
    model = black_scholes(spot, 0.35, 0.04, dividends=[{"time": 0.15, "fraction": 0.4}])
    contract = counted(3, 6, CLOSES[10:])
    near = priced(contract, model, solver={"tolerance": 5}).theory.grid.values
    monkeypatch.setattr(layout, "_COUNT_REACH", np.inf)
    assert near == pytest.approx(priced(contract, model, solver={"tolerance": 5}).theory.grid.values, rel=1e-9)


def test_one_of_one_is_the_trigger_that_is_a_number():
    closes = [0.1, 0.15, 0.3]
    plain = priced(BOND | {"calls": [{"price": 1, "trigger": 1.3, "dates": closes}]}, solver={"tolerance": 1e-3})
    assert_holds(priced(counted(1, 1, closes), solver={"tolerance": 5e-3}), plain.price, 1e-3)


@pytest.mark.slow
def test_the_greeks_are_the_derivatives_of_the_price():
    def at(passed=0.0, **market):
        closes = [time - passed for time in CLOSES]
        terms = counted(4, 5, closes) | {"schedule": [0.4 - passed - 1, 0.4 - passed]}
        return priced(
            terms, STOCK | market, solver={"tolerance": 1e-3}, outputs=["greeks"] * (not market and not passed)
        )

    middle, (low, high) = at(), (at(spot=spot).price for spot in (118, 122))
    slopes = [
        (middle.greeks.delta[0], (high - low) / 4),
        (middle.greeks.gamma[0], (high - 2 * middle.price + low) / 4),
        (middle.greeks.vega[0], (at(volatility=0.36).price - at(volatility=0.34).price) / 0.02),
        (middle.greeks.rho, (at(rate=0.05).price - at(rate=0.03).price) / 0.02),
        (middle.greeks.theta, (at(0.002).price - at(-0.002).price) / 0.004),
    ]
    for found, slope in slopes:
        assert found.value == pytest.approx(slope, abs=4 * found.std_error + 0.03 * abs(slope))
        assert found.std_error < 0.02 * abs(slope)


def test_a_flat_surface_is_black_scholes():
    surface = {"times": [1], "strikes": [100, 130, 160], "values": [[0.35] * 3]}
    flat = priced(counted(4, 5), STOCK | {"type": "local_volatility", "volatility": surface})
    assert_holds(flat, priced(counted(4, 5)).price, 0.01)


def test_past_closes_count():
    days = [day for day in (date(2027, 1, 4) - timedelta(back) for back in range(1, 9)) if day.weekday() < 5]
    rule = {"price": 1, "start": -1, "end": 0.4, "trigger": {"level": 1.3, "days": 4, "of": 5}}
    asked = {"model": STOCK | {"spot": 131}, "contract": BOND | {"calls": [rule]}, "valuation_date": "2027-01-04"}
    prices = [
        stopwise.price(asked | {"fixings": {"dates": days, "values": [135] * above + [120] * (5 - above)}}).price
        for above in range(4)
    ]
    assert prices[0] == stopwise.price(asked).price
    assert prices[0] > prices[1] > prices[2] > prices[3] == 131


@pytest.mark.parametrize("trigger", [None, 1.1])
def test_after_notice_the_holder_has_an_option(trigger):
    """Notice is given at 0.1 for 0.2. Each side of the issuer's choice is then a bond and a call."""
    rights = [{"dates": [0.2], "price": 1.02, "notice_days": 36, "trigger": trigger}]
    asked = {"day_count": "ACT/360", "solver": {"tolerance": 2e-3}}
    result = priced(BOND | {"schedule": [0, 0.2, 0.4], "calls": rights}, STOCK | {"spot": 105}, **asked)
    normals = np.linspace(-8, 8, 400_001)
    spots = 105 * np.exp((0.04 - 0.35**2 / 2) * 0.1 + 0.35 * sqrt(0.1) * normals)
    called = 102.8 * exp(-0.004) + call(spots, 102, 0.1)
    held = 0.8 * exp(-0.004) + 100.8 * exp(-0.012) + call(spots, 100, 0.3)
    values = np.where(spots >= 100 * (trigger or 0), np.minimum(called, held), held)
    assert_holds(result, exp(-0.004) * np.average(values, weights=np.exp(-(normals**2) / 2)), 1e-4)


def test_longer_notice_in_a_window_is_worth_more():
    rights = [[{"start": 0.15, "end": 0.4, "price": 1, "notice_days": days}] for days in (0, 1, 30)]
    none, day, month = (priced(BOND | {"calls": each, "coupon_rate": 0}).price for each in rights)
    assert day == pytest.approx(none, abs=0.1)
    assert 120 < month < priced(BOND | {"coupon_rate": 0}).price


@pytest.mark.parametrize("dividend", [{"amount": 6}, {"fraction": 0.05}])
def test_full_protection_by_the_ratio_undoes_the_dividends(dividend):
    terms = BOND | {"calls": [{"dates": [0.3], "price": 1, "trigger": 1.2}]}
    paying = STOCK | {"dividends": [{"time": time, **dividend} for time in (0.15, 0.25)]}
    assert_holds(priced(terms | {"dividend_protection": {}}, paying), priced(terms).price, 0.02)


@pytest.mark.parametrize(("by", "threshold"), [("cash", 0), ("cash", 2), ("ratio", 7)])
def test_only_the_part_above_the_threshold_is_made_up(by, threshold):
    terms, paying = (
        BOND | {"conversion": {"start": 0.4, "end": 0.4}},
        STOCK | {"dividends": [{"time": 0.25, "amount": 6}]},
    )
    bare = priced(terms, paying, solver={"tolerance": 1e-3}).price
    result = priced(terms | {"dividend_protection": {"by": by, "threshold": threshold}}, paying)
    assert_holds(result, bare + max(6 - threshold, 0) * exp(-0.01), 1e-3)


NOTICE = BOND | {"calls": [{"dates": [0.3], "price": 1, "notice_days": 30}]}


@pytest.mark.parametrize(
    ("contract", "more", "cause"),
    [
        (counted(6, 5), {}, "only 5 closes"),
        (counted(4, 5, None, dates=[0.3]), {}, "need a `valuation_date`"),
        (counted(4, 5, [0.35], dates=[0.3]), {}, "before the last call"),
        (BOND | {"calls": counted(4, 5)["calls"] + counted(3, 5)["calls"]}, {}, "the same trigger"),
        (NOTICE, {"model": heston()}, "`notice_days` need the grid"),
        (NOTICE, {"outputs": ["exercise"]}, "`notice_days` need the grid"),
        (NOTICE, {"solver": {"method": "regression"}}, "`notice_days` need the grid"),
    ],
)
def test_what_cannot_be_priced_as_written_is_refused(contract, more, cause):
    with pytest.raises(stopwise.InvalidRequest, match=cause):
        priced(contract, **more)
