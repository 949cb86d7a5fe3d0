"""The choice that is made on a date, and the Bellman operator that goes with it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Value


class Decision(ABC):
    """Turns what acting pays and what going on is worth into a value. Both are to the decider, who maximises.

    It works elementwise, on paths or nodes. A payoff of -∞ means that one cannot act. An inventory has an operator of
    its own (levels.py), and the grid's kernels apply this one in place, as they average its kink over a cell.
    """

    @abstractmethod
    def value(self, payoff: Value, continuation: Value, ceiling: Value | None = None) -> Value:
        """The Bellman operator. In a game, the opponent can hold what going on is worth down to a `ceiling`."""

    @abstractmethod
    def exercises(self, payoff: Value, continuation: Value) -> Value:
        """Where the best choice is to act."""

    @abstractmethod
    def regret(self, payoff: Value, value: Value) -> Value:
        """What acting gives up against that value; ∞ where acting provably cannot be best."""


@dataclass(frozen=True)
class Stopping(Decision):
    """Exercise, which ends the contract, or go on."""

    waiting_is_free: bool
    """Whether never exercising is provably worth at least 0, so that a payoff of 0 is never best."""

    def value(self, payoff: Value, continuation: Value, ceiling: Value | None = None) -> Value:
        return np.maximum(payoff, continuation if ceiling is None else np.minimum(ceiling, continuation))

    def exercises(self, payoff: Value, continuation: Value) -> Value:
        return (payoff >= continuation) & (payoff > 0) if self.waiting_is_free else payoff >= continuation

    def regret(self, payoff: Value, value: Value) -> Value:
        return np.where(payoff > 0, value - payoff, np.inf) if self.waiting_is_free else value - payoff
