"""Option chains: many calls and puts on one underlying, as columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, Union, get_args

from pydantic import BaseModel, BeforeValidator, Field, PrivateAttr, Tag, ValidationError, model_validator

from stopwise.spec.base import AsList, Integer, PositiveAmount, Spec, Spots, by_shape
from stopwise.spec.display import NOTEBOOK_ROWS, Table, figure
from stopwise.spec.errors import InvalidRequest
from stopwise.spec.frames import RowIndex, Tabular, plain_column
from stopwise.spec.models import (
    BlackScholes,
    LocalVolatility,
    Merton,
    ModelSpec,
    RateCurve,
    VolatilityCurve,
    VolatilityCurves,
)
from stopwise.spec.quotes.sheet import MAX_OPTIONS
from stopwise.spec.quotes.table import with_columns
from stopwise.spec.reading import MAX_LABELS, ChainReading
from stopwise.spec.solver import AskedSolver, Solver
from stopwise.spec.tenors import Dated
from stopwise.spec.theory import PROVENANCE, Provenance, Report
from stopwise.spec.times import DayCount, Schedule

# A cell may hold anything, because a bad one fails its row alone.
_AnyFloat = Annotated[float, Field(strict=True, allow_inf_nan=True)]
_Cell = Annotated[_AnyFloat | str | None, Field(union_mode="left_to_right")]
_Label = Integer | _AnyFloat | str | None
_Kind = TypeVar("_Kind")
_ColumnOf = Annotated[
    Annotated[_Kind, Tag("<one>")]
    | Annotated[list[_Kind], Field(min_length=1, max_length=MAX_OPTIONS, fail_fast=True), AsList],
    by_shape(lambda value: "<list>" if isinstance(value, list) else "<one>", "a list, or one value for all"),
]
Column = _ColumnOf[_Cell]


def moment(value: Any) -> date:
    """An ISO date as a `date`, and one with a time of day as a `datetime`."""
    if isinstance(value, datetime) and value.timetz() == time():  # how pandas and spreadsheets hold a date
        return value.date()
    if isinstance(value, date):
        return value
    for kind in (date, datetime):
        with suppress(ValueError, TypeError):
            return kind.fromisoformat(value)
    raise ValueError("Input should be an ISO date, such as 2027-06-18, or 2027-06-18T16:00 with a time of day")


Moment = Annotated[date | datetime, BeforeValidator(moment)]


class OptionColumns(Spec):
    """Each column is a list with an entry for each option, or one value for all."""

    right: Column = Field(description="`call` or `put`, or `C` or `P`, in any letter case.")
    strike: Column = Field(description="In currency units.")
    expiry: Column = Field(description="Years from now, or an ISO date, which may have a time of day.")
    volatility: Column = Field(default=None, description="In place of the model's own.")
    price: Column = Field(default=None, description="Market prices, from which the volatilities are implied.")
    bid: Column = Field(default=None, description="With `ask`, in place of `price`: their mean is the price.")
    ask: Column = Field(default=None, description="Goes with `bid`.")
    spot: Column = Field(default=None, description="In place of the model's own.")
    valuation_date: Column = Field(default=None, description="In place of the request's own; may have a time of day.")
    unread: Column = Field(default=None, description="Why a file's row could not be read. It fails with this text.")
    labels: dict[str, _ColumnOf[_Label]] = Field(
        default={}, max_length=MAX_LABELS, description="The caller's own columns, which are copied to the result."
    )

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        if name == "labels" and isinstance(value, dict):
            return {label: plain_column(column) for label, column in value.items()}
        return plain_column(value)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.bid is None) != (self.ask is None):
            raise ValueError("`bid` and `ask` go together")
        if sum(column is not None for column in (self.volatility, self.price, self.bid)) > 1:
            raise ValueError("give only one of `volatility`, `price`, and `bid` with `ask`")
        if len(set(self._lengths().values())) > 1:
            lengths = ", ".join(f"{name} has {length}" for name, length in self._lengths().items())
            raise ValueError(f"the columns differ in length: {lengths}")
        return self

    def _lengths(self) -> dict[str, int]:
        return {name: len(column) for name, column in [*self, *self.labels.items()] if isinstance(column, list)}

    @property
    def count(self) -> int:
        return max(self._lengths().values(), default=1)

    @property
    def quoted(self) -> bool:
        return self.price is not None or self.bid is not None


_OWN_VOLATILITY = "Needed unless `options` has volatilities or prices."
_OWN_SPOT = "Today's price, in currency units. Needed unless `options` has spots."


class ChainBlackScholes(BlackScholes):
    """Geometric Brownian motion."""

    spot: Spots | None = Field(default=None, description=_OWN_SPOT)  # type: ignore[assignment]
    volatility: VolatilityCurves | None = Field(default=None, description=_OWN_VOLATILITY)  # type: ignore[assignment]


class ChainMerton(Merton):
    """Black-Scholes with lognormal jumps."""

    spot: PositiveAmount | None = Field(default=None, description=_OWN_SPOT)  # type: ignore[assignment]
    volatility: VolatilityCurve | None = Field(default=None, description=_OWN_VOLATILITY)  # type: ignore[assignment]


if TYPE_CHECKING:
    ChainModel = ModelSpec
else:
    _OTHERS = [model for model in get_args(get_args(ModelSpec)[0]) if model not in (BlackScholes, Merton)]
    _WITH_SPOT = [model for model in _OTHERS if "spot" in model.model_fields]
    ChainModel = Annotated[Union[ChainBlackScholes, ChainMerton, *_WITH_SPOT], Field(discriminator="type")]


class ChainRequest(Dated):
    """Calls and puts on one underlying, to price or to imply volatilities from."""

    model: ChainModel = Field(description="Of one asset.")
    options: OptionColumns = Field(description="In the library and the SDK, also a pandas or Polars frame, or a file.")
    reading: ChainReading | None = Field(
        default=None, description="How to read a table. With it, `options` may have a vendor's headings and spellings."
    )
    style: Literal["american", "european", "bermudan"] = Field(default="american", description="Of every option.")
    dates: Schedule | None = Field(
        default=None, description="For `bermudan`: an option may be exercised on those before its expiry, and then."
    )
    discount_spread: RateCurve = Field(default=0.0, description="Added to the rate in discounting the payoffs.")
    solver: AskedSolver = Field(
        default=Solver(), description="A tolerance holds for each option, and the time for all."
    )
    outputs: list[Literal["greeks"]] = Field(default=[], max_length=1, description="Extra results.")
    imply: list[Literal["forwards", "surface"]] = Field(
        default=[], max_length=2, description="What to fit to the quotes. A surface comes with its forwards."
    )
    valuation_date: Moment | None = Field(
        default=None, description="Today, with a time of day or without. Needed wherever a time is an ISO date."
    )
    day_count: DayCount = Field(default="ACT/365F", description="Turns dates into years.")
    _index: RowIndex = PrivateAttr(default=RowIndex())

    @classmethod
    def _plain(cls, name: str, value: Any) -> Any:
        if name == "model" and isinstance(value, BaseModel):
            return {field: each for field, each in value if field in {"type", *value.model_fields_set}}
        return value if name == "options" else super()._plain(name, value)

    @model_validator(mode="wrap")
    @classmethod
    def _from_table(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(data, dict):
            return validate(data)
        try:
            data, index = with_columns(data)
        except InvalidRequest as error:  # pydantic would run its faults together, and lose their fields
            faults: list[Any] = [
                {"type": "value_error", "loc": tuple(each.pointer.split("/")[1:]), "ctx": {"error": each.detail}}
                for each in error.errors
            ]
            raise ValidationError.from_exception_data(cls.__name__, faults) from None
        request = validate(data)
        request._index = index
        return request

    @property
    def index(self) -> RowIndex:
        return self._index


_Figures = list[float | None]
_NO_COLUMNS = ("forwards", "unmet", "warnings")


def _greek(description: str) -> Any:
    return Field(default=None, description=f"{description} Null unless `outputs` asks.")


class ImpliedForward(Report):
    """One expiry's forward."""

    expiry: _Cell = Field(description="As it was given.")
    years: float = Field(description="From now until then.")
    forward: float = Field(description="In currency units.")
    dividend_yield: float = Field(description="The yield until then that gives it, beside the model's `dividends`.")
    pairs: int = Field(description="The strikes with a call and a put that set it. With 0 it is interpolated.")


class UnmetQuote(Report):
    """A quote whose bid and ask do not hold the fitted model's price."""

    row: int = Field(description="Its place in the columns, from 0.")
    right: Literal["call", "put"]
    strike: float
    expiry: _Cell = Field(description="As it was given.")
    bid: float
    ask: float
    model_price: float


def _table_of(rows: Sequence[Report]) -> Table:
    lines = [[f"{cell:.7g}" if isinstance(cell, float) else str(cell) for _, cell in row] for row in rows]
    return Table(lines, list(type(rows[0]).model_fields), range(len(lines[0])))


class ChainResult(Tabular):
    """A column for each figure, in the order of the options. A row that failed has nulls, and its `error`."""

    right: list[Literal["call", "put"] | None]
    strike: _Figures
    expiry: list[_Cell] = Field(description="As it was given.")
    spot: _Figures | None = Field(default=None, description="Null unless `options` has this column.")
    valuation_date: list[_Cell] | None = Field(default=None, description="Likewise, as it was given.")
    price: _Figures = Field(description="The best estimate. With an implied volatility, it is the quote.")
    low: _Figures = Field(description="With `high`, holds the true price at `volatility`.")
    high: _Figures
    volatility: _Figures = Field(description="As given, or implied. Null where the model's own is not one number.")
    volatility_low: _Figures | None = Field(
        default=None, description="With `volatility_high`, holds the true implied volatility. Null without quotes."
    )
    volatility_high: _Figures | None = None
    delta: _Figures | None = _greek("To the spot.")
    gamma: _Figures | None = _greek("Delta's, to the spot.")
    vega: _Figures | None = _greek("Per unit of volatility: 38 is 0.38 for one point.")
    rho: _Figures | None = _greek("To a parallel shift of the zero curve.")
    theta: _Figures | None = _greek("Per year that passes.")
    delta_std_error: _Figures | None = _greek("Each stands for all of that Greek's error, bias included.")
    gamma_std_error: _Figures | None = None
    vega_std_error: _Figures | None = None
    rho_std_error: _Figures | None = None
    theta_std_error: _Figures | None = None
    model_price: _Figures | None = Field(default=None, description="Under `model`. Null unless `imply` has `surface`.")
    met: list[bool | None] | None = Field(default=None, description="Whether that lies within the bid and the ask.")
    converged: list[bool | None] = Field(description="Whether the tolerance was met. If not, the interval still holds.")
    method: list[str | None] = Field(description="Which priced the option.")
    error: list[str | None] = Field(description="Why the row has no figures.")
    labels: dict[str, list[_Label]] = Field(default={}, description="The caller's own columns.")
    forwards: list[ImpliedForward] | None = Field(default=None, description="With `imply`: by rising expiry.")
    model: LocalVolatility | None = Field(
        default=None, description="With `surface` in `imply`: fitted to the quotes, and ready for a request."
    )
    unmet: list[UnmetQuote] | None = Field(default=None, description="The quotes that `model` does not meet.")
    warnings: list[str]
    seconds: float = Field(description="Wall-clock time in the solver.")
    version: str = Field(description="Of Stopwise.")
    provenance: Provenance | None = Field(default=None, description=PROVENANCE)
    job_id: str | None = Field(default=None, description="Set by the service.")

    def columns(self) -> dict[str, list[Any]]:
        """The labels, and then every column that is not null."""
        own = {name: column for name, column in self if isinstance(column, list) and name not in _NO_COLUMNS}
        return {f"label.{name}" if name in own else name: column for name, column in self.labels.items()} | own

    def table(self, rows: int | None = None) -> Table:
        """For people: prices and volatilities down to the second digit of their errors."""
        ends = {"price": (self.low, self.high), "volatility": (self.volatility_low, self.volatility_high)}
        columns = self.columns()
        names = [name for name in columns if not name.endswith(("low", "high", "_std_error", "converged", "method"))]

        def shown(name: str, row: int) -> str:
            cell, (low, high) = columns[name][row], ends.get(name, (None, None))
            if isinstance(cell, float) and low and high:
                error = ((high[row] or 0) - (low[row] or 0)) / 2
                return f"{figure(cell, max(error, 1e-6))} ± {figure(error, max(error, 1e-6))}"
            return f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else str(cell)

        lines = [[shown(name, row) for name in names] for row in range(len(self.error))[:rows]]
        return Table(lines, names, range(names.index("strike"), len(names) - 1))

    def fit_tables(self) -> dict[str, Table]:
        """For people: what `imply` found, by title."""
        lists = {"Forwards": self.forwards, "Quotes that the model does not meet": self.unmet}
        return {title: _table_of(rows) for title, rows in lists.items() if rows}

    def __repr__(self) -> str:
        return f"<ChainResult {self.error.count(None):,} of {len(self.error):,} options priced>"

    def __str__(self) -> str:
        fits = (f"{title}\n{table.text()}" for title, table in self.fit_tables().items())
        return "\n\n".join([self.table().text(), *fits])

    def _repr_html_(self) -> str:
        count = len(self.error)
        return f"{self.table(NOTEBOOK_ROWS).html()}<p>{min(NOTEBOOK_ROWS, count)} of {count:,} rows</p>"
