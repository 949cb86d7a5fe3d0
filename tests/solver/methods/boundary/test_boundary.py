"""The boundary method against QuantLib's QdFp engine, closed forms, and its own derivation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import stopwise
from stopwise.methods.boundary import collocation, premium
from stopwise.methods.boundary.levels import rule_of
from stopwise.methods.boundary.method import Boundary
from stopwise.methods.boundary.rules import NODES, packed_rules
from stopwise.methods.vanilla.formulas import exp, normal
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from stopwise.spec.display import named_greeks
from tests import references
from tests.solver.deals import american, assert_holds, bermudan, black_scholes, price, refusal, script, vanilla

PUT = vanilla("put", 100, american())


def by_boundary(model, contract=PUT, **options):
    return price(model, contract, method="boundary", **options)


def test_the_elementary_functions():
    for x in np.linspace(-30, 30, 601):
        assert exp(20 * x) == pytest.approx(np.exp(20 * x), rel=1e-14)
        assert normal(x) == pytest.approx((norm.cdf(x), norm.pdf(x)), rel=1e-14, abs=1e-15)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    right=st.sampled_from(["call", "put"]),
    spot=st.floats(40, 250),
    volatility=st.floats(0.05, 3),
    rate=st.integers(0, 200),
    dividend_yield=st.integers(0, 200),
    days=st.integers(1, 3650),
    tolerance=st.sampled_from([1e-2, 1e-3, 1e-4]),
)
def test_the_interval_holds_quantlibs_price(right, spot, volatility, rate, dividend_yield, days, tolerance):
    market = spot, volatility, rate / 1000
    model = black_scholes(*market, dividend_yield=dividend_yield / 1000)
    result = by_boundary(model, vanilla(right, 100, american(days / 365)), tolerance=tolerance)
    assert_holds(result, references.american(right, spot, 100, *market[1:], days, dividend_yield / 1000), 2e-5)
    assert result.european.value == pytest.approx(
        references.black_scholes(right, spot, 100, *market[1:], days / 365, dividend_yield / 1000), abs=1e-10
    )


@pytest.mark.parametrize(
    "inputs", [(0.05, 0, 0.2, 1), (0.02, 0.06, 0.4, 2), (0.1, -0.05, 0.1, 20), (0.04, 0.04, 2, 0.1)]
)
@pytest.mark.parametrize("level", [1, 3])
def test_the_measured_residual_bounds_the_residual_at_every_time_and_spot(inputs, level):
    put, rules = collocation.Put(*map(float, inputs)), packed_rules()
    rule, probes, to_coefficients = (rule_of(*rules, level, part) for part in range(3))
    depths = np.empty(NODES[level])
    collocation.first_guess(put, rule, depths)
    collocation.solve(put, rule, depths)
    excess, shortfall, quadrature, _ = collocation.measure(put, probes, depths)
    for root_time in np.linspace(0.01, 1, 40):
        # The same polynomial, as a boundary of a shorter put.
        part = premium.interpolate(to_coefficients, depths, root_time * rule[0, -len(depths) :])
        shorter = put._replace(years=put.years * root_time**2)
        boundary = collocation.ceiling(put) * np.exp(-part[-1])
        for spot in boundary ** np.array([1, 0.999, 0.997, 0.99, 0.97, 0.9, 0.5]):
            edges = premium.panels(shorter, part, spot)
            value = premium.premium(shorter, to_coefficients, part, spot, edges)[0] - (1 - spot)
            value += references.black_scholes("put", spot, 1, put.volatility, put.rate, shorter.years, put.payout)
            assert value >= -shortfall - quadrature
            assert spot > boundary or value <= excess + quadrature


def test_a_solve_that_breaks_down_gives_no_bound_and_no_crash():
    put, depths = collocation.Put(0.05, 0.0, 0.2, 1.0), np.full(NODES[1], np.nan)
    assert premium.panels(put, depths, 1.0).tolist() == [0, 1]
    assert collocation.measure(put, rule_of(*packed_rules(), 1, 1), depths)[0] == np.inf


def test_the_theory_block_gives_the_interval():
    result = by_boundary(black_scholes(95))
    bound = result.theory.boundary
    assert (result.solver.method, result.theory.egloff, bound.nodes) == ("boundary", None, 6)
    assert result.interval.low == pytest.approx(bound.value - bound.reach * bound.excess - bound.quadrature, abs=1e-12)
    assert result.interval.high == pytest.approx(bound.value + bound.shortfall + bound.quadrature, abs=1e-12)


@pytest.mark.parametrize(
    ("model", "contract", "truth"),
    [  # The edge cases of QuantLib's test-suite/americanoption.cpp
        (black_scholes(110, 10, 0.05, dividend_yield=0.05), PUT, 99.2034986),
        (black_scholes(100, 0, 0.01, dividend_yield=0.5), vanilla("put", 120, american(40)), 108.9809046),
        (black_scholes(100, 0.2, 0.1), vanilla("put", 100, american(100)), 100 / 6 * (5 / 6) ** 5),  # as if perpetual
        (black_scholes(100, 0.2, -0.01), PUT, references.black_scholes("put", 100, 100, 0.2, -0.01, 1)),
    ],
)
def test_extreme_inputs(model, contract, truth):
    assert_holds(by_boundary(model, contract, tolerance=1e-4), truth, 1e-6)


@pytest.mark.parametrize("payoff", ["max(100 - S, 0)", "max(0, -S + 60 + 40)", "0.5 * max(200 - 2 * S, 0)"])
def test_a_script_is_recognised(payoff):
    result = price(black_scholes(), script(payoff, american()), method="auto")
    assert (result.solver.method, result.price) == ("boundary", by_boundary(black_scholes()).price)


def test_a_multiple_of_an_option_scales_its_price_and_greeks():
    one = by_boundary(black_scholes(), outputs=["greeks"])
    many = by_boundary(black_scholes(), script("50 * max(100 - S, 0)", american()), outputs=["greeks"])
    assert (many.price, many.greeks.gamma[0].value) == pytest.approx((50 * one.price, 50 * one.greeks.gamma[0].value))


@pytest.mark.parametrize(
    ("model", "contract", "reason"),
    [
        (black_scholes(rate=-0.005, dividend_yield=-0.05), PUT, "two exercise boundaries"),
        (black_scholes(dividends=[{"time": 1, "amount": 1}]), PUT, "no discrete dividend"),
        (black_scholes(rate={"times": [0.5, 1], "values": [0.04, 0.05]}), PUT, "flat rate"),
        (black_scholes(), vanilla("put", 100, bermudan()), "plain call or put"),
        (black_scholes(), vanilla("put", 100, american(start=0.5)), "plain call or put"),
        (black_scholes(), script("max(100 - S, 1)", american()), "plain call or put"),
        (black_scholes(), script("max(100 - S * S, 0)", american()), "plain call or put"),
        (black_scholes(), script("max(100 - S - t, 0)", american()), "plain call or put"),
        (black_scholes(), script("max(100 - S, 0)", american(), by="issuer"), "plain call or put"),
        (black_scholes(), script("max(100 - S, 0)", american(), events=[{"at": [0.5], "pay": "1"}]), "plain call"),
    ],
)
def test_what_it_cannot_bound_is_refused(model, contract, reason):
    assert reason in refusal(model, contract, method="boundary")


@pytest.mark.parametrize(
    ("right", "spot", "dividend_yield"), [("put", 100, 0), ("put", 81.5, 0), ("put", 70, 0.09), ("call", 120, 0.08)]
)
def test_greeks_are_quantlibs_differences(right, spot, dividend_yield):
    def value(spot=spot, volatility=0.2, rate=0.05, days=365):
        return references.american(right, spot, 100, volatility, rate, days, dividend_yield)

    truths = {
        "delta": (value(spot + 0.1) - value(spot - 0.1)) / 0.2,
        "gamma": (value(spot + 0.25) - 2 * value() + value(spot - 0.25)) * 16,
        "vega": (value(volatility=0.2003) - value(volatility=0.1997)) / 0.0006,
        "rho": (value(rate=0.0501) - value(rate=0.0499)) / 0.0002,
        "theta": (value(days=364) - value(days=366)) * 365 / 2,
    }
    model = black_scholes(spot, dividend_yield=dividend_yield)
    greeks = by_boundary(model, vanilla(right, 100, american()), outputs=["greeks"]).greeks
    for name, truth in truths.items():
        found = dict(named_greeks(greeks))[name]
        assert abs(found.value - truth) <= found.std_error + 2e-4 * abs(truth), name
        assert found.std_error < 5e-3 * abs(truth), name


def test_in_the_exercise_region_the_price_and_greeks_are_the_payoffs():
    result = by_boundary(black_scholes(60), outputs=["greeks", "exercise"])
    assert (result.price, result.greeks.delta[0].value, result.greeks.theta.value) == (40, -1, 0)
    assert (result.exercise.exercise_now, result.exercise.expected_life) == (True, 0)


@pytest.mark.parametrize(("right", "spot", "dividend_yield"), [("put", 90, 0), ("call", 110, 0.04), ("call", 100, 0)])
def test_the_exercise_report_agrees_with_simulation(right, spot, dividend_yield):
    model, sign = black_scholes(spot, dividend_yield=dividend_yield), 1 if right == "call" else -1
    report = by_boundary(model, vanilla(right, 100, american()), outputs=["exercise"]).exercise
    rng, count = np.random.default_rng(0), 100_000
    times = np.array([date.time for date in report.dates])
    edges = [np.log(date.region[0].low or date.region[0].high) if date.region else 9 for date in report.dates]
    edges[-1] = edges[-2]  # the strike counts at the expiry alone
    logs, alive, life = np.full(count, np.log(spot)), np.ones(count), 0.0
    for step, years in enumerate(np.diff(times)):
        moved = logs + (0.03 - dividend_yield) * years + 0.2 * np.sqrt(years) * rng.normal(size=count)
        gaps = np.maximum(sign * (edges[step] - logs), 0) * np.maximum(sign * (edges[step + 1] - moved), 0)
        survived = alive * -np.expm1(-2 * gaps / (0.04 * years))  # a Brownian bridge's chance of no touch
        logs, alive, life = moved, survived, life + years * (alive + survived).mean() / 2
    assert report.expected_life == pytest.approx(life, abs=0.005)
    assert report.probability == pytest.approx(1 - np.mean(alive * (sign * (logs - np.log(100)) < 0)), abs=0.005)
    assert sum(date.probability for date in report.dates) == pytest.approx(report.probability)


def test_without_volatility_exercise_is_on_the_best_date():
    model = black_scholes(100, 0, 0.01, dividend_yield=0.5)
    result = by_boundary(model, vanilla("put", 120, american(40)), outputs=["exercise", "greeks"])
    best = np.log(0.5 * 100 / (0.01 * 120)) / 0.49
    assert (result.exercise.probability, result.exercise.expected_life) == pytest.approx((1, best))
    assert result.greeks.delta[0].value == pytest.approx(-np.exp(-0.5 * best))


def test_many_have_the_same_bits_as_one():
    contracts = [PUT, vanilla("put", 100, bermudan()), vanilla("call", 90, american(2))]
    requests = [{"model": black_scholes(dividend_yield=0.03), "contract": c, "outputs": ["greeks"]} for c in contracts]
    put, other, call = Boundary().price_many([Deal.of(parse(Request, request)) for request in requests])
    assert other is None
    for valuation, alone in ((put, stopwise.price(requests[0])), (call, stopwise.price(requests[2]))):
        assert (valuation.price.high, valuation.greeks) == (alone.interval.high, alone.greeks)
