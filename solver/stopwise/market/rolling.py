"""A market carried to a later day with nothing new learnt, and a trade's terms as an earlier day reads them.

As for theta, the spots stay, and so do the forward rates and forward variances, date by date.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from math import sqrt
from typing import Any, TypeVar

from stopwise.market.clock import SAME_TIME, Clock
from stopwise.market.curves import Accrual, rate_curve, variance_curve
from stopwise.market.fields import updated
from stopwise.market.request_times import time_fields
from stopwise.market.surface import AXES
from stopwise.spec import Curve, Dividend, EvenSchedule, ParCurve, TenorSchedule, invalid
from stopwise.spec.base import Spec
from stopwise.spec.errors import pointer_to
from stopwise.spec.markets import Currency, Market
from stopwise.spec.models import Forwards
from stopwise.spec.surfaces import Surface
from stopwise.spec.times import DayCount, Time

_Part = TypeVar("_Part", bound=Spec)


def rolled(market: Market, today: date | None, day_count: DayCount, pointer: str) -> Market:
    """The market as of `today`, from its own `valuation_date`. Raises `InvalidRequest`."""
    if market.valuation_date is None or market.valuation_date == today:
        return market
    if today is None:
        raise invalid("/valuation_date", f"{pointer} has a valuation_date, so the request needs one")
    if market.valuation_date > today:
        raise invalid(f"{pointer}/valuation_date", f"This is after the request's, {today}: a market only rolls forward")
    before = Clock(market.valuation_date, day_count)
    roll = _Roll(before, Clock(today, day_count), before.fraction(today, f"{pointer}/valuation_date"))
    currencies = {
        name: roll.currency(each, pointer + pointer_to("currencies", name)) for name, each in market.currencies.items()
    }
    assets = {name: roll.asset(each, pointer + pointer_to("assets", name)) for name, each in market.assets.items()}
    fixings = {name: retimed(each, -roll.years, market.valuation_date) for name, each in market.fixings.items()}
    changes = {"valuation_date": today, "currencies": currencies, "assets": assets, "fixings": fixings}
    return market.model_copy(update=changes)


def retimed(part: _Part, years: float, today: date) -> _Part:
    """With `years` added to each time that is in years from `today`, so that another day reads the same date."""

    def moved(value: Any, name: str) -> Any:
        if isinstance(value, list):
            return [moved(each, "") for each in value]
        if isinstance(value, EvenSchedule | TenorSchedule):
            # One that starts today keeps that start, or its dates would move.
            start = value.start or (today if isinstance(value.end, date) else 0.0)
            ends = {"start": moved(start, ""), "end": moved(value.end, "")}
            if isinstance(value, TenorSchedule):
                ends["direction"] = "backward" if value.backward else "forward"
            return value.model_copy(update=ends)
        is_open_now = name == "start" and value == 0
        return value + years if isinstance(value, float | int) and not is_open_now else value

    for field in list(time_fields(part)):
        path = tuple(field.pointer.split("/")[1:])
        part = updated(part, path, lambda value, name=path[-1]: moved(value, name))  # type: ignore[misc]
    return part


@dataclass(frozen=True)
class _Roll:
    before: Clock
    after: Clock
    years: float
    """From the one's day to the other's."""

    def currency(self, currency: Currency, pointer: str) -> Currency:
        discounting = rate_curve(currency.rate, self.before, f"{pointer}/rate")
        changes = {"rate": self._rates(currency.rate, f"{pointer}/rate")}
        changes["forward_rate"] = self._rates(currency.forward_rate, f"{pointer}/forward_rate", discounting)
        changes["volatility"] = self._steps(currency.volatility, f"{pointer}/volatility")
        if currency.fx:
            volatility = self._volatilities(currency.fx.volatility, f"{pointer}/fx/volatility")
            changes["fx"] = currency.fx.model_copy(update={"volatility": volatility})
        if isinstance(quotes := currency.swaptions, list):
            assert self.before.today
            ahead = self._some_ahead([each.expiry for each in quotes], f"{pointer}/swaptions")
            changes["swaptions"] = [retimed(quotes[each], -self.years, self.before.today) for each in ahead]
        return currency.model_copy(update={name: each for name, each in changes.items() if each is not None})

    def asset(self, asset: Any, pointer: str) -> Any:
        rules: dict[str, Callable[[Any, str], Any]] = {
            "dividend_yield": self._rates,
            "volatility": self._surface if asset.type == "local_volatility" else self._volatilities,
            "forwards": self._forwards,
        }
        changes = {name: rules[name](value, f"{pointer}/{name}") for name, value in asset if name in rules}
        if dividends := getattr(asset, "dividends", None):
            changes |= self._dividends(asset.spot, dividends, f"{pointer}/dividends")
        return asset.model_copy(update=changes)

    def _rates(self, curve: Any, pointer: str, discounting: Accrual | None = None) -> Any:
        """Zero rates, from what is still to accrue. Par quotes are of their own day, so they become zero rates too."""
        if not isinstance(curve, Curve | ParCurve):
            return curve
        accrual = rate_curve(curve, self.before, pointer, discounting)
        return self._remaining(curve.times if isinstance(curve, Curve) else accrual.times, accrual, float, pointer)

    def _volatilities(self, curve: Any, pointer: str) -> Any:
        """Implied volatilities, from the variance that is still to come."""
        if not isinstance(curve, Curve):
            return curve
        return self._remaining(curve.times, variance_curve(curve, self.before, pointer), sqrt, pointer)

    def _remaining(self, pillars: Sequence[Time], accrual: Accrual, quote: Callable[[float], float], at: str) -> Any:
        """Past its last pillar a curve's last speed goes on, so it is then flat."""
        if not (ahead := [pillars[each] for each in self._ahead(pillars, at)]):
            return quote(accrual.speed(self.years))
        times = [self._time(each) for each in ahead]
        totals = [accrual.between(self.years, time) for time in self.before.times(ahead, at)]
        values = [quote(total / left) for total, left in zip(totals, self.after.times(times, at), strict=True)]
        return Curve.model_construct(times=times, values=values)

    def _steps(self, steps: Any, pointer: str) -> Any:
        """Instantaneous volatilities, each of which holds up to its time."""
        if isinstance(steps, list):
            return [self._steps(each, f"{pointer}/{factor}") for factor, each in enumerate(steps)]
        if not isinstance(steps, Curve):
            return steps
        ahead = self._ahead(steps.times, pointer)
        return self._kept(steps, ahead, ["values"], pointer) if ahead else steps.values[-1]

    def _surface(self, surface: Surface, pointer: str) -> Surface:
        """Each expiry that is left keeps its implied volatilities."""
        axes = [name for name in AXES if getattr(surface, name)]
        tables = ["values", *(name for name in axes if isinstance(getattr(surface, name)[0], list))]
        return self._kept(surface, self._some_ahead(surface.times, pointer), tables, pointer)

    def _forwards(self, forwards: Forwards, pointer: str) -> Forwards:
        """From the one that holds on the later day."""
        first = next(iter(self._ahead(forwards.times, pointer)), len(forwards.times))
        return self._kept(forwards, range(max(first - 1, 0), len(forwards.times)), ["values"], pointer)

    def _dividends(self, spot: float, dividends: list[Dividend], pointer: str) -> dict[str, Any]:
        """Dividends between the two days come off the spot."""
        times = self.before.times([each.time for each in dividends], pointer)
        for time, dividend in sorted(zip(times, dividends, strict=True), key=lambda each: each[0]):
            if 0 < time <= self.years + SAME_TIME:
                spot = spot * (1 - (dividend.fraction or 0)) - (dividend.amount or 0)
        if spot <= 0:
            raise invalid(pointer, "The dividends up to the valuation_date take the whole of the spot")
        ahead = (dividends[each] for each in self._ahead([each.time for each in dividends], pointer))
        return {"spot": spot, "dividends": [each.model_copy(update={"time": self._time(each.time)}) for each in ahead]}

    def _kept(self, part: _Part, places: Sequence[int], tables: list[str], pointer: str) -> _Part:
        """With only these of its `times`, and of the fields that have an entry for each."""
        times = dict(part)["times"]
        kept = {"times": [self._time(times[each]) for each in places]}
        for name in tables:
            if len(entries := getattr(part, name)) != len(times):
                raise invalid(f"{pointer}/{name}", f"There are {len(entries)} entries for {len(times)} times")
            kept[name] = [entries[each] for each in places]
        return part.model_copy(update=kept)

    def _ahead(self, times: Sequence[Time], pointer: str) -> list[int]:
        """The places of those that lie after the later day."""
        return [place for place, time in enumerate(times) if self.after.time(self._time(time), pointer) > SAME_TIME]

    def _some_ahead(self, times: Sequence[Time], pointer: str) -> list[int]:
        if not (ahead := self._ahead(times, pointer)):
            raise invalid(pointer, f"Every expiry has passed by {self.after.today}, so nothing is left to roll")
        return ahead

    def _time(self, time: Time) -> Time:
        return time - self.years if isinstance(time, float | int) else time
