"""Contracts with an inventory: swing options, storage, several rights, and a script's own."""

from dataclasses import replace
from math import inf

from stopwise import spec
from stopwise.contracts.inventory import Band, Inventory, Penalty, Span
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Script, Writer, require_assets
from stopwise.market.clock import Clock
from stopwise.spec import invalid


def swing(given: spec.Swing, market: Observables, clock: Clock) -> Script:
    """The stock is the volume taken so far."""
    require_assets(market, "swing", only_one=True)
    write, dates = Writer(market, {"strike": given.strike}, clock=clock), clock.upcoming(given.dates, "/contract/dates")
    inventory = Inventory(len(dates), given.taken, (Band(-inf, *_span(given.daily, "/contract/daily")),))
    inventory = _ending(inventory, given.total, write, "/contract/total", "the total")
    payoff = write.formula("S - strike" if given.right == "call" else "strike - S")
    return write.script(payoff, given.strike, inventory=inventory if dates else None)


def storage(given: spec.Storage, market: Observables, clock: Clock) -> Script:
    require_assets(market, "storage", only_one=True)
    costs = {"injection_cost": given.injection_cost, "withdrawal_cost": given.withdrawal_cost}
    write, dates = Writer(market, costs, clock=clock), clock.upcoming(given.dates, "/contract/dates")
    stock = 0.0, given.capacity
    bands = _bands((-given.withdrawal, given.injection), given.ratchets, stock, "/contract/ratchets")
    sale = write.formula("S - withdrawal_cost")
    inventory = Inventory(len(dates), _within(given.initial, stock, "/contract/initial"), bands, stock)
    inventory = _ending(replace(inventory, withdrawal_payoff=sale), given.final, write, "/contract/final", "the stock")
    return write.script(write.formula("-S - injection_cost"), 0, inventory=inventory if dates else None)


def script_inventory(given: spec.Inventory, dates: int, write: Writer) -> Inventory | None:
    """None if no date is left."""
    pointer = "/contract/inventory"
    volume, stock = _span(given.volume, pointer + "/volume"), _span(given.stock, pointer + "/stock")
    if given.ratchets and not volume[0] <= 0 <= volume[1]:
        raise invalid(pointer + "/volume", "With ratchets, a volume of 0 must be allowed")
    bands = _bands(volume, given.ratchets, stock, pointer + "/ratchets")
    inventory = Inventory(dates, _within(given.initial, stock, pointer + "/initial"), bands, stock)
    if given.withdrawal_payoff:
        if all(band.least >= 0 for band in bands):
            raise invalid(pointer + "/withdrawal_payoff", "The stock cannot fall, as no volume below 0 is allowed")
        sale = write.formula(given.withdrawal_payoff, pointer + "/withdrawal_payoff")
        inventory = replace(inventory, withdrawal_payoff=sale)
    if not inventory.feasible:
        raise invalid(pointer + "/stock", f"Over {dates} dates, no volumes keep the stock within these limits")
    inventory = _ending(inventory, given.final, write, pointer + "/final", "the stock")
    return inventory if dates else None


def with_rights(script: Script, rights: int, dates: int) -> Script:
    """An exercise is a volume of 1. The limits are whole numbers, so part of a right is never better."""
    if script.inventory:
        raise invalid("/contract/exercise/rights", "The inventory already says how much may be taken")
    counter = Inventory(dates, 0.0, (Band(-inf, 0.0, 1.0),), (0.0, float(rights)), counts_rights=True)
    return replace(script, inventory=counter) if dates else script


def _span(given: spec.Limits | spec.VolumeLimits, pointer: str) -> Span:
    least, most = -inf if given.min is None else given.min, inf if given.max is None else given.max
    if least > most:
        raise invalid(pointer + "/min", f"The minimum, {least:g}, is above the maximum, {most:g}")
    return least, most


def _within(initial: float, stock: Span, pointer: str) -> float:
    if not stock[0] <= initial <= stock[1]:
        raise invalid(pointer, f"The initial stock, {initial:g}, is outside the limits {stock[0]:g} to {stock[1]:g}")
    return initial


def _bands(volume: Span, ratchets: list[spec.Ratchet], stock: Span, pointer: str) -> tuple[Band, ...]:
    bands = [Band(-inf, *volume)]
    for index, ratchet in enumerate(ratchets):
        if not max(stock[0], bands[-1].stock) < ratchet.stock < stock[1]:
            limits = f"above {stock[0]:g} and below {stock[1]:g}"
            raise invalid(
                f"{pointer}/{index}/stock", f"Ratchets must rise, {limits}. The first has other rates below it"
            )
        bands.append(Band(ratchet.stock, -ratchet.withdrawal, ratchet.injection))
    return tuple(bands)


def _ending(inventory: Inventory, given: float | spec.FinalLimits, write: Writer, pointer: str, what: str) -> Inventory:
    """With its final limits, each of which is hard unless it has a penalty."""
    total = given if isinstance(given, spec.FinalLimits) else spec.FinalLimits(min=given, max=given)
    hard, penalties = list(_span(total, pointer)), []
    for end, (side, limit, name) in enumerate([(-1, "min", "shortfall_penalty"), (1, "max", "excess_penalty")]):
        if (price := getattr(total, name)) is not None:
            if getattr(total, limit) is None:
                raise invalid(f"{pointer}/{name}", f"This penalty needs a `{limit}` to be counted from")
            penalties.append(Penalty(side, hard[end], write.formula(str(price), f"{pointer}/{name}")))
            hard[end] = side * inf
    ending = replace(inventory, final=(hard[0], hard[1]), penalties=tuple(penalties))
    if ending.dates and not ending.feasible:
        reached = inventory.final_stocks()
        can = " or ".join(f"from {low:.12g} to {high:.12g}" for low, high in reached)
        must = f"at least {hard[0]:.12g}" if hard[0] > reached[0][0] else f"at most {hard[1]:.12g}"
        must = f"{hard[0]:.12g}" if hard[0] == hard[1] else must
        raise invalid(pointer, f"After {ending.dates} dates {what} must be {must}, and can only be {can}")
    return ending
