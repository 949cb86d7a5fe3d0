"""What follows from a script and a model together: the dates that matter, the payoffs, and the kind of problem."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from stopwise.arrays import Array, Value
from stopwise.contracts.exercise import Window
from stopwise.contracts.expressions.analysis import is_nonnegative
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.provisions import Provision
from stopwise.contracts.script import Script
from stopwise.contracts.switching import payoff_switching_times
from stopwise.market.clock import MOMENT, SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual, pillars_by_size
from stopwise.models.capabilities import GivenPaths
from stopwise.models.log_diffusion import LogDiffusion
from stopwise.models.protocol import Model
from stopwise.problem.decision import Decision, Stopping
from stopwise.problem.game import best_of, contested_windows, stops_on_ridges
from stopwise.spec import ExposureSettings, GreekSettings, Request, Solver
from stopwise.spec.models import ModelSpec

EXPOSURE = "/exposure/dates"
_FEW_PILLARS, _MOST_PILLARS, _SPIKE = 32, 256, 5e-4
"""Each pillar costs every time grid a step. Past the first few, one is kept only if it moves a curve's total variance
or accrued rate by `_SPIKE`, as an earnings day with a move of 2.2% does. Steps across the rest still accrue them."""


@dataclass(frozen=True, eq=False)
class Terms:
    request: Request
    """As it was asked. No move of the market rewrites it, and methods read the deal instead."""
    inputs: ModelSpec
    """The market as this trade sees it: a request's own, a portfolio's for what the trade is on, or a move of those."""
    model: Model
    script: Script
    clock: Clock
    decisions: list[float]
    """The exercise dates; under American exercise, the two ends of the window; if perpetual, 0 and the first date."""
    windows: tuple[Window, ...] = ()
    """Under American exercise, when one may exercise, in order. There are several if blackouts cut the window."""

    @property
    def solver(self) -> Solver:
        return self.request.solver

    @property
    def outputs(self) -> Sequence[str]:
        return self.request.outputs

    @property
    def greeks(self) -> GreekSettings | None:
        return self.request.greeks

    @property
    def exposure(self) -> ExposureSettings | None:
        return self.request.exposure

    @cached_property
    def style(self) -> str:
        exercise = None if self.script.provisions else getattr(self.request.contract, "exercise", None)
        return exercise.style if exercise else "american" if self.windows else "bermudan"

    @cached_property
    def is_game(self) -> bool:
        """Whether the decider has an opponent who may stop too."""
        return any(each.side != self.script.sign for each in self.script.provisions)

    @property
    def start(self) -> Array:
        """Today's state before its events, as [factor or variable, 1, 1]."""
        return np.append(self.model.start, self.script.opening)[:, None, None]

    def scope(self, time: float, state: Array) -> Scope:
        """For reading formulas on a state [factor or variable, ...]. A value that is not finite is read as 0."""
        factors = self.model.factors
        return Scope(self.model, time, state[:factors], list(state[factors:]), strict=False)

    def open_provisions(self, time: float, side: int) -> list[Provision]:
        """For theta, a time just before today has today's."""
        return [each for each in self.script.provisions if each.side == side and each.is_open(max(time, 0.0))]

    def payoff(self, scope: Scope, alive: Value = 1.0) -> Value:
        """What exercise pays the decider, at a time when someone may stop; -∞ where that is the opponent alone."""
        if self.script.provisions:
            return best_of(self.open_provisions(scope.time, self.script.sign), self.model, scope, alive)
        payoff = scope.checked(self.script.payoff, alive)
        return payoff if self.script.sign > 0 else -payoff

    def ceiling(self, scope: Scope, alive: Value = 1.0) -> Value:
        """What the decider gets if the opponent stops; ∞ where the opponent cannot."""
        return -best_of(self.open_provisions(scope.time, -self.script.sign), self.model, scope, alive)

    def running(self, scope: Scope) -> Value:
        """What going on pays the decider on a decision date."""
        return self.script.sign * scope.checked(self.script.running) if self.script.running else 0.0

    def stops(self, scope: Scope, holding: Value, tie: Value = 0.0) -> tuple[Array, Array]:
        """Where the decider stops; and where, if the decider does not, an opponent does.

        `holding` is what going on is worth, with the running payment. A side stops if that loses it no more than `tie`.
        """
        ceiling = self.ceiling(scope)
        own = self.decision.exercises(self.payoff(scope), np.minimum(ceiling, holding - tie))
        return own, ~own & (ceiling <= holding + tie)

    @property
    def on_own_paths(self) -> bool:
        """Whether the caller's own paths stand in for a model, so that no fresh sample can be drawn."""
        return isinstance(self.model, GivenPaths)

    @property
    def event_times(self) -> list[float]:
        return [time for event in self.script.events for time in event.times]

    @cached_property
    def switching_times(self) -> list[float]:
        """Under continuous exercise, when the payoff jumps, kinks or peaks because of `t`, in order."""
        script = self.script
        payoffs = [formula for each in script.provisions for formula in each.formulas()] or [script.payoff]
        if not self.windows or not (timed := [payoff for payoff in payoffs if payoff.root.timed]):
            return []
        span = self.decisions[0], self.decisions[-1]
        found = distinct(time for payoff in timed for time in payoff_switching_times(script, payoff, self.model, *span))
        # Today has one decision alone, so a jump today is seen from a moment later.
        times = [time if time > SAME_TIME else MOMENT for time in found]
        return [time for time in times if self.may_exercise(time, time)]

    @cached_property
    def provision_times(self) -> list[float]:
        """When any provision opens or closes, in order."""
        return distinct(time for each in self.script.provisions for window in each.windows for time in window)

    @cached_property
    def exit_times(self) -> list[float]:
        """When the intensity of a random exit changes, or its pay jumps, kinks or peaks because of `t`."""
        leaving = self.script.exit
        if not leaving or self.horizon <= 0:
            return []
        switches = payoff_switching_times(self.script, leaving.pay, self.model, 0, self.horizon) if leaving.pay else []
        curves = [leaving.hazard, *([*self.model.curves(), self.model.spread] if leaving.pay else [])]
        jumps = (time for time in self.model.jump_times if leaving.pay and time < self.horizon)
        return [*switches, *jumps, *_pillars(curves, 0.0, self.horizon, lambda _: True)]

    @cached_property
    def exposure_times(self) -> list[float]:
        return self.clock.upcoming(self.exposure.dates, EXPOSURE) if self.exposure else []

    @cached_property
    def observed_times(self) -> list[float]:
        """Where the timeline stops for the exposure's values. A price's timeline does not."""
        return []

    @cached_property
    def fixing_times(self) -> list[float]:
        """Where the exposure's timeline stops for the floating rates of a swap that is entered."""
        return []

    @cached_property
    def pays_on_exit(self) -> bool:
        return bool(self.script.exit and self.script.exit.pay and self.horizon > 0)

    @cached_property
    def barrier_times(self) -> list[float]:
        """When a continuous watch ends, and the curves' pillars within it: a barrier feels when the variance comes."""
        barriers = self.script.barriers if self.style != "perpetual" else ()
        if not barriers:
            return []
        ends, curves = (
            [each.end for each in barriers if each.end < self.horizon],
            [*self.model.curves(), self.model.spread],
        )
        return ends + _pillars(curves, 0.0, self.horizon, lambda at: any(each.is_watched(at, at) for each in barriers))

    @cached_property
    def errs_between_dates(self) -> bool:
        """Whether paths need ever shorter steps for what can happen between dates: an exit's pay, or a barrier."""
        if not self.script.barriers or self.horizon <= 0:
            return self.pays_on_exit
        # A Brownian bridge is exact for one level of one lognormal spot, if nothing depends on when it is hit.
        first, *others = self.script.barriers
        lognormal = isinstance(self.model, LogDiffusion) and self.model.lognormal
        one_level = len(first.levels) == 1 and not first.margins and not others
        timed = first.pay or (first.stops and self.windows)
        exact = lognormal and one_level and not timed and len(self.barrier_times) < _FEW_PILLARS
        return self.pays_on_exit or not exact

    @property
    def dividend_times(self) -> tuple[float, ...]:
        return self.model.dividend_times

    @cached_property
    def pillar_times(self) -> list[float]:
        """Under continuous exercise, the curves' pillars that a time grid must not step over, in order."""
        if not self.windows:
            return []
        curves = [*self.model.curves(), self.model.spread]
        kept = _pillars(curves, self.decisions[0], self.decisions[-1], lambda time: self.may_exercise(time, time))
        # One may exercise a moment before a spot's known jump, or on it.
        sides = (time - early for time in self.model.jump_times for early in (MOMENT, 0.0))
        return sorted([*kept, *(time for time in sides if self.may_exercise(time, time))])

    def may_exercise(self, start: float, end: float) -> bool:
        """Whether one American window holds all the times from `start` to `end`."""
        latest = bisect_right(self.windows, (start + SAME_TIME, inf)) - 1
        return latest >= 0 and end <= self.windows[latest][1] + SAME_TIME

    @cached_property
    def horizon(self) -> float:
        """The last time at which anything can be paid or decided; -1 if that is past."""
        covered = self.script.exit and self.script.exit.pay  # an exit pays until the last event of any kind
        payments = (event.times[-1] for event in self.script.events if (event.pay or covered) and event.times)
        rebates = (each.end for each in self.script.barriers if each.pay and each.end < inf)
        return max((*self.decisions[-1:], *payments, *rebates), default=-1.0)

    @cached_property
    def lifetime(self) -> float:
        """The years over which paths matter."""
        return 1 / self.model.discounting(1) if self.style == "perpetual" else max(self.horizon, SAME_TIME)

    @cached_property
    def scale(self) -> float:
        """The largest spot, strike or notional."""
        spots = [
            abs(factor.level) for factor in self.model.risk_factors() if factor.greek in ("delta", "forward_deltas")
        ]
        return max(self.script.scale, max(spots, default=1.0))

    @cached_property
    def waiting_is_free(self) -> bool:
        """Whether never exercising is provably worth at least 0 to the decider, so a payoff of 0 is never best."""
        if self.script.inventory and not self.script.inventory.counts_rights:
            return False
        flows = self.script.flows()
        for each in self.script.provisions:
            if each.side != self.script.sign:
                if each.payments or not each.payoff:
                    return False
                flows.append(each.payoff)
        return not flows or (self.script.sign > 0 and all(is_nonnegative(flow.root) for flow in flows))

    @cached_property
    def decision(self) -> Decision:
        return Stopping(self.waiting_is_free)

    @property
    def grid_order(self) -> float | None:
        """The power of the time step at which a grid of dates errs, where anything happens in continuous time."""
        if self.style != "american" or len(self.decisions) < 2:
            return 1.0 if self.errs_between_dates else None
        return (
            0.5 if stops_on_ridges(self.script) or contested_windows(self.script) or _races_a_hit(self.script) else 1.0
        )


def _races_a_hit(script: Script) -> bool:
    """Whether it may be best to stop just before a barrier after which the contract goes on. That is a ridge too."""
    payoffs = [formula.root for each in script.provisions for formula in each.formulas()] or [script.payoff.root]
    for barrier in (each for each in script.barriers if not each.stops):
        changed = {state.text: value for state, value in barrier.assign}
        for payoff in payoffs:
            test, *branches = payoff.args if payoff.op == "if" else (payoff, payoff, payoff)
            knocks_in = changed.get(test.text) and is_nonnegative(branches[0]) and branches[1].text == "0.0"
            if knocks_in and script.sign > 0 and not script.provisions:
                payoff = branches[0]
            if barrier.pay or any(part.text in changed for part in payoff.walk()):
                return True
    return False


def _pillars(curves: list[Accrual], start: float, end: float, matters: Callable[[float], bool]) -> list[float]:
    kept: set[float] = set()
    for time, error in pillars_by_size(curves, start, end):
        if len(kept) >= _MOST_PILLARS or (len(kept) >= _FEW_PILLARS and error < _SPIKE):
            break
        if matters(time):
            kept.add(time)
    return sorted(kept)
