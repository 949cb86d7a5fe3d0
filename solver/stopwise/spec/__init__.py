"""Requests and results, in pydantic alone."""

from stopwise.spec.contracts import (
    American,
    Asian,
    Basket,
    Bermudan,
    CallableNote,
    European,
    Event,
    Perpetual,
    Script,
    Swaption,
    Vanilla,
)
from stopwise.spec.errors import FieldError, InvalidRequest, invalid, parse
from stopwise.spec.models import (
    BlackScholes,
    Dividend,
    Heston,
    HullWhite,
    MarkovChain,
    Merton,
    OrnsteinUhlenbeck,
    Paths,
)
from stopwise.spec.request import BoundsRequest, GreekSettings, Request
from stopwise.spec.result import Estimate, Interval, Progress, Result
from stopwise.spec.solver import (
    AutoBasis,
    ExpressionsBasis,
    LocalPolynomialBasis,
    PolynomialBasis,
    RidgeBasis,
    Solver,
    SplineBasis,
)
from stopwise.spec.theory import Bounds
from stopwise.spec.times import Curve, DateRange, EvenSchedule, TenorSchedule

__all__ = [
    "American",
    "Asian",
    "AutoBasis",
    "Basket",
    "Bermudan",
    "BlackScholes",
    "Bounds",
    "BoundsRequest",
    "CallableNote",
    "Curve",
    "DateRange",
    "Dividend",
    "Estimate",
    "European",
    "EvenSchedule",
    "Event",
    "ExpressionsBasis",
    "FieldError",
    "GreekSettings",
    "Heston",
    "HullWhite",
    "Interval",
    "InvalidRequest",
    "LocalPolynomialBasis",
    "MarkovChain",
    "Merton",
    "OrnsteinUhlenbeck",
    "Paths",
    "Perpetual",
    "PolynomialBasis",
    "Progress",
    "Request",
    "Result",
    "RidgeBasis",
    "Script",
    "Solver",
    "SplineBasis",
    "Swaption",
    "TenorSchedule",
    "Vanilla",
    "invalid",
    "parse",
]
