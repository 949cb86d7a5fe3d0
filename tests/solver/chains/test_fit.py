"""Forwards and surfaces from chains that QuantLib or Black's formula priced, checked by pricing under the model."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stopwise
from stopwise.executor import InProcess
from stopwise.spec import ChainResult, InvalidRequest
from tests.markets import Market, quoted, skew

DAYS = (1, 30, 182, 547)
PLAIN = Market()
CASH = dict.fromkeys(range(20, 730, 91), 0.7)


def fitted(market, columns, style="european", imply=("forwards", "surface"), executor=None, **more):
    request = {"model": market.model(), "options": columns, "style": style, "imply": list(imply)}
    return stopwise.price_chain(request | more, executor)


def europeans(market=PLAIN, days=DAYS, count=15, keep=lambda *_: True, **spreads):
    options = [option for option in market.options(days, count) if keep(*option)]
    return quoted(options, market.european(options), **spreads)


def forward_errors(market, result):
    return [abs(each.forward - market.forward(round(365 * each.years))) for each in result.forwards]


def repriced(result, row, style):
    exercise = {"style": style, "expiry": result.expiry[row]}
    contract = {"type": "vanilla", "right": result.right[row], "strike": result.strike[row], "exercise": exercise}
    return stopwise.price({"model": result.model, "contract": contract, "solver": {"tolerance": 5e-4}}).price


def assert_reprices(result, columns, style, every):
    for row in range(0, len(result.met), every):
        price = repriced(result, row, style)
        assert price == pytest.approx(result.model_price[row], abs=2e-3)
        assert not result.met[row] or columns["bid"][row] - 1e-3 <= price <= columns["ask"][row] + 1e-3


@cache
def skewed(borrow, days):
    """Quotes that one local volatility gives."""
    market = Market(borrow=borrow)
    options = market.options(days, 9, (-2, 1.5))
    return market, quoted(options, market.skewed(options, skew), 0.025, 0)


@pytest.mark.parametrize(
    "market", [PLAIN, Market(borrow=0.25, shape={"volatility": 0.6}), Market(rate=-0.005), Market(dividends=CASH)]
)
def test_american_quotes_give_their_forwards_and_volatilities(market):
    options = market.options(DAYS, 9, (-2, 1.5))
    columns = quoted(options, market.american(options), 0.005, 0)
    result = fitted(market, columns, "american", ["forwards"])
    assert max(forward_errors(market, result)) < 0.015
    assert result.forwards[-1].dividend_yield == pytest.approx(market.borrow, abs=2e-4)
    assert (result.model, result.met, result.unmet) == (None, None, None)
    for (_, strike, day), volatility in zip(options, result.volatility, strict=True):
        if day > 100 and abs(strike - 100) < 10:
            assert volatility == pytest.approx(market.volatility(strike, day), abs=2e-3)


def test_european_parity_would_miss_those_forwards():
    options = PLAIN.options([547], 9, (-2, 1.5))
    assert forward_errors(PLAIN, fitted(PLAIN, quoted(options, PLAIN.american(options)), imply=["forwards"]))[0] > 0.3


@pytest.mark.parametrize(("borrow", "days"), [(0.03, (45, 136, 318, 682)), (0.12, (45, 318)), (0.01, (365,))])
def test_american_quotes_that_one_model_gives_are_all_met(borrow, days):
    """The second needs its forward moved from Black and Scholes's, and the third its variance brought forward."""
    market, columns = skewed(borrow, days)
    result = fitted(market, columns, "american")
    assert result.unmet == []
    assert max(forward_errors(market, result)) < 0.06
    assert_reprices(result, columns, "american", 5)


def test_cash_dividends_reach_the_model_which_reprices_americans():
    market = Market(dividends=CASH, shape={"rho": -0.3, "eta": 0.5})
    options = market.options((14, 74, 200), 7, (-2, 1.5))
    columns = quoted(options, market.american(options), 0.03)
    result = fitted(market, columns, "american")
    assert result.unmet == []
    assert_reprices(result, columns, "american", 3)


@pytest.mark.parametrize(
    ("market", "spreads"),
    [
        (Market(dividends=CASH), {}),
        (Market(earnings={10: 0.1}), {}),
        (Market(spot=500), {"half_spread": 0, "share": 0}),
        (Market(borrow=0.3, shape={"volatility": 1.1, "rho": 0.1, "eta": 0.8}), {"tick": 0.05}),
    ],
)
def test_european_quotes_are_all_met(market, spreads):
    columns = europeans(market, (1, 9, 11, 182, 547), **spreads)
    result = fitted(market, columns)
    assert (result.unmet, result.model.volatility.fit) == ([], False)
    assert max(forward_errors(market, result)) < 0.03
    assert_reprices(result, columns, "european", 13)


def test_stale_and_crossed_quotes_are_named_and_leave_no_dent():
    columns = europeans(count=25)
    clean, stale, crossed = fitted(PLAIN, columns), [81, 130, 175], 120
    for side in ("bid", "ask"):
        columns[side][stale] += [0.5, 0.9, 1.5]
    columns["bid"][crossed] = columns["ask"][crossed] + 0.01
    result = fitted(PLAIN, columns)
    assert [quote.row for quote in result.unmet] == sorted([*stale, crossed])
    assert [row for row, met in enumerate(result.met) if not met] == sorted([*stale, crossed])
    assert np.all(np.abs(np.subtract(result.model_price, clean.model_price)) < 0.02 + 0.002 * columns["ask"])
    assert "misses 4" in result.warnings[-1]


def test_an_expiry_leaves_room_for_the_next():
    """The first has wide quotes whose mids are above the asks of the second, a day later."""
    columns = europeans(days=(60, 61))
    columns["ask"][columns["expiry"] < 60.5 / 365] += 0.6
    assert fitted(PLAIN, columns).unmet == []


def test_an_expiry_that_is_wholly_too_dear_does_not_spoil_the_later_ones():
    columns = europeans(days=(30, 60, 61, 62, 63, 64))
    dear = columns["expiry"] == 60 / 365
    for side in ("bid", "ask"):
        columns[side][dear] += 0.3 * np.exp(-(((columns["strike"][dear] - 100) / 10) ** 2))
    assert {quote.expiry for quote in fitted(PLAIN, columns).unmet} == {60 / 365}


def test_an_expiry_with_one_side_takes_its_yield_from_the_others():
    result = fitted(PLAIN, europeans(keep=lambda right, _, day: right == "put" or day == 30))
    assert [bool(each.pairs) for each in result.forwards] == [False, True, False, False]
    assert (result.unmet, max(forward_errors(PLAIN, result)) < 0.1) == ([], True)
    assert "less sure" in result.warnings[0]


@pytest.mark.parametrize("borrow", [0.02, 0.3])
def test_options_out_of_the_money_alone_give_a_forward_by_their_smile(borrow):
    market = Market(borrow=borrow)
    columns = europeans(
        market, (182,), 40, lambda right, strike, day: (right == "call") == (strike > market.forward(day))
    )
    assert forward_errors(market, fitted(market, columns, imply=["forwards"]))[0] < 0.1


def test_prices_stand_for_all_that_round_to_them():
    options = PLAIN.options(DAYS, 15)
    columns = {name: column for name, column in europeans().items() if name not in ("bid", "ask")}
    result = fitted(PLAIN, columns | {"price": PLAIN.european(options).round(2)})
    assert (result.unmet, max(forward_errors(PLAIN, result)) < 0.005) == ([], True)


def test_noisy_prices_give_a_smooth_surface():
    options = PLAIN.options([182], 60, (-2, 1.5))
    prices = PLAIN.european(options) + np.random.default_rng(0).normal(0, 0.05, len(options))
    columns = {name: column for name, column in quoted(options, prices).items() if name not in ("bid", "ask")}
    result = fitted(PLAIN, columns | {"price": prices})
    assert np.abs(result.model_price - PLAIN.european(options)).max() < 0.04


def test_a_model_from_dates_needs_no_valuation_date():
    model = PLAIN.model() | {
        "rate": {"times": ["2027-04-01", "2028-01-04"], "values": [0.035, 0.04]},
        "dividends": [{"time": "2027-02-01", "amount": 1}],
    }
    options = {
        "right": ["C", "P"] * 2,
        "strike": [95, 95, 105, 105],
        "expiry": "2027-06-18T16:00",
        "price": [10.1, 4.7, 5.2, 9.8],
    }
    request = {"model": model, "options": options, "valuation_date": "2027-01-04T10:00", "imply": ["surface"]}
    result = ChainResult.model_validate_json(stopwise.price_chain(request | {"style": "european"}).model_dump_json())
    (forward,) = result.forwards
    assert (forward.expiry, forward.years) == ("2027-06-18T16:00", pytest.approx(165.25 / 365))
    asset = {"type": "script", "payoff": "S", "exercise": {"style": "european", "expiry": forward.years}}
    value = stopwise.price({"model": result.model, "contract": asset, "solver": {"tolerance": 1e-3}}).price
    discount = np.exp(-np.interp(165.25, [87, 365], [0.035 * 87 / 365, 0.04]))
    assert value == pytest.approx(discount * forward.forward, abs=2e-3)
    assert "forwards" not in result.columns()
    assert "Forwards" in str(result)


def test_the_fit_is_the_same_in_tasks_that_travel():
    class Travelling(InProcess):
        def map(self, tasks, deadline):
            return pickle.loads(pickle.dumps(super().map(pickle.loads(pickle.dumps(tasks)), deadline)))

    columns = europeans(days=range(10, 130, 10))
    assert fitted(PLAIN, columns, "american", executor=Travelling()).model == fitted(PLAIN, columns, "american").model


PAIR = {"right": ["C", "P"], "strike": 100, "expiry": 1, "bid": [10, 8], "ask": [10.2, 8.2]}


@pytest.mark.parametrize(
    ("columns", "more", "pointer"),
    [
        ({"bid": None, "ask": None, "volatility": 0.2}, {}, "/imply"),
        ({"bid": 0}, {}, "/options"),
        ({"spot": [100, 101]}, {}, "/options/spot"),
        ({"valuation_date": ["2027-01-04", "2027-01-05"]}, {}, "/options/valuation_date"),
        ({"right": "C", "expiry": np.arange(1, 202) / 100, "bid": 10, "ask": 11}, {}, "/options/expiry"),
        ({}, {"discount_spread": 0.01}, "/imply"),
        ({}, {"dates": [0.5], "style": "bermudan"}, "/imply"),
        ({}, {"solver": {"max_seconds": 1e-9}}, "/solver/max_seconds"),
    ],
)
def test_what_cannot_be_fitted_is_refused(columns, more, pointer):
    with pytest.raises(InvalidRequest) as refusal:
        fitted(PLAIN, PAIR | columns, **more)
    assert refusal.value.errors[0].pointer == pointer


QUOTE = st.tuples(
    st.sampled_from("CP"),
    st.floats(1, 500),
    st.sampled_from([1e-4, 0.1, 0.11, 5]),
    st.floats(0, 150),
    st.floats(-0.1, 2),
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(QUOTE, max_size=8), st.sampled_from(["american", "european"]))
def test_any_quotes_give_a_model_that_a_request_takes_and_true_verdicts(quotes, style):
    rights, strikes, expiries, bids, spreads = zip(("C", 100.0, 1.0, 10.0, 0.2), *quotes, strict=True)
    asks = np.add(bids, spreads)
    result = fitted(PLAIN, {"right": rights, "strike": strikes, "expiry": expiries, "bid": bids, "ask": asks}, style)
    put = {"type": "vanilla", "right": "put", "strike": 100, "exercise": {"style": style, "expiry": 1}}
    stopwise.check({"model": result.model, "contract": put})
    for met, price, bid, ask in zip(result.met, result.model_price, bids, asks, strict=True):
        assert not met or bid - 1e-3 <= price <= ask + 1e-3
