"""Netting sets: their terms, and their exposure and credit adjustments."""

from typing import Annotated

from pydantic import Field

from stopwise.spec.base import Amount, Flag, Number, Spec
from stopwise.spec.models import RateCurve
from stopwise.spec.request import ExposureSettings
from stopwise.spec.result import Bucket, Estimate, Exposure
from stopwise.spec.theory import Report

MAX_NETTING_SETS = 10_000
MAX_NEW_TRADES = 100

SetName = Annotated[str, Field(min_length=1, max_length=200)]
_Cash = Annotated[Amount, Field(ge=0)]


class Credit(Spec):
    """A party that may default, at a time that is independent of the market."""

    hazard_rate: RateCurve = Field(
        description="Defaults per year. A curve gives the mean up to each pillar: exp(-value x t) is the survival."
    )
    recovery: Annotated[Number, Field(ge=0, le=1)] = Field(
        default=0.4, description="The share of a claim that is paid."
    )


class Collateral(Spec):
    """What is held is the part of the value, as it was `margin_period` earlier, that lies beyond ±`threshold`."""

    threshold: _Cash = Field(default=0.0, description="In the portfolio's currency, for both parties.")
    minimum_transfer: _Cash = Field(default=0.0, description="A call for less than this is not made.")
    margin_period: Annotated[Number, Field(ge=0, le=1)] = Field(default=0.0, description="In years: 0.04 is two weeks.")


class NettingSet(Credit):
    """Trades with one counterparty, whose values offset each other if it defaults."""

    collateral: Collateral | None = Field(default=None, description="By default there is none.")
    new_trades: list[str] = Field(
        default=[], max_length=MAX_NEW_TRADES, description="Ids of trades in the set. Each gets an `incremental_cva`."
    )


class NettingSettings(ExposureSettings):
    """When to value the netting sets, and how accurately."""

    relative_tolerance: Annotated[Number, Field(ge=1e-5, le=1)] = Field(
        default=0.005, description="The standard error to reach on each CVA, as a share of it."
    )
    own_credit: Credit | None = Field(default=None, description="The portfolio's holder's. It gives each set a `dva`.")
    sensitivities: Flag = Field(
        default=False, description="Whether to find `cva_risk`. Each spot and pillar takes four more valuations."
    )


class CvaRisk(Report):
    """The CVA's sensitivities, for one unit of each input."""

    delta: dict[str, Estimate] = Field(description="By asset or pair, to its spot.")
    rho: dict[str, Estimate] = Field(description="By currency, to a parallel shift of its zero curves.")
    curve: dict[str, list[Bucket]] = Field(description="By currency, to each pillar of its `rate`.")
    hazard_rate: Estimate = Field(description="To a parallel shift of the counterparty's.")


class NettingSetResult(Report):
    """Amounts are in the portfolio's currency. Each error counts the bias of fits and time steps with the noise."""

    value: Estimate = Field(description="Today's, under the joint model, just after today's flows and decisions.")
    exposure: Exposure = Field(description="Of the value less the collateral.")
    cva: Estimate = Field(
        description="(1 - recovery) Σ (chance of default since the date before) x discounted_positive."
    )
    dva: Estimate | None = Field(description="Likewise from `own_credit` and -discounted_negative, so at least 0.")
    cva_by_trade: dict[str, Estimate] = Field(description="By id. They add up to `cva`, and a hedge's is below 0.")
    incremental_cva: dict[str, Estimate] = Field(description="For each of `new_trades`: `cva` less that without it.")
    cva_risk: CvaRisk | None = Field(default=None, description="If `exposure.sensitivities` asks.")
    left_out: dict[str, str] = Field(description="The set's trades that are in none of these figures: why, by id.")
    paths: int = Field(description="Of the joint model.")
    converged: bool = Field(description="Whether the CVA met its tolerance, with no trade left out.")
