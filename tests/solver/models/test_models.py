from math import exp, sqrt

import numpy as np
import pytest
import QuantLib as ql
from scipy.stats import norm, poisson

from tests import references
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
    mean_reverting,
    merton,
    on,
    price,
    refusal,
    script,
    swaption,
    times,
    vanilla,
)

FELLER_FAILS = heston(kappa=0.5, vol_of_vol=1.0, rho=-0.9)


@pytest.mark.parametrize(
    "model",
    [
        black_scholes(),
        heston(),
        FELLER_FAILS,
        merton(),
        merton(jump_intensity=30, jump_mean=-0.01, jump_volatility=0.05),
    ],
    ids=["black-scholes", "heston", "feller fails", "rare jumps", "frequent jumps"],
)
def test_discounted_prices_are_martingales(model):
    """No rule for selling an asset beats holding it."""
    assert_holds(certain(model, script("S", on(0.3, 1, 2))), 100)


@pytest.mark.parametrize(
    "model", [hull_white(), hull_white(0), hull_white([0.1, 0.5], [0.01, 0.013], correlation=-0.5)]
)
def test_discounted_bonds_are_martingales_that_fit_the_curve(model):
    curve = {"times": [1, 5, 10], "values": [0.02, 0.03, 0.045]}
    assert_holds(certain(model | {"rate": curve}, script("discount(10)", on(1, 4, 7)), tolerance=5e-5), exp(-0.45))


@pytest.mark.parametrize(
    ("model", "days", "share"),
    [
        (heston(), 365, 0.004),
        (FELLER_FAILS, 1825, 0.012),
        (heston(vol_of_vol=1e-3), 200, 0.004),
        (heston(v0=1e-8, kappa=4), 90, 0.004),
    ],
)
def test_a_heston_european_matches_its_closed_form(model, days, share):
    result = certain(model, vanilla(exercise=european(days / 365)), relative_tolerance=share)
    assert_holds(result, references.heston_european("put", 100, days, model))
    assert result.error_budget.discretisation > 0


def test_a_heston_bermudan_with_dates_years_apart_matches_quantlib():
    result = certain(heston(), vanilla(exercise=on(1, 3)), relative_tolerance=0.003)
    assert_holds(result, references.heston_bermudan("put", 100, [365, 1095], heston()), 2e-3)


def test_a_heston_american_matches_ikonen_and_toivanen():
    model = heston(spot=10, rate=0.1, v0=0.0625, kappa=5, theta=0.16, vol_of_vol=0.9, rho=0.1)
    assert_holds(certain(model, vanilla("put", 10, american(0.25)), tolerance=0.001), 0.520038, 2e-5)


def test_scripts_read_the_variance():
    result = certain(heston(v0=0.09), script("v", european()), relative_tolerance=0.003)
    assert_holds(result, exp(-0.05) * (0.04 + 0.05 * exp(-1.5)))


@pytest.mark.parametrize(("intensity", "strike"), [(0.1, 100), (1e-4, 50), (8, 100)])
def test_a_merton_european_matches_its_series_however_rare_the_jumps(intensity, strike):
    jumps, growth = np.arange(80), exp(-0.9 + 0.45**2 / 2)
    spots, volatilities = 100 * growth**jumps * exp(-intensity * (growth - 1)), np.sqrt(0.15**2 + jumps * 0.45**2)
    truth = poisson.pmf(jumps, intensity) @ references.black_scholes("put", spots, strike, volatilities, 0.05, 1)
    assert_holds(
        certain(merton(jump_intensity=intensity), vanilla("put", strike, european()), relative_tolerance=1e-3), truth
    )


@pytest.mark.parametrize(("intensity", "strike"), [(0.1, 100), (1e-3, 60), (2, 90)])
def test_a_merton_bermudan_matches_induction(intensity, strike):
    truth = references.bermudan("put", 100, strike, 0.15, 0.05, times(), jumps=(intensity, -0.9, 0.45), points=2**17)
    assert_holds(certain(merton(jump_intensity=intensity), vanilla("put", strike), relative_tolerance=2e-3), truth)


def test_an_early_jump_lands_where_the_fit_was_trained():
    """If it did not, rare large residuals would hide from the standard error, and intervals would fall short."""
    model = merton(spot=105, volatility=0.19, rate=-0.008, jump_intensity=0.23, jump_mean=-0.37, jump_volatility=0.33)
    truth = references.bermudan("put", 105, 100, 0.19, -0.008, times(1.35, 52), jumps=(0.23, -0.37, 0.33), points=2**16)
    results = [price(model, vanilla(exercise=bermudan(1.35, 52)), seed=seed) for seed in range(24)]
    errors = np.array([(result.price - truth) / result.interval.half_width for result in results])
    assert np.sqrt(np.mean(np.square(errors))) < 0.75  # 0.51 if the half-width is 1.96 true standard errors
    assert np.abs(errors).max() < 1.9


def test_a_mean_reverting_price_may_be_negative():
    mean, deviation = 2 - 7 * exp(-1.5), 8 * sqrt((1 - exp(-3)) / 3)
    truth = exp(-0.1) * (deviation * norm.pdf(mean / deviation) - mean * norm.cdf(-mean / deviation))
    assert_holds(certain(mean_reverting(spot=-5, mean=2), vanilla("put", 0, european())), truth)


def test_a_log_mean_reverting_bermudan_matches_induction():
    logs, decay = np.log(30) + np.linspace(-2.5, 2.5, 2001), exp(-6 * 0.2)
    chances = norm.pdf(logs, np.log(34) + decay * (logs[:, None] - np.log(34)), 0.9 * sqrt((1 - decay**2) / 12))
    held = np.zeros(len(logs))
    for _ in range(5):
        held = exp(-0.025 * 0.2) * chances @ np.maximum(np.exp(logs) - 32, held) / chances.sum(1)
    model = mean_reverting(spot=30, mean=34, reversion=6, volatility=0.9, rate=0.025, log=True)
    assert_holds(certain(model, vanilla("call", 32, bermudan(1, 5))), held[1000], 1e-4)


@pytest.mark.parametrize("reversion", [0, 0.05])
def test_a_bond_option_matches_its_closed_form(reversion):
    truth = ql.HullWhite(references.flat(0.04), reversion or 1e-7, 0.01).discountBondOption(ql.Option.Call, 0.88, 2, 5)
    assert_holds(certain(hull_white(reversion), script("max(discount(5) - 0.88, 0)", european(2))), truth)


def test_a_two_factor_bond_option_matches_its_closed_form():
    truth = ql.G2(references.flat(0.04), 0.1, 0.01, 0.5, 0.013, -0.5).discountBondOption(ql.Option.Put, 0.88, 2, 5)
    model = hull_white([0.1, 0.5], [0.01, 0.013], correlation=-0.5)
    assert_holds(certain(model, script("max(0.88 - discount(5), 0)", european(2))), truth)


@pytest.mark.parametrize("side", ["payer", "receiver"])
@pytest.mark.parametrize("factors", [1, 2])
def test_a_dated_bermudan_swaption_with_notice_matches_quantlib(side, factors):
    curve, rolled = references.flat(0.04), [ql.ModifiedFollowing] * 2
    ends = ql.Date(6, 1, 2028), ql.Date(6, 1, 2033)
    periods = ql.Schedule(*ends, ql.Period("1Y"), ql.TARGET(), *rolled, ql.DateGeneration.Forward, False)
    index = ql.IborIndex(
        "rate", ql.Period("1Y"), 0, ql.EURCurrency(), ql.TARGET(), rolled[0], False, ql.Actual360(), curve
    )
    kind, basis = ql.Swap.Payer if side == "payer" else ql.Swap.Receiver, ql.Thirty360(ql.Thirty360.BondBasis)
    swap = ql.VanillaSwap(kind, 1e6, periods, 0.04, basis, periods, index, 0, ql.Actual360())
    notices = [day - 10 for day in periods][:-1]
    option = ql.Swaption(swap, ql.BermudanExercise(notices))
    if factors == 1:
        model, engine = hull_white(), ql.FdHullWhiteSwaptionEngine(ql.HullWhite(curve, 0.05, 0.01), 600, 600)
    else:
        model = hull_white([0.1, 0.5], [0.01, 0.013], correlation=-0.5)
        engine = ql.FdG2SwaptionEngine(ql.G2(curve, 0.1, 0.01, 0.5, 0.013, -0.5), 100, 100, 60)
    option.setPricingEngine(engine)
    schedule = {"start": "2028-01-06", "end": "2033-01-06", "every": "1Y", "calendar": "TARGET"}
    contract = swaption(
        side, on(*(day.ISO() for day in notices)), schedule=schedule, day_count="30/360", notice_days=10
    )
    assert_holds(certain(model, contract, today="2027-01-04"), option.NPV(), 10 * factors)


def test_a_callable_bond_is_the_bond_less_a_receiver_swaption():
    coupons = [{"at": [2, 3, 4, 5, 6], "pay": "4e4"}, {"at": [6], "pay": "1e6"}]
    callable_bond = certain(hull_white(), script("1e6", on(1, 2, 3, 4, 5), by="issuer", events=coupons), tolerance=10)
    option = certain(hull_white(), swaption("receiver"), tolerance=10)
    bond = 4e4 * np.exp(-0.04 * np.arange(2, 7)).sum() + 1e6 * exp(-0.24)
    assert_holds(callable_bond, bond - option.price, 2 * option.interval.half_width)


@pytest.mark.parametrize(
    ("model", "contract", "words"),
    [
        (hull_white(), vanilla(), "needs a model with a spot"),
        (hull_white(), script("S"), "no name S"),
        (hull_white(), script("1", initial_spot=100), "/contract/initial_spot"),
        (hull_white([0.1, 0.2], [0.01] * 3), swaption(), "2 values for 3 factors"),
        (black_scholes(), swaption(), "such as hull_white"),
        (black_scholes(), script("v"), "no name v"),
        (black_scholes([100, 100]), vanilla(), "use a basket"),
        (heston(), basket("sum", "call", weights=[1, -1]), "2 weights for 1 assets"),
        (mean_reverting(spot=-1, log=True), vanilla(), "/model/spot"),
    ],
)
def test_pairs_that_make_no_sense_are_refused(model, contract, words):
    assert words in refusal(model, contract)
