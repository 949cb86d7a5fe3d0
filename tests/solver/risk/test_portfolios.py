"""A portfolio's values and totals, its failures, and the same bits on any executor."""

import pickle
from math import exp

import pytest

import stopwise
from stopwise.executor import run
from stopwise.risk import portfolio, positions
from stopwise.spec import invalid
from tests.portfolios import MARKET, SCENARIOS, option, request, trade
from tests.references import black_scholes

NOTE = {
    "type": "callable_note",
    "coupon": 0.02,
    "coupon_dates": {"end": 1, "count": 2},
    "knock_in_barrier": 0.7,
    "exercise": {"style": "bermudan", "dates": [0.5]},
}
SWAP = {"type": "swap", "side": "payer", "notional": 1e4, "fixed_rate": 0.03, "schedule": [1, 2, 3]}
SWAPTION = SWAP | {"type": "swaption", "exercise": {"style": "bermudan", "dates": [1, 2]}}


def test_a_trade_has_the_price_that_it_has_alone():
    found = stopwise.price_portfolio(
        request(trade(option("american"), "ACME", quantity=-500), trade(SWAPTION, currency="USD"))
    )
    share = {"type": "black_scholes", "spot": 80, "volatility": 0.3, "rate": 0.04, "dividend_yield": 0.01}
    rates = {"type": "hull_white", "rate": 0.04, "mean_reversion": 0.03, "volatility": 0.01}
    put, swaption = (
        stopwise.price({"model": model, "contract": contract})
        for model, contract in ((share, option("american")), (rates, SWAPTION))
    )
    assert [each.price for each in found.trades] == [put.price, swaption.price]
    sold = found.trades[0]
    assert (sold.low, sold.high) == pytest.approx((-460 * put.interval.high, -460 * put.interval.low), rel=1e-14)
    assert found.total.value == pytest.approx(0.92 * (swaption.price - 500 * put.price), rel=1e-14)
    assert found.converged


@pytest.mark.parametrize(
    ("on", "currency", "rate", "carry"),
    [
        ("ACME", "EUR", 0.025, 0.04 - 0.01 + 0.4 * 0.3 * 0.1),
        ("BOLT", "USD", 0.04, 0.025 - 0.02 + 0.2 * 0.25 * 0.1),
        ("ACME", "GBP", 0.045, 0.04 - 0.01 + 0.3 * (0.4 * 0.1 + 0.3 * 0.08)),
        ("USDEUR", None, 0.025, 0.025 - 0.04),
        ("USDEUR", "USD", 0.04, 0.025 - 0.04 + 0.1**2),
    ],
)
def test_quantos_and_pairs_drift_by_the_markets_own_figures(on, currency, rate, carry):
    given = MARKET["assets"].get(on) or MARKET["currencies"]["USD"]["fx"]
    (found,) = stopwise.price_portfolio(request(trade(option(strike=given["spot"]), on, currency=currency))).trades
    true = black_scholes("put", given["spot"], given["spot"], given["volatility"], rate, 1, rate - carry)
    assert found.price == pytest.approx(true, abs=found.high - found.low + 1e-12)


def test_a_forward_on_a_pair_is_two_zero_coupon_bonds():
    forward = trade({"type": "forward", "strike": 0.9, "expiry": 2}, "USDEUR", quantity=1e6)
    found = stopwise.price_portfolio(request(forward, outputs=["greeks"]))
    assert found.total.value == pytest.approx(1e6 * (0.92 * exp(-0.08) - 0.9 * exp(-0.05)), rel=1e-12)
    assert found.risk.rho["USD"].value == pytest.approx(-2e6 * 0.92 * exp(-0.08), rel=1e-6)
    assert found.risk.rho["EUR"].value == pytest.approx(2e6 * 0.9 * exp(-0.05), rel=1e-6)


@pytest.mark.parametrize(
    ("bad", "pointer"),
    [
        (trade(option(strike="high"), "ACME"), "/trades/1/contract/strike"),
        (trade(option(), "NOBODY"), "/trades/1/on/0"),
        (trade(option(), "ACME", "ACME"), "/trades/1/on/1"),
        (trade(option(), "ACME", "BOLT"), "/trades/1/contract/type"),
        (trade(option(), "ACME", currency="JPY"), "/trades/1/currency"),
        (trade(option()), "/trades/1/contract/type"),
        (trade(option(), "FALLING"), "/market/assets/FALLING/volatility/values/1"),
        (trade(NOTE, "BOLT", "FALLING"), "/market/assets/FALLING/volatility/values/1"),
        (trade(option(), "ACME", solver={"method": "boundary"}), "/trades/1/solver/method"),
    ],
)
def test_a_bad_trade_fails_alone_and_every_total_says_so(bad, pointer):
    falling = {"type": "black_scholes", "spot": 50, "volatility": {"times": [1, 2], "values": [0.5, 0.1]}}
    market = MARKET | {"assets": MARKET["assets"] | {"FALLING": falling}}
    good = trade(option(), "BOLT", labels={"desk": "flow"})
    found = stopwise.price_portfolio(
        request(good, bad | {"labels": {"desk": 7}}, market=market, scenarios=SCENARIOS[:2], group_by="desk")
    )
    assert [error.pointer for error in found.trades[1].error.errors] == [pointer]
    assert (found.converged, found.positions, found.left_out) == (False, 1, ["1"])
    assert (found.groups["flow"].left_out, found.groups["7"].left_out) == ([], ["1"])
    assert found.total.value == found.trades[0].value
    assert "lacks" in found.warnings[0]


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"currency": "JPY"}, "/currency"),
        ({"scenarios": [{"id": "a", "spot": {"ACNE": 0.1}}]}, "/scenarios/0/spot/ACNE"),
        ({"scenarios": [{"id": "a", "rate": {"ACME": 0.1}}]}, "/scenarios/0/rate/ACME"),
        ({"scenarios": [{"id": "a", "rate": {"EUR": [0.1, 0.2]}}]}, "/scenarios/0/rate/EUR"),
        ({"scenarios": [{"id": "a", "volatility": {"EUR": 0.1}}]}, "/scenarios/0/volatility/EUR"),
        ({"scenarios": [{"id": "a"}, {"id": "b", "volatility": {"ACME": -0.4}}]}, "/scenarios/1/volatility/ACME"),
        ({"scenarios": [{"id": "a"}, {"id": "a"}]}, "/scenarios"),
        ({"value_at_risk": {}}, "/value_at_risk"),
        ({"group_by": "book"}, "/group_by"),
        (
            {"market": MARKET | {"correlations": [{"between": ["ACME", "X"], "value": 0}]}},
            "/market/correlations/0/between",
        ),
        ({"market": {"currencies": {"EUR": {"rate": 0}, "USD": {"rate": 0}}}}, "/market/currencies/USD/fx"),
    ],
)
def test_a_fault_of_the_whole_is_refused(changes, pointer):
    with pytest.raises(stopwise.InvalidRequest) as raised:
        stopwise.price_portfolio(request(trade(option(), "ACME"), **changes))
    assert raised.value.errors[0].pointer == pointer


class Elsewhere:
    """Runs each task twice and in reverse order, from its bytes, as a cluster may."""

    def map(self, tasks, deadline):
        sent = [pickle.dumps(task) for task in tasks]
        return [[pickle.loads(pickle.dumps(run(pickle.loads(each)))) for _ in range(2)][1] for each in sent[::-1]][::-1]


@pytest.mark.parametrize("longest_solve", [0.0, 60.0])
def test_the_bits_do_not_depend_on_where_or_in_what_pieces_the_work_is_done(monkeypatch, longest_solve):
    whole = request(
        trade(option("american"), "ACME", currency="EUR"),
        trade(option("american"), "ACME"),
        trade(SWAP, currency="USD"),
        trade(option(), "NOBODY"),
        trade(option(), "BOLT", solver={"method": "regression", "relative_tolerance": 0.05}),
        scenarios=SCENARIOS[:4],
        value_at_risk={},
        outputs=["greeks"],
        greeks={"only": ["delta", "rho"]},
    )
    here = stopwise.price_portfolio(whole)
    monkeypatch.setattr(positions, "_TASK_SECONDS", 0.0)
    monkeypatch.setattr(portfolio, "_LONGEST_SOLVE", longest_solve)
    monkeypatch.setattr(portfolio, "_TRADES_AT_ONCE", 2)
    streamed, progress = [], []
    there = stopwise.price_portfolio(whole, Elsewhere(), progress.append, on_trades=streamed.extend)
    assert (there.trades, streamed) == ([], here.trades)
    assert there.model_dump(exclude={"trades", "seconds"}) == here.model_dump(exclude={"trades", "seconds"})
    done = [each.done for each in progress]
    assert (done, done[-1], progress[0].total) == (sorted(done), 5, 5)


def one_asset_only(size):
    if size.assets > 1:
        raise invalid("/on", "Too many assets")


def test_a_trade_that_is_not_admitted_fails_alone():
    found = stopwise.price_portfolio(
        request(trade(option(), "ACME"), trade(NOTE, "ACME", "BOLT")), admit=one_asset_only
    )
    assert (found.left_out, found.trades[1].error.detail) == (["1"], "/trades/1/on: Too many assets")
