"""Prices and Greeks under local volatility."""

import numpy as np
import pytest
import QuantLib as ql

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


def close(estimate, truth, error=0.0):
    return abs(estimate.value - truth) <= 4 * estimate.std_error + error * abs(truth)


@pytest.mark.parametrize("method", METHODS)
class TestByEachMethod:
    @pytest.mark.parametrize(("right", "row", "column"), [("call", 0, 8), ("put", 1, 3), ("put", 3, 1), ("call", 3, 9)])
    def test_europeans_reprice_a_steep_skew_with_dividends(self, method, right, row, column):
        result = certain(PAYING, vanilla(right, STRIKES[column], european(TIMES[row])), method=method)
        truth = quoted(PAYING, right, row, column)
        assert_holds(result, truth, error=quoted(PAYING, right, row, column, 0.5e-4) - truth)
        assert abs(result.surfaces[0].worst_error) < 1e-4

    def test_a_flat_surface_is_black_scholes_also_past_its_last_expiry(self, method):
        surface = {"times": [0.5], "moneyness": [0.9, 1.1], "values": [[0.2, 0.2]]}
        result = certain(PAYING | {"volatility": surface, "dividends": []}, vanilla(), method=method)
        assert_holds(result, references.bermudan("put", 100, 100, 0.2, 0.03, times()))

    def test_a_bermudan_and_its_greeks_under_a_displaced_lognormal(self, method):
        result = certain(DISPLACED.model(), vanilla("put", 95, bermudan(2, 8)), method=method, outputs=["greeks"])
        down, truth, up = (DISPLACED.bermudan("put", 95, times(2, 8), spot) for spot in (99, 100, 101))
        assert_holds(result, truth, error=1e-3)
        # The local volatility stays as it is, so these are the displaced model's own.
        assert close(result.greeks.delta[0], (up - down) / 2, 2e-3)
        assert close(result.greeks.gamma[0], up - 2 * truth + down, 1e-2)

    def test_vega_and_rho_hold_the_other_quotes_fixed(self, method):
        model = steep(100 * np.exp(0.03 * np.array(TIMES)))
        greeks = certain(model, vanilla("put", 90, european(1)), method=method, outputs=["greeks"]).greeks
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


def test_the_scheme_has_weak_order_two():
    """By Gauss-Hermite quadrature over one step, the martingale's mean errs as the cube of its length."""
    model = Deal.of(parse(Request, {"model": steep(100), "contract": vanilla()})).model
    normals, weights = np.polynomial.hermite_e.hermegauss(150)

    def error(years):
        step = model.transition(1, 1 + years, 2)
        spots = step.apply(np.full((1, 1, 1), 90.0), step.shocks(normals[None, None])).factors
        return np.average(spots.ravel(), weights=weights) / (90 * np.exp(0.03 * years)) - 1

    assert np.log2(error(0.04) / error(0.02)) > 2.5
