"""The grid as a method: which deals it takes, and the loop that hands its work to an executor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from stopwise.arrays import Array
from stopwise.methods.grid.called import refinement as called
from stopwise.methods.grid.layout.suitability import (
    MOST_AXES,
    count_axes,
    is_american_basket,
    suits_other_axes,
    suits_ratios,
)
from stopwise.methods.grid.progress import Progress
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size, event_operations
from stopwise.methods.vanilla.deals import vanilla_of
from stopwise.methods.vanilla.options import Options
from stopwise.models.diffusion import Diffusion
from stopwise.outputs import exposure
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest
from stopwise.spec.result import Exposure, Stage

_MOST_DECISIONS = 1500
"""In 1 / rate years of a perpetual contract. With more, value iteration is slower than regression."""
_MOST_OPERATIONS = 100_000
"""In the events of a script with state. The grid repeats each for every value of the state, so regression is faster."""
_WORKER_BYTES = 400 << 20
_OVERTIME = 1.5
"""Outputs may run until this many times `max_seconds`, since the price may have taken all of it."""


class Grid(Method):
    name = "grid"

    def refusal(self, deal: Deal) -> str | None:
        if not isinstance(deal.model, Diffusion):
            return "the model has no equation to solve between dates"
        if (axes := count_axes(deal)) > MOST_AXES and not is_american_basket(deal):
            return f"the factors and the continuous state variables are {axes}, and the limit is {MOST_AXES}"
        return None

    def suits(self, deal: Deal) -> bool:
        if deal.style == "perpetual" and deal.lifetime > _MOST_DECISIONS * deal.horizon:
            return False
        if deal.script.opening and event_operations(deal) > _MOST_OPERATIONS:
            return False
        return not self.refusal(deal) and (suits_other_axes(deal) or suits_ratios(deal))

    def size(self, deal: Deal) -> Size:
        dates = len({*deal.decisions, *deal.event_times, *deal.dividend_times, *deal.provision_times, *deal.exit_times})
        return Size(max(deal.model.assets, 1), dates, 0, _WORKER_BYTES)

    def price(self, job: Job) -> Valuation | None:
        if job.deal.script.provisions and called.takes(job.deal) and (on_its_own := called.price(job)):
            return on_its_own
        plain = next(iter(job.run("certifying", [partial(_plain, job.deal)])), None) if _is_plain(job.deal) else None
        if plain and _converged(job.deal, plain):
            return plain
        found = [each for each in (self._general(job), plain) if each]
        return min(found, key=lambda each: each.price.half_width, default=None)

    def completed(self, job: Job, valuation: Valuation) -> Valuation:
        return with_exposure(job, valuation)

    def price_many(self, deals: Sequence[Deal]) -> list[Valuation | None]:
        found = [_plain(deal) if _is_plain(deal) and not deal.exposure else None for deal in deals]
        return [each if each and _converged(deal, each) else None for deal, each in zip(deals, found, strict=True)]

    def takes(self, options: Options) -> Array | bool:
        return True

    def price_options(self, options: Options) -> Array:
        from stopwise.methods.grid.vanilla.refinement import price_options  # loads Numba

        return price_options(options)

    def _general(self, job: Job) -> Valuation | None:
        progress = Progress()
        while not progress.finished:
            stage: Stage = "outputs" if progress.priced else "certifying"
            overtime = _OVERTIME if progress.priced else 1.0
            results = job.run(stage, [partial(_advance, job.deal, progress)], overtime)
            if not results:
                found = progress.valuation
                return replace(found, limit="max_seconds ran out") if found else None
            progress = results[0]
            job.bracket = progress.valuation.price if progress.valuation else job.bracket
        return progress.valuation


def with_exposure(job: Job, valuation: Valuation) -> Valuation:
    """If the request asks. It has grids of its own, so it goes with the price of any method."""
    priced, saved = len(valuation.theory.grid.values) - 1 if valuation.theory.grid else 0, b""
    while job.deal.exposure and (
        found := job.run("outputs", [partial(_exposure, job.deal, priced, saved)], exposure.OVERTIME)
    ):
        if not isinstance(saved := found[0], bytes):
            return replace(valuation, exposure=saved)
    return valuation


def _exposure(deal: Deal, priced: int, saved: bytes) -> Exposure | bytes:
    from stopwise.methods.grid.outputs.exposure import advance_exposure  # loads Numba

    return advance_exposure(deal, priced, saved)


def _is_plain(deal: Deal) -> bool:
    return "exercise" not in deal.outputs and vanilla_of(deal) is not None


def _converged(deal: Deal, found: Valuation) -> bool:
    return found.price.half_width <= deal.tolerance(found.price.centre)


def _plain(deal: Deal) -> Valuation | None:
    from stopwise.methods.grid.vanilla.refinement import plain_valuation  # loads Numba

    vanilla = vanilla_of(deal)
    assert vanilla
    return plain_valuation(deal, vanilla)


def _advance(deal: Deal, progress: Progress) -> Progress:
    from stopwise.methods.grid.refinement import advance  # loads Numba

    try:
        return advance(deal, progress)
    except InvalidRequest:
        if deal.solver.method == Grid.name:
            raise
        return Progress(finished=True)  # a formula may fail at nodes that no path reaches
