"""A request, checked and compiled: its model, its script and its exercise rights, all in years."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from stopwise.contracts import script_of
from stopwise.contracts.coterminals import calibrated_for
from stopwise.contracts.exercise import exercise_rights
from stopwise.contracts.inventory import Interpolation, Rounding
from stopwise.contracts.live import as_struck
from stopwise.contracts.script import Script
from stopwise.contracts.volumes import with_rights
from stopwise.market.request_times import TimeReport, clock_of, time_report
from stopwise.market.scenarios import on_its_rung
from stopwise.market.shifts import Shift
from stopwise.market.slips import slips
from stopwise.models import model_of
from stopwise.models.capabilities import (
    Calibrated,
)
from stopwise.models.equity import Equity
from stopwise.models.protocol import Model
from stopwise.problem.game import joint_rights
from stopwise.problem.refusals import check_deal
from stopwise.problem.strike_gaps import strike_gaps
from stopwise.problem.terms import Terms
from stopwise.spec import Bermudan, Request, SurfaceFit, invalid
from stopwise.spec.models import ModelSpec

DEFAULT_RELATIVE_TOLERANCE = 1e-3
"""The half-width, as a share of the price, where a request sets no tolerance."""
FINEST_DEFAULT = 1e-6
"""The finest default tolerance, as a share of the largest spot, strike or notional."""
_SHARE_OF_MISS = 0.05
"""In solving for an input, a trial price is needed only to this share of its distance from the target."""


@dataclass(frozen=True, eq=False)
class Deal(Terms):
    """Terms that have passed every check, with the accuracy that is asked of their price."""

    @staticmethod
    def of(request: Request, inputs: ModelSpec | None = None) -> "Deal":
        """In the request's own market; or on its rung or in another, with its terms as they were struck in its own."""
        if request.rung and not inputs:
            today = Deal.of(request, request.model).model
            inputs = on_its_rung(request, today.risk_factors(), bool(today.assets))
        clock, inputs = clock_of(request), inputs or request.model
        moved = inputs is not request.model
        contract: Any = as_struck(request, clock) if moved else request.contract
        inputs = calibrated_for(request, inputs, clock)
        model = model_of(request, inputs, clock)
        script = script_of(contract, model, clock, request.fixings)
        if moved and script.barriers:  # a barrier that is hit today stays hit
            today = model_of(request, calibrated_for(request, request.model, clock), clock)
            own = script_of(request.contract, today, clock, request.fixings)
            if {each.when.pointer for each in script.barriers} - {each.when.pointer for each in own.barriers}:
                script = own
        _until_default(model, script)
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
        _until_default(deal.model, self.script)
        check_deal(deal)
        return deal

    def with_solver(self, **changes: Any) -> "Deal":
        return replace(self, request=self.request.model_copy(update={"solver": self.solver.model_copy(update=changes)}))

    def rounded(self, rounding: Rounding | Interpolation | None) -> "Deal":
        """The same contract, with its inventory's limits rounded so that it has fewer levels."""
        if not rounding or not self.script.inventory:
            return self
        return replace(self, script=replace(self.script, inventory=self.script.inventory.rounded(rounding)))

    @property
    def rounding(self) -> Rounding | Interpolation | None:
        return self.script.inventory.rounding if self.script.inventory else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A deal travels to a worker as its request and its market, and is compiled there once for all its tasks."""
        return _compiled, (self._pickled, self.rounding)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.request, self.inputs))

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
        unread = getattr(
            self.request.model, "forward_rate", None
        ) is not None and not self.request.contract.type.startswith("swap")
        idle = (
            ("/model/forward_rate has no effect: only the floating leg of a swap or a swaption reads it.",)
            if unread
            else ()
        )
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


def _until_default(model: Model, script: Script) -> None:
    if script.exit and script.exit.is_default:
        if not isinstance(model, Equity):
            raise invalid("/contract/hazard_rate", "Default needs a model of a share price, such as black_scholes")
        model.survive(script.exit.hazard)


@lru_cache(maxsize=4)
def _compiled(pickled: bytes, rounding: Rounding | Interpolation | None) -> Deal:
    return Deal.of(*pickle.loads(pickled)).rounded(rounding)
