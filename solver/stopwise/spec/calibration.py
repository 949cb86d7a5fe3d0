"""Finding a model's parameters from market quotes."""

from typing import Annotated, Literal

from pydantic import Field

from stopwise.spec.base import (
    ONE_OR_LIST,
    AsList,
    AsNumber,
    Correlation,
    Flag,
    Integer,
    Number,
    PositiveAmount,
    Rate,
    Spec,
    Volatility,
)
from stopwise.spec.cubes import Swaptions
from stopwise.spec.display import Table
from stopwise.spec.models import (
    FORWARD_RATE,
    MAX_FACTORS,
    RATE,
    SPOT,
    YIELD,
    Heston,
    HullWhite,
    MarketModel,
    Speed,
    Variance,
    YieldCurve,
)
from stopwise.spec.surfaces import Surface
from stopwise.spec.tenors import Dated
from stopwise.spec.theory import PROVENANCE, Provenance, Report
from stopwise.spec.times import Date, DayCount, Schedule

_HELD = "If given, it is held fixed."
_Reversions = Annotated[
    Annotated[Speed, AsNumber] | Annotated[list[Speed], Field(min_length=2, max_length=2), AsList], ONE_OR_LIST
]


class HullWhiteToFit(Spec):
    """A Hull-White model whose volatility is found: one step for each expiry. Two factors also get a correlation."""

    type: Literal["hull_white"] = "hull_white"
    rate: YieldCurve = Field(description="Today's zero curve, continuously compounded.")
    forward_rate: YieldCurve | None = Field(default=None, description=FORWARD_RATE)
    mean_reversion: _Reversions | None = Field(
        default=None,
        description="Per year, for each factor. To find it, leave it out and quote swaps of several lengths.",
    )
    factors: Literal[1, 2] | None = Field(default=None, description="By default as many as `mean_reversion` has, or 1.")


class MarketModelToFit(Spec):
    """A market model whose loadings are found, from four parameters of volatility and one of correlation."""

    type: Literal["market_model"] = "market_model"
    rate: YieldCurve = Field(description="Today's zero curve, continuously compounded.")
    schedule: Schedule = Field(description="The forwards' dates. It must reach the end of every quoted swap.")
    displacement: Rate = Field(default=0.0, description="Added to each forward, which then stays above 0.")
    factors: Integer = Field(default=3, ge=1, le=MAX_FACTORS, description="How many to keep of the correlation.")


class HestonToFit(Spec):
    """The parameters that are left out are found."""

    type: Literal["heston"] = "heston"
    spot: PositiveAmount = Field(description=SPOT)
    rate: YieldCurve = Field(description=RATE)
    dividend_yield: YieldCurve = Field(default=0.0, description=YIELD)
    v0: Variance | None = Field(default=None, description=_HELD)
    kappa: Speed | None = Field(default=None, description=_HELD)
    theta: Variance | None = Field(default=None, description=_HELD)
    vol_of_vol: Volatility | None = Field(default=None, description=_HELD)
    rho: Correlation | None = Field(default=None, description=_HELD)


class CalibrationSolver(Spec):
    """How long a calibration may take."""

    max_seconds: Number = Field(
        default=60.0, gt=0, le=604_800, description="Then return the best model so far, with `converged: false`."
    )


class CalibrationRequest(Dated):
    """A model with the fields to be found left out, and the quotes to find them from."""

    model: HullWhiteToFit | MarketModelToFit | HestonToFit = Field(
        discriminator="type", description="What is known of the model."
    )
    swaptions: Swaptions | None = Field(default=None, description="Quotes for a model of rates, or a matrix of them.")
    surface: Surface | None = Field(default=None, description="The quotes for `heston`.")
    tolerance: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None,
        description="The error in volatility within which a quote counts as met. By default 0.00001 under "
        "`hull_white`, which is 0.1 basis points, 0.0005 under `market_model`, and 0.005 for a surface.",
    )
    fit: Flag = Field(
        default=False, description="Whether to come as near as possible to swaptions that no steps meet, not refuse."
    )
    solver: CalibrationSolver = Field(default=CalibrationSolver(), description="The time allowed.")
    valuation_date: Date | None = Field(default=None, description="Today. Needed wherever a time is an ISO date.")
    day_count: DayCount = Field(default="ACT/365F", description="Turns dates into years.")


class QuoteFit(Report):
    """How well the model reprices one quote. Volatilities are normal for swaptions, and Black's on a surface."""

    pointer: str = Field(description="Where the quote is in the request.")
    expiry: float = Field(description="In years.")
    strike: float
    quoted: float
    fitted: float = Field(description="The volatility that the model's price implies.")
    error: float = Field(description="`fitted` less `quoted`.")
    met: bool = Field(description="Whether the error is within the tolerance.")

    @staticmethod
    def of(pointer: str, expiry: float, strike: float, quoted: float, fitted: float, tolerance: float) -> "QuoteFit":
        error = fitted - quoted
        met = abs(error) <= tolerance
        return QuoteFit(
            pointer=pointer, expiry=expiry, strike=strike, quoted=quoted, fitted=fitted, error=error, met=met
        )


class CalibrationResult(Report):
    """A model that is ready for a request, and how well it meets the quotes."""

    model: HullWhite | MarketModel | Heston = Field(discriminator="type")
    quotes: list[QuoteFit] = Field(description="Swaptions in the order given; a surface by time, then strike.")
    worst_error: float = Field(description="The largest error, without its sign.")
    root_mean_square_error: float
    converged: bool = Field(description="Whether every quote is met, and the search ended within its time.")
    warnings: list[str] = Field(description="They name the quotes that are not met.")
    seconds: float
    provenance: Provenance | None = Field(default=None, description=PROVENANCE)
    job_id: str | None = Field(default=None, description="Set by the service.")

    def table(self) -> Table:
        rows = [
            [
                each.pointer,
                *(f"{value:.6g}" for value in (each.expiry, each.strike, each.quoted, each.fitted)),
                f"{each.error:+.1e}",
                "yes" if each.met else "no",
            ]
            for each in self.quotes
        ]
        return Table(rows, ["Quote", "Expiry", "Strike", "Quoted", "Fitted", "Error", "Met"], range(1, 6))

    def __str__(self) -> str:
        return f"{self.model.model_dump_json(exclude_none=True)}\n\n{self.table().text()}"
