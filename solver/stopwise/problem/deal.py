"""A request, checked and compiled: its model, its script and its exercise rights, all in years."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stopwise import spec
from stopwise.contracts import TEMPLATES
from stopwise.contracts.expressions.analysis import has_ridge, is_nonnegative
from stopwise.contracts.script import Script
from stopwise.market.clock import SAME_TIME, Clock
from stopwise.models import MODELS
from stopwise.models.protocol import Model
from stopwise.problem.stationarity import check_perpetual
from stopwise.spec import Request, invalid

_EXERCISE = "/contract/exercise"
_LARGEST_EXPONENT = 300


@dataclass(frozen=True, eq=False)
class Deal:
    request: Request
    model: Model
    script: Script
    clock: Clock
    decisions: list[float]
    """The exercise dates; under American exercise, the two ends of the window; if perpetual, 0 and the first date."""

    @staticmethod
    def of(request: Request) -> "Deal":
        clock = Clock(request.valuation_date, request.day_count)
        model = MODELS[request.model.type](request.model, clock)
        script = TEMPLATES[request.contract.type](request.contract, model, clock)
        deal = Deal(request, model, script, clock, _decisions(request, clock))
        deal._check()
        return deal

    @property
    def style(self) -> str:
        return self.request.contract.exercise.style

    @property
    def on_own_paths(self) -> bool:
        """Whether the caller's own paths stand in for a model, so that no fresh sample can be drawn."""
        return self.request.model.type == "paths"

    @property
    def event_times(self) -> list[float]:
        return [time for event in self.script.events for time in event.times]

    @cached_property
    def horizon(self) -> float:
        """The last time at which anything can be paid or decided; -1 if that is past."""
        payments = (event.times[-1] for event in self.script.events if event.pay and event.times)
        return max((*self.decisions[-1:], *payments), default=-1.0)

    @cached_property
    def lifetime(self) -> float:
        """The years over which paths matter."""
        return 1 / self.model.rate(1) if self.style == "perpetual" else max(self.horizon, SAME_TIME)

    @property
    def scale(self) -> float:
        """The largest spot, strike or notional."""
        return max(self.script.scale, float(np.max(np.abs(getattr(self.request.model, "spot", 1.0)))))

    @property
    def waiting_is_free(self) -> bool:
        """Whether never exercising is provably worth at least 0 to the decider, so a payoff of 0 is never best."""
        flows = self.script.flows()
        return not flows or (self.script.sign > 0 and all(is_nonnegative(flow.root) for flow in flows))

    @property
    def grid_order(self) -> float | None:
        """Under continuous exercise, the power of the time step at which a Bermudan grid's shortfall falls."""
        if self.style != "american" or len(self.decisions) < 2:
            return None
        return 0.5 if has_ridge(self.script.payoff.root, self.script.sign) else 1.0

    def _check(self) -> None:
        if self.style == "american" and self.script.running:
            raise invalid("/contract/running", "American exercise has no dates to pay `running` on: use an event")
        if self.style == "american" and not self.model.continuous:
            raise invalid(_EXERCISE + "/style", "This model has no values between its dates: use bermudan exercise")
        if self.style == "perpetual":
            check_perpetual(self.model, self.script)
        self.model.check_dates(sorted({*self.decisions, *self.event_times}))
        horizon = max(self.horizon, 1e-6)
        variance = np.diag(self.model.log_moments(horizon)[1]).max(initial=0) * horizon
        if abs(self.model.rate(horizon)) > _LARGEST_EXPONENT:
            raise invalid("/model/rate", "Over this horizon the discount factor leaves floating point: 0.05 is 5%")
        if variance > _LARGEST_EXPONENT and self.model.positive:
            raise invalid("/model/volatility", "Over this horizon the prices leave floating point: 0.2 is 20%")


def _decisions(request: Request, clock: Clock) -> list[float]:
    match request.contract.exercise:
        case spec.European(expiry=expiry):
            return clock.upcoming([expiry], _EXERCISE + "/expiry")
        case spec.Bermudan(dates=dates):
            return clock.upcoming(dates, _EXERCISE + "/dates")
        case spec.Perpetual(every=every):
            return [0.0, every]
        case spec.American(expiry=expiry, start=start):
            opens = max(clock.time(start, _EXERCISE + "/start"), 0.0)
            closes = clock.upcoming([expiry], _EXERCISE + "/expiry")
            if closes and opens > closes[0] + SAME_TIME:
                raise invalid(_EXERCISE + "/start", "The window must open no later than the expiry")
            return [opens, *closes] if closes and closes[0] - opens > SAME_TIME else closes
