from math import exp, log

import numpy as np
import pytest
from scipy.stats import norm

from stopwise.methods.grid.backward import runs
from tests import references
from tests.solver.deals import (
    MAX_CALL,
    american,
    basket,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    merton,
    perpetual,
    price,
    script,
    swaption,
    times,
    vanilla,
)


@pytest.fixture(params=["regression", "grid"])
def exercise(request):
    return lambda model, contract: price(model, contract, outputs=["exercise"], method=request.param).exercise


def on_grid(model, contract):
    return price(model, contract, outputs=["exercise"], method="grid").exercise


def regions(spot, volatility, rate, dates, paid=0.0):
    """By time, the lowest and highest spot at which a put struck at 100 is exercised."""
    found = {}
    for time, spots, held in references.continuations(references.put(100), spot, volatility, rate, list(dates), paid):
        clean = spots > spots[0] ** 0.6 * spot**0.4  # the transform wraps around at the grid's ends
        inside = spots[(100 - spots > held) & (spots < 100) & clean]
        found[round(time, 9)] = (inside.min(), inside.max()) if len(inside) else None
    return found


def test_a_put_is_exercised_below_its_boundary(exercise):
    found, truth = exercise(black_scholes(), vanilla()), regions(100, 0.2, 0.05, times())
    assert (found.variable, found.exercise_now) == ("S", False)
    for date in found.dates[:-1]:
        [band] = date.region
        assert band.low is None
        assert band.high == pytest.approx(truth[round(date.time, 9)][1], abs=0.15)
    assert found.dates[-1].region[0].high == pytest.approx(100, abs=0.1)


def test_the_chances_are_those_of_the_pricing_measure(exercise):
    found = exercise(black_scholes(90), vanilla(exercise=bermudan(1, 2)))
    boundary = regions(90, 0.2, 0.05, [0.5, 1])[0.5][1]
    first, second = (date.probability for date in found.dates)
    assert first == pytest.approx(norm.cdf((np.log(boundary / 90) - 0.015) / (0.2 * 0.5**0.5)), abs=0.01)
    assert found.probability == pytest.approx(first + second)
    assert found.expected_life == pytest.approx(1 - first / 2)


def test_under_negative_rates_the_region_is_a_band(exercise):
    found = exercise(black_scholes(70, 0.1, -0.02, dividend_yield=-0.04), vanilla())
    truth = regions(70, 0.1, -0.02, times(), -0.04)
    for date in found.dates[2:-1]:
        [band] = date.region
        assert (band.low, band.high) == pytest.approx(truth[round(date.time, 9)], abs=0.5)


def test_whether_to_exercise_now(exercise):
    deep, shallow = (exercise(black_scholes(spot), vanilla(exercise=american())) for spot in (70, 90))
    assert (deep.exercise_now, deep.probability, deep.expected_life) == (True, 1, 0)
    assert not shallow.exercise_now
    assert 70 < shallow.dates[0].region[0].high < 90


def test_a_call_is_exercised_early_only_just_before_its_dividend(exercise):
    found = exercise(black_scholes(105, dividends=[{"time": 0.5, "amount": 5}]), vanilla("call", 100, american()))
    early = [date for date in found.dates if date.time < 1 and date.probability > 0.002]
    assert [date.time for date in early] == [0.5]
    assert early[0].region[0].high is None


def test_a_knock_out_shortens_the_life(exercise):
    found = exercise(black_scholes(rate=0.02), script("1", european(), events=[{"at": [0.5], "stop_if": "S > 100"}]))
    assert (found.probability, found.expected_life) == pytest.approx((0.5, 0.75), abs=0.01)


def test_a_max_call_is_exercised_when_one_asset_leads(exercise):
    found = exercise(*MAX_CALL)
    assert all(date.region and date.region[-1].low > 99.9 for date in found.dates)


def test_a_payer_exercises_when_rates_are_high(exercise):
    found = exercise(hull_white(), swaption())
    assert found.variable == "the short rate"
    assert all(date.region[0].high is None for date in found.dates)
    assert found.dates[-1].region[0].low == pytest.approx(np.log(1.04), abs=1e-3)


def test_a_perpetual_put_has_one_boundary_and_may_never_end(exercise):
    """Dates a step apart move the continuous boundary by exp(0.5826 σ √step) (Broadie, Glasserman and Kou, 1997)."""
    found = exercise(black_scholes(100, 0.3, 0.08), vanilla(exercise=perpetual()))
    assert found.dates[0].region[0].high == pytest.approx(64 * exp(0.5826 * 0.15), rel=0.01)
    assert found.expected_life is None


@pytest.mark.parametrize("spot", [79, 81.5, 82])
def test_exercise_now_agrees_with_todays_region(exercise, spot):
    """The boundary is at 80.9."""
    found = exercise(black_scholes(spot), vanilla(exercise=american()))
    assert found.exercise_now == (spot < 80.9) == (spot <= found.dates[0].region[0].high)


@pytest.mark.parametrize("pay", ["0", "0.001 * S"])
def test_nothing_is_exercised_in_a_blackout_or_out_of_the_money(exercise, pay):
    payoff = "0 if 0.4 < t < 0.6 or 1.4 < t < 1.6 else max(S - 40, 0)"
    grant = script(payoff, bermudan(2, 24), events=[{"at": {"end": 2, "count": 24}, "pay": pay}])
    found = exercise(black_scholes(42, 0.35, 0.04, dividend_yield=0.03), grant)
    assert 0.4 < found.probability < 0.5
    assert not any(date.probability or date.region for date in found.dates if 0.4 < date.time % 1 < 0.6)
    assert min(band.low for date in found.dates for band in date.region) > 39.9


@pytest.mark.parametrize(
    ("model", "contract"),
    [(black_scholes(rate=0), vanilla("call")), (black_scholes([100] * 3), basket("max", "call", 100, bermudan(3, 9)))],
    ids=["a tie", "a fit's noise"],
)
def test_a_call_with_no_dividends_is_never_exercised_early(model, contract):
    early = price(model, contract, ["exercise"]).exercise.dates[:-1]
    assert not any(date.probability or date.region for date in early)


def test_a_put_under_heston_has_no_hole_in_its_region(exercise):
    found = exercise(heston(rate=0.04, theta=0.05), vanilla())
    assert all(len(date.region) == 1 and date.region[0].low is None for date in found.dates)


def test_a_region_ends_at_a_knock_out_barrier(exercise):
    knock_out = {"at": {"end": 3, "count": 12}, "stop_if": "max(S) >= 170"}
    found = exercise(black_scholes([100, 100]), script("max(max(S) - 100, 0)", bermudan(3, 12), events=[knock_out]))
    assert [date.region[-1].high for date in found.dates[1:]] == pytest.approx([170] * 11, abs=1e-3)


@pytest.mark.parametrize("rate", [0.05, 0.0])
def test_a_one_touch_follows_the_law_of_first_passage(rate):
    found = on_grid(black_scholes(rate=rate), script("100 * (S >= 110)", american()))
    level, drift = log(1.1), rate - 0.02

    def reached(time):
        direct, mirrored = norm.cdf((np.multiply.outer([1, -1], drift * time) - level) / (0.2 * np.sqrt(time)))
        return direct + exp(2 * drift * level / 0.04) * mirrored

    by_date = np.cumsum([date.probability for date in found.dates])
    assert by_date[1:] == pytest.approx(reached(np.array([date.time for date in found.dates[1:]])), abs=0.01)
    assert found.probability == pytest.approx(reached(1.0), abs=5e-4)
    assert found.expected_life == pytest.approx(1 - reached(np.linspace(0.0005, 0.9995, 1000)).mean(), abs=5e-4)
    assert [date.region[0].low for date in found.dates] == pytest.approx([110] * len(found.dates))


def test_the_grid_finds_the_boundary_methods_report():
    request = black_scholes(), vanilla(exercise=american())
    found, truth = on_grid(*request), price(*request, outputs=["exercise"], method="boundary").exercise
    assert (found.probability, found.expected_life) == pytest.approx((truth.probability, truth.expected_life), abs=2e-3)
    (times, edges), known = (
        zip(*((d.time, d.region[0].high) for d in each.dates), strict=True) for each in (found, truth)
    )
    assert edges[:-4] == pytest.approx(np.interp(times[:-4], *known), abs=0.1)


def test_a_straddle_has_two_bands():
    found = on_grid(black_scholes(dividend_yield=0.05), script("abs(S - 100)", american()))
    for date in found.dates[:-1]:
        below, above = date.region
        assert (below.low, above.high) == (None, None)
        assert below.high < 100 < above.low


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (black_scholes(rate=0), vanilla("call", 100, american())),
        (black_scholes(rate=0), vanilla("put", 130, american())),
        (black_scholes([100, 90], [0.2, 0.3]), script("max(S[0] - S[1], 0)", american(0.25))),
        (black_scholes([100, 90], [0.2, 0.3]), script("max(S[0] - S[1], 0)")),
        (black_scholes([100, 100]), basket("max", "call", 100, bermudan(3, 9))),
        (black_scholes(rate=0), vanilla("call")),
        (heston(rate=0), vanilla("call", 100, american())),
        (black_scholes(), script("S", american())),
    ],
)
def test_a_tie_is_no_exercise_on_the_grid(model, contract):
    assert not any(date.probability or date.region for date in on_grid(model, contract).dates[:-1])


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (heston(), vanilla(exercise=american())),
        (merton(), vanilla()),
        (hull_white([0.05, 0.5], [0.01, 0.008], correlation=-0.5), swaption()),
        (black_scholes(), script("max(100 - S, 0)", exit={"intensity": 0.5})),
        (black_scholes(), script("max(100 - S, 0)", issuer={"payoff": "max(100 - S, 0) + 4", "exercise": bermudan()})),
    ],
)
def test_the_methods_agree(model, contract):
    found, other = on_grid(model, contract), price(model, contract, ["exercise"], relative_tolerance=0.005).exercise
    for ours, theirs in [(found, other), *[(found.issuer, other.issuer)] * bool(other.issuer)]:
        assert ours.probability == pytest.approx(theirs.probability, abs=0.015)
        assert ours.expected_life == pytest.approx(theirs.expected_life, rel=0.03)


@pytest.mark.parametrize("style", [american(), bermudan(), perpetual(2)])
def test_the_report_is_the_same_in_many_short_tasks(style, monkeypatch):
    whole = on_grid(black_scholes(), vanilla(exercise=style))
    monkeypatch.setattr(runs, "TASK_SECONDS", 5e-4)
    assert on_grid(black_scholes(), vanilla(exercise=style)) == whole


def barrier(kind, level, exercise, right="call"):
    return vanilla(right, 100, exercise) | {"barrier": {"kind": kind, "level": level}}


def test_an_american_call_is_exercised_in_the_instant_before_its_knock_out():
    found, touch = (
        on_grid(black_scholes(), contract)
        for contract in (barrier("up_and_out", 120, american()), script("S >= 120", american()))
    )
    assert found.expected_life == pytest.approx(touch.expected_life, abs=1e-3)
    assert sum(date.probability for date in found.dates[:-1]) == pytest.approx(touch.probability, abs=3e-3)
    assert [(band.low, band.high) for band in found.dates[3].region] == [pytest.approx((120, 120))]


def test_a_region_ends_at_a_continuous_barrier(exercise):
    found = exercise(black_scholes(), barrier("up_and_out", 130, bermudan(1, 4)))
    assert [date.region[-1].high for date in found.dates] == pytest.approx([130] * 4, abs=1e-3)


def test_knocked_in_and_knocked_out_paths_make_up_the_whole():
    whole = on_grid(black_scholes(), vanilla("put", 100, european()))
    parts = [on_grid(black_scholes(), barrier(kind, 90, european(), "put")) for kind in ("down_and_in", "down_and_out")]
    assert sum(part.probability for part in parts) == pytest.approx(whole.probability, abs=1e-3)
    assert parts[0].expected_life == pytest.approx(1)


@pytest.mark.parametrize(("spot", "now"), [(90, True), (100, False), (110, False)])
def test_an_option_that_expires_today(exercise, spot, now):
    found = exercise(black_scholes(spot), vanilla(exercise=european(0)))
    assert (found.exercise_now, found.probability, found.expected_life) == (now, now, 0)
