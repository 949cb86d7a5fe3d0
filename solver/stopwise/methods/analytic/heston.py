"""European calls and puts under Heston's model, which one integral prices far sooner than a grid does.

With I[f] the integral of `heston_transform.py` for f in place of φ, and D the discount factor, a call is worth
D (F - √(F K) I[φ]) and a put D (K - √(F K) I[φ]). The forward enters I as F^(½ + iu), so F ∂/∂F multiplies φ by
½ + iu, and F² ∂²/∂F² by -(u² + ¼). Any other Greek follows from the slopes of ln D, ln F and φ.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from stopwise.arrays import Array
from stopwise.market.shifts import Shift
from stopwise.methods.vanilla.deals import is_plain, positive_part
from stopwise.models.heston import Heston
from stopwise.models.heston_transform import NODES, characteristic, filon_error, filon_weights
from stopwise.models.protocol import Model
from stopwise.outputs.bumps import bump
from stopwise.outputs.greeks import Sensitivity, assemble, wanted
from stopwise.outputs.report import Enclosure, Valuation
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.theory import Theory

_LEAST_VOL_OF_VOL = 1e-3
"""Below it the characteristic function loses digits."""
_ROUNDING, _DIFFERENCED = 1e-11, 1e-14
"""As shares of the larger of the forward and the strike: a price's rounding, and what a difference keeps of that."""
_BUMP_SHARE, _TIME_BUMP = 0.01, 1e-5
"""Of the usual bump, and of the time to expiry. A formula has no noise for a small one to amplify."""


def has_integral(deal: Deal) -> bool:
    """Whether a European is a plain call or put under Heston, with no output that needs a grid's solution."""
    model = deal.model
    if not isinstance(model, Heston):
        return False
    constant, slope = positive_part(deal.script.payoff.root) or (0.0, 0.0)
    regular = deal.horizon > 0 and model.given.vol_of_vol >= _LEAST_VOL_OF_VOL and -np.inf < constant * slope < 0
    return regular and is_plain(deal) and set(deal.outputs) <= {"exposure", "greeks"}


def by_integral(deal: Deal) -> Valuation | None:
    part = positive_part(deal.script.payoff.root)
    assert part
    (constant, slope), integral = part, Integral(deal)
    found = abs(slope) * integral(deal.horizon, deal.model.start[:1], np.sign([slope]), np.array([-constant / slope]))
    if not np.isfinite(found).all():
        return None
    (price, error), *others = found[..., 0].tolist()
    estimates = (Estimate(value=value + 0.0, std_error=doubt) for value, doubt in others)
    return Valuation.deterministic(
        Enclosure(max(price - error, 0), price, price + error),
        Estimate(value=price, std_error=error),
        Theory(),
        [],
        greeks=assemble(deal, dict(zip(integral.greeks, estimates, strict=True))) if "greeks" in deal.outputs else None,
        limit="the integral's rule is no finer",
    )


class Integral:
    """Prices any calls and puts in a deal's market, with the Greeks that the deal asks for."""

    def __init__(self, deal: Deal) -> None:
        self.deal, self.greeks = deal, wanted(deal)

    @np.errstate(all="ignore")
    def __call__(self, years: float, spots: Array, signs: Array, strikes: Array) -> Array:
        """Of one expiry: [price or Greek, value or error, option]. Inputs beyond floating point leave a NaN."""
        today = _market(self.deal.model, 0.0, years)
        discount, forwards, transform = np.exp(today[0].real), spots * np.exp(today[1].real), today[2:]
        k, unit = np.log(strikes / forwards), discount * np.sqrt(forwards * strikes)
        weights, size = filon_weights(k), discount * np.maximum(forwards, strikes)

        def integral(integrand: Array) -> Array:
            return np.array(
                [unit * (weights * integrand).real.sum(1), unit * filon_error(integrand) + _ROUNDING * size]
            )

        whole, error = integral(transform)
        intrinsic = discount * np.maximum(signs * (forwards - strikes), 0)
        price = np.array([intrinsic + np.maximum(unit * np.exp(-np.abs(k) / 2) - whole, 0), error])
        if not self.greeks:
            return price[None]
        shares = integral((0.5 + 1j * NODES) * transform)
        shares[0] = (signs > 0) * discount * forwards - shares[0]

        def change(slopes: Array) -> Array:
            (of_discount, of_forward), (moved, doubt) = slopes[:2].real, integral(slopes[2:])
            value = of_discount * price[0] + of_forward * shares[0] - moved
            return np.array([value, abs(of_discount) * price[1] + abs(of_forward) * shares[1] + doubt])

        def greek(each: Sensitivity) -> Array:
            if each.name == "delta":
                return np.asarray(shares / spots)
            if each.name == "gamma":
                return np.asarray(integral((NODES**2 + 0.25) * transform) / spots**2)
            step, market = self._moving(each, years)
            once, twice = (change((market(times) - today) / (times * step)) for times in (1, 2))
            bias = np.abs(twice[0] - once[0])
            return np.array([2 * once[0] - twice[0], 2 * once[1] + twice[1] + bias + _DIFFERENCED * size / step])

        return np.array([price, *map(greek, self.greeks)])

    def _moving(self, greek: Sensitivity, years: float) -> tuple[float, Callable[[int], Array]]:
        """A step of the Greek's input, and the market after so many."""
        if greek.name == "theta":
            return _TIME_BUMP * years, lambda steps: _market(self.deal.model, steps * _TIME_BUMP * years, years)
        step, models = self._shifted[greek]
        return step, lambda steps: _market(models[steps - 1], 0.0, years)

    @cached_property
    def _shifted(self) -> dict[Sensitivity, tuple[float, list[Model]]]:
        inputs = (each for each in self.greeks if each.name not in ("delta", "gamma", "theta"))
        steps = {each: _BUMP_SHARE * bump(self.deal, each.factor) for each in inputs}
        return {
            each: (step, [self.deal.shifted(Shift(each.factor, times * step)).model for times in (1, 2)])
            for each, step in steps.items()
        }


def _market(model: Model, now: float, expiry: float) -> Array:
    """As seen from `now`: ln D, ln(F / S), and then φ at the nodes."""
    assert isinstance(model, Heston)
    given, logs = model.given, [-model.discounting.between(now, expiry), model.carry(now, expiry).item()]
    parameters = np.array([[given.v0, given.kappa, given.theta, given.vol_of_vol, given.rho]])
    return np.append(logs, characteristic(parameters, np.array([expiry - now])))
