"""Models, one file each, behind the core protocol `Model` and its optional capabilities."""

from collections.abc import Callable
from typing import Any

from stopwise.market.clock import Clock
from stopwise.models.black_scholes import BlackScholes
from stopwise.models.heston import Heston
from stopwise.models.hull_white import HullWhite
from stopwise.models.markov_chain import MarkovChain
from stopwise.models.merton import Merton
from stopwise.models.ornstein_uhlenbeck import OrnsteinUhlenbeck
from stopwise.models.paths import Paths
from stopwise.models.protocol import Model
from stopwise.spec import Request

MODELS: dict[str, Callable[[Any, Clock], Model]] = {
    "black_scholes": BlackScholes,
    "heston": Heston,
    "merton": Merton,
    "ornstein_uhlenbeck": OrnsteinUhlenbeck,
    "hull_white": HullWhite,
    "markov_chain": MarkovChain,
    "paths": Paths,
}


def model_of(request: Request, clock: Clock) -> Model:
    return MODELS[request.model.type](request.model, clock)
