"""Solver settings. All are optional, and one that is given is obeyed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from stopwise.spec.base import (
    GROWING,
    MAX_DATES,
    MAX_PATHS,
    AsList,
    AsNumber,
    AsText,
    Flag,
    Integer,
    Number,
    PositiveAmount,
    Spec,
    by_shape,
    json_shape,
)
from stopwise.spec.inventories import Expression


class _Basis(Spec):
    bound: PositiveAmount | None = Field(
        default=None, description="Egloff's H, in currency units: fit within a convex set of functions bounded by it."
    )


class AutoBasis(_Basis):
    """Splines on one feature, ridge functions on more, grown as the tolerance needs."""

    type: Literal["auto"] = "auto"


class PolynomialBasis(_Basis):
    """Polynomials in the features."""

    type: Literal["polynomial"] = "polynomial"
    degree: Annotated[Integer, Field(ge=0, le=30)] | None = Field(default=None, description="Highest degree.")
    tensor: Flag = Field(default=False, description="Whether `degree` limits each feature's power, not their total.")
    smoothness: Annotated[Integer, Field(ge=1, le=20)] | None = Field(
        default=None, description="Egloff's k. Instead of `degree`: tensor polynomials that grow as Corollary 5.5 says."
    )


class _PiecewiseBasis(_Basis):
    degree: Annotated[Integer, Field(ge=0, le=5)] | None = Field(default=None, description="Degree in each feature.")
    cells: Annotated[Integer, Field(ge=1, le=10_000)] | None = Field(default=None, description="Cells per feature.")


class SplineBasis(_PiecewiseBasis):
    """Tensor-product B-splines on equal cells."""

    type: Literal["spline"] = "spline"


class LocalPolynomialBasis(_PiecewiseBasis):
    """A separate polynomial in each cell."""

    type: Literal["local_polynomial"] = "local_polynomial"


class RidgeBasis(_Basis):
    """The features, and hyperbolas along learned directions."""

    type: Literal["ridge"] = "ridge"
    units: Annotated[Integer, Field(ge=1, le=256)] | None = Field(default=None, description="Number of hyperbolas.")


class ExpressionsBasis(_Basis):
    """The span of the caller's own functions."""

    type: Literal["expressions"] = "expressions"
    functions: list[Expression] = Field(
        min_length=1, max_length=500, description="In the contract language. List `1` for a constant term."
    )


BasisSpec = Annotated[
    AutoBasis | PolynomialBasis | SplineBasis | LocalPolynomialBasis | RidgeBasis | ExpressionsBasis,
    Field(discriminator="type"),
]
_Dates = Annotated[Integer, Field(ge=0, le=10**9)]
_OneDate = Annotated[
    Annotated[_Dates, AsNumber] | Annotated[Literal["full"], AsText], by_shape(json_shape, 'an integer or "full"')
]
Lookahead = Annotated[
    Annotated[_Dates, AsNumber]
    | Annotated[Literal["auto", "full"], AsText]
    | Annotated[list[_OneDate], Field(max_length=MAX_DATES), AsList],
    by_shape(json_shape, 'an integer, "full", "auto" or a list by date'),
]
Iteration = Literal["least_squares", "td", "kalman", "lspe"]
IntervalKind = Literal["confidence", "bound", "estimate"]
INTERVAL_KINDS: dict[str, IntervalKind] = {
    "analytic": "estimate",
    "boundary": "bound",
    "grid": "estimate",
    "regression": "confidence",
}


def interval_kind(result: Mapping[str, Any]) -> str:
    """Of a result as plain JSON. Earlier releases stored none, and the first had the regression alone."""
    kind: str = result["interval"].get("kind") or INTERVAL_KINDS.get(result["solver"].get("method"), "confidence")
    return kind


class Choice(Spec):
    """A setting that the solver filled in."""

    asked: Any = Field(default=None, description="What the request had.")
    used: Any = Field(description="What the solver arrived at.")


class Solver(Spec):
    """How accurately and by which method to price."""

    tolerance: PositiveAmount | None = Field(
        default=None,
        description="Half-width to reach, in currency units. By default 0.1% of the price, "
        "but no finer than 1e-6 of the largest spot, strike or notional.",
    )
    relative_tolerance: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        default=None, description="Half-width to reach, as a share of the price. Given both, either will do."
    )
    confidence: Number = Field(default=0.95, ge=0.5, le=0.999999, description="Of a simulated interval.")
    seed: Integer = Field(default=0, ge=0, lt=2**64, description="The same request gives the same bits.")
    max_seconds: Number = Field(
        default=60.0, gt=0, le=604_800, description="Then return the interval reached, with `converged: false`."
    )
    method: Annotated[Literal["auto", "regression", "grid", "boundary", "analytic"], GROWING] = Field(
        default="auto",
        description="`auto` takes the fastest that can price the request. Each setting below selects `regression`.",
    )
    lookahead: Lookahead = Field(
        default="auto",
        description='Egloff\'s w: 0 is Tsitsiklis-Van Roy, "full" Longstaff-Schwartz; or one per exercise date.',
    )
    basis: BasisSpec = Field(default=AutoBasis(), description="The approximation space.")
    paths: Annotated[Integer, Field(ge=1, le=MAX_PATHS)] | None = Field(default=None, description="Training paths.")
    truncation: PositiveAmount | None = Field(
        default=None, description="Egloff's payoff cut-off, in currency units. It applies to the fit only."
    )
    hedge: Flag | None = Field(
        default=None,
        description="`false` fits on raw cash flows, as the papers do. By default `true`, wherever there is a model.",
    )
    regress_on: Literal["all", "in_the_money"] | None = Field(default=None, description="Which paths enter each fit.")
    holdout: Annotated[Number, Field(ge=0, lt=1)] | None = Field(
        default=None, description="Share of the caller's own paths kept for valuation; by default 0.5."
    )
    iteration: Iteration | None = Field(
        default=None, description="How a perpetual contract's fixed point is found; by default `least_squares`."
    )

    chosen: dict[str, Choice] | None = Field(
        default=None,
        description="Written by a result: the settings that the solver chose. Sent back unchanged, "
        "they are chosen again by the same steps, which gives the same price. Leave this out to pin them.",
    )

    def with_choices(self, used: Mapping[str, Any]) -> "Solver":
        """As a result reports it."""
        chosen = {
            name: Choice(asked=_plain(asked), used=_plain(value))
            for name, value in used.items()
            if value != (asked := getattr(self, name))
        }
        return self.model_copy(update={**used, "chosen": chosen or None})

    def as_asked(self) -> "Solver":
        """The settings that a result's own came from. One that the caller has changed since stays as it is."""
        if not self.chosen:
            return self
        given = {name: getattr(self, name) for name in self.model_fields_set - {"chosen"}}
        try:
            used = Solver.model_validate({name: choice.used for name, choice in self.chosen.items()})
            unchanged = [name for name in self.chosen if getattr(self, name) == getattr(used, name)]
            return Solver.model_validate(given | {name: self.chosen[name].asked for name in unchanged})
        except ValidationError:
            raise ValueError("`chosen` must be as a result wrote it, or be left out") from None

    def regression_settings(self) -> list[str]:
        """The names of the regression's settings that are pinned."""
        pinned = ["lookahead"] * (self.lookahead != "auto")
        pinned += ["basis"] * (self.basis.type != "auto" or self.basis.bound is not None)
        optional = ("paths", "truncation", "hedge", "regress_on", "holdout", "iteration")
        return pinned + [name for name in optional if getattr(self, name) is not None]


def _plain(setting: Any) -> Any:
    return setting.model_dump() if isinstance(setting, Spec) else setting


AskedSolver = Annotated[Solver, AfterValidator(Solver.as_asked)]
"""A request's settings, which may be those of an earlier result."""
