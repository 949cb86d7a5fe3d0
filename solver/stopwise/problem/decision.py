"""The choice that is made on a date, and the Bellman operator that goes with it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from stopwise.arrays import Value


class Decision(ABC):
    """Turns what acting pays and what going on is worth into a value. Both are to the decider, who maximises.

    Every method goes through it, elementwise on its own paths or nodes. A payoff of -∞ means that one cannot act.
    A game adds a ceiling (game.py), and an inventory has an operator of its own (levels.py).
    """

    @abstractmethod
    def value(self, payoff: Value, continuation: Value) -> Value:
        """The Bellman operator: the value of the best choice."""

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

    def value(self, payoff: Value, continuation: Value) -> Value:
        return np.maximum(payoff, continuation)

    def exercises(self, payoff: Value, continuation: Value) -> Value:
        return (payoff >= continuation) & (payoff > 0) if self.waiting_is_free else payoff >= continuation

    def regret(self, payoff: Value, value: Value) -> Value:
        return np.where(payoff > 0, value - payoff, np.inf) if self.waiting_is_free else value - payoff
