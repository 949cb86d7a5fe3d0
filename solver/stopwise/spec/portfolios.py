"""Many trades on one market: what a caller sends."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, Tag, ValidationError, ValidationInfo, WrapValidator, field_validator

from stopwise.spec.base import MAX_ASSETS, Amount, Flag, Number, Spec, by_shape
from stopwise.spec.contracts import ContractSpec
from stopwise.spec.errors import MAX_ERRORS, FieldError, field_errors
from stopwise.spec.markets import FactorName, Market, Scenario
from stopwise.spec.models import RateCurve
from stopwise.spec.netting import MAX_NETTING_SETS, NettingSet, NettingSettings, SetName
from stopwise.spec.request import GreekName, GreekSettings
from stopwise.spec.solver import AskedSolver, Solver
from stopwise.spec.tenors import Dated
from stopwise.spec.times import Date, DayCount, Fixings

MAX_TRADES = 1_000_000
MAX_SCENARIOS = 100_000

Label = Annotated[str, Field(max_length=1_000)]
RiskName = Literal[GreekName, "dividend"]


class _Position(Spec):
    id: Annotated[str, Field(min_length=1, max_length=200)] = Field(description="Unique in the portfolio.")
    labels: dict[Label, Label | Number] = Field(default={}, max_length=200, description="Such as the desk.")
    netting_set: SetName | None = Field(default=None, description="Which of the portfolio's `netting_sets` it is in.")


class Trade(_Position):
    """A position in a contract on some of the market's assets, or on a currency's rates."""

    contract: ContractSpec = Field(description="What one unit pays, and when one may exercise.")
    on: list[FactorName] = Field(
        default=[],
        max_length=MAX_ASSETS,
        description="The assets or pairs that are its `S[0]`, `S[1]` and so on; none for a trade on rates.",
    )
    quantity: Amount = Field(default=1.0, description="Units held; below 0 if sold.")
    currency: FactorName | None = Field(
        default=None,
        description="What it pays in: by default that of its first asset, or else the portfolio's. "
        "An asset in another currency is quanto.",
    )
    discount_spread: RateCurve = Field(default=0.0, description="Added to the rate in discounting this trade's flows.")
    fixings: Fixings | None = Field(default=None, description="Past closes of what it is `on`, for a live trade.")
    solver: AskedSolver | None = Field(default=None, description="In place of the portfolio's, for this trade.")


class UnreadTrade(_Position):
    """What stands in for a trade that is not valid, so that it fails alone and the totals say that they lack it."""

    errors: list[FieldError] = Field(min_length=1, max_length=MAX_ERRORS, description="Pointers start at the trade.")


def _or_unread(data: Any, validate: Callable[[Any], Any]) -> Any:
    """A trade with no valid id or labels cannot be reported on, so it stays a fault of the whole request."""
    try:
        return validate(data)
    except ValidationError as error:
        if not isinstance(data, dict):
            raise
        known = {name: data[name] for name in _Position.model_fields if name in data}
        return validate(known | {"errors": field_errors(error.errors(include_url=False), data)})


def _trade_shape(value: Any) -> str:
    return (
        "<unread>" if isinstance(value, UnreadTrade) or (isinstance(value, dict) and "errors" in value) else "<trade>"
    )


AnyTrade = Annotated[
    Annotated[Trade, Tag("<trade>")] | Annotated[UnreadTrade, Tag("<unread>")],
    by_shape(_trade_shape, "a trade"),
    WrapValidator(_or_unread),
]


class RiskSettings(GreekSettings):
    """Which sensitivities to find, and how accurately for one unit of each trade."""

    only: Annotated[list[RiskName], Field(min_length=1, max_length=20)] | None = Field(  # type: ignore[assignment]
        default=None, description="By default, all that apply."
    )


class ValueAtRisk(Spec):
    """Of n scenarios, the ⌈(1 - quantile) n⌉-th largest loss."""

    quantile: Annotated[Number, Field(gt=0, lt=1)] = Field(default=0.99, description="0.99 is 99%.")


class PortfolioRequest(Dated):
    """Trades to value on one market."""

    currency: FactorName = Field(description="Of all totals and risk. It is the default for assets and trades.")
    market: Market
    previous: Market | None = Field(default=None, description="An earlier market. The profit since is `attribution`.")
    trades: list[AnyTrade] = Field(min_length=1, max_length=MAX_TRADES, description="One that is bad fails alone.")
    scenarios: list[Scenario] = Field(default=[], max_length=MAX_SCENARIOS, description="Each gives a profit.")
    value_at_risk: ValueAtRisk | None = Field(default=None, description="Over the scenarios, with the shortfall.")
    full_revaluation: Flag = Field(
        default=False, description="Whether to solve every scenario for itself, and share no work between them."
    )
    sticky: Literal["local_volatility", "strike"] = Field(
        default="local_volatility",
        description="What stays as it is when a spot under a surface moves, in delta, gamma and scenarios: "
        "the local volatility, as for one request, or the implied volatility of each strike.",
    )
    group_by: Label | None = Field(default=None, description="A label. Each of its values gets totals of its own.")
    solver: AskedSolver = Field(
        default=Solver(), description="A tolerance holds for one unit of each trade, and `max_seconds` for each trade."
    )
    outputs: list[Literal["greeks", "exposure"]] = Field(
        default=[], max_length=3, description="`greeks` gives `risk`, and `exposure` the result's `netting_sets`."
    )
    netting_sets: dict[SetName, NettingSet] = Field(default={}, max_length=MAX_NETTING_SETS, description="By name.")
    exposure: NettingSettings | None = Field(
        default=None, validate_default=True, description="Goes with `exposure` in `outputs`."
    )
    greeks: RiskSettings | None = Field(default=None, description="Goes with `greeks` in `outputs`.")
    valuation_date: Date | None = Field(default=None, description="Today. Needed wherever a time is an ISO date.")
    day_count: DayCount = Field(default="ACT/365F", description="Turns dates into years.")

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        """Each trade and scenario sees to its own."""
        return value if name in ("trades", "scenarios") else super()._plain(name, value)

    @field_validator("trades", "scenarios")
    @classmethod
    def _ids_are_unique(cls, items: list[Any]) -> list[Any]:
        for id, count in Counter(each.id for each in items).most_common(1):
            if count > 1:
                raise ValueError(f"The id {id!r} is used {count} times")
        return items

    @field_validator("value_at_risk")
    @classmethod
    def _has_scenarios(cls, settings: ValueAtRisk | None, info: ValidationInfo) -> ValueAtRisk | None:
        if settings and not info.data.get("scenarios", True):
            raise ValueError("the value at risk needs `scenarios`")
        return settings

    @field_validator("group_by")
    @classmethod
    def _is_a_label(cls, label: str | None, info: ValidationInfo) -> str | None:
        if label is not None and "trades" in info.data and all(label not in x.labels for x in info.data["trades"]):
            raise ValueError(f"No trade has the label {label!r}")
        return label

    @field_validator("exposure")
    @classmethod
    def _exposure_is_whole(cls, settings: NettingSettings | None, info: ValidationInfo) -> NettingSettings | None:
        if "outputs" in info.data and ("exposure" in info.data["outputs"]) != bool(settings):
            raise ValueError(
                'these settings need "exposure" in `outputs`' if settings else "that output needs `exposure`"
            )
        if not settings or not {"trades", "netting_sets"} <= info.data.keys():
            return settings
        if not (sets := info.data["netting_sets"]):
            raise ValueError("the exposure is that of `netting_sets`, and there are none")
        members = {trade.id: trade.netting_set for trade in info.data["trades"]}
        for id, name in members.items():
            if name is not None and name not in sets:
                raise ValueError(f"The trade {id!r} cannot be netted: there is no netting set named {name}")
        for name, each in sets.items():
            for id in (id for id in each.new_trades if members.get(id) != name):
                raise ValueError(f"The netting set {name} has no trade with the id {id!r}")
        return settings

    @field_validator("greeks")
    @classmethod
    def _greeks_are_asked_for(cls, settings: RiskSettings | None, info: ValidationInfo) -> RiskSettings | None:
        if settings and "greeks" not in info.data.get("outputs", ["greeks"]):
            raise ValueError('these settings need "greeks" in `outputs`')
        return settings
