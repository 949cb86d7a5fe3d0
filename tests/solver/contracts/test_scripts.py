from math import exp

import numpy as np
import pytest
import QuantLib as ql
from scipy.stats import multivariate_normal

from tests import references
from tests.references import TODAY
from tests.solver.deals import (
    MAX_CALL,
    assert_holds,
    bermudan,
    black_scholes,
    certain,
    european,
    on,
    price,
    refusal,
    script,
    times,
    vanilla,
)

MONTHLY = {"end": 1, "count": 12}
STILL = black_scholes(volatility=0, rate=0)


def test_a_template_and_its_script_do_the_same_work():
    by_hand = script("max(max(S) - 100, 0)", MAX_CALL[1]["exercise"])
    ours, theirs = price(*MAX_CALL), price(MAX_CALL[0], by_hand)
    assert (ours.interval, ours.diagnostics) == (theirs.interval, theirs.diagnostics)


def test_an_asian_and_its_script_do_the_same_work():
    template = vanilla("call") | {"type": "asian", "fixings": MONTHLY}
    fixing = {"at": MONTHLY, "set": {"a": "a + (S - a) / (n + 1)", "n": "n + 1"}}
    by_hand = script("max(a - 100, 0) * (n > 0)", state={"a": 0, "n": 0}, events=[fixing])
    assert price(black_scholes(), template).interval == price(black_scholes(), by_hand).interval


def test_a_bermudan_asian_matches_induction_on_two_dimensions():
    contract = vanilla("call", 100, {"style": "bermudan", "dates": times()[2:].tolist()}) | {
        "type": "asian",
        "fixings": MONTHLY,
    }
    assert_holds(certain(black_scholes(volatility=0.25), contract), 7.87219, 1.3e-4)


def test_a_live_asian_matches_quantlib():
    days = [73, 146, 219, 292]
    option = ql.DiscreteAveragingAsianOption(
        ql.Average.Arithmetic,
        205,
        2,
        [TODAY + day for day in days],
        references.vanilla_payoff("put", 100),
        ql.EuropeanExercise(TODAY + 292),
    )
    option.setPricingEngine(ql.ChoiAsianEngine(references.process(100, 0.2, 0.05)))
    contract = vanilla("put", 100, european(0.8)) | {
        "type": "asian",
        "fixings": [day / 365 for day in days],
        "past_fixings": [95, 110],
    }
    assert_holds(certain(black_scholes(), contract), option.NPV(), 1e-4)


def test_a_butterfly_matches_induction():
    truth = references.induction(
        lambda spots: np.maximum(10 - abs(spots - 100), 0), 95, 0.3, 0.05, times(0.5, 10), points=2**16
    )
    assert_holds(certain(black_scholes(95, 0.3), script("max(10 - abs(S - 100), 0)", bermudan(0.5, 10))), truth, 1e-5)


def test_an_issuer_minimises():
    result = certain(black_scholes(), script("-max(100 - S, 0)", by="issuer"))
    assert_holds(result, -references.bermudan("put", 100, 100, 0.2, 0.05, times()))
    assert result.lower_bound.value <= result.upper_bound.value


def test_a_payoff_of_zero_is_worth_taking_before_a_loss():
    """Walking away from a forward purchase at half time, for nothing, leaves a call on the forward."""
    contract = script("0", on(0.5), events=[{"at": [1], "pay": "S - 100"}])
    truth = references.black_scholes("call", 100, 100 * exp(-0.025), 0.2, 0.05, 0.5)
    assert_holds(certain(black_scholes(), contract), truth)


def test_running_flows_are_paid_on_dates_without_exercise():
    """A holder who gives up a coupon worth the strike's interest never gains by exercising early."""
    interest = 100 * (1 - exp(-0.05 / 12))
    result = certain(black_scholes(), script("100", running=f"{interest} * (t < 0.99)"))
    assert_holds(result, 100 * exp(-0.05 / 12))
    assert price(STILL, script("-10", on(1, 2, 3), running="-2")).price == pytest.approx(-6)


@pytest.mark.parametrize("ending", ["stop_if", "flag"])
def test_a_barrier_watched_between_decisions(ending):
    watched = [0.25, 0.5, 0.75]
    law = multivariate_normal(-0.03 * np.array(watched), 0.04 * np.minimum.outer(watched, watched), seed=0)
    truth = exp(-0.05) * law.cdf([-np.log(0.9)] * 3)
    contract = (
        script("1", european(), events=[{"at": watched, "stop_if": "S <= 90"}])
        if ending == "stop_if"
        else script("not hit", european(), state={"hit": 0}, events=[{"at": watched, "set": {"hit": "hit or S <= 90"}}])
    )
    assert_holds(certain(black_scholes(), contract), truth, 3e-5)


def test_a_flag_enters_the_regression_and_a_live_trade_starts_from_it():
    def knock_in(hit):
        events = [{"at": {"end": 1, "count": 24}, "set": {"hit": "hit or S <= 80"}}]
        return certain(
            black_scholes(),
            script("hit * max(100 - S, 0)", state={"hit": hit}, events=events),
            relative_tolerance=0.005,
        )

    assert_holds(knock_in(1), references.bermudan("put", 100, 100, 0.2, 0.05, times()))
    fresh = knock_in(0)
    assert fresh.converged
    assert "hit" in fresh.diagnostics.features
    assert fresh.interval.high < 5


def test_on_one_date_dividends_drop_then_events_run_in_order_then_one_decides():
    events = [{"at": [1], "set": {"a": "b", "b": "a + S"}}, {"at": [1], "pay": "1000 * a"}]
    contract = script("b", on(1), state={"a": 1, "b": 2}, events=events)
    assert price(STILL | {"dividends": [{"time": 1, "amount": 10}]}, contract).price == pytest.approx(2091)


def test_a_payment_that_lags_its_fixing_is_discounted_from_its_own_date():
    contract = script("0", on(1), events=[{"at": [0.5], "pay": "max(S - 100, 0)", "paid_at": [2]}])
    truth = references.black_scholes("call", 100, 100, 0.2, 0.05, 0.5) * exp(-0.05 * 1.5)
    assert_holds(certain(black_scholes(), contract), truth)


def test_constants_by_asset_and_the_initial_spots():
    contract = script("sum(w * S / S0)", european(), constants={"w": [2, 3]}, initial_spot=[50, 100])
    assert_holds(certain(black_scholes([100, 100]), contract), 7.0)


def note(**terms):
    usual = {"coupon": 0.02, "coupon_dates": [1, 2, 3], "knock_in_barrier": 0.6, "call_price": 10, "exercise": on(1)}
    return {"type": "callable_note", **usual, **terms}


@pytest.mark.parametrize(
    ("terms", "value"),
    [
        ({}, 106),
        ({"initial_spot": [200, 100]}, 56),
        ({"initial_spot": [125, 100], "knocked_in": True}, 86),
        ({"initial_spot": [125, 100], "coupon_barrier": 0.9, "memory": True, "missed_coupons": 2}, 100),
        ({"initial_spot": 100, "coupon_barrier": 0.9, "memory": True, "missed_coupons": 2}, 110),
        ({"call_price": 1}, 102),
    ],
)
def test_a_callable_note_pays_what_its_terms_say(terms, value):
    assert price(STILL | {"spot": [100, 100]}, note(**terms)).price == pytest.approx(value)


def test_a_callable_note_matches_a_published_interval():
    """Becker, Cheridito and Jentzen (2019), Table 3, give [98.213, 98.263]."""
    model = black_scholes([100, 100], rate=0, correlation=0.6, dividends=[{"time": 0.5, "fraction": 0.05}])
    terms = {
        "coupon": 0.07 / 12,
        "coupon_dates": MONTHLY,
        "knock_in_barrier": 0.7,
        "knock_in_dates": {"end": 1, "count": 252},
    }
    assert_holds(certain(model, note(**terms, call_price=1, exercise=bermudan(11 / 12, 11))), 98.238, 0.025)


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        (script("log(S - 100)"), "log(S - 100) is NaN or infinite on a path at time"),
        (script("0", events=[{"at": [0.5], "pay": "1 / (S > 100)"}]), "at time 0.5"),
        (script("S", events=[{"at": [1]}]), "exactly one of"),
        (script("S", events=[{"at": [1], "set": {"x": "1"}}]), "no opening value"),
        (script("S", constants={"S": 1}), "already has the name"),
        (script("S", constants={"w": [1, 2]}), "2 values for 1 assets"),
        (script("S", events=[{"at": [1], "pay": "1", "paid_at": [0.5]}]), "before its fixing"),
    ],
)
def test_bad_scripts_name_their_cause(contract, words):
    assert words in refusal(black_scholes(), contract)


def test_the_branch_not_taken_may_be_undefined():
    guarded, floored = (
        script(payoff, bermudan(count=4)) for payoff in ("sqrt(100 - S) if S < 100 else 0", "sqrt(max(100 - S, 0))")
    )
    truth = references.induction(
        lambda spots: np.sqrt(np.maximum(100 - spots, 0)), 100, 0.2, 0.05, times(count=4), points=2**18
    )
    assert_holds(certain(black_scholes(), guarded), truth, 1e-5)
    assert_holds(certain(black_scholes(), floored), truth, 1e-5)
