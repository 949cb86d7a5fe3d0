"""Prices and Greeks under local volatility."""

import numpy as np
import pytest
import QuantLib as ql

import stopwise
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests import references, surfaces
from tests.solver.deals import american, assert_holds, bermudan, certain, european, script, times, vanilla

METHODS = ["grid", "regression"]
DISPLACED = surfaces.Displaced()
TIMES, STRIKES = [0.2, 0.6, 1, 2], [50, 60, 70, 80, 90, 95, 100, 105, 110, 120, 140, 160]
DIVIDENDS = [{"time": 0.3, "amount": 2.0}, {"time": 0.6, "fraction": 0.02}, {"time": 1.3, "amount": 3.0}]


def steep(forwards, **more):
    surface = surfaces.ssvi_surface(TIMES, STRIKES, forwards)
    return {"type": "local_volatility", "spot": 100, "rate": 0.03, "volatility": surface, **more}


def forward(time):
    """With `DIVIDENDS`, and a rate of 3%."""
    value = 100 - 2 * np.exp(-0.03 * 0.3) * (time >= 0.3)
    value *= 0.98 if time >= 0.6 else 1
    return np.exp(0.03 * time) * (value - 3 * np.exp(-0.03 * 1.3) * (time >= 1.3))


def quoted(model, right, row, column, shift=0.0):
    volatility, time = model["volatility"]["values"][row][column] + shift, TIMES[row]
    return references.black_scholes(right, forward(time), STRIKES[column], volatility, 0.03, time, 0.03)


PAYING = steep([forward(time) for time in TIMES], dividends=DIVIDENDS)


def greeks_of(model, contract, method, *only, accuracy=0.01):
    solver = {"method": method, "relative_tolerance": 3e-3}
    settings = {"only": only, "relative_tolerance": accuracy}
    request = {"model": model, "contract": contract, "solver": solver, "outputs": ["greeks"], "greeks": settings}
    return stopwise.price(request).greeks


def close(estimate, truth, error=0.0):
    return abs(estimate.value - truth) <= 4 * estimate.std_error + error * abs(truth)


@pytest.mark.parametrize("method", METHODS)
class TestByEachMethod:
    @pytest.mark.parametrize(("right", "row", "column"), [("call", 0, 8), ("put", 1, 3), ("call", 3, 9)])
    def test_europeans_reprice_a_steep_skew_with_dividends(self, method, right, row, column):
        result = certain(PAYING, vanilla(right, STRIKES[column], european(TIMES[row])), method=method)
        truth = quoted(PAYING, right, row, column)
        assert_holds(result, truth, error=quoted(PAYING, right, row, column, 0.5e-4) - truth)
        assert abs(result.surfaces[0].worst_error) < 1e-4

    def test_a_flat_surface_is_black_scholes_also_past_its_last_expiry(self, method):
        surface = {"times": [0.5], "moneyness": [0.9, 1.1], "values": [[0.2, 0.2]]}
        result = certain(PAYING | {"volatility": surface, "dividends": []}, vanilla(), method=method)
        truth, above = (references.bermudan("put", 100, 100, sigma, 0.03, times()) for sigma in (0.2, 0.2 + 2e-5))
        assert_holds(result, truth, error=above - truth)  # the calibration's own equation errs by 0.11 basis points

    def test_a_bermudan_and_its_greeks_under_a_displaced_lognormal(self, method):
        model, contract = DISPLACED.model(), vanilla("put", 95, bermudan(2, 8))
        result = certain(model, contract, method=method)
        greeks = greeks_of(model, contract, method, "delta", "gamma", accuracy=0.05)
        down, truth, up = (DISPLACED.bermudan("put", 95, times(2, 8), spot) for spot in (99, 100, 101))
        assert_holds(result, truth, error=1e-3)
        # The local volatility stays as it is, so these are the displaced model's own.
        assert close(greeks.delta[0], (up - down) / 2, 2e-3)
        assert close(greeks.gamma[0], up - 2 * truth + down, 1e-2)

    def test_vega_and_rho_hold_the_other_quotes_fixed(self, method):
        model = steep(100 * np.exp(0.03 * np.array(TIMES)))
        greeks = greeks_of(model, vanilla("put", 90, european(1)), method, "vega", "rho")
        volatility = model["volatility"]["values"][2][4]

        def slope(vega, rho):
            up, down = (
                references.black_scholes("put", 100, 90, volatility + h * vega, 0.03 + h * rho, 1)
                for h in (1e-4, -1e-4)
            )
            return (up - down) / 2e-4

        assert close(greeks.vega[0], slope(1, 0), 3e-3)
        assert close(greeks.rho, slope(0, 1), 3e-3)

    def test_an_american_against_quantlibs_grid(self, method):
        model, contract = steep(100 * np.exp(0.03 * np.array(TIMES))), vanilla("put", 100, american(1))
        local = Deal.of(parse(Request, {"model": model, "contract": contract})).model.surfaces[0].volatility
        exercise = ql.AmericanExercise(references.TODAY, references.TODAY + 365)
        truth = references.value("put", 100, exercise, surfaces.quantlib_engine(model, local, 365, 1460, 500))
        assert_holds(certain(model, contract, method=method, relative_tolerance=3e-3), truth, error=2e-3)

    def test_a_quanto_on_a_displaced_lognormal(self, method):
        """Its surface is in its own currency, and S + shift drifts by -correlation x both volatilities."""
        quanto = [{"rate": 0.04, "fx_volatility": 0.15, "correlation": -0.5}]
        result = certain(DISPLACED.model(rate=0.01, quanto=quanto), vanilla("call", 105), method=method)
        paid = 0.01 - 0.5 * 0.15 * 0.13
        assert_holds(result, references.bermudan("call", 200, 205, 0.13, 0.01, times(), paid), error=1e-3)

    def test_two_correlated_assets(self, method):
        model = DISPLACED.model(spot=[100, 100], correlation=0.4)
        result = certain(model, script("max(195 - sqrt(prod(S + 100)), 0)", bermudan(1, 4)), method=method)
        spot, volatility, paid = references.geometric_mean(*np.repeat([[200], [0.13], [0.04]], 2, axis=1), 0.4)
        assert_holds(result, references.bermudan("put", spot, 195, volatility, 0.04, times(1, 4), paid), error=1e-3)


@pytest.mark.parametrize(
    "contract",
    [
        script("10 * (S < 90)", european(1)),
        script("max(100 - S, 0)", european(1), events=[{"at": [0.25, 0.5, 0.75], "stop_if": "S < 85"}]),
    ],
)
def test_the_methods_agree_on_the_greeks_of_a_jump_that_ends_the_contract(contract):
    model = DISPLACED.model((0.5, 1))
    exact, sampled = (greeks_of(model, contract, method, "delta", "vega", accuracy=0.1) for method in METHODS)
    assert close(sampled.delta[0], exact.delta[0].value, 0.01)
    assert close(sampled.vega[0], exact.vega[0].value, 0.01)


def test_a_vega_bucket_past_the_last_date_is_zero():
    buckets = certain(PAYING, vanilla("put", 90, european(1)), method="grid", outputs=["greeks"]).greeks.vega_buckets
    assert [bucket.time for bucket in buckets] == TIMES
    assert close(buckets[2], (quoted(PAYING, "put", 2, 4, 1e-4) - quoted(PAYING, "put", 2, 4, -1e-4)) / 2e-4, 1e-3)
    assert abs(buckets[3].value) < 1e-9


def test_the_scheme_has_weak_order_two():
    """By Gauss-Hermite quadrature over one step, the martingale's mean errs as the cube of its length."""
    model = Deal.of(parse(Request, {"model": steep(100), "contract": vanilla()})).model
    normals, weights = np.polynomial.hermite_e.hermegauss(150)

    def error(years):
        step = model.transition(1, 1 + years, 2)
        spots = step.apply(np.full((1, 1, 1), 90.0), step.shocks(normals[None, None])).factors
        return np.average(spots.ravel(), weights=weights) / (90 * np.exp(0.03 * years)) - 1

    assert np.log2(error(0.04) / error(0.02)) > 2.5
