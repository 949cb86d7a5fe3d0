import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import binom

import stopwise
from stopwise.executor import OutOfTime, run
from stopwise.solving import solve as solving
from stopwise.solving.trials import TrialPrices
from stopwise.spec import Solve
from tests import references
from tests.solver.deals import (
    american,
    basket,
    bermudan,
    black_scholes,
    european,
    hull_white,
    script,
    swaption,
    times,
    vanilla,
)

VOLATILITY = "/model/volatility"
PUT, EUROPEAN_PUT = vanilla(exercise=american()), vanilla(exercise=european())
BUTTERFLY = "max(10 - abs(S - K), 0)"


def request(model, contract, pointer, price, **solver):
    return {"model": model, "contract": contract, "solve": {"for": pointer, "price": price}, "solver": solver}


def solve(*parts, **solver):
    return stopwise.price(request(*parts, **solver))


def refusal(*parts, **solver):
    with pytest.raises(stopwise.InvalidRequest) as raised:
        solve(*parts, **solver)
    (error,) = raised.value.errors
    return error


def assert_solved(result, truth, within):
    solution = result.solution
    assert solution.low <= truth <= solution.high
    assert solution.low <= solution.value <= solution.high
    assert solution.high - solution.low < 2 * within
    assert result.converged


def european_put(spot=100, strike=100, volatility=0.2, rate=0.05, years=1):
    return references.black_scholes("put", spot, strike, volatility, rate, years)


def butterfly(strike):
    return european_put(strike=strike - 10) - 2 * european_put(strike=strike) + european_put(strike=strike + 10)


@pytest.mark.parametrize("method", ["boundary", "grid", "regression"])
def test_an_implied_volatility_on_each_method(method):
    quote = references.american("put", 100, 100, 0.31, 0.05, 365)
    result = solve(black_scholes(), PUT, VOLATILITY, quote, method=method, tolerance=0.03, confidence=0.9999)
    assert_solved(result, 0.31, 0.005)
    assert result.solver.method == method
    assert result.solution.trials <= 12


def test_an_implied_correlation():
    spot, volatility, paid = references.geometric_mean(np.full(4, 100), np.full(4, 0.2), np.zeros(4), 0.45)
    quote = references.bermudan("put", spot, 100, volatility, 0.05, times(1, 4), paid)
    contract = basket("geometric", "put", exercise=bermudan(1, 4))
    assert_solved(solve(black_scholes([100] * 4), contract, "/model/correlation", quote, confidence=0.9999), 0.45, 0.01)


def test_both_entries_of_a_correlation_move():
    model = black_scholes([100, 100], correlation=[[1, 0], [0, 1]])
    exchange = basket("sum", "call", 0, european(), weights=[1, -1])
    margrabe = references.black_scholes("call", 100, 100, 0.2 * np.sqrt(2 - 2 * 0.6), 0, 1)
    assert_solved(solve(model, exchange, "/model/correlation/1/0", margrabe, confidence=0.9999), 0.6, 0.01)


def test_a_par_coupon():
    note = {"type": "callable_note", "coupon_dates": [1, 2, 3], "knock_in_barrier": 0, "call_price": 10}
    result = solve(black_scholes(), note | {"exercise": european()}, "/contract/coupon", 100, tolerance=1e-3)
    assert_solved(result, np.expm1(0.05), 2e-5)


@pytest.mark.parametrize(
    ("model", "contract", "pointer", "price", "truth"),
    [
        ({"type": "black_scholes", "spot": 100, "rate": 0.05}, EUROPEAN_PUT, VOLATILITY, european_put(volatility=2), 2),
        (black_scholes(), EUROPEAN_PUT, "/discount_spread", european_put() * np.exp(-0.013), 0.013),
        (black_scholes(), EUROPEAN_PUT, "/model/rate", european_put(rate=-0.02), -0.02),
        (black_scholes(), EUROPEAN_PUT, "/contract/strike", european_put(strike=4000), 4000),
        (black_scholes([90]), EUROPEAN_PUT, "/model/spot/0", european_put(spot=140), 140),
        (black_scholes(), EUROPEAN_PUT, "/contract/exercise/expiry", european_put(years=0.3), 0.3),
        (black_scholes(), script("max(K - S, 0)", european()), "/contract/constants/K", european_put(strike=97), 97),
        (
            black_scholes(volatility={"times": [0.5, 1], "values": [0.2, 0.2]}),
            EUROPEAN_PUT,
            "/model/volatility/values/1",
            european_put(volatility=0.15),
            0.15,
        ),
    ],
)
def test_any_number_given_or_not(model, contract, pointer, price, truth):
    assert_solved(solve(model, contract, pointer, price, tolerance=1e-3), truth, 0.1 * abs(truth))


@pytest.mark.parametrize("guess", [40, 85, 97, 101, 115, 250])
def test_the_root_nearest_the_first_guess(guess):
    roots = [brentq(lambda strike: butterfly(strike) - 1.5, *ends) for ends in ((50, 99), (99, 200))]
    contract = script(BUTTERFLY, european(), constants={"K": guess})
    result = solve(black_scholes(), contract, "/contract/constants/K", 1.5)
    assert_solved(result, min(roots, key=lambda root: abs(root - guess)), 0.3)


def test_a_price_above_the_peak_is_refused_with_the_peak():
    error = refusal(black_scholes(), script(BUTTERFLY, european(), constants={"K": 70}), "/contract/constants/K", 3)
    assert error.pointer == "/solve/price"
    assert float(error.detail.rpartition(" to ")[2].split()[0]) == pytest.approx(
        max(map(butterfly, np.arange(90, 110, 0.1))), rel=0.05
    )


@pytest.mark.parametrize(
    ("model", "contract", "pointer", "price", "words"),
    [
        (black_scholes(80), PUT, VOLATILITY, 19, "goes from 0 to 10, the price ranges from 20 to 99."),
        (black_scholes(80), PUT, VOLATILITY, 20, "does not determine it: values between 0 and 0.2"),
        (black_scholes(), PUT, "/model/correlation", 9, "stays at 6.09"),
        (
            black_scholes([100] * 3),
            basket("mean", "put", 100, european()),
            "/model/correlation",
            -1,
            "ranges from 0 to 5.57",
        ),
        (black_scholes(), script("S > K", bermudan() | {"dates": [0]}), "/contract/constants/K", 0.5, "passes 100"),
    ],
)
def test_a_price_that_fixes_no_value_is_refused(model, contract, pointer, price, words):
    error = refusal(model, contract, pointer, price)
    assert error.pointer == "/solve/price"
    assert words in error.detail


def test_a_price_next_to_a_kink():
    quote = references.american("put", 80, 100, 0.22, 0.05, 365)
    assert_solved(solve(black_scholes(80, 0.05), PUT, VOLATILITY, quote), 0.22, 0.005)


@pytest.mark.parametrize(
    "pointer",
    [
        *["", "/", "model.volatility", "/model", "/model/type", "/model/volatilty", "/model/volatility/0", "/outputs"],
        *[
            "/solver/tolerance",
            "/solve/price",
            "/contract/exercise/dates/count",
            "/valuation_date",
            "/model/dividends/0",
        ],
    ],
)
def test_a_pointer_to_no_number_is_refused(pointer):
    assert refusal(black_scholes(), vanilla(), pointer, 5).pointer == "/solve/for"
    with pytest.raises(stopwise.InvalidRequest, match="/solve/for"):
        stopwise.check(request(black_scholes(), vanilla(), pointer, 5))


def test_only_the_unknown_may_be_left_out():
    assert refusal({"type": "black_scholes", "spot": 100}, PUT, VOLATILITY, 5).pointer == "/model/rate"


def test_the_result_is_that_at_the_solution_with_its_outputs():
    asked = {"model": black_scholes(), "contract": vanilla(), "outputs": ["greeks", "exercise"]}
    progress = []
    result = stopwise.price(asked | {"solve": Solve(for_=VOLATILITY, price=7)}, on_progress=progress.append)
    plain = stopwise.price(asked | {"model": black_scholes(volatility=result.solution.value)})
    unlike = {"seconds", "solution", "provenance"}  # the two requests have different hashes
    assert result.model_dump(exclude=unlike) == plain.model_dump(exclude=unlike)
    assert progress[0].trial == 0.2
    assert str(result).startswith("Solution    0.225")


class Remote:
    def __init__(self):
        self.trips = 0

    def map(self, tasks, deadline):
        self.trips += 1
        return [pickle.loads(pickle.dumps(run(pickle.loads(pickle.dumps(task))))) for task in tasks]


@pytest.mark.parametrize("method", ["grid", "regression"])
def test_the_same_bits_however_the_work_is_cut(method, monkeypatch):
    asked = request(black_scholes(), vanilla(exercise=bermudan(1, 4)), VOLATILITY, 7, method=method)
    results, trips = [stopwise.price(asked)], []
    for seconds in (60, 0.004, 0):
        monkeypatch.setattr(solving, "_SMALL_SECONDS", seconds)
        results.append(stopwise.price(asked, executor := Remote()))
        trips.append(executor.trips)
    assert len({result.model_dump_json(exclude={"seconds"}) for result in results}) == 1
    assert (trips[0] == 1) is (method == "grid")


def test_a_tolerance_out_of_reach_still_encloses_the_solution():
    quote = references.bermudan("put", 100, 100, 0.23, 0.05, times(1, 2))
    settings = {"method": "regression", "tolerance": 1e-9, "max_seconds": 2, "confidence": 0.9999}
    result = solve(black_scholes(), vanilla(exercise=bermudan(1, 2)), VOLATILITY, quote, **settings)
    assert result.solution.low <= 0.23 <= result.solution.high
    assert not result.converged


def test_a_search_that_runs_out_of_time_short_of_the_target_still_encloses_it(monkeypatch):
    def price_loosely(trials, value, tolerance, price=TrialPrices.price):
        if tolerance is None:
            raise OutOfTime
        return price(trials, value, tolerance)

    parts = black_scholes(), vanilla("put", 100, european(1)), VOLATILITY, european_put(100, 100, 0.9, 0.05, 1)
    in_good_time = solve(*parts).solution
    monkeypatch.setattr("stopwise.solving.search._SLOW", 0.0)
    assert solve(*parts).solution == in_good_time
    monkeypatch.setattr(TrialPrices, "price", price_loosely)
    result = solve(*parts)
    assert result.solution.low <= 0.9 <= result.solution.high
    assert not result.converged


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(40, 250), st.floats(0.02, 3), st.floats(0, 2), st.floats(0.005, 10))
def test_a_solution_holds_the_true_volatility_or_is_refused_as_undetermined(strike, volatility, guess, years):
    quote = european_put(100, strike, volatility, 0.05, years)
    time_value = quote - max(strike * np.exp(-0.05 * years) - 100, 0)
    parts = black_scholes(volatility=guess), vanilla("put", strike, european(years)), VOLATILITY, quote
    try:
        solution = solve(*parts, tolerance=1e-4).solution
    except stopwise.InvalidRequest:
        assert time_value < 1e-4
    else:
        assert solution.low <= volatility <= solution.high


def test_sampled_solutions_hold_as_often_as_they_claim():
    confidence, seeds = 0.8, 60
    quote = references.bermudan("put", 100, 100, 0.25, 0.05, times(1, 2), points=2**17)
    parts = black_scholes(), vanilla(exercise=bermudan(1, 2)), VOLATILITY, quote
    found = [solve(*parts, method="regression", confidence=confidence, seed=seed).solution for seed in range(seeds)]
    assert sum(each.low <= 0.25 <= each.high for each in found) >= binom.ppf(1e-4, seeds, confidence)


def test_a_price_that_runs_away_is_not_followed_to_the_fields_bound():
    error = refusal(hull_white(), swaption(), VOLATILITY, 1)
    assert error.pointer == "/solve/price"
    assert "goes from 0 to 0." in error.detail


def test_a_relative_tolerance_alone_is_refused_at_a_price_of_0():
    error = refusal(black_scholes(), PUT, VOLATILITY, 0, relative_tolerance=0.01)
    assert error.pointer == "/solver/relative_tolerance"
