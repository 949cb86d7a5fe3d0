"""Greeks and exposure of a price that is for a later day.

That price is P = V / D: today's value over the discount factor to settlement. A method values amounts that were divided
by today's D, so it holds D still, and sees every later value divided by it.
"""

from typing import TypeVar

from stopwise.market.curves import rate_curve
from stopwise.market.shifts import Shift
from stopwise.outputs.greeks import Sensitivity, wanted
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.result import Exposure, Greeks

_Estimate = TypeVar("_Estimate", bound=Estimate)

_BUMP = 1e-4
"""One basis point, for the central difference of a discount factor."""


def greeks(deal: Deal, found: Greeks | None, price: float, half_width: float) -> Greeks | None:
    """Adds P x the derivative of -ln D. As time passes, the settlement day moves with today."""
    if not found or not deal.script.quoting or not (settles := deal.script.quoting.settles):
        return found

    def moved(greek: _Estimate, slope: float) -> _Estimate:
        error = greek.std_error + half_width * abs(slope)
        return greek.model_copy(update={"value": greek.value + price * slope, "std_error": error})

    def weight(greek: Sensitivity) -> float:
        """-ln D is linear in the zero rates, and all but so in par quotes."""
        rates = (Shift(greek.factor, side * _BUMP).applied(deal.inputs).rate for side in (1, -1))
        up, down = (rate_curve(rate, deal.clock, "/model/rate")(settles) for rate in rates)
        return (up - down) / (2 * _BUMP)

    curve, (wholes, pillars) = (
        deal.model.discounting,
        ([x for x in wanted(deal) if x.name == name] for name in ("rho", "curve")),
    )
    changes = {
        "rho": found.rho and moved(found.rho, weight(wholes[0])),
        "theta": found.theta and moved(found.theta, curve.speed(settles) - curve.speed(0.0)),
        "curve": [moved(bucket, weight(pillar)) for bucket, pillar in zip(found.curve, pillars, strict=False)],
    }
    return found.model_copy(update=changes)


def exposure(deal: Deal, found: Exposure | None) -> Exposure | None:
    """Of what the buyer holds, in the same terms as any other contract's."""
    if not found or not deal.script.quoting or (growth := deal.script.quoting.growth) == 1:
        return found

    def scaled(figure: Estimate | float | None) -> Estimate | float | None:
        if isinstance(figure, Estimate):
            return Estimate(value=figure.value / growth, std_error=figure.std_error / growth)
        return figure and figure / growth

    dates = [date.model_copy(update={name: scaled(x) for name, x in date if name != "time"}) for date in found.dates]
    return found.model_copy(update={"dates": dates})
