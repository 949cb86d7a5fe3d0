"""What a method knows besides today's price: the contract's value and its policy, by date and state."""

from abc import ABC, abstractmethod

from stopwise.arrays import Array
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
        scope = self.deal.scope(time, state)
        return self.deal.stops(scope, self.continuation(time, state) + self.deal.running(scope))
