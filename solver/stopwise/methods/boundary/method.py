"""The `boundary` method: which deals it takes, and their valuations."""

from collections.abc import Sequence
from functools import partial

from stopwise.arrays import Array
from stopwise.methods.grid.method import with_exposure
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.methods.vanilla.deals import valuation_of, vanilla_of
from stopwise.methods.vanilla.options import DETAILS, PRICE, RATE, SIGN, VARIANCE, YIELD, Options
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec.theory import BoundaryBound, Theory


class Boundary(Method):
    name = "boundary"

    def refusal(self, deal: Deal) -> str | None:
        if deal.style != "american" or not (vanilla := vanilla_of(deal)):
            return "it takes a plain call or put on one asset under black_scholes, American from today to its expiry"
        options = vanilla.options
        if not options.flat()[0]:
            return "it needs a flat rate, yield and volatility, and no discrete dividend, until the expiry"
        period = options.periods[0]
        earned, forgone = (period[RATE], period[YIELD]) if options.terms[0, SIGN] < 0 else (period[YIELD], period[RATE])
        if forgone < earned < 0 and period[VARIANCE]:
            return "at this negative rate and yield there are two exercise boundaries"
        return None

    def size(self, deal: Deal) -> Size:
        return Size.plain()

    def price(self, job: Job) -> Valuation | None:
        found = job.run("fitting", [partial(_value, job.deal)])
        return found[0] if found else None

    def completed(self, job: Job, valuation: Valuation) -> Valuation:
        return with_exposure(job, valuation)

    def price_many(self, deals: Sequence[Deal]) -> list[Valuation | None]:
        return [None if self.refusal(deal) or deal.exposure else _value(deal) for deal in deals]

    def takes(self, options: Options) -> Array | bool:
        return options.flat() & options.american

    def price_options(self, options: Options) -> Array:
        from stopwise.methods.boundary.options import price_options  # loads Numba

        return price_options(options)[0]


def _value(deal: Deal) -> Valuation | None:
    from stopwise.methods.boundary.exercise import exercise_report
    from stopwise.methods.boundary.options import price_options

    vanilla = vanilla_of(deal)
    assert vanilla
    (result,), depths = price_options(vanilla.options)
    if not result[PRICE] >= 0:
        return None
    nodes, value, excess, shortfall, reach, quadrature = result[DETAILS : DETAILS + 6].tolist()
    amounts = {"value": value, "excess": excess, "shortfall": shortfall, "quadrature": quadrature}
    bound = BoundaryBound(nodes=int(nodes), reach=reach, **{name: vanilla.quantity * x for name, x in amounts.items()})
    exercise = exercise_report(vanilla.options, depths) if "exercise" in deal.outputs else None
    limit = "the boundary's residual falls no further with more nodes"
    return valuation_of(deal, vanilla, result, Theory(boundary=bound), [], exercise=exercise, limit=limit)
