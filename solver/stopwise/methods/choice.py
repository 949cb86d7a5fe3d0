"""Chooses the methods to try on a deal. The choice depends on the request alone, so a book changes no price."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from math import inf

from stopwise.executor import Executor
from stopwise.methods.analytic.method import Analytic
from stopwise.methods.boundary.method import Boundary
from stopwise.methods.coarsening import between_roundings
from stopwise.methods.european import with_own_european
from stopwise.methods.grid.method import Grid
from stopwise.methods.grid.stock import on_even_cells
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.models.capabilities import Calibrated
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import InvalidRequest, SurfaceFit, invalid


class _RegressionOnDemand(Method):
    """The regression is a candidate for every deal, but its hundred modules are imported only once it gets one."""

    name = "regression"

    def refusal(self, deal: Deal) -> None:
        return None

    def size(self, deal: Deal) -> Size:
        return self._loaded.size(deal)

    def price(self, job: Job) -> Valuation | None:
        return self._loaded.price(job)

    def completed(self, job: Job, valuation: Valuation) -> Valuation:
        return self._loaded.completed(job, valuation)

    @cached_property
    def _loaded(self) -> Method:
        from stopwise.methods.regression.method import Regression

        return Regression()


REGRESSION = _RegressionOnDemand()
METHODS: dict[str, Method] = {method.name: method for method in (Analytic(), Boundary(), Grid(), REGRESSION)}
"""From the fastest to the most general."""


def candidates(deal: Deal) -> list[Method]:
    """In the order to try them. Raises `InvalidRequest` if a pinned method cannot take the deal."""
    solver = deal.request.solver
    pinned = solver.regression_settings()
    if solver.method == "auto":
        return [REGRESSION] if pinned else [method for method in METHODS.values() if method.suits(deal)]
    method = METHODS[solver.method]
    if pinned and method is not REGRESSION:
        raise invalid(f"/solver/{pinned[0]}", f"This is a setting of the regression, and the method is {method.name}")
    if reason := method.refusal(deal):
        raise invalid("/solver/method", f"The {method.name} method cannot price this request: {reason}")
    return [method]


def narrowest(job: Job) -> tuple[str, Valuation]:
    """The valuation, and the name of the method that found it."""
    surfaces = surface_fits(job.deal, job.executor)
    if job.deal.script.inventory:
        name, valuation = _with_inventory(job)
    else:
        name, valuation = _first_to_converge(job)
        valuation = with_own_european(job, METHODS[name].completed(job, valuation), _first_to_converge)
    if "cash_flows" in job.deal.outputs:
        from stopwise.methods.cash_flows import with_cash_flows  # few ask, and it loads much

        valuation = with_cash_flows(job, name, valuation)
    return name, replace(valuation, surfaces=surfaces)


def surface_fits(deal: Deal, executor: Executor) -> list[SurfaceFit]:
    """Calibrates in a task, which keeps Numba out of the process that hands them out. Raises `InvalidRequest`."""
    return executor.map([deal.surface_fits], inf)[0] if isinstance(deal.model, Calibrated) else []


def _with_inventory(job: Job) -> tuple[str, Valuation]:
    """The grid may interpolate between levels of stock. Otherwise the levels are exact, or the limits are rounded."""
    first = candidates(job.deal)[0]
    if not (found := on_even_cells(job, first.price) if isinstance(first, Grid) else None):
        return between_roundings(job, _first_to_converge)
    choices = [(first.name, found)]
    if found.price.half_width > job.deal.tolerance(found.price.centre) and not job.out_of_time:
        job.bracket = found.price
        with suppress(InvalidRequest):  # more levels take too long, or too much memory
            choices.append(between_roundings(job, _first_to_converge))
    return min(choices, key=lambda each: each[1].price.half_width)


def _bridge_the_wait(job: Job, stopgaps: list[Valuation]) -> None:
    from stopwise.methods.regression.stopgap import stopgap

    if found := stopgap(job):
        stopgaps.append(found)
        job.bracket = found.price


def _first_to_converge(job: Job) -> tuple[str, Valuation]:
    """Hands over from one method to the next until the tolerance is met."""
    found, stopgaps, methods = dict[str, Valuation](), list[Valuation](), candidates(job.deal)
    job.when_slow = partial(_bridge_the_wait, job, stopgaps) if REGRESSION in methods else None
    for method in methods:
        if valuation := method.price(job):
            found[method.name] = valuation
            if valuation.price.half_width <= job.deal.tolerance(valuation.price.centre):
                return method.name, valuation
        if job.out_of_time or (valuation and valuation.final):
            break
    # Whether there is a stopgap depends on the clock, so it stands only where the clock has cut the job short anyway.
    if choices := [*found.items(), *((REGRESSION.name, each) for each in stopgaps if job.out_of_time)]:
        return min(choices, key=lambda each: each[1].price.half_width)
    if job.out_of_time:
        raise job.too_little_time()
    raise invalid("/solver/method", f"The {method.name} method found no interval that it can vouch for")
