"""The general grid, against closed forms, induction, QuantLib and the regression."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, poisson

import stopwise
from stopwise.methods.grid import method
from stopwise.methods.grid.backward import runs
from stopwise.methods.grid.events import dates
from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.schemes.tridiagonal import solve_between
from stopwise.numerics.limits import Regularity, limit
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import references
from tests.solver.deals import (
    MAX_CALL,
    MAX_CALL_VALUE,
    american,
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    mean_reverting,
    merton,
    perpetual,
    price,
    refusal,
    script,
    swaption,
    times,
    vanilla,
)


@pytest.fixture(autouse=True)
def without_the_plain_options_kernel(monkeypatch):
    monkeypatch.setattr(method, "_is_plain", lambda deal: False)


def on_grid(model, contract, outputs=(), **solver):
    result = price(model, contract, outputs, method="grid", **solver)
    assert result.solver.method == "grid"
    return result


def one_touch(spot, level, volatility, rate, years):
    """Reiner and Rubinstein's value of 1 paid when the level is first hit."""
    drift, distance, deviation = rate / volatility**2 - 0.5, np.log(level / spot), volatility * np.sqrt(years)
    root, side = np.sqrt(drift**2 + 2 * rate / volatility**2), np.sign(spot - level)
    return sum(
        np.exp((drift + each) * distance) * norm.cdf(side * (distance / deviation + each * deviation))
        for each in (root, -root)
    )


def digital_call(spot, strike, volatility, rate, years):
    distance = np.log(spot / strike) + (rate - volatility**2 / 2) * years
    return np.exp(-rate * years) * norm.cdf(distance / volatility / np.sqrt(years))


def test_a_bermudan_put_meets_a_tight_tolerance_and_gives_its_european_value():
    result = on_grid(black_scholes(36, 0.2, 0.06), vanilla("put", 40, bermudan(1, 50)), tolerance=2e-5)
    assert_holds(result, references.bermudan("put", 36, 40, 0.2, 0.06, times(1, 50), points=2**16), 2e-6)
    assert (
        abs(result.european.value - references.black_scholes("put", 36, 40, 0.2, 0.06, 1)) <= result.european.std_error
    )
    assert result.theory.egloff is None
    assert result.theory.grid.order == pytest.approx(2, abs=0.3)
    assert (result.lower_bound.value, result.upper_bound.value) == (result.interval.low, result.interval.high)


@pytest.mark.parametrize(
    "payoff",
    [
        "100 * (S >= 110)",
        "100 * (110 <= S <= 111)",
        "100 * (abs(S - 110.5) <= 0.5)",
        "100 * ((S - 110.01) ** 2 < 1e-4)",
    ],
)
def test_a_band_is_worth_a_touch_however_it_is_spelt(payoff):
    assert_holds(on_grid(black_scholes(), script(payoff, american())), 100 * one_touch(100, 110, 0.2, 0.05, 1))


@pytest.mark.parametrize("spot", [109.9, 109.999, 110])
def test_a_spot_beside_or_on_a_barrier(spot):
    result = on_grid(black_scholes(spot), script("100 * (S > 110)", american()))
    assert_holds(result, 100 * one_touch(spot, 110, 0.2, 0.05, 1) if spot < 110 else 100)


def test_an_exercise_region_with_two_bands():
    """A strangle's value by Fourier induction, on dates so many that the bands are met on each."""
    payoff = lambda spots: np.minimum(np.abs(spots - 100), 30)  # noqa: E731
    result = on_grid(black_scholes(), script("min(abs(S - 100), 30)", bermudan(1, 20)))
    assert_holds(result, references.induction(payoff, 100, 0.2, 0.05, times(1, 20)), 1e-4)


def test_rare_payoffs():
    """A strip of calls five deviations out, and a large loss in a month that is as rare."""
    dates, model = times(2, 24), mean_reverting(spot=50, mean=50, reversion=5, volatility=25, rate=0.03)
    deviations = 25 * np.sqrt(-np.expm1(-10 * dates) / 10)
    calls = deviations * norm.pdf(40 / deviations) - 40 * norm.sf(40 / deviations)
    strip = script("0", european(2), events=[{"at": dates.tolist(), "pay": "1e5 * max(S - 90, 0)"}])
    assert_holds(on_grid(model, strip), 1e5 * np.exp(-0.03 * dates) @ calls)
    bond = script("100", european(5), events=[{"at": [1 / 12], "pay": "-1e8 * (S < 74)"}])
    loss = 1e8 * (np.exp(-0.05 / 12) - digital_call(100, 74, 0.2, 0.05, 1 / 12))
    assert_holds(on_grid(black_scholes(), bond), 100 * np.exp(-0.25) - loss)


@pytest.mark.parametrize(
    ("spot", "volatility", "rate", "dividend_yield", "days"),
    [
        (110, 10, 0.05, 0.05, 365),
        (100, 0.3, 0.04, 0.02, 1),
        (90, 0.25, 0.03, 0.06, 36500),
        (80, 0.2, -0.005, -0.05, 365),
    ],
)
def test_extreme_americans(spot, volatility, rate, dividend_yield, days):
    model = black_scholes(spot, volatility, rate, dividend_yield=dividend_yield)
    result = on_grid(model, script("max(100 - S, 0 * t)", american(days / 365)))
    assert_holds(result, references.american("put", spot, 100, volatility, rate, days, dividend_yield), 5e-4)


def test_no_volatility_over_decades():
    model, moments = black_scholes(111, 0, 0.47, dividend_yield=-0.007), np.linspace(0, 76, 100_001)
    best = np.max(111 * np.exp(0.007 * moments) - 100 * np.exp(-0.47 * moments))
    assert_holds(on_grid(model, script("max(S - 100, 0 * t)", american(76))), best)
    assert on_grid(black_scholes(100, 0, 0), script("S >= 100", european())).price == 1


def test_a_narrow_butterfly():
    calls = references.black_scholes("call", 100, np.array([109.99, 110, 110.01]), 0.2, 0.05, 1)
    assert_holds(
        on_grid(black_scholes(), script("1e4 * max(0.01 - abs(S - 110), 0)", european())), calls @ [1e4, -2e4, 1e4]
    )


def test_jumps_of_one_size_with_no_volatility():
    """The law is a few atoms, which central differences smear."""
    model, jumps = merton(volatility=0, jump_intensity=1, jump_mean=-0.2, jump_volatility=0), np.arange(30)
    puts = np.maximum(100 * np.exp(-0.05) - 100 * np.exp(-0.2 * jumps - np.expm1(-0.2)), 0)
    result = price(model, vanilla("put", 100, european()), method="auto", confidence=0.9999, relative_tolerance=0.01)
    assert_holds(result, poisson.pmf(jumps, 1) @ puts)


def test_what_no_node_could_catch_is_refused():
    assert ">=" in refusal(black_scholes(), script("10 * (S == 110)", american()), method="auto")
    band = script("10 * (abs(S - k) < 0.01)", american(), state={"k": 0}, events=[{"at": [0.1], "set": {"k": "110"}}])
    assert "band" in refusal(black_scholes(), band, method="grid")


def test_two_assets():
    assert_holds(on_grid(*MAX_CALL, tolerance=2e-3), MAX_CALL_VALUE, 1e-4)


def test_a_jump_across_both_axes():
    spots, volatilities = [99, 110], [0.19, 0.13]
    spot, volatility, shortfall = references.geometric_mean(spots, volatilities, np.zeros(2), 0.48)
    contract = script("10 * (prod(S ** 0.5) > 115)", european(1.4))
    truth = 10 * digital_call(spot * np.exp(-1.4 * shortfall), 115, volatility, 0.05, 1.4)
    assert_holds(
        on_grid(black_scholes(spots, volatilities, correlation=0.48), contract, relative_tolerance=0.01), truth
    )


def test_heston():
    model = heston(rate=0.03)
    assert_holds(on_grid(model, vanilla("call", 120, american(1))), references.heston_european("call", 120, 365, model))
    # Ikonen and Toivanen (2008), whose reference prices are good to 2e-5.
    theirs = heston(spot=10, rate=0.1, v0=0.0625, kappa=5, theta=0.16, vol_of_vol=0.9, rho=0.1)
    assert_holds(on_grid(theirs, vanilla("put", 10, american(0.25))), 0.520038, 3e-5)


def test_merton():
    truth = references.bermudan("put", 100, 100, 0.15, 0.05, times(1, 12), jumps=(0.1, -0.9, 0.45))
    assert_holds(on_grid(merton(), vanilla()), truth, 1e-4)


@pytest.mark.parametrize(
    ("model", "truth"), [(hull_white(), 24177.62), (hull_white([0.1, 0.5], [0.01, 0.013], correlation=-0.5), 19519.48)]
)
def test_swaptions(model, truth):
    """The values are by induction with exact Gaussian steps."""
    assert_holds(on_grid(model, swaption()), truth, 1.3)


def test_a_long_bond_with_no_mean_reversion():
    result = on_grid(hull_white(0, 0.02, rate=0.03), script("100 * discount(50)", bermudan(50, 10)))
    assert_holds(result, 100 * np.exp(-1.5))


def test_a_perpetual_put():
    result = on_grid(black_scholes(100, 0.3, 0.08), vanilla("put", 100, perpetual()))
    assert_holds(result, references.perpetual_put(100, 100, 0.3, 0.08, 0.25), 1e-4)
    assert result.european is None


def test_flags_and_counters_are_exact():
    """Paying for each date above a level at the end is worth a strip of digitals, paid late."""
    dates = times(1, 12)
    counting = [{"at": dates.tolist(), "set": {"days": "days + (S > 105)"}}]
    result = on_grid(black_scholes(), script("days", european(), state={"days": 0}, events=counting))
    assert_holds(result, np.exp(-0.05 * (1 - dates)) @ digital_call(100, 105, 0.2, 0.05, dates))


def test_a_running_mean_is_interpolated():
    """The geometric mean of the fixings is lognormal."""
    dates = times(1, 6)
    fixing = [{"at": dates.tolist(), "set": {"total": "total + log(S) / 6"}}]
    result = on_grid(black_scholes(), script("max(exp(total) - 100, 0)", european(), state={"total": 0}, events=fixing))
    variance = 0.04 * np.minimum.outer(dates, dates).mean()
    forward = 100 * np.exp(0.03 * dates.mean() + variance / 2)
    assert_holds(result, references.black_scholes("call", forward, 100, np.sqrt(variance), 0.05, 1, 0.05))


def test_greeks_of_a_digital_in_two_days_are_within_their_errors():
    def value(spot=100.5, volatility=0.2, rate=0.05, elapsed=0.0):
        bond = spot - references.black_scholes("call", spot, 100, volatility, rate, 5 - elapsed)
        return bond + 5 * digital_call(spot, 100, volatility, rate, 2 / 365 - elapsed)

    def slope(name, at, step):
        return (value(**{name: at + step}) - value(**{name: at - step})) / (2 * step)

    contract = script("min(S, 100)", european(5), events=[{"at": [2 / 365], "pay": "5 * (S > 100)"}])
    greeks = on_grid(black_scholes(100.5), contract, ["greeks"]).greeks
    for found, truth in [
        (greeks.delta[0], slope("spot", 100.5, 1e-4)),
        (greeks.gamma[0], (value(100.51) - 2 * value() + value(100.49)) / 1e-4),
        (greeks.vega[0], slope("volatility", 0.2, 1e-6)),
        (greeks.rho, slope("rate", 0.05, 1e-6)),
        (greeks.theta, slope("elapsed", 0, 1e-8)),
    ]:
        assert abs(found.value - truth) <= found.std_error < 0.02 * abs(truth)


def test_greeks_beside_an_exercise_boundary_are_within_their_errors():
    """The true values are from a fine Crank-Nicolson grid, and good to about 1%."""
    greeks = on_grid(black_scholes(81.5), script("max(100 - S, 0 * t)", american()), ["greeks"]).greeks
    for found, truth in [(greeks.delta[0], -0.97628), (greeks.gamma[0], 0.0377), (greeks.vega[0], 2.819)]:
        assert abs(found.value - truth) <= found.std_error + 0.01 * abs(truth)
        assert found.std_error < 0.1 * abs(truth)


def test_greeks_of_an_exchange_option():
    """Margrabe's formula, in which only the volatility of the ratio counts."""

    def value(first=100.0, second=95.0, correlation=0.3):
        volatility = np.sqrt(0.2**2 + 0.3**2 - 2 * correlation * 0.2 * 0.3)
        return references.black_scholes("call", first, second, volatility, 0, 1)

    model = black_scholes([100, 95], [0.2, 0.3], correlation=0.3)
    greeks = on_grid(model, basket("sum", "call", 0, european(), weights=[1, -1]), ["greeks"]).greeks
    corners = value(100.1, 95.1) - value(100.1, 94.9) - value(99.9, 95.1) + value(99.9, 94.9)
    for found, truth in [
        (greeks.delta[1], (value(second=95.01) - value(second=94.99)) / 0.02),
        (greeks.cross_gamma[0][1], corners / 0.04),
        (greeks.correlation[0][1], (value(correlation=0.3001) - value(correlation=0.2999)) / 2e-4),
    ]:
        assert abs(found.value - truth) <= found.std_error + 1e-5 * abs(truth) < 0.01 * abs(truth)


def test_theta_under_hull_white_holds_the_curve():
    model = hull_white(0.03, 0.012)

    def value(elapsed):
        dates = [year - elapsed for year in range(1, 7)]
        return on_grid(model, swaption(schedule=dates, exercise=european(dates[0])), tolerance=1e-3).price

    theta = on_grid(model, swaption(exercise=european(1)), ["greeks"]).greeks.theta
    assert theta.value == pytest.approx((value(0.01) - value(-0.01)) / 0.02, abs=theta.std_error + 1)


def test_cutting_the_work_into_tasks_changes_no_bit(monkeypatch):
    request = heston(), vanilla("put", 100, american()), ["greeks"]
    whole = on_grid(*request)
    monkeypatch.setattr(runs, "TASK_SECONDS", 1e-4)
    assert on_grid(*request).model_dump(exclude={"seconds"}) == whole.model_dump(exclude={"seconds"})


def test_what_a_grid_cannot_take_is_refused_or_handed_over():
    many = black_scholes([100] * 4), basket("max", "call")
    assert "the limit is 3" in refusal(*many, method="grid")
    assert "/solver/lookahead" in refusal(black_scholes(), vanilla(), method="grid", lookahead=2)
    assert (
        stopwise.price({"model": many[0], "contract": many[1], "solver": {"tolerance": 1}}).solver.method
        == "regression"
    )
    # The logarithm fails at far nodes, which no path reaches.
    partial = black_scholes(100, 0.05), script("log(S - 75)", european())
    assert "NaN" in refusal(*partial, method="grid")
    assert price(*partial, method="auto").solver.method == "regression"


PAYOFFS = ["max({K} - S, 0)", "abs(S - {K})", "min(max(S - {K}, 0), 20)", "10 * (S < {K})", "max(S - {K}, 0) * exp(-t)"]
EVENTS = [
    [],
    [{"pay": "2 * (S > {B}) - 1"}],
    [{"stop_if": "S > {B}"}],
    [{"set": {"hit": "hit or S > {B}"}}, {"pay": "hit"}],
]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.sampled_from([black_scholes(), merton(), mean_reverting(spot=100, mean=105, volatility=25), MAX_CALL[0]]),
    st.sampled_from(PAYOFFS),
    st.sampled_from(EVENTS),
    st.sampled_from(["holder", "issuer"]),
    st.integers(1, 6),
    st.floats(85, 110),
    st.floats(105, 130),
)
def test_the_grid_and_the_regression_meet_on_random_scripts(model, payoff, events, by, count, strike, barrier):
    def spelt(text):
        if isinstance(text, dict):
            return {key: spelt(each) for key, each in text.items()}
        return text.format(K=strike, B=barrier).replace("S", "max(S)")

    dated = [{"at": {"end": 1, "count": 2 * count}, **spelt(event)} for event in events]
    contract = script(spelt(payoff), bermudan(1, count), by=by, state={"hit": 0}, events=dated)
    first = on_grid(model, contract, tolerance=0.02).interval
    second = price(model, contract, confidence=0.9999, tolerance=0.15).interval
    assert max(first.low, second.low) <= min(first.high, second.high)


@given(st.floats(1, 4), st.floats(-3, 3), st.floats(-0.2, 0.2))
@settings(derandomize=True)
def test_the_limit_holds_for_any_order_from_one(order, size, next_term):
    steps = 0.5 ** np.arange(4)
    found = limit(7 + size * steps**order * (1 + next_term * steps), Regularity.SMOOTH)
    assert abs(found.value - 7) <= found.error


@given(st.integers(0, 1000))
@settings(derandomize=True, deadline=None, max_examples=30)
def test_the_obstacle_problem_is_solved_exactly_with_many_bands(seed):
    rng, shape = np.random.default_rng(seed), (30, 1 + seed % 3)
    bands = rng.uniform(0, 20, (3, *shape))
    bands[0, 0] = bands[2, -1] = 0
    bands[1] = -bands[0] - bands[2]
    rhs, lower = rng.normal(size=shape), rng.normal(size=shape) - 0.5
    upper, force = lower + rng.uniform(0.1, 3, shape), np.empty(shape)
    contact, lu = np.zeros(shape, np.int8), np.zeros_like(bands)
    x = solve_between(bands, 0.5, 0.1, rhs, lower, upper, rhs, contact, lu, force, False)
    residual = 1.05 * x - 0.5 * (bands[0] * np.roll(x, 1, 0) + bands[1] * x + bands[2] * np.roll(x, -1, 0)) - rhs
    assert np.allclose(x, np.clip(x - residual, lower, upper))


@pytest.mark.parametrize("paid_at", [None, 4])
def test_buckets_past_the_last_date_count_only_for_a_later_payment(paid_at):
    pillars, rates = np.array([0.5, 2, 3, 5]), np.array([0.03, 0.04, 0.045, 0.05])
    event = {"at": [1], "pay": "max(100 - S, 0)"} | ({"paid_at": [paid_at]} if paid_at else {})
    model = black_scholes(100, 0.2, {"times": pillars.tolist(), "values": rates.tolist()})
    greeks = on_grid(model, {"type": "script", "events": [event]}, ["greeks"]).greeks

    def value(shift):
        accrued = np.interp([1, paid_at or 1], pillars, (rates + shift) * pillars)
        return references.black_scholes("put", 100, 100, 0.2, accrued[0], 1) * np.exp(accrued[0] - accrued[1])

    for found, shift in zip([*greeks.curve, greeks.rho], 1e-5 * np.vstack([np.eye(4), np.ones(4)]), strict=True):
        assert abs(found.value - (value(shift) - value(-shift)) / 2e-5) <= found.std_error + 1e-8


def test_evaluating_three_grids_at_once_is_the_same_as_one_by_one(monkeypatch):
    model = black_scholes(100, dividends=[{"time": 0.6, "amount": 2}])
    watched = {"barrier": {"kind": "down_and_in", "level": 85, "dates": {"end": 1, "count": 8}}}
    together = on_grid(model, vanilla("put", 100, bermudan(1, 4)) | watched, ["greeks"])
    monkeypatch.setattr(dates, "_MOST_TOGETHER", 0)
    one_by_one = on_grid(model, vanilla("put", 100, bermudan(1, 4)) | watched, ["greeks"])
    assert together.theory.grid.values == pytest.approx(one_by_one.theory.grid.values, rel=1e-12)
    assert together.greeks.vega[0].value == pytest.approx(one_by_one.greeks.vega[0].value, rel=1e-6)


def test_a_run_of_like_dates_in_one_kernel_is_the_same_as_one_by_one(monkeypatch):
    curve = {"times": [0.25, 0.53, 2], "values": [0.03, 0.06, 0.05]}
    model = black_scholes(100, curve | {"values": [0.3, 0.25, 0.2]}, curve, dividends=[{"time": 0.75, "amount": 2}])
    watched = {"barrier": {"kind": "down_and_in", "level": 85, "dates": {"end": 1, "count": 40}}}
    together = on_grid(model, vanilla("put", 100, bermudan(1, 40)) | watched)
    monkeypatch.setattr(Layout, "repeats", property(lambda layout: [0] * len(layout.dates)))
    one_by_one = on_grid(model, vanilla("put", 100, bermudan(1, 40)) | watched)
    assert together.theory.grid.values == pytest.approx(one_by_one.theory.grid.values, rel=1e-11)


@pytest.mark.parametrize("age", [0, 0.1])
def test_payments_after_notice_are_valued_together_as_they_are_alone(age):
    steps = {"times": [1, 3], "values": [0.012, 0.007]}
    given = hull_white([0.0, 6.0], [steps, 0.01], correlation=-0.5)
    request = parse(Request, {"model": given, "contract": script("1"), "discount_spread": 0.01})
    model, times, points = Deal.of(request).model.started_earlier(age), np.array([0, 0.4, 1, 7]), np.eye(2) / 50
    alone = [model.deferred(time, time + 0.3, (points + model.origin(time)[:, None])[..., None]) for time in times]
    assert model.deferrals(times, times + 0.3, points) == pytest.approx(np.squeeze(alone), rel=1e-13)


def test_a_running_mean_under_jumps_stays_on_grids_that_lie_close():
    """With one fixing it is a plain call."""
    asian = vanilla("call", 100, european()) | {"type": "asian", "fixings": [1]}
    result, plain = price(merton(), asian, method="auto"), on_grid(merton(), vanilla("call", 100, european()))
    assert result.solver.method == "grid"
    assert len(result.theory.grid.values) >= 4
    assert_holds(result, plain.price, plain.interval.half_width)
    monthly = asian | {"fixings": {"end": 1, "count": 12}}
    simulated = price(merton(), monthly, relative_tolerance=0.005, confidence=0.9999)
    assert_holds(price(merton(), monthly, method="auto"), simulated.price, simulated.interval.half_width)


def test_three_grids_that_agree_on_the_error_of_an_exercise_boundary():
    model = black_scholes(108.1843772, 0.02381427, 0.08441756, dividend_yield=0.07997236)
    truth = references.american("call", 108.1843772, 100, 0.02381427, 0.08441756, 4007, 0.07997236)
    assert_holds(on_grid(model, vanilla("call", 100, american(4007 / 365))), truth)


def test_a_kink_that_is_oblique_to_correlated_axes_is_damped():
    model = {"type": "hull_white", "rate": 0.036685, "correlation": -0.6}
    model |= {"mean_reversion": [0.09398, 0.860937], "volatility": [0.01182, 0.0064]}
    contract = {"type": "swaption", "side": "receiver", "notional": 1e6, "fixed_rate": 0.037713}
    contract |= {"schedule": [1, 2, 3, 4], "exercise": bermudan(3, 3)}
    loose, tight = on_grid(model, contract), on_grid(model, contract, tolerance=0.5)
    assert loose.theory.grid.order == pytest.approx(2, abs=0.2)
    assert_holds(loose, tight.price)
