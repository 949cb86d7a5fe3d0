"""Dates that only pay are evaluated together."""

import numpy as np
import pytest
from scipy.stats import norm

import stopwise
from stopwise.methods.grid.backward.reach import layout_of
from stopwise.methods.grid.layout import layout
from stopwise.problem.deal import Deal
from stopwise.spec import Request, parse
from tests.solver.deals import assert_holds, black_scholes, hull_white, on, times

DAYS = times(1, 12).tolist()
FORWARDS = {"type": "forward_curve", "forwards": {"times": [0, 0.5], "values": [95, 110]}, "rate": 0.03}


def paying(model, pay, days=DAYS, events=(), **more):
    contract = {"type": "script", "events": [*events, {"at": days, "pay": pay}], **more}
    return {"model": model, "contract": contract, "solver": {"method": "grid"}}


def test_daily_bands_that_move_and_are_narrower_than_a_cell_are_worth_their_chances():
    days = times(1, 250)
    request = paying(black_scholes(), "100 + 5 * t < S < 100.1 + 5 * t", days.tolist()) | {"discount_spread": 0.01}

    def chance_below(level):
        return norm.cdf((np.log(level / 100) - 0.03 * days) / (0.2 * np.sqrt(days)))

    truth = np.exp(-0.06 * days) @ (chance_below(100.1 + 5 * days) - chance_below(100 + 5 * days))
    assert_holds(stopwise.price(request), truth)


@pytest.mark.parametrize(
    "given",
    [
        paying(FORWARDS | {"reversion": 3, "volatility": 0.5}, "S > 100"),
        paying(black_scholes(volatility=0.01, rate=0.1), "max(S - 100 - 10 * t, 0)"),
        paying(black_scholes(), "(S > 100 * discount(t + 1)) * (2 if 12 * t >= 5 else 1)"),
        paying(black_scholes(), "t * (S > 101)", payoff="4", exercise=on(0.5, 0.7)),
        paying(black_scholes([100, 90], correlation=0.3), "max(S * (1 + t) - 140) > 0", DAYS[:3]),
        paying(
            hull_white(),
            "fixed * (swap_rate(5) < 0.045)",
            DAYS[1:],
            [{"at": DAYS[:1], "set": {"fixed": "swap_rate(1)"}}],
            state={"fixed": 0},
        ),
        paying(hull_white([0.05, 0.5], [0.01, 0.008], correlation=-0.6), "swap_rate(5) > swap_rate(1)", DAYS[9:]),
    ],
)
def test_dates_give_together_what_they_give_alone(given, monkeypatch):
    given = given | {"solver": {"method": "grid", "relative_tolerance": 0.02}, "discount_spread": 0.01}
    assert layout_of(Deal.of(parse(Request, given))).paying
    together = stopwise.price(given)
    monkeypatch.setattr(layout, "paying_runs", lambda *_: ())
    layout_of.cache_clear()
    alone = stopwise.price(given)
    assert together.theory.grid.values == pytest.approx(alone.theory.grid.values, rel=1e-9)


def test_an_amount_that_is_undefined_on_a_later_date_is_refused_with_that_date():
    with pytest.raises(stopwise.InvalidRequest, match=r"NaN or infinite on a path at time 0\.75"):
        stopwise.price(paying(black_scholes(), "S * sqrt(0.7 - t)"))
