"""What a method knows besides today's price: the contract's value and its policy, by date and state."""

from abc import ABC, abstractmethod

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.problem.deal import Deal


class ValueFunction(ABC):
    """Read on the deal's decision dates and its `observed_times`.

    States are [factor or variable, point, 1], as they stand once that date's dividends and events are over.
    """

    deal: Deal

    @abstractmethod
    def continuation(self, time: float, state: Array) -> Array:
        """[point, 1]: what going on is worth to the decider, in that date's currency."""

    def stops(self, time: float, state: Array) -> tuple[Array, Array]:
        """On a decision date, where the decider stops; and where, if the decider does not, an opponent does."""
        deal, factors = self.deal, self.deal.model.factors
        scope = Scope(deal.model, time, state[:factors], list(state[factors:]), strict=False)
        running = deal.script.sign * scope.checked(deal.script.running) if deal.script.running else 0.0
        holding, ceiling = self.continuation(time, state) + running, deal.ceiling(scope) if deal.is_game else np.inf
        own = deal.decision.exercises(deal.payoff(scope), np.minimum(ceiling, holding))
        return own, ~own & (ceiling <= holding)
