"""Requests and results, in pydantic alone."""

from stopwise.spec.calibration import CalibrationRequest, CalibrationResult
from stopwise.spec.chains import ChainRequest, ChainResult, OptionColumns
from stopwise.spec.contracts import (
    American,
    Asian,
    Autocall,
    Basket,
    Bermudan,
    CallableNote,
    European,
    Event,
    PaymentLag,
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
    LocalVolatility,
    MarkovChain,
    Merton,
    OrnsteinUhlenbeck,
    Paths,
    Quanto,
)
from stopwise.spec.rates import FloatingLeg, SwaptionQuote
from stopwise.spec.request import BoundsRequest, GreekSettings, Request
from stopwise.spec.result import Estimate, Interval, Progress, Result, SurfaceFit
from stopwise.spec.solve import Solution, Solve
from stopwise.spec.solver import (
    AutoBasis,
    ExpressionsBasis,
    LocalPolynomialBasis,
    PolynomialBasis,
    RidgeBasis,
    Solver,
    SplineBasis,
)
from stopwise.spec.surfaces import Surface
from stopwise.spec.theory import Bounds
from stopwise.spec.times import Curve, DateRange, EvenSchedule, TenorSchedule

__all__ = [
    "American",
    "Asian",
    "AutoBasis",
    "Autocall",
    "Basket",
    "Bermudan",
    "BlackScholes",
    "Bounds",
    "BoundsRequest",
    "CalibrationRequest",
    "CalibrationResult",
    "CallableNote",
    "ChainRequest",
    "ChainResult",
    "Curve",
    "DateRange",
    "Dividend",
    "Estimate",
    "European",
    "EvenSchedule",
    "Event",
    "ExpressionsBasis",
    "FieldError",
    "FloatingLeg",
    "GreekSettings",
    "Heston",
    "HullWhite",
    "Interval",
    "InvalidRequest",
    "LocalPolynomialBasis",
    "LocalVolatility",
    "MarkovChain",
    "Merton",
    "OptionColumns",
    "OrnsteinUhlenbeck",
    "Paths",
    "PaymentLag",
    "Perpetual",
    "PolynomialBasis",
    "Progress",
    "Quanto",
    "Request",
    "Result",
    "RidgeBasis",
    "Script",
    "Solution",
    "Solve",
    "Solver",
    "SplineBasis",
    "Surface",
    "SurfaceFit",
    "Swaption",
    "SwaptionQuote",
    "TenorSchedule",
    "Vanilla",
    "invalid",
    "parse",
]
