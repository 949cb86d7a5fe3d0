import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import stopwise
from stopwise.books import read_csv
from stopwise.methods.regression.inventory.basis import LevelBasis, Shape
from stopwise.methods.regression.inventory.policy import Offer
from stopwise.outputs.inventory import intrinsic
from stopwise.problem.deal import Deal
from stopwise.problem.levels import Moves, Prices, choose, levels_of
from stopwise.problem.spacing import coarsenings
from tests import references
from tests.inventories import Terms, forward_curve, on_a_forward_curve, on_a_tree, rights, storage, swing
from tests.solver.deals import (
    american,
    assert_holds,
    basket,
    bermudan,
    black_scholes,
    certain,
    european,
    heston,
    hull_white,
    price,
    refusal,
    script,
    swaption,
    times,
    vanilla,
)

DATES = times(0.25, 12).tolist()
RATCHETS = [{"stock": 3, "injection": 1, "withdrawal": 4}, {"stock": 7, "injection": 2, "withdrawal": 1}]
CONTRACTS = {
    "swing": (swing(DATES, (0, 1), (4, 8)), 1),
    "swing with real volumes": (swing(DATES, (0.5, 2), (10.25, 17), "put", 36), 0.25),
    "penalties": (swing(DATES, (0, 1), (7, 9), shortfall_penalty=1.5, excess_penalty=4), 1),
    "swing from today": (swing([0, *DATES], (0, 2), (3, 9), strike=25), 1),
    "storage": (storage(DATES), 1),
    "storage with real volumes": (storage(DATES, 4.5, 0.75, 1.25, initial=1.25, final=0.5), 0.25),
    "a rate that never binds": (storage(DATES, 6, 1e6 * np.pi, 1), 1),
    "swing both ways": (swing(DATES, (-0.75, 1.25), (2.5, 4)), 0.25),
    "ratchets": (storage(DATES, 10, 3, 1, ratchets=RATCHETS, initial=2, final=9), 1),
    "a reward for injecting": (storage(DATES, injection_cost=-1), 1),
}
METHODS = pytest.mark.parametrize("method", ["grid", "regression"])


@cache
def exact(name):
    contract, unit = CONTRACTS[name]
    return on_a_forward_curve(forward_curve(), Terms.of(contract, unit), contract["dates"])


@METHODS
@pytest.mark.parametrize("name", CONTRACTS)
def test_the_interval_holds_the_value_by_exact_induction(name, method):
    tolerance = {"grid": 2e-4, "regression": 3e-3}[method]
    result = certain(forward_curve(), CONTRACTS[name][0], method=method, relative_tolerance=tolerance)
    assert_holds(result, exact(name), 2e-5 * abs(exact(name)))
    assert result.european is None
    assert result.inventory.exact_levels
    assert result.inventory.intrinsic + result.inventory.extrinsic == pytest.approx(result.price)
    assert result.inventory.intrinsic <= result.interval.high


@METHODS
def test_two_factors(method):
    model, contract = forward_curve(reversion=[12, 0.5], volatility=[1.0, 0.3]), swing(DATES[1::2], (0, 1), (2, 4))
    truth = on_a_forward_curve(model, Terms.of(contract), contract["dates"], nodes=161)
    assert_holds(certain(model, contract, method=method, relative_tolerance=3e-3), truth, 2e-4 * truth)


@pytest.mark.parametrize(("method", "reversions"), [("grid", [4, 4, 0]), ("regression", [20, 4, 0])])
def test_with_no_total_a_swing_is_a_strip_of_blacks_calls(method, reversions):
    volatilities, correlation = np.array([0.9, 0.4, 0.2]), np.full((3, 3), -0.3) + 1.3 * np.eye(3)
    model = forward_curve(reversion=reversions, volatility=volatilities.tolist(), correlation=-0.3)
    speeds, dates, truth = np.add.outer(reversions, reversions) + 1e-12, [0.05, 0.1, 0.2], 0.0
    for time, forward in zip(dates, model["forwards"]["values"], strict=True):
        variance = volatilities @ (correlation * -np.expm1(-speeds * time) / speeds) @ volatilities
        truth += references.black_scholes(
            "call", forward * np.exp(-0.04 * time), 34, (variance / time) ** 0.5, 0.04, time
        )
    assert_holds(certain(model, swing(dates), method=method, relative_tolerance=3e-3), truth)


@METHODS
def test_single_options_on_a_forward_curve(method):
    model = forward_curve([30, 36], reversion=0, volatility=0.3, every=0.5)
    truth = references.black_scholes("put", 36 * np.exp(-0.04), 34, 0.3, 0.04, 1)
    assert_holds(certain(model, vanilla("put", 34, european()), method=method), truth)
    # Deep in the money, with no discounting, a put is exercised before the forward steps up.
    result = certain(model | {"rate": 0}, vanilla("put", 90, american()), method=method, max_seconds=10)
    assert_holds(result, 60.0, 1e-5)


@METHODS
def test_rights_on_a_basket(method):
    count = {"grid": 2, "regression": 5}[method]
    model = black_scholes([100] * count, 0.3, dividend_yield=0.02, correlation=0.3)
    spot, volatility, paid = references.geometric_mean(
        np.full(count, 100), np.full(count, 0.3), np.full(count, 0.02), 0.3
    )
    truth = rights("put", spot, 100, volatility, 0.05, paid, times(2, 8), 3)
    result = certain(model, basket("geometric", "put", exercise=bermudan(2, 8) | {"rights": 3}), method=method)
    assert_holds(result, truth, 1e-5 * truth)
    assert 0 < sum(each.value for each in result.inventory.volumes) < 3


KNOCK_OUT = [{"at": {"end": 1, "count": 6}, "stop_if": "S > 125"}, {"at": {"end": 1, "count": 6}, "pay": "1"}]
ASIAN = {"type": "asian", "right": "put", "strike": 100, "fixings": {"end": 1, "count": 4}}
THREE = bermudan(1, 6) | {"rights": 3}
OTHERS = {
    "dividends": (black_scholes(dividends=[{"time": 0.4, "amount": 4}]), vanilla("call", 100, THREE)),
    "heston": (heston(), vanilla(exercise=THREE)),
    "swaption": (hull_white(), swaption(exercise={"style": "bermudan", "dates": [1, 2, 3, 4], "rights": 2})),
    "asian": (black_scholes(), ASIAN | {"exercise": bermudan(1, 4) | {"rights": 2}}),
    "events": (black_scholes(), script("max(S - 100, 0)", THREE, events=KNOCK_OUT)),
    "exit": (black_scholes(), script("max(100 - S, 0)", THREE, exit={"intensity": 0.3})),
    "issuer": (black_scholes(), script("S - 100", THREE, by="issuer")),
}


@pytest.mark.parametrize("name", OTHERS)
def test_the_methods_agree_on_rights(name):
    grid, regression = (certain(*OTHERS[name], method=each, relative_tolerance=0.01) for each in ("grid", "regression"))
    assert_holds(regression, grid.price, grid.interval.half_width)
    for one, other in zip(grid.inventory.volumes, regression.inventory.volumes, strict=True):
        assert one.value == pytest.approx(other.value, abs=0.03 + 4 * (one.std_error + other.std_error))


@METHODS
def test_the_last_right_ends_the_contract(method):
    """It is worth using the first right at once, and the second only after the last coupon."""
    coupons = [{"at": [0.25, 0.5, 0.75], "pay": "10"}]
    contract = script("2 - t", bermudan(1, 4) | {"rights": 2}, events=coupons)
    assert_holds(certain(black_scholes(rate=0), contract, method=method), 30 + 1.75 + 1.25)


@METHODS
def test_a_script_writes_the_same_store(method):
    contract, _ = CONTRACTS["ratchets"]
    inventory = {"volume": {"min": -1, "max": 3}, "stock": {"min": 0, "max": 10}, "initial": 2, "final": 9}
    inventory |= {"ratchets": RATCHETS, "withdrawal_payoff": "S - 0.1"}
    written = script("-S - 0.3", {"style": "bermudan", "dates": DATES}, inventory=inventory)
    one, other = (price(forward_curve(), each, method=method, relative_tolerance=0.01) for each in (contract, written))
    assert one.price == pytest.approx(other.price, rel=1e-12)


@METHODS
def test_a_penalty_may_follow_the_market(method):
    """At this penalty each unit that is not taken costs what taking it on the last date would."""
    owed = swing([0.1, 0.2], (0, 1), (2, 2), strike=40, shortfall_penalty="40 - S")
    truth = price(forward_curve(), swing([0.1, 0.2], (0, 1), (2, 2), strike=40), method="grid").price
    assert truth == pytest.approx((34.5 - 40) * np.exp(-0.004) + (37 - 40) * np.exp(-0.008), rel=1e-3)
    plain = Terms.of(swing([0.1, 0.2], (0, 1), (0, 2), strike=40))
    terms = Terms(plain.stocks, 0, plain.limits, plain.pay, lambda spot, stock: (2 - stock) * (spot - 40))
    assert_holds(
        certain(forward_curve(), owed, method=method), on_a_forward_curve(forward_curve(), terms, [0.1, 0.2]), 1e-4
    )


CHAIN = {"type": "markov_chain", "transition": [[0.6, 0.4], [0.3, 0.7]], "values": [20, 31], "initial": 0, "rate": 0.02}
HUNDREDTHS = st.integers(5, 400).map(lambda each: each / 100)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(HUNDREDTHS, HUNDREDTHS, st.floats(1, 6), st.floats(0, 1), st.floats(0, 1))
def test_real_volumes_match_a_linear_programme(injection, withdrawal, capacity, initial, final):
    contract = storage(range(1, 6), capacity, injection, withdrawal, initial=initial, final=final)
    assume(-5 * withdrawal < final - initial < 5 * injection)
    assert_holds(certain(CHAIN, contract, tolerance=0.02), on_a_tree(CHAIN, contract), 1e-6, converged=None)


def test_rounded_limits_are_inside_the_interval():
    contract = storage(range(1, 6), 4, 2**0.5, np.pi / 2, initial=0.3)
    result = certain(CHAIN, contract, relative_tolerance=0.01)
    assert_holds(result, on_a_tree(CHAIN, contract))
    assert not result.inventory.exact_levels
    assert result.error_budget.discretisation > 0


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_every_rounding_of_ratchets_lies_on_its_own_side(seed):
    """On the forwards alone, where the exact levels are cheap however many they are."""
    rng = np.random.default_rng(seed)
    rates, (*stocks, capacity) = rng.integers(0, 300, (3, 2)) / 100, np.cumsum(rng.integers(1, 300, 3)) / 100
    ratchets = [
        {"stock": at, "injection": up, "withdrawal": down} for at, (up, down) in zip(stocks, rates[1:], strict=True)
    ]
    initial, final = rng.choice([0, capacity, *(capacity * rng.random(2)).round(2).clip(0, capacity)], 2)
    contract = storage(DATES, capacity, *rates[0], ratchets=ratchets, initial=initial, final=final)
    try:
        deal = Deal.of(stopwise.Request(model=forward_curve(rng.uniform(20, 40, 12), every=0.021), contract=contract))
    except stopwise.InvalidRequest as error:
        assume("/contract/final" not in str(error))
        raise
    value = intrinsic(deal)
    for side in (-1, 1):
        for each in coarsenings(deal.script.inventory, side > 0):
            assert side * (intrinsic(deal.rounded(each.rounding)) - value) > -1e-7


def test_a_rounded_store_lies_between_its_neighbours():
    less, odd, more = (storage(DATES, 6, 1, rate) for rate in (1.4, 2**0.5, 1.42))
    low, middle, high = (price(forward_curve(), each, ["greeks"], method="grid") for each in (less, odd, more))
    assert low.interval.low < middle.price < high.interval.high
    assert middle.converged
    assert middle.greeks.vega[0].value == pytest.approx(low.greeks.vega[0].value, rel=0.02)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 12), st.booleans())
def test_the_sliding_maximum_is_the_maximum_over_all_pairs(seed, points, count, rising):
    rng = np.random.default_rng(seed)
    stocks, later, (rise, fall) = (
        np.arange(count, dtype=float),
        rng.normal(size=(points, count)),
        rng.normal(size=(2, points, 1)),
    )
    firsts, ends = rng.integers(0, stocks + 1), rng.integers(stocks + 1, count + 1)
    firsts, ends = (np.sort(firsts), np.sort(ends)) if rising else (firsts, ends)
    found = choose(Moves(stocks, stocks, np.array([firsts, np.arange(count), ends])), Prices(rise, fall), later)
    for j in range(count):
        volumes = stocks[firsts[j] : ends[j]] - j
        worth = np.where(volumes > 0, rise, fall) * volumes + later[:, firsts[j] : ends[j]]
        assert found.values[:, j] == pytest.approx(worth.max(1))
        assert (found.levels[:, j] == firsts[j] + worth.argmax(1)).all()


@METHODS
def test_volumes_and_greeks_match_the_induction(method):
    contract, model = storage([0, *DATES[1::2]], 3), forward_curve()
    result = price(model, contract, ["greeks"], method=method)

    def slope(shifted, size=1e-2):
        up, down = (on_a_forward_curve(shifted(each), Terms.of(contract), contract["dates"]) for each in (size, -size))
        return (up - down) / (2 * size)

    def assert_near(estimate, truth):
        assert estimate.value == pytest.approx(truth, abs=4 * estimate.std_error + 2e-3 * abs(truth))
        assert estimate.std_error < 0.15 * abs(truth) + 0.05

    assert_near(result.greeks.vega[0], slope(lambda size: model | {"volatility": 1 + size}))
    assert_near(result.greeks.rho, slope(lambda size: model | {"rate": 0.04 + size}))
    for month, axis in enumerate(np.eye(3)):
        truth = slope(lambda size, axis=axis: forward_curve(model["forwards"]["values"] + size * axis), 0.1)
        assert_near(result.greeks.forward_deltas[month], truth)
        assert_near(result.inventory.forward_deltas[month], truth)
    assert result.inventory.volume_today == result.inventory.volumes[0].value == 1
    assert sum(each.value for each in result.inventory.volumes) == pytest.approx(0, abs=1e-9)
    assert "Forward from" in str(result)


@METHODS
def test_theta_is_the_change_as_the_dates_and_the_forwards_draw_nearer(method):
    def value(passed):
        model = forward_curve()
        model["forwards"]["times"] = [time - passed for time in model["forwards"]["times"]]
        return on_a_forward_curve(model, Terms.of(CONTRACTS["swing"][0]), np.subtract(DATES, passed))

    request = {"model": forward_curve(), "contract": CONTRACTS["swing"][0], "solver": {"method": method}}
    theta = stopwise.price(request | {"outputs": ["greeks"], "greeks": {"only": ["theta"]}}).greeks.theta
    assert theta.value == pytest.approx((value(1e-3) - value(-1e-3)) / 2e-3, rel=0.01, abs=4 * theta.std_error)


@METHODS
def test_with_no_volatility_the_price_is_the_intrinsic_value(method):
    result = price(forward_curve(volatility=0, rate=0), storage(DATES), method=method)
    assert result.inventory.intrinsic == pytest.approx(3 * (37 - 31 - 0.4) + 3 * (37 - 34.5 - 0.4))
    assert_holds(result, result.inventory.intrinsic)


@METHODS
def test_today_alone_and_the_past(method):
    assert_holds(price(forward_curve(), swing([-0.1, 0], (0, 5), (0, 7), strike=30) | {"taken": 4}, method=method), 3)
    assert price(forward_curve(), swing([-0.1]), method=method).price == 0


@pytest.mark.parametrize(
    ("contract", "options", "message"),
    [
        (
            swing(DATES, total=(13, 20)),
            {},
            "/contract/total: After 12 dates the total must be at least 13, and can only",
        ),
        (swing(DATES, (1, 2), (0, 5)), {}, "must be at most 5, and can only be from 12 to 24"),
        (swing(DATES, (2, 1)), {}, "/contract/daily/min"),
        (storage(DATES, 20, final=15), {}, "/contract/final: After 12 dates the stock must be 15"),
        (storage(DATES, initial=7), {}, "/contract/initial"),
        (storage(DATES, ratchets=RATCHETS), {}, "/contract/ratchets/1/stock"),
        (swing(DATES) | {"total": {"max": 3, "shortfall_penalty": 1}}, {}, "needs a `min`"),
        (script("S", american(), inventory={"volume": {"max": 1}}), {}, "use bermudan"),
        (script("S", THREE, inventory={"volume": {"max": 1}}), {}, "/contract/exercise/rights"),
        (script("S", inventory={"volume": {"min": 1, "max": 2}, "stock": {"max": 5}}), {}, "/contract/inventory/stock"),
        (script("S", THREE, running="1"), {}, "/contract/running"),
        (script("S", THREE, exit={"intensity": 1, "pay": "1"}), {}, "/contract/exit/pay"),
        (script("S", issuer={"payoff": "S", "exercise": THREE}), {}, "/contract/issuer/exercise/rights"),
        (vanilla(exercise=THREE) | {"barrier": {"kind": "up_and_out", "level": 130}}, {}, "watched on dates"),
        (vanilla(exercise=THREE), {"outputs": ["exercise"]}, "/outputs"),
        (vanilla(exercise=THREE), {"method": "boundary"}, "/solver/method"),
        (vanilla(exercise=THREE), {"lookahead": 2}, "/solver/lookahead"),
        (vanilla(exercise=THREE), {"hedge": False}, "/solver/hedge"),
    ],
)
def test_refusals_name_their_cause(contract, options, message):
    assert message in refusal(black_scholes(), contract, **options)


@pytest.mark.parametrize("pinned", [{"lookahead": "full"}, {"basis": {"type": "spline"}}, {"paths": 500}])
def test_the_regressions_settings_are_obeyed(pinned):
    result = certain(forward_curve(), CONTRACTS["swing"][0], relative_tolerance=0.01, **pinned)
    assert_holds(result, exact("swing"))


def test_a_right_is_not_used_for_nothing():
    result = price(black_scholes(), script("S < 90", bermudan(1, 4) | {"rights": 4}), method="grid")
    for each in result.inventory.volumes:
        chance = norm.cdf((np.log(0.9) - 0.03 * each.time) / (0.2 * each.time**0.5))
        assert abs(each.value - chance) < each.std_error < 0.03


def test_a_book_prices_a_swing_from_its_columns():
    model = "model.type,model.forwards.times,model.forwards.values,model.reversion,model.volatility,model.rate"
    terms = "type", "right", "strike", "dates.end", "dates.count", "daily.max", "total.min", "total.max"
    header = ",".join([model, *(f"contract.{name}" for name in terms)])
    (row,) = read_csv(f'{header}\nforward_curve,"[0, 0.1]","[31, 35]",8,1,0.04,swing,call,34,0.25,12,1,4,8'.encode())
    assert_holds(
        stopwise.price(row.request),
        on_a_forward_curve(forward_curve([31, 35], every=0.1), Terms.of(CONTRACTS["swing"][0]), DATES),
    )


def test_checking_an_inventory_loads_no_kernels():
    request = {"model": forward_curve(), "contract": storage(DATES), "solver": {"method": "regression"}}
    code = f"import sys, stopwise.pricing as p; p.check({request}); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("date", [5, 11])
@pytest.mark.parametrize("contract", [CONTRACTS["penalties"][0], storage(DATES), storage(DATES, 90, 31, 17)])
def test_the_childrens_mean_is_that_of_each_childs_best_choice(contract, date):
    """Narrow windows go through one fused kernel, and wide ones through the sliding maximum."""
    model = forward_curve([30.0] * 6, 5, 0.5, 0.03, 0.05)
    levels = levels_of(Deal.of(stopwise.spec.parse(stopwise.spec.Request, {"model": model, "contract": contract})))
    rng, moves, (children, parents) = np.random.default_rng(date), levels.moves(date), (5, 70)
    rise, fall, *penalties = rng.standard_normal((2 + len(levels.inventory.penalties), children * parents, 1))
    offer = Offer(levels, moves, Prices(rise, fall, tuple(penalties) * (date == 11)))
    design, weights = rng.standard_normal((7, children * parents)), rng.random((children, parents))
    coefficients = rng.standard_normal((7, len(moves.after)))
    each = offer.best(design.T @ coefficients).values.reshape(children, parents, -1)
    assert offer.mean(design, coefficients, weights) == pytest.approx((weights[..., None] * each).sum(0))


def test_the_levels_basis_spans_the_polynomials_in_the_log_prices():
    logs = 0.2 * np.random.default_rng(0).uniform(-1, 1, (3, 400))
    guides = [logs.T, logs[:1].T, logs[1:].T]
    basis = LevelBasis.of(Shape(3, (4, 2, 2), 0, 3), np.exp(logs), np.ones(3, bool), guides)
    design, cubic = basis.design(np.exp(logs)).matrix().T, logs.prod(0) + logs[2] ** 3 - logs[0] * logs[1] ** 2
    assert design @ np.linalg.lstsq(design, cubic)[0] == pytest.approx(cubic, abs=1e-9)


def test_a_store_on_three_factors_needs_only_the_first_fit():
    model = forward_curve([30.0, 33, 35, 31, 28, 29], [4.5, 0.2, 30], [0.7, 0.2, 1.4], 0.03, 0.05)
    result = price(model | {"correlation": 0.3}, storage(times(0.25, 45).tolist()), relative_tolerance=0.002)
    assert result.converged
    assert result.diagnostics.fits == 1


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_a_withdrawal_payoff_that_grows_in_time_is_read_on_each_date(method):
    """With no rates the spot's gains average 0. So one buys on the first two dates, and sells on the last two."""
    inventory = {"volume": {"min": -1, "max": 1}, "stock": {"min": 0, "max": 2}, "withdrawal_payoff": "S + 20 * t"}
    result = certain(black_scholes(rate=0), script("-S", bermudan(1, 4), inventory=inventory), method=method)
    assert_holds(result, 20 * (0.75 + 1))
