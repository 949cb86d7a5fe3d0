"""Models, one file each, behind the core protocol `Model` and its optional capabilities."""

from collections.abc import Callable
from typing import Any

from stopwise.market.clock import Clock
from stopwise.market.curves import rate_curve
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.forward_curve import ForwardCurve
from stopwise.models.heston import Heston
from stopwise.models.hull_white import HullWhite
from stopwise.models.local_volatility import LocalVolatility
from stopwise.models.market_model import MarketModel
from stopwise.models.markov_chain import MarkovChain
from stopwise.models.merton import Merton
from stopwise.models.ornstein_uhlenbeck import OrnsteinUhlenbeck
from stopwise.models.paths import Paths
from stopwise.models.protocol import Model
from stopwise.spec import Request
from stopwise.spec.models import ModelSpec

MODELS: dict[str, Callable[[Any, Clock], Model]] = {
    "black_scholes": BlackScholes,
    "local_volatility": LocalVolatility,
    "heston": Heston,
    "merton": Merton,
    "ornstein_uhlenbeck": OrnsteinUhlenbeck,
    "forward_curve": ForwardCurve,
    "hull_white": HullWhite,
    "market_model": MarketModel,
    "markov_chain": MarkovChain,
    "paths": Paths,
}


def model_of(request: Request, inputs: ModelSpec, clock: Clock) -> Model:
    model = MODELS[inputs.type](inputs, clock)
    if request.discount_spread:
        model.spread = rate_curve(request.discount_spread, clock, "/discount_spread")
    return model
