"""What comes back for a portfolio. Amounts are in its currency, for the quantities held."""

from html import escape
from importlib import import_module
from typing import Any

from pydantic import Field

from stopwise.spec import portfolio_tables
from stopwise.spec.book_totals import BY_PILLAR
from stopwise.spec.display import Table, figure
from stopwise.spec.frames import Tabular
from stopwise.spec.netting import NettingSetResult
from stopwise.spec.problems import Problem, cause
from stopwise.spec.result import Bucket, Estimate
from stopwise.spec.theory import PROVENANCE, Provenance, Report

SHOWN_ROWS = 40
"""Of each table for people. Frames and CSV have them all."""
WORST_SCENARIOS = 5
FINEST = 1e-7
"""Of a figure. People need no more digits, though a formula has them."""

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


class Attribution(Report):
    """The profit since `previous`, and its parts, which add up to it."""

    profit: Estimate = Field(description="Today's value and the cash paid since `previous`, less the value then.")
    time: Estimate = Field(description="From rolling `previous` to today, with the cash paid meanwhile.")
    spots: Estimate = Field(description="Then from today's spots, exchange rates and forward curves.")
    volatilities: Estimate = Field(description="Then from today's volatilities and the models' other parameters.")
    rates: Estimate = Field(description="Then from today's curves of interest rates.")
    rest: Estimate = Field(description="From all else: dividends, yields and the correlations between factors.")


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
    attribution: Attribution | None = Field(default=None, description="If the request has `previous`.")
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
    attribution: Attribution | None = Field(default=None, description="If the request has `previous`.")


class PortfolioResult(Totals, Tabular):
    """A portfolio's value, risk and scenarios: in total, by group and by trade."""

    currency: str
    converged: bool = Field(description="Whether every trade has a price, and it and its outputs met the tolerance.")
    trades: list[TradeResult] = Field(default=[], description="In the order sent.")
    groups: dict[str, Totals] = Field(
        default={}, description='By each value of the label `group_by`. Trades that lack the label are under "".'
    )
    netting_sets: dict[str, NettingSetResult] = Field(default={}, description="If `outputs` has `exposure`.")
    warnings: list[str]
    seconds: float = Field(description="Wall-clock time in the solver.")
    version: str = Field(description="Of Stopwise.")
    provenance: Provenance | None = Field(default=None, description=PROVENANCE)
    job_id: str | None = Field(default=None, description="Set by the service.")

    def columns(self, table: str = "trades") -> dict[str, list[Any]]:
        """One of `portfolio_tables.TABLES`, such as `totals`, `risk`, `scenarios` or `attribution`."""
        header, rows = portfolio_tables.table(table, self.model_dump())
        columns = list(zip(*rows, strict=True)) or [()] * len(header)
        return {name: list(cells) for name, cells in zip(header, columns, strict=True)}

    def to_pandas(self, table: str = "trades") -> Any:
        """The table `trades` has the index of the trades' frame, if they came as one."""
        return super().to_pandas() if table == "trades" else import_module("pandas").DataFrame(self.columns(table))

    def to_polars(self, table: str = "trades") -> Any:
        return import_module("polars").DataFrame(self.columns(table), strict=False)

    def tables(self, rows: int | None = SHOWN_ROWS) -> dict[str, Table]:
        """For people, by title: each figure down to the second digit of its error."""

        def shown(value: float, error: float) -> str:
            error = max(error, FINEST * abs(value))
            return f"{figure(value, error)} ± {figure(error, error)}"

        def estimate(each: Estimate | None) -> str:
            return shown(each.value, each.std_error) if each else ""

        def table(title: str, header: list[str], lines: list[list[str]], texts: int = 1) -> tuple[str, Table]:
            whole = rows is None or len(lines) <= rows
            title = title if whole else f"{title}: the first {rows} of {len(lines):,}"
            return title, Table(lines[:rows], header, range(texts, len(header)))

        totals = [
            [name, f"{each.positions:,}" + f", without {len(each.left_out):,}" * bool(each.left_out)]
            + [estimate(sum) for sum in (each.total, each.value_at_risk, each.expected_shortfall) if sum]
            for name, each in [("All", self), *self.groups.items()]
        ]
        risk = [
            [greek, " ".join(filter(None, [factor, other, pillar and f"{pillar:.3g}y"])), shown(value, error)]
            for greek, factor, other, pillar, value, error in portfolio_tables.risk_rows(
                self.risk.model_dump() if self.risk else None
            )
            if pillar is not None or greek not in BY_PILLAR  # a flat input's one bucket is its rho or vega again
        ]
        split = [[name, estimate(each)] for name, each in self.attribution or ()]
        worst = sorted(self.scenarios, key=lambda each: each.pnl.value)[: rows and WORST_SCENARIOS]
        priced = [
            [trade.id, trade.method or "", shown(trade.value, max(trade.high - trade.value, trade.value - trade.low))]
            for trade in self.trades
            if trade.value is not None and trade.low is not None and trade.high is not None
        ]
        sets = [[name, *map(estimate, (each.value, each.cva, each.dva))] for name, each in self.netting_sets.items()]
        exposures = [
            [name, f"{date.time:.4g}", estimate(date.discounted_positive), estimate(date.discounted_negative)]
            for name, each in self.netting_sets.items()
            for date in each.exposure.dates
        ]
        names = ["Group", "Trades", "Value", "Value at risk", "Expected shortfall"][: max(map(len, totals))]
        found = [
            table(f"Totals in {self.currency}, with standard errors", names, totals),
            table("Profit since the previous market", ["Part", "Profit"], split),
            table("Risk, for one unit of each factor", ["Greek", "Factor", "Value"], risk, 2),
            table("Scenarios, from the worst", ["Scenario", "Profit"], [[s.id, estimate(s.pnl)] for s in worst]),
            table("Netting sets", ["Set", "Value", "CVA", "DVA"], sets),
            table("Exposure, discounted", ["Set", "Years", "Positive", "Negative"], exposures),
            table("Trades", ["Id", "Method", "Value"], priced, 2),
            table(
                "Left out",
                ["Id", "Why"],
                [[each.id, cause(each.error.model_dump())] for each in self.trades if each.error],
                2,
            ),
        ]
        return {title: each for title, each in found if each.rows}

    def __repr__(self) -> str:
        return f"<PortfolioResult of {self.positions:,} trades, without {len(self.left_out):,}>"

    def __str__(self) -> str:
        return "\n\n".join(f"{title}\n{table.text()}" for title, table in self.tables().items())

    def _repr_html_(self) -> str:
        return "".join(f"<h4>{escape(title)}</h4>{table.html()}" for title, table in self.tables().items())
