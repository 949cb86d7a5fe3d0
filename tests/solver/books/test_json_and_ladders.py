import numpy as np
import pytest

import stopwise
from stopwise.books import BookOptions, read_csv, read_json
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest, parse
from tests.service.samples import PUT, changed

HESTON = {"type": "heston", "spot": 36, "rate": 0, "v0": 0.04, "kappa": 1, "theta": 0.04, "vol_of_vol": 0.3, "rho": 0}
HULL_WHITE = {"type": "hull_white", "rate": 0.03, "mean_reversion": 0.1, "volatility": 0.01}
EXPIRY = {"exercise": {"style": "european", "expiry": 1}}


def ladder(trade, **shifts):
    return list(read_json({"trades": [trade], **shifts}))


def test_trades_take_their_own_id_or_their_position_and_fail_alone():
    rows = list(read_json([PUT | {"id": "a"}, changed(PUT, "model", spot=-1), 5, PUT | {"id": []}, PUT]))
    assert [(row.id, row.request is not None) for row in rows] == [("a", 1), ("2", 0), ("3", 0), ("4", 0), ("5", 1)]
    assert rows[1].errors[0].pointer == "/model/spot"
    assert rows[1].errors[0].detail.startswith("Row 2: ")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([], {}, "one or more"),
        (PUT, {}, "`trades`"),
        ({"trades": [PUT], "spot_shift": [0]}, {}, "/spot_shift: There is no such field"),
        ({"trades": [PUT], "spot_shifts": [-10, 10]}, {}, "greater than -1"),
        ({"trades": [PUT], "spot_shifts": [0]}, {"spot_shifts": [0.1]}, "both"),
        ([PUT], {"date_order": "dmy"}, "for CSV"),
    ],
)
def test_a_fault_of_the_whole_book_raises(data, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read_json(data, BookOptions(**options))


def test_shifts_may_be_text():
    assert parse(BookOptions, {"spot_shifts": "-10%, 0,+0.07"}).spot_shifts == [-0.1, 0, 0.07]
    with pytest.raises(InvalidRequest, match="'ten' is not a shift"):
        parse(BookOptions, {"spot_shifts": "ten"})


def test_rungs_cover_the_grid_and_keep_the_settings():
    trade = changed(
        changed(PUT, "solver", seed=7), "model", spot=[100, 50], volatility=[0.25, {"times": [1], "values": [0.5]}]
    )
    trade = changed(trade, "contract", type="basket", aggregate="min")
    rows = ladder(trade, spot_shifts=[0, 0.5], volatility_shifts=[0, 0.125])
    assert [tuple(row.labels.values()) for row in rows] == [(0, 0), (0, 0.125), (0.5, 0), (0.5, 0.125)]
    assert rows[0].request == stopwise.Request(**trade)
    last = Deal.of(rows[-1].request).inputs
    assert (last.spot, last.volatility[0], last.volatility[1].values) == ([150, 75], 0.375, [0.625])
    assert rows[-1].request.solver == rows[0].request.solver


def test_under_heston_the_volatility_is_the_root_of_the_variance():
    (row,) = ladder(PUT | {"model": HESTON}, volatility_shifts=[0.1])
    assert Deal.of(row.request).inputs.v0 == pytest.approx(0.09)


@pytest.mark.parametrize(("struck_at", "pinned"), [(None, 36), (30, 30)])
@pytest.mark.parametrize(
    "contract",
    [
        {"type": "script", "payoff": "S / S0"},
        {"type": "callable_note", "coupon": 0.01, "coupon_dates": [1], "knock_in_barrier": 0.7},
    ],
)
def test_barriers_stay_where_they_were_struck(contract, struck_at, pinned):
    trade = {"model": PUT["model"], "contract": contract | EXPIRY | {"initial_spot": struck_at}}
    by_hand = changed(changed(trade, "model", spot=18), "contract", initial_spot=pinned)
    assert prices(trade, spot_shifts=[-0.5]) == [stopwise.price(by_hand).price]


def prices(trade, **shifts):
    return [item.result.price for item in stopwise.price_book([trade], **shifts).items]


def test_a_barrier_that_is_hit_today_stays_hit():
    def barrier(kind):
        return changed({"model": PUT["model"], "contract": PUT["contract"] | EXPIRY}, "contract", barrier=kind)

    shifts = {"spot_shifts": [0, 0.1]}
    assert prices(barrier({"kind": "down_and_out", "level": 37, "rebate": 2}), **shifts) == pytest.approx([2, 2])
    plain = prices(barrier(None), **shifts)
    assert prices(barrier({"kind": "down_and_in", "level": 37}), **shifts) == pytest.approx(plain, rel=2e-3)


def test_a_rung_beyond_the_other_barrier_does_not_undo_todays_hit():
    barriers = [{"when": "S >= 39", "pay": "5", "stop": True}, {"when": "S <= 37", "pay": "1", "stop": True}]
    script = {"type": "script", "events": [{"at": [1], "pay": "S"}], "barriers": barriers}
    assert prices({"model": PUT["model"], "contract": script}, spot_shifts=[0, 0.05, 0.2]) == pytest.approx([1, 1, 1])


def test_a_commoditys_initial_spot_stays_as_struck():
    forwards = {"times": [0, 0.5], "values": [30, 36]}
    gas = {"type": "forward_curve", "forwards": forwards, "reversion": 2, "volatility": 0.5, "rate": 0}
    ratio = {"type": "script", "events": [{"at": [1], "pay": "S / S0"}]}
    assert prices({"model": gas, "contract": ratio}, spot_shifts=[0, 0.1]) == pytest.approx([1.2, 1.32], rel=1e-3)


def test_a_trades_own_rung_is_refused_on_a_ladder_and_a_column_of_that_name_is_a_label():
    (row,) = ladder(PUT | {"rung": {"spot_shift": 0.1}}, spot_shifts=[0.2])
    assert row.errors[0].pointer == "/rung"
    (row,) = read_csv(b"model.type,contract.type,rung,spot_shift\nblack_scholes,vanilla,a,b\n")
    assert row.labels == {"rung": "a", "spot_shift": "b"}


@pytest.mark.parametrize(
    ("model", "shifts", "cause"),
    [
        (HESTON, {"volatility_shifts": [0, -0.3]}, "below 0"),
        ({"type": "paths", "times": [0, 1], "values": [[1, 2]], "rate": 0}, {"volatility_shifts": [0, 0.1]}, "has no"),
        (
            {"type": "ornstein_uhlenbeck", "spot": 0, "mean": 1, "reversion": 1, "volatility": 1, "rate": 0},
            {"spot_shifts": [0, 0.1]},
            "positive spot",
        ),
    ],
)
def test_a_rung_that_makes_no_sense_fails_alone(model, shifts, cause):
    trade = {"model": model, "contract": PUT["contract"] | EXPIRY}
    unshifted, shifted = ladder(trade, **shifts)
    Deal.of(unshifted.request)
    with pytest.raises(InvalidRequest, match=cause):
        stopwise.check(shifted.request)


def totals(trades, **shifts):
    return stopwise.price_book([trade | {"quantity": 1} for trade in trades], **shifts).totals


def test_a_trade_on_rates_keeps_its_value_on_a_spot_ladder():
    bond = {"model": HULL_WHITE, "contract": {"type": "callable_bond", "coupon_rate": 0.05, "schedule": [0, 1, 2]}}
    put = {"model": PUT["model"], "contract": PUT["contract"] | EXPIRY}
    both, alone = (totals(trades, spot_shifts=[-0.01, 0, 0.01]) for trades in ([bond, put], [put]))
    assert [(each.positions, each.left_out) for each in both] == [(2, 0)] * 3
    differences = [each.value - other.value for each, other in zip(both, alone, strict=True)]
    assert differences == pytest.approx([stopwise.price(bond).price] * 3)


@pytest.mark.parametrize("order", [1, -1])
def test_a_trade_that_fails_on_one_rung_is_in_no_total(order):
    put = {"model": PUT["model"], "contract": PUT["contract"] | EXPIRY, "id": "same"}
    trades, shifts = [changed(put, "model", volatility=0.05), {"model": 5}, put][::order], [-0.1, 0][::order]
    found, alone = totals(trades, volatility_shifts=shifts), totals([put], volatility_shifts=shifts)
    assert [(each.positions, each.left_out) for each in found] == [(1, 2)] * 2
    assert [each.value for each in found] == [each.value for each in alone]


def test_common_random_numbers_make_a_ladder_far_smoother_than_its_intervals():
    results = [stopwise.price(row.request) for row in ladder(PUT, spot_shifts=[-1e-4, 0, 1e-4])]
    steps = np.diff([result.price for result in results])
    assert (steps < 0).all()
    assert abs(steps[1] - steps[0]) < 0.1 * results[1].interval.half_width
