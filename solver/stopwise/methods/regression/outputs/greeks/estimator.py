"""What the estimators of Greeks are given, and what they give back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stopwise.arrays import Array
from stopwise.executor import Task
from stopwise.methods.regression.costs import Costs
from stopwise.methods.regression.discrete import Problem, discretised
from stopwise.methods.regression.driver.primal_dual import PrimalDual
from stopwise.methods.regression.fit.policy import Policy
from stopwise.outputs.greeks import Sensitivity
from stopwise.problem.deal import Deal
from stopwise.simulation.paths import Sampling

LEAST_REPLICATES = 24
"""Behind any standard error, which is then itself good to about 15%."""


@dataclass(frozen=True)
class Fitted:
    """The exercise rule that the price found on one time grid."""

    deal: Deal
    level: int
    sampling: Sampling
    policy: Policy
    costs: Costs
    holding: float
    """About the value of not exercising today, to the decider."""
    jump: float
    """About the most that one condition can change a path's value by."""
    narrow: bool
    """Whether it has a band that next to no path enters."""

    @staticmethod
    def of(run: PrimalDual) -> "Fitted":
        best = run.best
        assert best
        costs, setup, holding = best.fit.candidates[0].costs, run.setup, best.bracket.centre
        jump = max(setup.jump, setup.unseen.corridor)
        return Fitted(run.deal, run.level, setup.sampling, best.policy, costs, holding, jump, setup.unseen.narrow)

    def in_float64(self) -> "Fitted":
        return replace(self, sampling=replace(self.sampling, dtype=np.float64))

    @property
    def problem(self) -> Problem:
        return discretised(self.deal, self.level)


class Replicates(NamedTuple):
    """Independent replicates of some Greeks, as [Greek, replicate]."""

    of: list[Sensitivity]
    values: Array
    biases: Array
    """Of about the size of the bump's or the kernel's bias, with either sign; NaN where it was not measured."""
    prices: Array = np.zeros(0)
    """Replicates of the value of not exercising today, from the same paths."""
    doubts: Array | float = 0.0
    """The share of each Greek that the length of the time steps leaves in doubt."""
    roundings: Array | float = 0.0
    """What rounding can move each Greek by."""
    grains: Array | float = 0.0
    """What one sample that crosses a jump or a kink adds to a replicate of each. None may have crossed."""


class GreekEstimator(ABC):
    """Estimates derivatives of the value of not exercising today."""

    decides_afresh: ClassVar[bool] = True
    """Whether a path is decided on afresh when the spots move. The rule's errors are then of second order in delta."""
    pays_by_greek: ClassVar[bool] = False
    """Whether fewer Greeks would cost less."""

    @abstractmethod
    def tasks(self, wanted: list[Sensitivity], seconds: float, number: int) -> list[Task]:
        """About so many nominal seconds of sampling, from random numbers that belong to this round's number."""

    @abstractmethod
    def samples(self, wanted: list[Sensitivity], results: list[Any]) -> list[Replicates] | None:
        """From the results of those tasks; None if they showed that this estimator cannot take the contract."""

    @abstractmethod
    def least_seconds(self, wanted: list[Sensitivity]) -> float:
        """What the smallest round costs."""

    def narrowed(self, names: list[str], factor: float) -> "GreekEstimator":
        """The same with any bump or bandwidth of these Greeks so many times smaller: less bias, and more noise."""
        return self
