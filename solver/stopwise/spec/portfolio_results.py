"""What comes back for a portfolio. Amounts are in its currency, for the quantities held."""

from pydantic import Field

from stopwise.spec.problems import Problem
from stopwise.spec.result import Bucket, Estimate
from stopwise.spec.theory import PROVENANCE, Provenance, Report

ByName = dict[str, Estimate]
ByPillar = dict[str, list[Bucket]]


class Risk(Report):
    """Sensitivities by the name of the factor, for one unit of it: a vega of 38 is 0.38 for one point."""

    delta: ByName = Field(default={}, description="By asset or pair. A pair's includes what is paid in its currency.")
    gamma: ByName = Field(default={}, description="By asset or pair.")
    vega: ByName = Field(default={}, description="By asset, pair or currency.")
    rho: ByName = Field(default={}, description="By currency, to a parallel shift of its `rate`.")
    dividend: ByName = Field(default={}, description="By asset, to a parallel shift of its `dividend_yield`.")
    theta: Estimate | None = Field(default=None, description="Per year that passes, at today's exchange rates.")
    cross_gamma: dict[str, ByName] = Field(default={}, description="By two assets of one trade, in either order.")
    correlation: dict[str, ByName] = Field(default={}, description="By two factors, in either order.")
    curve: ByPillar = Field(default={}, description="By currency, to each pillar of its `rate`. They add up to `rho`.")
    forward_curve: ByPillar = Field(default={}, description="By currency, to each pillar of its `forward_rate`.")
    vega_buckets: ByPillar = Field(default={}, description="To each pillar of a volatility, or expiry of a surface.")
    forward_deltas: ByPillar = Field(default={}, description="By asset, to each forward of a `forward_curve`.")


class TradeResult(Report):
    """One position. If it has failed, it has an `error` and no figures."""

    id: str
    labels: dict[str, str | float] = Field(default={})
    value: float | None = Field(default=None, description="The quantity, times the price, times the exchange rate.")
    low: float | None = Field(default=None, description="The ends of the price's interval, likewise.")
    high: float | None = None
    price: float | None = Field(default=None, description="Of one unit, in `currency`: what the trade has alone.")
    currency: str | None = Field(default=None, description="What the trade pays in.")
    method: str | None = Field(default=None, description="Which method found the price.")
    converged: bool = Field(default=False, description="Whether its price and its scenarios met the tolerance.")
    risk: Risk | None = Field(default=None, description="If `outputs` has `greeks`.")
    pnl: list[float] = Field(default=[], description="Its profit in each scenario.")
    pnl_std_error: list[float] = Field(default=[], description="Of each profit. It stands for all of the error.")
    warnings: list[str] = Field(default=[])
    error: Problem | None = Field(default=None, description="Why it has failed.")


class ScenarioResult(Report):
    """The profit in one scenario."""

    id: str
    pnl: Estimate


class Totals(Report):
    """Positions added up. Every figure is over the same trades."""

    total: Estimate = Field(description="Today's value.")
    positions: int = Field(description="How many trades are in these figures.")
    left_out: list[str] = Field(default=[], description="The ids of the trades that are not, because they failed.")
    risk: Risk | None = Field(default=None, description="If `outputs` has `greeks`.")
    scenarios: list[ScenarioResult] = Field(default=[], description="In the order sent.")
    value_at_risk: Estimate | None = Field(default=None, description="A loss is positive. Its error is numerical.")
    expected_shortfall: Estimate | None = Field(default=None, description="The mean of the losses down to it.")


class PortfolioResult(Totals):
    """A portfolio's value, risk and scenarios: in total, by group and by trade."""

    currency: str
    converged: bool = Field(description="Whether every trade has a price, and it and its outputs met the tolerance.")
    trades: list[TradeResult] = Field(default=[], description="In the order sent.")
    groups: dict[str, Totals] = Field(
        default={}, description='By each value of the label `group_by`. Trades that lack the label are under "".'
    )
    warnings: list[str]
    seconds: float = Field(description="Wall-clock time in the solver.")
    version: str = Field(description="Of Stopwise.")
    provenance: Provenance | None = Field(default=None, description=PROVENANCE)
    job_id: str | None = Field(default=None, description="Set by the service.")
