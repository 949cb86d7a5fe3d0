"""The `analytic` method: which deals have a formula, and their valuations."""

from collections.abc import Sequence
from functools import partial

from stopwise.arrays import Array
from stopwise.market.clock import SAME_TIME
from stopwise.methods.analytic.heston import by_integral, has_integral
from stopwise.methods.analytic.linear import by_curves, is_linear
from stopwise.methods.grid.method import with_exposure
from stopwise.methods.job import Job
from stopwise.methods.protocol import Method, Size
from stopwise.methods.vanilla.deals import valuation_of, vanilla_of
from stopwise.methods.vanilla.options import CASH, END, Options
from stopwise.outputs.report import Valuation
from stopwise.problem.deal import Deal
from stopwise.spec.theory import Theory


class Analytic(Method):
    name = "analytic"

    def refusal(self, deal: Deal) -> str | None:
        if is_linear(deal) or (deal.style == "european" and (has_integral(deal) or _is_lognormal(deal))):
            return None
        return (
            "it takes a plain European call or put with no exercise report: under black_scholes with no cash dividend "
            "and no Greeks by pillar, or under heston with no discrete dividend; "
            "and a swap, or a forward on a share with no cash dividend"
        )

    def size(self, deal: Deal) -> Size:
        return Size.plain()

    def price(self, job: Job) -> Valuation | None:
        return next(iter(job.run("certifying", [partial(self._value, job.deal)])), None)

    def completed(self, job: Job, valuation: Valuation) -> Valuation:
        return with_exposure(job, valuation)

    def price_many(self, deals: Sequence[Deal]) -> list[Valuation | None]:
        return [None if deal.exposure else self._value(deal) for deal in deals]

    def takes(self, options: Options) -> Array | bool:
        return not options.american and not len(options.dates)

    def price_options(self, options: Options) -> Array:
        from stopwise.methods.analytic.black import price_options  # loads Numba

        return price_options(options)

    def _value(self, deal: Deal) -> Valuation | None:
        if deal.script.linear:
            return by_curves(deal)
        if not (vanilla := vanilla_of(deal)):
            return by_integral(deal)
        (result,) = self.price_options(vanilla.options)
        return valuation_of(deal, vanilla, result, Theory(), [], limit="rounding keeps the formula from more digits")


def _is_lognormal(deal: Deal) -> bool:
    if "exercise" in deal.outputs or not (vanilla := vanilla_of(deal)):
        return False
    periods = vanilla.options.periods
    return len(periods) == 1 or not periods[periods[:, END] <= deal.horizon + SAME_TIME, CASH].any()
