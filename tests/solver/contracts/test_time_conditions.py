"""Conditions on `t`, dates in scripts, and exercise windows."""

from datetime import date
from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.problem.deal import Deal
from stopwise.problem.timeline import instants
from stopwise.spec import Request, parse
from tests.solver.deals import american, assert_holds, black_scholes, certain, on, refusal, script, vanilla

TODAY = "2027-01-04"


def deal(contract, model=None, **fields):
    return Deal.of(parse(Request, {"model": model or black_scholes(), "contract": contract, **fields}))


def switching(payoff, expiry=5, **terms):
    return deal(script(payoff, american(expiry), **terms), valuation_date=TODAY).switching_times


def value_at(built, time):
    with np.errstate(all="ignore"):
        return np.asarray(Scope(built.model, time, np.full((1, 1, 1), 100.0))(built.script.payoff.root)).item()


def ranges(*pairs):
    return [{"start": start, "end": end} for start, end in pairs]


@pytest.mark.parametrize(
    ("payoff", "times"),
    [
        ("S", []),
        ("S * exp(-0.1 * t)", []),
        ("S * (t == 0.5 or t == 2)", [0.5, 2]),
        ("S * (abs(t - 3.5) < 0.003)", [3.497, 3.5, 3.503]),
        ("S * (1276 < t * 365 <= 1277)", [1276 / 365, 1277 / 365]),
        ("S * ((t - 3.497) * (t - 3.503) < 0)", [3.497, 3.503]),
        ("S * (t * t - 7 * t + 12.25 < 9e-6)", [3.497, 3.503]),
        ("S * ((t - 3.5) ** 2 <= 1e-14)", [3.5 - 1e-7, 3.5 + 1e-7]),
        ("S * ((t - 3.5) ** 2 == 0)", [3.5]),
        ("S * (abs(abs(t - 3) - 1) < 1e-6)", [2 - 1e-6, 2, 2 + 1e-6, 3, 4 - 1e-6, 4, 4 + 1e-6]),
        ("S * (min(t - 1, 1.001 - t) > 0)", [1, 1.0005, 1.001]),
        ("S * (max(t, 1) > t)", [1]),
        ("S * (t - t == 0)", []),
        ("S * ((t > 1) - (t > 1.001) > 0.5)", [1, 1.001]),
        ("S * ((t if t < 2 else t - 2) > 1.999)", [1.999, 2, 3.999]),
        ("S if max(0, 0.003 - abs(t - 3.5)) else 0", [3.497, 3.5, 3.503]),
        ("(t - 1) and S", [1]),
        ("max(S - 100, 50 - 1000 * t, 1000 * t - 4000, 0)", [0.05, 4]),
        ("S * exp(-((t - 3.5) / 0.5) ** 2)", [3.5]),
        ("S / (1 + 1e6 * (t - 2) * (t - 2))", [2]),
        ("S * (exp(t) > 3) * (2 ** t < 9)", [log(3), log(9, 2)]),
        ("S * (1 / (t - 2) > 1000)", [2, 2.001]),
        ("S * (log(t - 1) < 0 if t > 1 else sqrt(1 - t) > 0.5)", [0.75, 1, 2]),
        ("S * (t > 1 / 3 + 2)", [7 / 3]),
        ("S * (t >= '2027-03-18')", [0.2]),
        ("S * (abs(t - '2028-01-04') * 365 <= 1)", [364 / 365, 1, 366 / 365]),
    ],
)
def test_switching_times_are_found_however_they_are_spelled(payoff, times):
    assert switching(payoff) == pytest.approx(times, abs=1e-11)


@pytest.mark.parametrize("payoff", ["S * (min(abs(t - days)) < 1e-4)", "S * max(abs(t - days) < 1e-4)"])
def test_switching_times_through_vectors(payoff):
    found = switching(payoff, constants={"days": ["2027-03-18", "2028-01-04"]})
    wanted = [0.1999, 0.2, 0.2001, *([0.6] if "min" in payoff else []), 0.9999, 1, 1.0001]
    assert found == pytest.approx(wanted, abs=1e-11)


def test_the_nearest_of_several_dates_changes_half_way():
    found = switching("S * (min((t - days) ** 2) < 1e-8)", constants={"days": ["2027-03-18", "2028-01-04"]})
    assert found == pytest.approx([0.1999, 0.2001, 0.6, 0.9999, 1.0001], abs=1e-11)


def test_state_that_the_market_never_touches_counts_as_time():
    events = [{"at": [1, 2], "set": {"last": "t", "count": "count + 1", "peak": "max(peak, S)", "copy": "peak"}}]
    terms = {"state": {"last": -1, "count": 0, "peak": 0, "copy": 3}, "events": events}
    assert switching("S * (0.1 < t - last < 0.1 + count / 1000)", **terms) == pytest.approx([1.1, 1.101, 2.1, 2.102])
    assert switching("S * (t < copy)", **terms) == []


@pytest.mark.parametrize(
    ("payoff", "terms", "truth"),
    [
        ("max(150 - S, 0) * (t > 0)", {}, 50),
        ("max(150 - S, 0) * (0 < t < 1e-4)", {}, 50),
        ("10 * exp(-((t - 0.3) / 1e-4) ** 2)", {}, 10 * exp(-0.05 * 0.3)),
        ("10 * (abs(t - day) < 1e-4)", {"state": {"day": 0.3}}, 10 * exp(-0.05 * 0.2999)),
    ],
)
def test_the_best_moment_is_found(payoff, terms, truth):
    assert_holds(certain(black_scholes(), script(payoff, american(), **terms), max_seconds=5), truth)


LEVELS = st.integers(1, 499).map(lambda hundredths: hundredths / 100)
CURVES = st.recursive(
    LEVELS.map(lambda level: f"(t - {level})"),
    lambda inner: (
        st.builds(str.format, st.sampled_from(["abs({})", "({}) ** 2", "exp(-abs({}))", "(3 * {} - 1)"]), inner)
        | st.builds(
            str.format, st.sampled_from(["({} * {})", "max({}, 2 * {})", "({} if t < 2 else {})"]), inner, inner
        )
    ),
    max_leaves=4,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(CURVES, st.sampled_from(["< 0.0001", ">= 0.3", "> 0"]))
def test_a_condition_is_constant_between_its_switching_times(curve, test):
    edges = [0, *switching(f"{curve} {test}"), 5]
    times = np.random.default_rng(0).uniform(0, 5, 50_000)
    source = (curve + test).replace("if t < 2 else", "* (t < 2) + (t >= 2) *")
    holds = eval(source, {"t": times, "abs": np.abs, "exp": np.exp, "max": np.maximum})
    pieces = np.searchsorted(edges, times)
    assert all(len(set(holds[pieces == piece])) <= 1 for piece in range(len(edges)))


@pytest.mark.parametrize(
    "condition",
    [
        "t == 1277 / 365",
        "t * 365 == 1277",
        "1277 <= t * 365 <= 1277",
        "abs(t * 365 - 1277) <= 0",
        "abs(t - 1277 / 365) < 1e-12",
        "abs(t - 1277 / 365) < 1e-9",
        "(t - 1277 / 365) ** 2 < 1e-20",
        "not t * 365 - 1277",
        "t == '2030-07-04'",
    ],
)
def test_a_condition_that_holds_for_an_instant_holds_on_the_timeline(condition):
    built = deal(script(condition, american(5)), valuation_date=TODAY)
    (time,) = built.switching_times
    assert time == pytest.approx(1277 / 365, abs=1e-12)
    assert [value_at(built, time + shift) for shift in (-3e-9, 0, 3e-9)] == [0, 1, 0]


def test_rounding_does_not_decide_a_condition_on_a_date():
    built = deal(script("(t * 365 <= 29) + (t * 365 >= 29) + (t * 365 > 29)", on(1)))
    assert [value_at(built, 29 / 365 + error) for error in (-1e-10, -1e-17, 0, 1e-17, 1e-10)] == [2] * 5


def test_a_condition_that_rounding_alone_decides_is_refused():
    assert "cannot be told apart" in refusal(black_scholes(), script("S * (exp(log(t + 1)) > t + 1)", american()))


@pytest.mark.parametrize("window", ["abs(t - 3.5) < 0.003", "(t - 3.5) ** 2 < 9e-6"])
def test_a_narrow_window_is_priced(window):
    contract = script(f"max(S - 80, 0) if {window} else max(S - 100, 0)", american(5))
    assert_holds(certain(black_scholes(rate=0.03), contract), 31.53146, 1e-4)  # by induction on a fine grid


def test_two_instants_are_two_bermudan_dates():
    contract = script("max(100 - S, 0) * (t == 0.5 or 12 * t == 11)", american())
    bermudan = certain(black_scholes(), vanilla(exercise=on(0.5, 11 / 12)), tolerance=1e-3)
    assert_holds(certain(black_scholes(), contract), bermudan.price, 1e-3)


def test_a_date_means_the_same_as_a_constant_in_quotes_and_in_years():
    spellings = [("'2027-03-18'", {}), ("last", {"last": "2027-03-18"}), ("last", {"last": date(2027, 3, 18)})]
    for spelling, constants in spellings:
        built = deal(script(f"t <= {spelling}", constants=constants), valuation_date=TODAY)
        assert [value_at(built, time) for time in (0.2, 0.2001)] == [1, 0]


@pytest.mark.parametrize(
    ("contract", "today", "words"),
    [
        (script("t > 2027-10-18"), TODAY, "Put a date in quotes: '2027-10-18', at column 5"),
        (script("t > '18 June'"), TODAY, "must be an ISO date"),
        (script("t > '2027-06-18'"), None, "/valuation_date"),
        (script("t > k", constants={"k": "soon"}), TODAY, "/contract/constants/k"),
        (vanilla(exercise=american(windows=ranges((0.5, 0.4)))), TODAY, "/windows/0/end"),
        (vanilla(exercise=american(windows=ranges((0, 0.4), (2, 3)))), TODAY, "opens after the expiry"),
        (vanilla(exercise=american(start=0.5, windows=ranges((0, 0.4)))), TODAY, "closes before"),
        (vanilla(exercise=american(blackouts=ranges((0, 0.5), (0.5, 1)))), TODAY, "no time at which to exercise"),
    ],
)
def test_bad_dates_name_their_cause(contract, today, words):
    assert words in refusal(black_scholes(), contract, today=today)


def test_blackouts_in_dates_leave_the_days_beside_them():
    blackouts = ranges(("2027-06-15", "2027-06-30"), ("2027-03-15", "2027-03-31"), ("2027-04-01", "2027-04-02"))
    windows = ranges(("2026-01-01", "2027-03-14"), ("2027-04-03", "2027-06-14"), ("2027-07-01", "2029-01-01"))
    closed, opened = (
        deal(vanilla(exercise=american(1, **terms)), valuation_date=TODAY).windows
        for terms in ({"blackouts": blackouts}, {"windows": windows})
    )
    assert closed == opened == ((0, 69 / 365), (89 / 365, 161 / 365), (178 / 365, 1))


def test_blackouts_remove_bermudan_dates():
    exercise = on(0.25, 0.5, 0.75, 1) | {"blackouts": ranges((0.5, 0.75))}
    assert deal(vanilla(exercise=exercise)).decisions == [0.25, 1]


def test_no_decision_lies_in_a_blackout():
    model = black_scholes(dividends=[{"time": time, "amount": 1} for time in (0.3, 0.4, 0.5)])
    built = deal(vanilla(exercise=american(blackouts=ranges((0, 0.1), (0.3, 0.5), (0.9, 1)))), model)
    laid = instants(built)
    assert [instant.time for instant in laid if instant.window] == pytest.approx([0.1, 0.5])
    times = np.array([instant.time + instant.nudge for instant in laid if instant.decision])
    assert np.all(((times > 0.1) & (times < 0.3)) | ((times > 0.5) & (times < 0.9)))
    assert [times[0], times[times < 0.3][-1], times[times > 0.5][0], times[-1]] == pytest.approx([0.1, 0.3, 0.5, 0.9])


def test_a_put_with_windows_matches_a_tree():
    windows, steps = [(0.1, 0.2), (0.6, 0.65), (1, 1)], 4000
    up, discount = exp(0.2 * sqrt(1 / steps)), exp(-0.05 / steps)
    chance = (1 / discount - 1 / up) / (up - 1 / up)
    values = np.zeros(steps + 2)
    for step in range(steps, -1, -1):
        values = discount * (chance * values[1:] + (1 - chance) * values[:-1])
        if any(first <= step / steps <= last for first, last in windows):
            values = np.maximum(values, 110 - 100 * up ** np.arange(-step, step + 1, 2))
    assert_holds(certain(black_scholes(), vanilla("put", 110, american(windows=ranges(*windows)))), values[0], 1e-3)


def test_a_call_is_exercised_before_a_blackout_that_hides_a_large_dividend():
    model = black_scholes(dividends=[{"time": 0.5, "fraction": 0.2}])
    result = certain(model, vanilla("call", 100, american(blackouts=ranges((0.4, 0.6)))), max_seconds=5)
    bermudan = certain(model, vanilla("call", 100, on(0.4, 1)), tolerance=1e-3)
    assert_holds(result, bermudan.price, 1e-3)


def test_requests_with_dates_survive_a_round_trip_through_json():
    events = [{"at": {"end": "2027-12-20", "every": "6M"}, "pay": "t <= last"}]
    given = {"model": black_scholes(), "valuation_date": TODAY}
    first = parse(Request, given | {"contract": script("0", constants={"last": "2027-07-01"}, events=events)})
    second = stopwise.Request.model_validate_json(first.model_dump_json())
    assert Deal.of(second).year_fractions == Deal.of(first).year_fractions
