"""A request, checked and compiled: its model, its script and its exercise rights, all in years."""

import pickle
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Any

from stopwise.arrays import Value
from stopwise.contracts import TEMPLATES
from stopwise.contracts.exercise import Window, exercise_rights
from stopwise.contracts.expressions.analysis import is_nonnegative
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.inventory import Rounding
from stopwise.contracts.provisions import Provision
from stopwise.contracts.script import Script
from stopwise.contracts.switching import payoff_switching_times
from stopwise.contracts.volumes import with_rights
from stopwise.market.clock import MOMENT, SAME_TIME, Clock, distinct
from stopwise.market.curves import Accrual, pillars_by_size
from stopwise.market.request_times import TimeReport, clock_of, time_report
from stopwise.market.shifts import Shift, struck
from stopwise.market.slips import slips
from stopwise.models import model_of
from stopwise.models.capabilities import (
    Calibrated,
    Dividends,
    GivenPaths,
)
from stopwise.models.log_diffusion import LogDiffusion
from stopwise.models.protocol import Model
from stopwise.problem.decision import Decision, Stopping
from stopwise.problem.game import best_of, contested_windows, joint_rights, stops_on_ridges
from stopwise.problem.refusals import EXPOSURE, check_deal
from stopwise.problem.strike_gaps import strike_gaps
from stopwise.spec import Bermudan, ExposureSettings, GreekSettings, Request, Solver, SurfaceFit
from stopwise.spec.models import ModelSpec

DEFAULT_RELATIVE_TOLERANCE = 1e-3
FINEST_DEFAULT = 1e-6
"""The finest default tolerance, as a share of the largest spot, strike or notional."""
_SHARE_OF_MISS = 0.05
"""In solving for an input, a trial price is needed only to this share of its distance from the target."""
_PRICES = ("delta", "forward_deltas")
_FEW_PILLARS, _MOST_PILLARS, _SPIKE = 32, 256, 5e-4
"""Each pillar costs every time grid a step. Past the first few, one is kept only if it moves a curve's total variance
or accrued rate by `_SPIKE`, as an earnings day with a move of 2.2% does. Steps across the rest still accrue them."""


@dataclass(frozen=True, eq=False)
class Deal:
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

    @staticmethod
    def of(request: Request, inputs: ModelSpec | None = None) -> "Deal":
        """In the request's own market; or in another, with its terms as they were struck in its own."""
        clock, inputs = clock_of(request), inputs or request.model
        contract: Any = request.contract if inputs is request.model else struck(request)
        model = model_of(request, inputs, clock)
        script = TEMPLATES[contract.type](contract, model, clock)
        exercise = None if script.provisions else getattr(contract, "exercise", None)
        rights = exercise_rights(exercise, clock) if exercise else joint_rights(script.provisions)
        if isinstance(exercise, Bermudan) and exercise.rights > 1:
            script = with_rights(script, exercise.rights, len(rights.decisions))
        deal = Deal(request, inputs, model, script, clock, *rights)
        check_deal(deal)
        return deal

    def shifted(self, *shifts: Shift) -> "Deal":
        """For a Greek's small bump: the same script in the shifted market. Only the model is built again."""
        inputs = self.inputs
        for shift in shifts:
            inputs = shift.applied(inputs)
        deal = replace(self, inputs=inputs, model=model_of(self.request, inputs, self.clock))
        check_deal(deal)
        return deal

    def with_solver(self, **changes: Any) -> "Deal":
        return replace(self, request=self.request.model_copy(update={"solver": self.solver.model_copy(update=changes)}))

    def rounded(self, rounding: Rounding | None) -> "Deal":
        """The same contract, with its inventory's limits rounded so that it has fewer levels."""
        if not rounding or not self.script.inventory:
            return self
        return replace(self, script=replace(self.script, inventory=self.script.inventory.rounded(rounding)))

    @property
    def rounding(self) -> Rounding | None:
        return self.script.inventory.rounding if self.script.inventory else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A deal travels to a worker as its request and its market, and is compiled there once for all its tasks."""
        return _compiled, (self._pickled, self.rounding)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.request, self.inputs))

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

    @property
    def seed(self) -> int:
        return self.solver.seed

    def tolerance(self, price: float) -> float:
        """The half-width that is asked for, at this price."""
        absolute, relative = self.tolerances
        miss = abs(abs(price) - abs(self.request.solve.price)) if self.request.solve else 0.0
        return max(absolute, relative * abs(price), _SHARE_OF_MISS * miss)

    @cached_property
    def tolerances(self) -> tuple[float, float]:
        """In currency units, and as a share of the price. Either will do."""
        solver = self.solver
        if solver.tolerance is None and solver.relative_tolerance is None:
            return FINEST_DEFAULT * self.scale, DEFAULT_RELATIVE_TOLERANCE
        return solver.tolerance or 0.0, solver.relative_tolerance or 0.0

    @property
    def year_fractions(self) -> dict[str, list[float]]:
        """What each time of the request came to, by its pointer."""
        return self._time_report.year_fractions

    @property
    def warnings(self) -> tuple[str, ...]:
        """Of the market and the contract, whatever method prices them."""
        worthless = ("The contract lies wholly in the past, and is worth 0.",) if self.horizon < 0 else ()
        unread = (
            getattr(self.request.model, "forward_rate", None) is not None and self.request.contract.type != "swaption"
        )
        idle = ("/model/forward_rate has no effect: only a swaption's floating leg reads it.",) if unread else ()
        return (
            *slips(self.request),
            *self._time_report.warnings,
            *self.model.warnings(),
            *idle,
            *self.script.warnings,
            *strike_gaps(self.script, self.model, self.horizon),
            *worthless,
        )

    def surface_fits(self) -> list[SurfaceFit]:
        """Raises `InvalidRequest` if a surface has arbitrage. It loads Numba."""
        return self.model.surface_fits() if isinstance(self.model, Calibrated) else []

    @cached_property
    def _time_report(self) -> TimeReport:
        return time_report(self.request, self.clock)

    @cached_property
    def style(self) -> str:
        exercise = None if self.script.provisions else getattr(self.request.contract, "exercise", None)
        return exercise.style if exercise else "american" if self.windows else "bermudan"

    @cached_property
    def is_game(self) -> bool:
        """Whether the decider has an opponent who may stop too."""
        return any(each.side != self.script.sign for each in self.script.provisions)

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
        """Where the timeline stops for the exposure's values. That of a price does not."""
        return []

    @cached_property
    def fixing_times(self) -> list[float]:
        """Likewise, for the floating rates of a swap that is entered."""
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
        return self.model.dividend_times if isinstance(self.model, Dividends) else ()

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
        spots = [abs(factor.level) for factor in self.model.risk_factors() if factor.greek in _PRICES]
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


@lru_cache(maxsize=4)
def _compiled(pickled: bytes, rounding: Rounding | None) -> Deal:
    return Deal.of(*pickle.loads(pickled)).rounded(rounding)
