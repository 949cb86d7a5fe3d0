"""Models, one file each, behind the core protocol `Model` and its optional capabilities."""

from collections.abc import Callable
from typing import Any

from stopwise.market.clock import Clock
from stopwise.market.curves import combined, rate_curve
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.forward_curve import ForwardCurve
from stopwise.models.heston import Heston
from stopwise.models.hull_white import HullWhite
from stopwise.models.local_volatility import LocalVolatility
from stopwise.models.markov_chain import MarkovChain
from stopwise.models.merton import Merton
from stopwise.models.ornstein_uhlenbeck import OrnsteinUhlenbeck
from stopwise.models.paths import Paths
from stopwise.models.protocol import Model
from stopwise.spec import Curve, Request, invalid
from stopwise.spec.models import ModelSpec

MODELS: dict[str, Callable[[Any, Clock], Model]] = {
    "black_scholes": BlackScholes,
    "local_volatility": LocalVolatility,
    "heston": Heston,
    "merton": Merton,
    "ornstein_uhlenbeck": OrnsteinUhlenbeck,
    "forward_curve": ForwardCurve,
    "hull_white": HullWhite,
    "markov_chain": MarkovChain,
    "paths": Paths,
}


def model_of(request: Request, inputs: ModelSpec, clock: Clock) -> Model:
    model = MODELS[inputs.type](_until_default(request, inputs, clock), clock)
    if request.discount_spread:
        model.spread = rate_curve(request.discount_spread, clock, "/discount_spread")
    return model


def _until_default(request: Request, given: Any, clock: Clock) -> Any:
    """The model as given. But a stock that can fall to 0 drifts higher by its hazard rate until it does."""
    if not (hazard := getattr(request.contract, "hazard_rate", 0.0)):
        return given
    if not hasattr(given, "dividend_yield"):
        raise invalid("/contract/hazard_rate", "Default needs a model of a share price, such as black_scholes")
    paid_out = given.dividend_yield[0] if isinstance(given.dividend_yield, list) else given.dividend_yield
    yields = rate_curve(paid_out, clock, "/model/dividend_yield")
    net = combined((1, yields), (-1, rate_curve(hazard, clock, "/contract/hazard_rate")))
    curve = Curve.model_construct(times=list(net.times[1:]), values=[net(time) / time for time in net.times[1:]])
    lowered = [curve] * len(given.dividend_yield) if isinstance(given.dividend_yield, list) else curve
    return given.model_copy(update={"dividend_yield": lowered})
