"""Calls and puts: on one asset, on a basket, and on a running mean."""

from stopwise import spec
from stopwise.contracts.script import Script, Writer, option_payoff, require_assets
from stopwise.market.clock import Clock, distinct
from stopwise.models.protocol import Model
from stopwise.spec import invalid


def vanilla(given: spec.Vanilla, model: Model, clock: Clock) -> Script:
    require_assets(model, "vanilla", only_one=True)
    write = Writer(model, {"strike": given.strike})
    return write.script(write.formula(option_payoff(given.right, "S")), given.strike)


def basket(given: spec.Basket, model: Model, clock: Clock) -> Script:
    require_assets(model, "basket")
    weights = given.weights or [1 / model.assets if given.aggregate == "geometric" else 1.0] * model.assets
    if len(weights) != model.assets:
        raise invalid("/contract/weights", f"There are {len(weights)} weights for {model.assets} assets")
    if given.aggregate == "geometric":
        underlying = "prod(S ** weights)"
    else:
        underlying = f"{given.aggregate}({'S' if set(weights) == {1} else 'weights * S'})"
    write = Writer(model, {"strike": given.strike, "weights": weights})
    return write.script(write.formula(option_payoff(given.right, underlying)), given.strike)


def asian(given: spec.Asian, model: Model, clock: Clock) -> Script:
    """Before the first fixing there is no mean, and exercise pays nothing."""
    require_assets(model, "asian", only_one=True)
    times = distinct(clock.times(clock.entries(given.fixings, "/contract/fixings"), "/contract/fixings"))
    past, passed = given.past_fixings, sum(time < 0 for time in times)
    if passed > len(past):
        raise invalid("/contract/past_fixings", f"{passed} fixing dates have passed, but there are {len(past)} values")
    state = {"average": sum(past) / len(past) if past else 0.0, "fixed": float(len(past))}
    write = Writer(model, {"strike": given.strike}, state)
    fixing = write.assign(times[passed:], {"average": "average + (S - average) / (fixed + 1)", "fixed": "fixed + 1"})
    payoff = option_payoff(given.right, "average") + ("" if past else " * (fixed > 0)")
    return write.script(write.formula(payoff), given.strike, events=(fixing,))
