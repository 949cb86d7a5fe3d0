"""A live trade works out its state from past closes."""

from math import exp

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.problem.deal import Deal
from stopwise.spec.books import book_columns
from tests.solver.deals import american, assert_holds, black_scholes, european, heston, hull_white, on, script, vanilla

METHODS = pytest.mark.parametrize("method", ["grid", "regression"])
DAYS = ["2026-01-02", "2026-04-02", "2026-07-02", "2026-10-02", "2026-12-30"]
DATES = [*DAYS[1:], "2027-04-02"]
NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": DATES, "coupon_barrier": 0.7, "memory": True}
NOTE |= {"knock_in_barrier": 0.6, "knock_in_dates": DATES, "payment_lag": {"days": 5}, "strike_date": DAYS[0]}
FIXINGS = {"dates": DAYS, "values": [80, 70, 45, 52, 61]}
DISCOUNT = exp(-0.05 * 2 / 365)
"""To 6 January, when what was fixed on 30 December is paid."""


def request(contract, fixings=FIXINGS, model=None, **more):
    model = model or black_scholes(63, 0.3)
    return {"model": model, "contract": contract, "fixings": fixings, "valuation_date": "2027-01-04", **more}


def priced(*parts, **more):
    return stopwise.price(request(*parts, **more))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.sampled_from([40, 48, 55, 56, 70, 80, 90])] * 2), min_size=4, max_size=4))
def test_a_notes_state_is_what_its_term_sheet_says(closes):
    knocked_in, missed, owed, ended = False, 0, 0, False
    for day, worst in enumerate(min(pair) / 80 for pair in closes):
        knocked_in, ended = knocked_in or worst <= 0.6, worst >= 1
        paid, missed = (2 * (1 + missed), 0) if worst >= 0.7 else (0, missed + 1)
        owed = (paid + 100 * ended) * (day == 3)
        if ended:
            break
    contract, model = NOTE | {"autocall": {"dates": DAYS[1:], "barrier": 1}}, black_scholes([63, 63])
    asked = request(contract, {"dates": DAYS[::-1], "values": [*closes[::-1], [80, 80]]}, model)
    found = Deal.of(stopwise.Request(**asked)).script
    state = {"initial_spot": [80, 80], "knocked_in": knocked_in, "missed_coupons": missed}
    assert found.state() == state | ({"ended": 1} if ended else {})
    assert sum(found.unsettled.values()) == pytest.approx(owed)


@METHODS
def test_the_price_and_greeks_are_those_of_the_state_given_by_hand(method):
    more = {"solver": {"method": method}, "outputs": ["greeks"]}
    by_hand = NOTE | {"strike_date": None, "initial_spot": 80, "knocked_in": True, "unsettled": 6}
    found, given = priced(NOTE, **more), priced(by_hand, None, **more)
    assert (found.price, found.greeks, found.state) == (given.price, given.greeks, given.state)
    assert found.unsettled == pytest.approx(6 * DISCOUNT)
    assert all(warning.startswith("These Greeks") for warning in found.warnings)


def test_a_ladder_keeps_the_strike_and_a_book_shows_the_state():
    book = stopwise.price_book([request(NOTE)], spot_shifts=[-0.1, 0])
    assert book.items[0].result.price == priced(NOTE, model=black_scholes(63 * 0.9, 0.3)).price
    assert book_columns(each.model_dump() for each in book.items)["state.initial_spot"] == [80, 80]
    assert "initial_spot 80, knocked_in 1, missed_coupons 0" in str(book.items[1].result)


@METHODS
@pytest.mark.parametrize(("closes", "worth"), [([80, 70, 45, 52, 81], 106 * DISCOUNT), ([80, 70, 85], 0)])
def test_a_note_that_has_autocalled_is_worth_what_it_owes(method, closes, worth):
    fixings = {"dates": DAYS[: len(closes)], "values": closes}
    result = priced(NOTE | {"autocall": {"dates": DAYS[1:], "barrier": 1}}, fixings, solver={"method": method})
    assert_holds(result, worth)
    assert f"The contract ended on {fixings['dates'][-1]}" in " ".join(result.warnings)


def test_a_note_that_has_matured_owes_its_redemption():
    assert_holds(priced(NOTE | {"coupon_dates": DAYS[1:], "knock_in_dates": DAYS[1:]}), (6 + 6100 / 80) * DISCOUNT)


def test_a_call_by_the_issuer_is_given_as_what_is_owed():
    called = NOTE | {"exercise": on(*DATES), "unsettled": 106}
    assert_holds(priced(called), 106 * DISCOUNT)
    assert "the 2 that is given is used, though the fixings give 6" in priced(NOTE | {"unsettled": 2}).warnings[0]


def test_an_asian_averages_its_past_closes():
    asian = vanilla("call", 60, european(0.5)) | {"type": "asian", "fixings": [*DAYS[2:], 0.5]}
    result = priced(asian)
    assert result.state == pytest.approx({"average": np.mean([45, 52, 61]), "fixed": 3})
    assert result.price == pytest.approx(priced(asian | {"past_fixings": [45, 52, 61]}, None).price, rel=1e-3)


@pytest.mark.parametrize("watch", [{}, {"dates": [*DAYS, 1]}])
def test_a_barrier_that_a_close_has_reached_is_hit(watch):
    def option(kind, level, **more):
        return vanilla("put", 65, american()) | {"barrier": {"kind": kind, "level": level, **watch, **more}}

    assert priced(option("down_and_out", 45, rebate=1)).price == 0
    assert priced(option("down_and_in", 45)).price == pytest.approx(priced(vanilla("put", 65, american())).price, 2e-3)
    assert priced(option("down_and_out", 44)).price == priced(option("down_and_out", 44), None).price


def test_closes_before_a_watch_began_do_not_count():
    option = vanilla("put", 65, european()) | {"barrier": {"kind": "down_and_in", "level": 50, "start": "2026-08-01"}}
    result = priced(option)
    assert result.state == {"knocked_in": 0}
    assert "checked on 2 closes from 2026-10-02" in result.warnings[0]
    note = NOTE | {
        "knock_in_dates": None,
        "continuous_knock_in": True,
        "coupon_dates": DATES[3:],
        "knock_in_barrier": 0.9,
    }
    assert [priced(note | {"strike_date": day}).state["knocked_in"] for day in DAYS[1::2]] == [1, 0]


def test_a_script_runs_its_own_events_and_needs_no_close_for_what_is_paid():
    events = [
        {"at": DAYS[2:], "set": {"high": "max(high, S / S0)", "last": "t"}},
        {"at": ["2026-05-05", DAYS[4]], "pay": "S * high", "paid_at": ["2026-05-06", "2027-01-06"]},
    ]
    result = priced(script("0", european(), state={"high": 0, "last": 0}, events=events, strike_date=DAYS[0]))
    assert result.state == pytest.approx({"initial_spot": 80, "high": 61 / 80, "last": -5 / 365})
    assert_holds(result, 61 * 61 / 80 * DISCOUNT)


def test_fixings_that_nothing_reads_are_warned_of():
    fixings = {"dates": [-1, 0], "values": [50, 64]}
    assert [text[:24] for text in priced(vanilla(), fixings).warnings] == [
        "/fixings has no effect: ",
        "/fixings: today's events",
    ]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (request(NOTE, {"dates": DAYS[:2], "values": [80, 70]}), "/fixings/dates: .* close of 2026-07-02"),
        (request(NOTE, {"dates": DAYS[1:], "values": [1] * 4}), "/contract/strike_date: .* close of 2026-01-02"),
        (request(NOTE, None), "/contract/strike_date"),
        (request(NOTE | {"strike_date": 0.1}), "after today"),
        (request(NOTE | {"strike_date": None}), "/contract/initial_spot"),
        (request(NOTE | {"coupon_dates": {"end": DATES[-1], "every": "3M"}}), "/contract/coupon_dates/start"),
        (request(NOTE, {"dates": DAYS, "values": [80]}), "1 values for 5 dates"),
        (request(NOTE, {"dates": [-1, -1], "values": [80, 81]}), "listed twice"),
        (request(NOTE, {"dates": [0.5], "values": [80]}), "after today"),
        (request(NOTE, {"dates": [-1], "values": [0]}), "above 0"),
        (request(NOTE, model=black_scholes([63, 63])), "1 closes for 2 assets"),
        (request(script("1"), model=hull_white()), "rates alone"),
        (request(script("x", state={"x": 0}, events=[{"at": DAYS, "set": {"x": "v"}}]), model=heston()), "only spots"),
    ],
)
def test_fixings_that_do_not_fit_are_refused(asked, cause):
    with pytest.raises(stopwise.InvalidRequest, match=cause):
        stopwise.price(asked)


def test_a_portfolios_market_holds_the_closes_by_name():
    asset = {"type": "black_scholes", "spot": 63, "volatility": 0.3}
    other = {"dates": ["2026-02-02", *DAYS], "values": [1, 80, 80, 80, 80, 80]}
    market = {"currencies": {"EUR": {"rate": 0.05}}, "assets": {"A": asset, "B": asset}}
    new = vanilla("put", 65, european()) | {"barrier": {"kind": "down_and_out", "level": 50}}
    trades = [
        {"id": str(n), "on": list(on), "contract": each}
        for n, (on, each) in enumerate([("A", NOTE), ("BA", NOTE), ("A", new)])
    ]
    asked = {"currency": "EUR", "valuation_date": "2027-01-04", "trades": trades}
    scenarios = {"scenarios": [{"id": "down", "spot": {"A": -0.1}}]}
    found = stopwise.price_portfolio(asked | scenarios | {"market": market | {"fixings": {"A": FIXINGS, "B": other}}})
    pair = {"dates": DAYS, "values": [[80, each] for each in FIXINGS["values"]]}
    alone = [priced(NOTE), priced(NOTE, pair, black_scholes([63, 63], 0.3)), priced(new, None)]
    assert [each.value for each in found.trades] == pytest.approx([each.price for each in alone], rel=1e-3)
    lower = priced(NOTE, model=black_scholes(63 * 0.9, 0.3))
    assert found.trades[0].pnl[0] == pytest.approx(lower.price - alone[0].price, abs=0.05)
    with pytest.raises(stopwise.InvalidRequest, match="no asset or pair named C"):
        stopwise.price_portfolio(asked | {"market": market | {"fixings": {"C": FIXINGS}}})
