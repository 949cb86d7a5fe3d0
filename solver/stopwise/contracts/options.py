"""Calls and puts: on one asset, on a basket, and on a running mean."""

from dataclasses import replace
from math import inf

from stopwise import spec
from stopwise.contracts.barriers import Barrier
from stopwise.contracts.exercise import last_date
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Event, Script, Writer, option_payoff, require_assets
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.spec import invalid


def vanilla(given: spec.Vanilla, market: Observables, clock: Clock) -> Script:
    require_assets(market, "vanilla", only_one=True)
    if given.barrier:
        return _barrier_option(given, given.barrier, market, clock)
    write = Writer(market, {"strike": given.strike})
    return write.script(write.formula(option_payoff(given.right, "S")), given.strike)


def _barrier_option(given: spec.Vanilla, terms: spec.VanillaBarrier, market: Observables, clock: Clock) -> Script:
    """A knock-out's rebate is paid at the hit, and a knock-in's at expiry if there was none."""
    knocks_in, pointer = terms.kind.endswith("_in"), "/contract/barrier"
    if terms.level <= 0 and market.positive:
        raise invalid(pointer + "/level", "This model's spot stays above 0, and so must the level")
    start = -inf if terms.start is None else clock.time(terms.start, pointer + "/start")
    if start > 0 or (terms.dates and terms.start is not None):
        raise invalid(pointer + "/start", "This is for a continuous watch that has begun")
    expiry = last_date(given.exercise, clock)
    if knocks_in and terms.rebate and expiry == inf:
        raise invalid(pointer + "/rebate", "A knock-in's rebate is paid at expiry, and a perpetual option has none")
    constants = {"strike": given.strike, "level": terms.level, "rebate": terms.rebate}
    write = Writer(market, constants, {"knocked_in": 0.0} if knocks_in else {})
    hit, payoff = "S >= level" if terms.kind.startswith("up") else "S <= level", option_payoff(given.right, "S")
    dates = clock.ordered(terms.dates, pointer + "/dates") if terms.dates else []
    if dates and dates[-1] >= 0 and dates[-1] > expiry + SAME_TIME:
        raise invalid(pointer + "/dates", "These run past the last date of exercise")
    events = list[Event]()
    if knocks_in:
        payoff = f"{payoff} if knocked_in else 0"
        events += [write.assign(dates, {"knocked_in": f"max(knocked_in, {hit})"})] if dates else []
        if terms.rebate and expiry >= 0:
            events.append(Event([expiry], pay=write.formula("0 if knocked_in else rebate")))
    elif dates:
        events += [Event(dates, pay=write.formula(f"rebate if {hit} else 0"))] if terms.rebate else []
        events.append(Event(dates, stop_if=write.formula(hit)))
    script = write.script(write.formula(payoff), given.strike, events=tuple(events))
    if terms.dates:
        return script
    assign = [(write.vocabulary.names["knocked_in"], 1.0)] if knocks_in else []
    rebate = write.formula("rebate") if terms.rebate and not knocks_in else None
    return replace(script, barriers=(Barrier.of(write.formula(hit, pointer), start, expiry, market, assign, rebate),))


def basket(given: spec.Basket, market: Observables, clock: Clock) -> Script:
    require_assets(market, "basket")
    weights = given.weights or [1 / market.assets if given.aggregate == "geometric" else 1.0] * market.assets
    if len(weights) != market.assets:
        raise invalid("/contract/weights", f"There are {len(weights)} weights for {market.assets} assets")
    if given.aggregate == "geometric":
        underlying = "prod(S ** weights)"
    else:
        underlying = f"{given.aggregate}({'S' if set(weights) == {1} else 'weights * S'})"
    write = Writer(market, {"strike": given.strike, "weights": weights})
    return write.script(write.formula(option_payoff(given.right, underlying)), given.strike)


def asian(given: spec.Asian, market: Observables, clock: Clock) -> Script:
    """Before the first fixing there is no mean, and exercise pays nothing."""
    require_assets(market, "asian", only_one=True)
    times = clock.ordered(given.fixings, "/contract/fixings")
    past, passed = given.past_fixings, sum(time < 0 for time in times)
    refusal = None
    if passed > len(past):
        refusal = invalid(
            "/contract/past_fixings", f"{passed} fixing dates have passed, but there are {len(past)} values"
        )
        if past:
            raise refusal
    state = {"average": sum(past) / len(past) if past else 0.0, "fixed": float(len(past))}
    write = Writer(market, {"strike": given.strike}, state)
    fixing = write.assign(
        times[passed:] if past else times, {"average": "average + (S - average) / (fixed + 1)", "fixed": "fixed + 1"}
    )
    payoff = option_payoff(given.right, "average") + ("" if past else " * (fixed > 0)")
    return write.script(write.formula(payoff), given.strike, events=(fixing,), without_fixings=refusal)
