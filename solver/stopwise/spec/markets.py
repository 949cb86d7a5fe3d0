"""A market of named currencies and assets, and the scenarios that move it."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, create_model

from stopwise.spec import models
from stopwise.spec.base import (
    MAX_ASSETS,
    MAX_DATES,
    AsList,
    AsNumber,
    AsObject,
    Correlation,
    Number,
    PositiveAmount,
    Spec,
    by_shape,
    json_shape,
)
from stopwise.spec.models import SPOT, YIELD, HullWhite, RateCurve, Speed, VolatilityCurve
from stopwise.spec.surfaces import Surface
from stopwise.spec.tenors import Dated
from stopwise.spec.times import Date, Fixings, Role, Times

MAX_CURRENCIES = 200
MAX_NAMED_ASSETS = 20_000

FactorName = Annotated[str, Field(min_length=1, max_length=100)]
"""An asset, a currency, or a pair such as `USDEUR`: a currency followed by the portfolio's own."""


class ExchangeRate(Spec):
    """A lognormal exchange rate. As a factor it is named by its currency and then the portfolio's: `USDEUR`."""

    spot: PositiveAmount = Field(description="The portfolio's currency for one unit of this one.")
    volatility: VolatilityCurve | None = Field(
        default=None, description="Per √year. Needed by options on the pair, by quantos and by the exposure."
    )


class Currency(HullWhite):
    """A currency's curve. With the other fields of `hull_white`, its rates are random."""

    mean_reversion: Speed | Annotated[list[Speed], Field(min_length=1, max_length=models.MAX_FACTORS)] | None = Field(  # type: ignore[assignment]
        default=None, description="Per year, for each factor; may be 0."
    )
    fx: ExchangeRate | None = Field(default=None, description="Required of every currency but the portfolio's own.")


def _asset(model: type[Spec], **single: Any) -> Any:
    """A model of one asset, less what the market supplies: its rate, its quanto and its correlations with others."""
    supplied = ("rate", "quanto", *(("correlation",) if single else ()))
    fields = {name: (each.annotation, each) for name, each in model.model_fields.items() if name not in supplied}
    currency = (FactorName | None, Field(default=None, description="What it is quoted in; by default the portfolio's."))
    every: dict[str, Any] = fields | single | {"currency": currency}
    return create_model(f"{model.__name__}Asset", __base__=Spec, __doc__=model.__doc__, __module__=__name__, **every)


_ONE = {
    "spot": (PositiveAmount, Field(description=SPOT)),
    "dividend_yield": (RateCurve, Field(default=0.0, description=YIELD)),
}
BlackScholesAsset = _asset(
    models.BlackScholes, **_ONE, volatility=(VolatilityCurve, Field(description="Per √year: a number or a curve."))
)
LocalVolatilityAsset = _asset(
    models.LocalVolatility, **_ONE, volatility=(Surface, Field(description="An implied volatility surface."))
)
HestonAsset = _asset(models.Heston)
MertonAsset = _asset(models.Merton)
OrnsteinUhlenbeckAsset = _asset(models.OrnsteinUhlenbeck)
ForwardCurveAsset = _asset(models.ForwardCurve)

if TYPE_CHECKING:
    Asset = Any
else:
    Asset = Annotated[
        BlackScholesAsset
        | LocalVolatilityAsset
        | HestonAsset
        | MertonAsset
        | OrnsteinUhlenbeckAsset
        | ForwardCurveAsset,
        Field(discriminator="type"),
    ]


class NamedCorrelation(Spec):
    """Of two factors' Brownian motions. A currency stands for its short rate."""

    between: list[FactorName] = Field(min_length=2, max_length=2, description="Assets, currencies or pairs.")
    value: Correlation = Field(description="From -1 to 1.")


class Market(Dated):
    """Today's curves, spots, volatilities and correlations, by name."""

    currencies: dict[FactorName, Currency] = Field(
        min_length=1, max_length=MAX_CURRENCIES, description="By name, the portfolio's own among them."
    )
    assets: dict[FactorName, Asset] = Field(
        default={}, max_length=MAX_NAMED_ASSETS, description="Each is a model of one asset, less its `rate`."
    )
    correlations: list[NamedCorrelation] = Field(
        default=[], max_length=MAX_ASSETS**2 // 2, description="A pair that is not listed has 0."
    )
    valuation_date: Date | None = Field(
        default=None, description="The day of these quotes; by default the request's. An earlier market is rolled."
    )
    fixings: dict[FactorName, Fixings] = Field(
        default={}, max_length=MAX_NAMED_ASSETS, description="Past closes of assets and pairs, for live trades."
    )


_Size = Annotated[Number, Field(ge=-1e15, le=1e15)]
_Sizes = Annotated[list[_Size], Field(min_length=1, max_length=MAX_DATES, fail_fast=True)]


class ShiftCurve(Spec):
    """Shifts at times of their own: linear between those, and flat beyond."""

    times: Annotated[Times, Role.PILLARS] = Field(description="Rising and after now: years or ISO dates.")
    values: _Sizes = Field(description="One for each time.")


FactorMove = Annotated[
    Annotated[_Size, AsNumber] | Annotated[_Sizes, AsList] | Annotated[ShiftCurve, AsObject],
    by_shape(json_shape, "a number, a list with one for each pillar, or {times, values}"),
]
_BY_PILLAR = "In parallel; or a list with one for each pillar; or {times, values}."


class Scenario(Spec):
    """A move of the market, with no time passing. What it does not name stays as it is."""

    id: Annotated[str, Field(min_length=1, max_length=200)] = Field(description="Unique among the scenarios.")
    spot: dict[FactorName, Annotated[Number, Field(gt=-1, le=1e6)]] = Field(
        default={}, description="By asset or pair, relative: -0.3 is a fall of 30%. It moves all of a forward curve."
    )
    volatility: dict[FactorName, FactorMove] = Field(
        default={}, description=f"By asset, pair or currency, added: 0.01 is one point. {_BY_PILLAR}"
    )
    rate: dict[FactorName, FactorMove] = Field(
        default={}, description=f"By currency, added to its zero rates, those of `forward_rate` too. {_BY_PILLAR}"
    )
    dividend_yield: dict[FactorName, FactorMove] = Field(default={}, description=f"By asset, added. {_BY_PILLAR}")
