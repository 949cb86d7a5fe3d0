"""Netting sets, against closed forms, identities, and the exposure that each trade has alone."""

import pickle

import numpy as np
import pytest

import stopwise
from stopwise.executor import run
from tests import exotics, references
from tests.solver.deals import american, basket, bermudan, european, on, script, swaption, vanilla

EUR = {"rate": 0.025, "mean_reversion": 0.03, "volatility": 0.01}
USD = {"rate": 0.04, "mean_reversion": 0.1, "volatility": 0.015, "fx": {"spot": 0.9, "volatility": 0.2}}
ACME = {"type": "black_scholes", "currency": "USD", "spot": 100, "volatility": 0.25, "dividend_yield": 0.01}
CORRELATIONS = [("EUR", "USD", 0.5), ("EUR", "USDEUR", -0.3), ("USD", "USDEUR", 0.4), ("ACME", "USDEUR", -0.4)]
CORRELATIONS += [("ACME", "USD", 0.3)]
SWAP = {"type": "swap", "side": "payer", "notional": 1e6, "fixed_rate": 0.035, "schedule": [1, 2, 3, 4, 5, 6]}
LOSS = 0.6 * -np.expm1(-0.02)
"""Of an exposure in one year."""


def market(random=True, **assets):
    known = {"EUR": {"rate": EUR["rate"]}, "USD": {"rate": USD["rate"], "fx": USD["fx"]}}
    return {
        "currencies": {"EUR": EUR, "USD": USD} if random else known,
        "assets": {"ACME": ACME} | assets,
        "correlations": [{"between": pair, "value": value} for *pair, value in CORRELATIONS],
    }


def trade(contract, *on, **more):
    return {"contract": contract, "on": list(on), **more}


def request(trades, dates, given=None, terms=(), **settings):
    return {
        "currency": "EUR",
        "market": given or market(),
        "trades": [{"id": str(place), "netting_set": "A"} | each for place, each in enumerate(trades)],
        "netting_sets": {"A": {"hazard_rate": 0.02, **dict(terms)}},
        "outputs": ["exposure"],
        "exposure": {"dates": dates, "relative_tolerance": 0.01} | settings,
    }


def netted(*given, **more):
    return stopwise.price_portfolio(request(*given, **more)).netting_sets["A"]


def assert_near(found, truth, error=0.0, sharp=0.03):
    """The error must also be small enough for that to mean something."""
    assert abs(found.value - truth) <= 4 * np.hypot(found.std_error, error) + 1e-9
    assert found.std_error <= sharp * abs(truth) or not truth


@pytest.mark.parametrize(("currency", "fx"), [("EUR", 1), ("USD", 0.9)])
def test_on_its_reset_dates_a_swaps_exposure_is_a_swaption(currency, fx):
    """The foreign one holds only if its rate drifts by its covariance with the exchange rate."""
    model, found = market()["currencies"][currency], netted([trade(SWAP, currency=currency)], [1, 3, 5, 6])
    for date in found.exposure.dates[:3]:
        terms = 0.035, np.arange(date.time, 7), 1, model["mean_reversion"], model["volatility"], model["rate"]
        assert_near(date.discounted_positive, 1e6 * fx * exotics.bermudan_swaption("payer", *terms))
        assert_near(date.discounted_negative, -1e6 * fx * exotics.bermudan_swaption("receiver", *terms))
    assert found.exposure.dates[3].discounted_positive.value == 0


@pytest.mark.parametrize("rates", [EUR, EUR | {"mean_reversion": [0.02, 0.8], "volatility": [0.01, 0.012]}])
def test_in_its_last_period_a_swap_is_a_caplet_that_has_been_fixed(rates):
    given = {"currencies": {"EUR": rates | {"forward_rate": 0.03}}}
    dates = netted([trade(SWAP)], [5, 5.4, 5.9], given).exposure.dates
    caplet = swaption("payer", european(5), fixed_rate=0.035, schedule=[5, 6])
    truth = stopwise.price({"model": {"type": "hull_white"} | given["currencies"]["EUR"], "contract": caplet}).price
    for date in dates:
        assert_near(date.discounted_positive, truth)


KNOCK_OUT = vanilla("call", 100, european(2)) | {"barrier": {"kind": "up_and_out", "level": 150}}
LEAVING = script("max(S - 100, 0)", bermudan(2, 4), exit={"intensity": 0.3})


def test_trades_with_their_opposites_net_to_nothing():
    trades = [trade(SWAP), trade(swaption(), currency="USD"), trade(KNOCK_OUT, "ACME"), trade(LEAVING, "ACME")]
    found = netted(trades + [each | {"quantity": -1} for each in trades], [0.5, 1.5, 2.5], market(random=False))
    assert abs(found.cva.value) + abs(found.value.value) < 1e-6
    assert found.converged


CALL = vanilla("call", 100, european(5))
SPELLED = script("max(S - 100, 0)", european(5))


def test_a_call_under_random_rates_has_mertons_variance():
    """ln(S / P) is driven by σ dW + σ_r B(T - t) dW_r (Merton, 1973)."""
    left = (np.arange(1000) + 0.5) / 200
    bond = 0.015 * -np.expm1(-0.1 * left) / 0.1
    volatility = np.sqrt(np.mean(0.25**2 + 2 * 0.3 * 0.25 * bond + bond**2))
    truth = 0.9 * references.black_scholes("call", 100, 100, volatility, 0.04, 5, 0.01)
    found = netted([trade(CALL, "ACME")], [1, 4])
    assert found.value.value == pytest.approx(truth, rel=1e-6)
    for date in found.exposure.dates:
        assert_near(date.discounted_positive, truth)


@pytest.mark.parametrize("method", ["grid", "regression"])
@pytest.mark.parametrize(
    ("asset", "currency", "strike"), [("ACME", "USD", 100), ("ACME", "EUR", 100), ("USDEUR", "EUR", 0.85)]
)
def test_under_random_rates_a_script_is_worth_the_formula_on_every_path(method, asset, currency, strike):
    """At home, as a quanto, and on an exchange rate. The formula's own mean shows that it is a martingale."""
    formula = trade(CALL | {"strike": strike}, asset, currency=currency)
    spelled = formula | {"contract": script(f"max(S - {strike}, 0)", european(5)), "solver": {"method": method}}
    alone = netted([formula], [1, 3])
    assert_near(alone.exposure.dates[1].discounted_positive, alone.value.value)
    found = netted([spelled, formula | {"quantity": -1}], [1, 3], relative_tolerance=1)
    assert not found.left_out
    for gap in (found.value, *(date.discounted_positive for date in found.exposure.dates)):
        assert abs(gap.value) <= 4 * gap.std_error + 1e-3 * alone.value.value
        assert abs(gap.value) < 0.02 * alone.value.value


SURFACE = {"times": [1, 2], "strikes": [70, 100, 140], "values": [[0.3, 0.25, 0.22]] * 2}
OTHER_MODELS = {
    "heston": {"spot": 100, "v0": 0.05, "kappa": 1.5, "theta": 0.06, "vol_of_vol": 0.5, "rho": -0.7},
    "merton": {"spot": 100, "volatility": 0.2, "jump_intensity": 0.5, "jump_mean": -0.2, "jump_volatility": 0.2},
    "local_volatility": {"spot": 100, "volatility": SURFACE, "dividends": [{"time": 0.7, "amount": 2}]},
    "ornstein_uhlenbeck": {"spot": 100, "mean": 105, "reversion": 1, "volatility": 20},
    "forward_curve": {
        "forwards": {"times": [0, 1], "values": [95, 105]},
        "reversion": [2, 0.1],
        "volatility": [0.4, 0.2],
    },
}


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("kind", OTHER_MODELS)
def test_a_foreign_put_is_a_martingale_under_every_model(kind, random):
    given = market(random, ACME={"type": kind, "currency": "USD"} | OTHER_MODELS[kind])
    result = stopwise.price_portfolio(request([trade(vanilla("put", 100, european(2)), "ACME")], [0.5, 1.8], given))
    found = result.netting_sets["A"]
    assert_near(found.value, result.total.value, 0.02 * random * result.total.value + result.total.std_error)
    for date in found.exposure.dates:
        assert_near(date.discounted_positive, found.value.value, found.value.std_error)


LAGGED = {"at": [0.4, 1], "paid_at": [0.9, 1.6], "pay": "S - 100"}
GAME = script("max(100 - S, 0)", bermudan(2, 8), issuer={"payoff": "max(100 - S, 0) + 6", "exercise": bermudan(2, 4)})
NOTE = {"type": "callable_note", "coupon": 0.02, "coupon_dates": {"end": 2, "count": 4}, "knock_in_barrier": 0.7}
BOND = {"type": "callable_bond", "coupon_rate": 0.03, "schedule": [0, 1, 2, 3, 4]}
ALONE = {
    "american": (vanilla("put", 110, american(2)), ["ACME"]),
    "knock_out": (KNOCK_OUT, ["ACME"]),
    "knock_in": (vanilla("put", 100, european(2)) | {"barrier": {"kind": "down_and_in", "level": 80}}, ["ACME"]),
    "exit": (LEAVING, ["ACME"]),
    "lagged": ({"type": "script", "events": [LAGGED]}, ["ACME"]),
    "game": (GAME, ["ACME"]),
    "asian": (vanilla("call", 100, european(2)) | {"type": "asian", "fixings": {"end": 2, "count": 4}}, ["ACME"]),
    "note": (NOTE | {"autocall": {"dates": [0.5, 1, 1.5], "barrier": 1}}, ["ACME"]),
    "basket": (basket("min", "put", 100, bermudan(2, 4)), ["ACME", "B", "C"]),
    "swaption": (swaption("receiver", on(0.2, 1), fixed_rate=0.027, schedule=[0.5, 1, 2, 3]), []),
    "bond": (BOND | {"calls": [{"dates": [1, 2], "price": 1, "notice_days": 200}]}, []),
}


@pytest.mark.parametrize("name", ALONE)
def test_one_trade_has_the_exposure_that_it_has_alone(name):
    (contract, assets), dates = ALONE[name], [0.3, 0.7, 1.4]
    share = {"type": "black_scholes", "spot": 100, "volatility": 0.3}
    given = {"currencies": {"EUR": {"rate": 0.025} if assets else EUR}, "assets": dict.fromkeys(assets, share)}
    model = share | {"spot": [100] * len(assets), "rate": 0.025} if assets else {"type": "hull_white"} | EUR
    alone = stopwise.price(
        {"model": model, "contract": contract, "outputs": ["exposure"], "exposure": {"dates": dates}}
    )
    found = netted([trade(contract, *assets)], dates, given)
    assert_near(found.value, alone.price, alone.interval.half_width, sharp=0.05)
    for ours, theirs in zip(found.exposure.dates, alone.exposure.dates, strict=True):
        assert_near(ours.discounted_positive, *dict(theirs.discounted_positive).values(), sharp=0.06)
        assert_near(ours.discounted_negative, *dict(theirs.discounted_negative).values(), sharp=np.inf)
        assert abs(ours.quantile - theirs.quantile) <= 4 * np.hypot(ours.quantile_std_error, theirs.quantile_std_error)


STILL = {"currencies": {"EUR": {"rate": 0}}, "assets": {"S": {"type": "black_scholes", "spot": 100, "volatility": 0.2}}}
FORWARD = trade({"type": "forward", "strike": 100, "expiry": 2}, "S")


def call(strike, years):
    return references.black_scholes("call", 100, strike, 0.2, 0, years)


@pytest.mark.parametrize(
    ("collateral", "truth"),
    [
        ({}, 0),
        ({"margin_period": 0.04}, call(100, 0.04)),
        ({"margin_period": 1}, call(100, 1)),
        ({"threshold": 10}, call(100, 1) - call(110, 1)),
        ({"minimum_transfer": 1000}, call(100, 1)),
        ({"minimum_transfer": 10}, call(100, 1) - call(110, 1) - 1000 * (call(109.995, 1) - call(110.005, 1))),
    ],
)
def test_collateral_leaves_a_forward_a_known_option(collateral, truth):
    found = netted([FORWARD], [1], STILL, {"collateral": collateral})
    assert_near(found.exposure.dates[0].discounted_positive, truth)
    assert_near(found.cva, LOSS * truth)


@pytest.mark.parametrize("collateral", [None, {"threshold": 2e4, "minimum_transfer": 5e3, "margin_period": 0.1}])
def test_shares_add_up_and_a_new_trade_adds_the_difference_of_two_sets(collateral):
    fx = trade({"type": "forward", "strike": 0.9, "expiry": 3}, "USDEUR", quantity=2e5)
    trades, dates = [trade(SWAP, currency="USD"), trade(swaption()), fx], {"end": 5, "count": 10}
    found = netted(trades, dates, terms={"collateral": collateral, "new_trades": ["2", "1"]})
    assert sum(each.value for each in found.cva_by_trade.values()) == pytest.approx(found.cva.value, rel=1e-9)
    for id, added in found.incremental_cva.items():
        without = netted(trades[: int(id)] + trades[int(id) + 1 :], dates, terms={"collateral": collateral}).cva
        assert_near(added, found.cva.value - without.value, np.hypot(found.cva.std_error, without.std_error), sharp=0.2)


def test_a_share_is_the_cvas_slope_in_the_trades_quantity():
    trades, dates = [trade(SWAP), trade(SWAP | {"side": "receiver"}, currency="USD")], [0.5, 1.5, 3.3]
    down, found, up = (
        netted([trades[0], trades[1] | {"quantity": each}], dates, relative_tolerance=1) for each in (0.9999, 1, 1.0001)
    )
    assert found.cva_by_trade["1"].value == pytest.approx((up.cva.value - down.cva.value) / 2e-4, rel=1e-3)


def test_a_bought_calls_cva_its_sensitivities_and_a_sold_ones_dva_are_blacks():
    def cva(spot=100, fx=0.9, rate=0.04):
        return LOSS * fx * references.black_scholes("call", spot, 100, 0.25, rate, 5, 0.01)

    given = market(random=False)
    given["currencies"]["USD"]["rate"] = {"times": [2, 5], "values": [0.03, 0.04]}
    found = netted([trade(CALL, "ACME")], [1], given, sensitivities=True)
    risk, rho = found.cva_risk, (cva(rate=0.0401) - cva(rate=0.0399)) / 2e-4
    assert_near(found.cva, cva())
    assert_near(risk.delta["ACME"], (cva(spot=100.1) - cva(spot=99.9)) / 0.2)
    assert_near(risk.delta["USDEUR"], cva(fx=1))
    assert_near(risk.rho["USD"], rho)
    assert_near(risk.curve["USD"][1], rho)
    assert_near(risk.hazard_rate, cva() / np.expm1(0.02))
    assert abs(risk.rho["EUR"].value) + abs(risk.curve["USD"][0].value) < 1e-6
    sold = netted([trade(CALL, "ACME", quantity=-1)], [1], given, own_credit={"hazard_rate": 0.02})
    assert_near(sold.dva, cva())
    assert sold.cva.value == 0


def test_an_exposure_that_no_path_reaches_is_not_certainly_nothing():
    found = netted([FORWARD | {"contract": FORWARD["contract"] | {"strike": 250}}], [1], STILL)
    assert abs(found.cva.value - LOSS * call(250, 1)) <= found.cva.std_error


def test_a_trade_that_the_joint_model_cannot_take_fails_by_name():
    rights = trade(vanilla("put", 100, bermudan() | {"rights": 2}), "S")
    result = stopwise.price_portfolio(request([FORWARD, rights, trade(CALL, "NONE"), trade({}, "S")], [1], STILL))
    found = result.netting_sets["A"]
    assert list(found.left_out) == ["2", "3", "1"]
    assert "several rights" in found.left_out["1"]
    assert list(found.cva_by_trade) == ["0"]
    assert not found.converged
    assert not result.converged
    assert any("Netting set A lacks" in each for each in result.warnings)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"netting_sets": {"B": {"hazard_rate": 0.01}}}, "no netting set named A"),
        ({"netting_sets": {"A": {"hazard_rate": -0.01}}}, "survival cannot rise"),
        ({"netting_sets": {"A": {"hazard_rate": 0.01, "new_trades": ["7"]}}}, "no trade with the id '7'"),
        ({"exposure": None}, "needs `exposure`"),
        ({"outputs": []}, 'need "exposure"'),
        ({"exposure": {"dates": [-1]}}, "from today on"),
        ({"market": market() | {"currencies": {"EUR": EUR, "USD": USD | {"fx": {"spot": 1}}}}}, "fx/volatility"),
        (
            {"market": market() | {"correlations": [{"between": x[:2], "value": -0.9} for x in CORRELATIONS]}},
            "eigenvalue",
        ),
    ],
)
def test_faults_of_the_whole_are_refused(changes, words):
    with pytest.raises(stopwise.InvalidRequest, match=words):
        stopwise.price_portfolio(request([trade(SWAP, currency="USD")], [1]) | changes)


class Elsewhere:
    """Runs the tasks backwards, from their pickles."""

    def map(self, tasks, deadline):
        return [pickle.loads(pickle.dumps(run(pickle.loads(pickle.dumps(task))))) for task in tasks[::-1]][::-1]


def test_a_set_has_the_same_bits_on_any_executor_and_beside_any_other_set():
    given = request([trade(SWAP), trade(swaption(), currency="USD"), trade(vanilla(), "ACME")], [0.5, 2.5])
    alone, stages = stopwise.price_portfolio(given).netting_sets["A"], []
    given["trades"].append({"id": "other", "netting_set": "B"} | trade(CALL, "ACME"))
    given["netting_sets"] = {"B": {"hazard_rate": 0.1}} | given["netting_sets"]
    assert stopwise.price_portfolio(given, Elsewhere(), stages.append).netting_sets["A"] == alone
    assert (stages[-1].stage, stages[-1].total) == ("exposure", 2)


def test_a_table_of_trades_names_their_sets_and_no_bad_row_drops_out_unseen():
    rows = ["id,netting_set,on,contract.type,contract.strike,contract.expiry", "good,A,S,forward,100,2"]
    rows += ["invalid,A,S,forward,100,", "unreadable,A,S,forward,much,2"]
    found = stopwise.price_portfolio(request([], [1], STILL) | {"trades": "\n".join(rows).encode()}).netting_sets["A"]
    assert_near(found.cva, LOSS * call(100, 1))
    assert list(found.left_out) == ["invalid", "unreadable"]


def test_the_figures_go_to_tables():
    result = stopwise.price_portfolio(request([FORWARD], [0.5, 1], STILL, {"new_trades": ["0"]}))
    found = result.netting_sets["A"]
    assert result.columns("netting_sets")["cva"] == [found.cva.value]
    assert result.columns("exposure")["quantile"] == [date.quantile for date in found.exposure.dates]
    assert result.columns("trade_cva")["incremental_cva"] == pytest.approx([found.cva.value])


def test_a_set_with_no_trade_left_is_worth_nothing():
    found = netted([trade(vanilla("put", 100, bermudan() | {"rights": 2}), "S")], [1], {**STILL, "assets": {}})
    assert (found.cva.value, list(found.left_out)) == (0, ["0"])


def test_a_value_that_lies_in_paths_that_were_not_drawn_is_in_the_error():
    result = stopwise.price_portfolio(request([trade(script("1e6 * (S > 300)", on(0.9, 1)), "S")], [0.95], STILL))
    (date,) = result.netting_sets["A"].exposure.dates
    truth = 1e6 * (call(299.99, 1) - call(300.01, 1)) / 0.02 - 1e6 * (call(299.99, 0.9) - call(300.01, 0.9)) / 0.02
    assert abs(date.discounted_positive.value - truth) <= 4 * date.discounted_positive.std_error


def test_a_fit_that_misses_the_trades_own_price_has_that_in_its_error(monkeypatch):
    """Both grids share the fault, so their difference does not show it."""
    from stopwise.methods.grid.outputs.values import GridValues

    exact = GridValues.continuation
    monkeypatch.setattr(GridValues, "continuation", lambda *given: 1.1 * exact(*given))
    found = netted([trade(script("max(S - 100, 0)", european(2)), "S")], [1], STILL)
    assert_near(found.cva, LOSS * call(100, 2), sharp=0.2)
    assert not found.converged


def test_a_value_that_lies_in_a_rare_jump_is_in_the_error():
    """Every path has some value, but most of it is in the one in 10,000 that jumps before the date."""
    jumps = {"jump_intensity": 0.015, "jump_mean": -0.65, "jump_volatility": 0.6}
    given = market(random=False, S={"type": "merton", "spot": 100, "volatility": 0.13, **jumps})
    asked = request([trade(vanilla("put", 70, european(0.007)), "S")], [0.006], given, relative_tolerance=0.1)
    result = stopwise.price_portfolio(asked)
    assert_near(result.netting_sets["A"].exposure.dates[0].discounted_positive, result.total.value, sharp=0.2)
