"""What a method of pricing is: which deals it takes, and how it prices one or many to their tolerances."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from stopwise.arrays import Array
from stopwise.methods.job import Job
from stopwise.methods.vanilla.options import Options
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal


@dataclass(frozen=True)
class Size:
    """How large a job is, before any refinement."""

    assets: int
    dates: int
    paths: int
    memory_bytes: int
    """The estimated peak of one worker."""

    @staticmethod
    def plain() -> "Size":
        """Of one call or put in a kernel."""
        return Size(assets=1, dates=2, paths=0, memory_bytes=16 << 20)


def event_operations(deal: Deal) -> int:
    """How many the script's events take along one path."""
    sizes = ((event, len([*formula.root.walk()])) for event in deal.script.events for formula in event.formulas())
    return sum(len(event.times) * size for event, size in sizes)


class Method(ABC):
    name: str
    """As in `solver.method`."""

    @abstractmethod
    def refusal(self, deal: Deal) -> str | None:
        """Why the method cannot take the deal; None if it can."""

    def suits(self, deal: Deal) -> bool:
        """Whether `auto` should try it, ahead of the more general methods. It depends on the deal alone."""
        return not self.refusal(deal)

    @abstractmethod
    def size(self, deal: Deal) -> Size:
        """Raises `InvalidRequest` if the deal or its settings are beyond the method."""

    @abstractmethod
    def price(self, job: Job) -> Valuation | None:
        """Works towards the deal's tolerance. None if it found no interval that it can vouch for."""

    def completed(self, job: Job, valuation: Valuation) -> Valuation:
        """With the outputs that are worth finding only once this method's price is the one that stands."""
        return valuation

    def price_many(self, deals: Sequence[Deal]) -> list[Valuation | None]:
        """Prices together, in this process, the deals that gain from it, to the same bits as `price` gives.

        The rest come back as None, to be priced one by one.
        """
        return [None] * len(deals)

    def takes(self, options: Options) -> Array | bool:
        """Which of a chain's options it has a kernel for."""
        return False

    def price_options(self, options: Options) -> Array:
        """A row of results for each option that it `takes`, to the same bits as `price` gives."""
        raise NotImplementedError
