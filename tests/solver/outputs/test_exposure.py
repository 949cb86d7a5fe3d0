from math import exp, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft
from scipy.stats import norm

import stopwise
from stopwise.methods.grid.backward import runs
from tests import references
from tests.solver.deals import (
    american,
    basket,
    bermudan,
    black_scholes,
    european,
    heston,
    hull_white,
    mean_reverting,
    on,
    perpetual,
    script,
    swaption,
    times,
    vanilla,
)

BOTH = pytest.mark.parametrize("method", ["grid", "regression"])


def priced(model, contract, dates, method="auto", quantile=0.95, today=None, **solver):
    request = {"model": model, "contract": contract, "solver": {"method": method, **solver}, "valuation_date": today}
    return stopwise.price(request | {"outputs": ["exposure"], "exposure": {"dates": dates, "quantile": quantile}})


def assert_close(estimate, truth, method, slack=1e-9):
    """The grid's error is a bound, and the regression's a standard error."""
    assert abs(estimate.value - truth) <= estimate.std_error * (1 if method == "grid" else 4) + slack


def assert_mean(result, date, truth, method):
    parts = date.discounted_positive, date.discounted_negative
    mean = stopwise.spec.Estimate(value=sum(x.value for x in parts), std_error=sum(x.std_error for x in parts))
    assert_close(mean, truth, method, 2 * result.interval.half_width)


def by_induction(strike, volatility, rate, decisions, dates):
    """A put's discounted exposure, from the values backward and the surviving density forward, on one fine grid."""
    laid, layers = sorted({*np.round(decisions, 9), *dates}), {}
    logs = np.linspace(-3, 3, 2**14, endpoint=False)
    waves, payoff = 2 * np.pi * fft.rfftfreq(len(logs), logs[1] - logs[0]), np.maximum(strike - 100 * np.exp(logs), 0)
    exponent, values = 1j * waves * (rate - volatility**2 / 2) - (waves * volatility) ** 2 / 2 - rate, 0 * logs
    for time, years in zip(laid[::-1], np.diff([0, *laid])[::-1], strict=True):
        stops = (payoff > values) & (payoff > 0) & (time in np.round(decisions, 9))
        layers[time] = years, stops, values
        values = fft.irfft(fft.rfft(np.where(stops, payoff, values)) * np.exp(exponent * years))
    mass, found = (logs == 0) + 0.0, {}
    for time in laid:
        years, stops, values = layers[time]
        mass = fft.irfft(fft.rfft(mass) * np.exp(exponent.conj() * years)) * ~stops
        found[time] = mass @ values
    return [found[time] for time in dates]


@BOTH
def test_a_european_put_has_blacks_mean_and_quantile(method):
    result = priced(black_scholes(100, 0.25), vanilla("put", 105, european(2)), [0, 0.01, 0.9, 1.6, 2, 3], method)
    for date in result.exposure.dates[:4]:
        spot = 100 * exp((0.05 - 0.25**2 / 2) * date.time + 0.25 * sqrt(date.time) * norm.ppf(0.05))
        peak = references.black_scholes("put", spot, 105, 0.25, 0.05, 2 - date.time)
        assert_close(date.discounted_positive, references.black_scholes("put", 100, 105, 0.25, 0.05, 2), method)
        assert date.quantile == pytest.approx(peak, rel=0.006)
    assert [(date.discounted_positive.value, date.quantile) for date in result.exposure.dates[4:]] == [(0, 0)] * 2


@BOTH
def test_a_forward_is_a_call_less_a_put(method):
    forward = {"type": "script", "events": [{"at": [1], "pay": "S - 100"}]}
    [date], strike = priced(black_scholes(), forward, [0.4], method, 0.1).exposure.dates, 100 * exp(-0.05 * 0.6)
    assert_close(date.discounted_positive, references.black_scholes("call", 100, strike, 0.2, 0.05, 0.4), method)
    assert_close(date.discounted_negative, -references.black_scholes("put", 100, strike, 0.2, 0.05, 0.4), method)
    assert date.quantile == pytest.approx(100 * exp(0.012 + 0.2 * sqrt(0.4) * norm.ppf(0.1)) - strike, abs=0.1)


@BOTH
@pytest.mark.parametrize("count", [8, 40])
def test_a_bermudan_put_agrees_with_induction(method, count):
    dates = [0.3, 0.5, 0.9, 1.6]
    result = priced(black_scholes(100, 0.25), vanilla("put", 105, bermudan(2, count)), dates, method)
    for date, truth in zip(result.exposure.dates, by_induction(105, 0.25, 0.05, times(2, count), dates), strict=True):
        assert_close(date.discounted_positive, truth, method, 2e-3)
        assert date.discounted_positive.std_error < 0.025 * truth


@pytest.mark.parametrize("method", ["boundary", "grid", "regression"])
def test_an_american_put_agrees_with_induction_on_many_dates(method):
    """Just after a decision, dates a step apart err by about the step, so two spacings are extrapolated."""
    coarse, fine = (np.array(by_induction(100, 0.2, 0.05, times(1, count), [0.3, 0.8])) for count in (100, 200))
    result = priced(black_scholes(), vanilla(exercise=american()), [0.3, 0.8], method)
    assert result.solver.method == method
    for date, truth in zip(result.exposure.dates, 2 * fine - coarse, strict=True):
        assert_close(date.discounted_positive, truth, method if method == "regression" else "grid", 5e-3)


@BOTH
def test_a_perpetual_put_is_like_a_long_bermudan(method):
    model, dates = black_scholes(100, 0.2, 0.2), [0.2, 1, 2.3]
    result = priced(model, vanilla(exercise=perpetual(0.5)), dates, method)
    long = priced(model, vanilla(exercise=bermudan(40, 80)), dates, "grid")
    for date, truth in zip(result.exposure.dates, long.exposure.dates, strict=True):
        assert_close(
            date.discounted_positive, truth.discounted_positive.value, method, truth.discounted_positive.std_error
        )


@BOTH
@pytest.mark.parametrize("kind", ["down_and_out", "down_and_in"])
def test_a_barrier_that_pays_nothing_keeps_the_mean(method, kind):
    contract = vanilla("call", 100, european()) | {"barrier": {"kind": kind, "level": 90}}
    result = priced(black_scholes(), contract, [0.2, 0.9], method, 0.3, relative_tolerance=0.003)
    for date in result.exposure.dates:
        assert_mean(result, date, result.price, method)
    assert result.exposure.dates[1].quantile == pytest.approx(0, abs=1e-3)


@BOTH
def test_a_random_exit_takes_its_share(method):
    result = priced(
        black_scholes(), script("max(100 - S, 0)", european(), exit={"intensity": 0.5, "pay": "2"}), [0.4, 2], method
    )
    paid = 2 * 0.5 / 0.55 * (1 - exp(-0.55 * 0.4))
    assert_mean(result, result.exposure.dates[0], result.price - paid, method)


@BOTH
def test_what_is_exercised_today_is_worth_nothing_later(method):
    result = priced(black_scholes(70), vanilla(exercise=on(0, 1)), [0, 0.5], method)
    assert [(date.discounted_positive.value, date.quantile) for date in result.exposure.dates] == [(0, 0)] * 2


@BOTH
@pytest.mark.parametrize("exercise", [european(1), on(0.9, 1.9, 2.9), american(3)], ids=["one", "notice", "american"])
def test_a_swaption_keeps_its_mean_until_its_swap_first_pays(method, exercise):
    result = priced(hull_white(), swaption(exercise=exercise), [0.5, 0.95, 1, 1.95], method, relative_tolerance=0.005)
    for date in result.exposure.dates:
        assert_mean(result, date, result.price, method)
    assert result.exposure.dates[-1].discounted_negative.value < -50


@BOTH
def test_a_swap_that_is_sure_to_be_entered_has_the_mean_of_its_later_flows(method):
    result = priced(hull_white(), swaption(exercise=european(1), fixed_rate=-0.05), [2, 3.5, 5.9, 6], method)
    for date, first in zip(result.exposure.dates, [2, 3, 5, 6], strict=True):
        later = exp(-0.04 * first) - exp(-0.04 * 6) + 0.05 * sum(exp(-0.04 * end) for end in range(first + 1, 7))
        assert_mean(result, date, 1e6 * later, method)


@BOTH
def test_lagged_payments_count_until_they_are_paid(method):
    """On 5 April the note may pay a coupon, autocall or be called, and nothing is paid for ten days."""
    days = ["2027-04-05", "2027-07-05"]
    note = {
        "type": "callable_note",
        "notional": 100,
        "coupon": 0.04,
        "coupon_dates": days,
        "coupon_barrier": 0.9,
        "knock_in_barrier": 0.8,
        "autocall": {"dates": days[:1], "barrier": 1.1},
        "exercise": on(days[0]),
        "payment_lag": {"days": 10, "calendar": "weekends"},
    }
    dates = ["2027-04-05", "2027-04-12", "2027-04-20", "2027-07-12", "2027-07-20"]
    result = priced(black_scholes(), note, dates, method, today="2027-01-04")
    fixed, owed, paid, matured, over = result.exposure.dates
    for date in (fixed, owed):
        assert_mean(result, date, result.price, method)
    assert owed.quantile == pytest.approx(104 * exp(-0.05 * 7 / 365), abs=0.05)
    assert 0 < matured.discounted_positive.value <= paid.discounted_positive.value + 0.2 < 0.6 * result.price
    assert over.discounted_positive.value == 0


@BOTH
@pytest.mark.parametrize("when", [{"dates": [0.9]}, {"start": 0.86, "end": 0.94}])
def test_a_called_bond_is_owed_during_its_notice(method, when):
    calls = [{**when, "price": 1, "notice_days": 60}]
    bond = {"type": "callable_bond", "coupon_rate": 0.04, "schedule": [0, 1, 2, 3], "calls": calls}
    result = priced(hull_white(), bond, [0.75, 0.85, 0.95], method)
    for date in result.exposure.dates[:2]:
        assert_mean(result, date, result.price, method)
    assert result.exposure.dates[2].discounted_positive.value < 0.8 * result.price


@pytest.mark.parametrize(
    ("model", "contract"),
    [
        (heston(), vanilla(exercise=bermudan(1, 4))),
        (black_scholes([100, 100], dividend_yield=0.1), basket("max", "call", exercise=bermudan(1, 4))),
        (hull_white(), swaption(exercise=on(0.25, 0.5), schedule=[0.25, 0.5, 0.75, 1])),
        (black_scholes(), script("max(100 - S, 0)", issuer={"payoff": "max(100 - S, 0) + 4", "exercise": bermudan()})),
        (black_scholes(), script("max(100 - S, 0)", bermudan(1, 4), running="-0.5")),
    ],
)
def test_the_methods_agree(model, contract):
    grid, other = (
        priced(model, contract, [0.25, 0.6], each, relative_tolerance=0.003).exposure for each in ("grid", "regression")
    )
    for ours, theirs in zip(grid.dates, other.dates, strict=True):
        for name in ("discounted_positive", "discounted_negative"):
            truth = getattr(ours, name)
            assert_close(getattr(theirs, name), truth.value, "regression", truth.std_error + 1e-3)
        assert theirs.quantile == pytest.approx(ours.quantile, rel=0.03)


def test_on_the_callers_own_paths():
    steps = 0.03 / 4 + 0.1 * np.random.default_rng(1).standard_normal((20_000, 4))
    values = 100 * np.exp(np.pad(steps.cumsum(1), ((0, 0), (1, 0))))
    model = {"type": "paths", "times": [0, *times(1, 4).tolist()], "values": values.tolist()}
    result = priced(model | {"rate": 0.05}, vanilla(exercise=european()), [0.5])
    assert_close(result.exposure.dates[0].discounted_positive, 5.5735, "regression")
    spot = 100 * exp(0.015 + 0.2 * sqrt(0.5) * norm.ppf(0.05))
    assert result.exposure.dates[0].quantile == pytest.approx(
        references.black_scholes("put", spot, 100, 0.2, 0.05, 0.5), rel=0.05
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(60, 140), st.floats(0.05, 0.8), st.floats(-0.02, 0.1), st.floats(0.002, 0.999))
def test_the_grids_errors_hold_a_forwards_exposure(strike, volatility, rate, time):
    forward = {"type": "script", "events": [{"at": [1], "pay": f"S - {strike}"}]}
    [date] = priced(black_scholes(100, volatility, rate), forward, [time], "grid").exposure.dates
    truth = references.black_scholes("call", 100, strike * exp(rate * (time - 1)), volatility, rate, time)
    assert_close(date.discounted_positive, truth, "grid", 1e-5)


@pytest.mark.parametrize("method", ["auto", "grid", "regression"])
@pytest.mark.parametrize("style", [european(), bermudan(1, 3), american(0.6)], ids=lambda each: each["style"])
def test_the_price_keeps_its_bits(method, style):
    solver = {"method": method, "relative_tolerance": 0.01}
    alone = stopwise.price({"model": black_scholes(), "contract": vanilla(exercise=style), "solver": solver})
    result = priced(black_scholes(), vanilla(exercise=style), [0.123, 0.5], **solver)
    assert (result.price, result.interval, result.solver) == (alone.price, alone.interval, alone.solver)
    assert "Exposure at 95%" in str(result)


def test_the_exposure_is_the_same_in_many_short_tasks(monkeypatch):
    whole = priced(hull_white(), swaption(), [0.5, 2.5], "grid").exposure
    monkeypatch.setattr(runs, "TASK_SECONDS", 5e-4)
    assert priced(hull_white(), swaption(), [0.5, 2.5], "grid").exposure == whole


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exposure": None}, "needs `dates`"),
        ({"outputs": []}, "in `outputs`"),
        ({"exposure": {"dates": [-1]}}, "from today on"),
        ({"exposure": {"dates": {"end": 1, "count": 1001}}}, "1 to 1,000"),
        ({"exposure": {"dates": [1], "quantile": 95}}, "/exposure/quantile"),
        ({"contract": vanilla(exercise=bermudan() | {"rights": 2})}, "there is no exposure"),
    ],
)
def test_bad_requests_are_refused(changes, cause):
    request = {"model": black_scholes(), "contract": vanilla(), "outputs": ["exposure"], "exposure": {"dates": [1]}}
    with pytest.raises(stopwise.InvalidRequest, match=cause):
        stopwise.price(request | changes)


def test_an_exposure_without_its_settings_is_refused_by_their_name():
    with pytest.raises(stopwise.InvalidRequest) as refused:
        stopwise.price({"model": black_scholes(), "contract": vanilla(), "outputs": ["exposure"]})
    assert [error.pointer for error in refused.value.errors] == ["/exposure"]


def test_value_in_rare_paths_is_found_or_counted_as_error():
    strip = {"type": "script", "events": [{"at": {"start": 1, "end": 2, "count": 4}, "pay": "1e6 * max(S - 45, 0)"}]}
    result = priced(mean_reverting(), strip, [0.5], "regression", relative_tolerance=0.02)
    assert_mean(result, result.exposure.dates[0], result.price, "regression")
