"""Contracts with an inventory: swing options, storage, several rights, and a script's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, starmap
from math import inf

from stopwise import spec
from stopwise.contracts.inventory import DateLimits, Inventory, Penalty, StockBand, VolumeRange
from stopwise.contracts.observables import Observables
from stopwise.contracts.script import Script, Writer, require_assets
from stopwise.market.clock import Clock
from stopwise.market.steps import step_at, step_times
from stopwise.spec import invalid


def swing(given: spec.Swing, market: Observables, clock: Clock) -> Script:
    """The stock is the volume taken so far."""
    require_assets(market, "swing", only_one=True)
    write, dates = Writer(market, {"strike": given.strike}, clock=clock), clock.upcoming(given.dates, "/contract/dates")
    daily = DateLimits((StockBand(-inf, *_span(given.daily, "/contract/daily")),))
    inventory = Inventory(given.taken, (daily,) * len(dates))
    inventory = _ending(inventory, given.total, write, "/contract/total", "the total")
    payoff = write.formula("S - strike" if given.right == "call" else "strike - S")
    return write.script(payoff, given.strike, inventory=inventory if dates else None)


def storage(given: spec.Storage, market: Observables, clock: Clock) -> Script:
    require_assets(market, "storage", only_one=True)
    terms = {"injection_cost": given.injection_cost, "withdrawal_cost": given.withdrawal_cost}
    terms |= {"injection_loss": given.injection_loss, "withdrawal_loss": given.withdrawal_loss}
    write, dates = Writer(market, terms, clock=clock), clock.upcoming(given.dates, "/contract/dates")
    on = partial(_on_dates, dates, clock)
    stocks = [*zip(on(given.min_stock, "/contract/min_stock"), on(given.capacity, "/contract/capacity"), strict=True)]
    for time, (least, most) in zip(dates, stocks, strict=True):
        if least > most:
            raise invalid("/contract/min_stock", f"At time {time:.6g} it is {least:g}, above the capacity of {most:g}")
    whole = 0.0, max(given.capacity.values) if isinstance(given.capacity, spec.Steps) else given.capacity
    out, into = on(given.withdrawal, "/contract/withdrawal"), on(given.injection, "/contract/injection")
    volumes, linear = [(-each, most) for each, most in zip(out, into, strict=True)], given.ratchet_shape == "linear"
    if linear and not given.ratchets:
        raise invalid("/contract/ratchet_shape", "There are no ratchets to draw lines between")
    _check_ratchets(given.ratchets, whole, "/contract/ratchets", linear)
    limits = _limits(volumes, given.ratchets, stocks, on, "/contract/ratchets", linear)
    sale = write.formula("S * (1 - withdrawal_loss) - withdrawal_cost")
    inventory = Inventory(_within(given.initial, whole, "/contract/initial"), limits, withdrawal_payoff=sale)
    _check_each_date(inventory, dates)
    inventory = _ending(inventory, given.final, write, "/contract/final", "the stock")
    purchase = write.formula("-S / (1 - injection_loss) - injection_cost")
    return write.script(purchase, 0, inventory=inventory if dates else None)


def script_inventory(given: spec.Inventory, dates: Sequence[float], clock: Clock, write: Writer) -> Inventory | None:
    """None if no date is left."""
    pointer, count = "/contract/inventory", len(dates)
    volume, stock = _span(given.volume, pointer + "/volume"), _span(given.stock, pointer + "/stock")
    if given.ratchets and not volume[0] <= 0 <= volume[1]:
        raise invalid(pointer + "/volume", "With ratchets, a volume of 0 must be allowed")
    _check_ratchets(given.ratchets, stock, pointer + "/ratchets")
    on = partial(_on_dates, dates, clock)
    limits = _limits([volume] * count, given.ratchets, [stock] * count, on, pointer + "/ratchets")
    inventory = Inventory(_within(given.initial, stock, pointer + "/initial"), limits)
    if given.withdrawal_payoff:
        if dates and all(band.least >= 0 for band in inventory.bands):
            raise invalid(pointer + "/withdrawal_payoff", "The stock cannot fall, as no volume below 0 is allowed")
        sale = write.formula(given.withdrawal_payoff, pointer + "/withdrawal_payoff")
        inventory = replace(inventory, withdrawal_payoff=sale)
    if dates and not inventory.feasible:
        raise invalid(pointer + "/stock", f"Over {count} dates, no volumes keep the stock within these limits")
    inventory = _ending(inventory, given.final, write, pointer + "/final", "the stock")
    return inventory if dates else None


def with_rights(script: Script, rights: int, dates: int) -> Script:
    """An exercise is a volume of 1. The limits are whole numbers, so part of a right is never better."""
    if script.inventory:
        raise invalid("/contract/exercise/rights", "The inventory already says how much may be taken")
    counter = Inventory(
        0.0, (DateLimits((StockBand(-inf, 0.0, 1.0),), (0.0, float(rights))),) * dates, counts_rights=True
    )
    return replace(script, inventory=counter) if dates else script


def _span(given: spec.Limits | spec.VolumeLimits, pointer: str) -> VolumeRange:
    least, most = -inf if given.min is None else given.min, inf if given.max is None else given.max
    if least > most:
        raise invalid(pointer + "/min", f"The minimum, {least:g}, is above the maximum, {most:g}")
    return least, most


def _within(initial: float, stock: VolumeRange, pointer: str) -> float:
    if not stock[0] <= initial <= stock[1]:
        raise invalid(pointer, f"The initial stock, {initial:g}, is outside the limits {stock[0]:g} to {stock[1]:g}")
    return initial


def _on_dates(dates: Sequence[float], clock: Clock, given: float | spec.Steps, pointer: str) -> list[float]:
    if not isinstance(given, spec.Steps):
        return [given] * len(dates)
    starts = step_times(given, clock, pointer)
    return [given.values[step_at(starts, time)] for time in dates]


def _check_ratchets(ratchets: list[spec.Ratchet], stock: VolumeRange, pointer: str, linear: bool = False) -> None:
    """A line may end at the top of the stock, where a step would hold for no other stock."""
    for index, (below, edge) in enumerate(pairwise([stock[0], *(ratchet.stock for ratchet in ratchets)])):
        if not (below < edge < stock[1] or (linear and below < edge == stock[1])):
            limits = f"above {stock[0]:g} and {'up to' if linear else 'below'} {stock[1]:g}"
            raise invalid(
                f"{pointer}/{index}/stock", f"Ratchets must rise, {limits}. The first has other rates below it"
            )


def _limits(
    volumes: list[VolumeRange],
    ratchets: list[spec.Ratchet],
    stocks: list[VolumeRange],
    on_dates: Callable[[float | spec.Steps, str], list[float]],
    pointer: str,
    linear: bool = False,
) -> tuple[DateLimits, ...]:
    """For each date, from its volumes below the first ratchet and its limits on the stock. Like dates share theirs."""

    @cache
    def of(volume: VolumeRange, stock: VolumeRange, *rates: float) -> DateLimits:
        rows = zip(ratchets, rates[::2], rates[1::2], strict=True)
        bands = [StockBand(ratchet.stock, -out, into) for ratchet, out, into in rows]
        if linear:
            bands = [*starmap(_line, pairwise([StockBand(0.0, *volume), *bands])), bands[-1]]
        return DateLimits((StockBand(-inf, *volume), *bands), stock)

    names = ("withdrawal", "injection")
    rates = (on_dates(getattr(each, n), f"{pointer}/{i}/{n}") for i, each in enumerate(ratchets) for n in names)
    return tuple(map(of, volumes, stocks, *rates))


def _line(band: StockBand, above: StockBand) -> StockBand:
    width = above.stock - band.stock
    return band._replace(least_slope=(above.least - band.least) / width, most_slope=(above.most - band.most) / width)


def _check_each_date(store: Inventory, dates: Sequence[float]) -> None:
    """Names the first date whose limits on the stock no volumes can meet."""
    for date, (time, limits) in enumerate(zip(dates, store.limits, strict=True)):
        if not store.reachable[date + 1]:
            reached = limits._replace(stock=(0.0, inf)).reached_from(store.reachable[date], store.resolution)
            (least, most), can = limits.stock, _spans(reached)
            name, must = ("min_stock", f"least {least:g}") if least > reached[0][0] else ("capacity", f"most {most:g}")
            raise invalid(f"/contract/{name}", f"At time {time:.6g} the stock must be at {must}, and can only be {can}")


def _spans(spans: list[VolumeRange]) -> str:
    return " or ".join(f"from {low:.12g} to {high:.12g}" for low, high in spans)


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
        reached = inventory.reachable[-1]
        must = f"at least {hard[0]:.12g}" if hard[0] > reached[0][0] else f"at most {hard[1]:.12g}"
        must = f"{hard[0]:.12g}" if hard[0] == hard[1] else must
        raise invalid(pointer, f"After {ending.dates} dates {what} must be {must}, and can only be {_spans(reached)}")
    return ending
