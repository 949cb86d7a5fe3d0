"""The theoretical error bounds of a run. None of them is the price's accuracy: the interval is."""

from pydantic import BaseModel, ConfigDict, Field


class Report(BaseModel):
    """An immutable part of a result."""

    model_config = ConfigDict(frozen=True)


class Provenance(Report):
    """With these versions, on the same type of CPU, the same request gives the same bits."""

    versions: dict[str, str] = Field(description="Of Stopwise, Python and the libraries that can move a number.")
    request_hash: str = Field(
        description="SHA-256 of the request as it was read, so that spacing, the order of fields "
        "and whether defaults are written out do not change it."
    )


PROVENANCE = "What reproduces this result. Null in those that earlier releases stored."


class Bounds(Report):
    """Egloff's bounds, as base-10 logarithms."""

    log10_sample_error: float = Field(description="Theorem 5.3: the sampling term of the squared error of q.")
    log10_sample_complexity: float | None = Field(description="Corollary 5.4: paths needed; null without `epsilon`.")


class ResidualBound(Report):
    """Bounds from the Bellman residuals measured on fresh paths, in today's currency units."""

    continuation_error: float = Field(description="Bounds the L2 error of the continuation value at the first date.")
    policy_loss: float = Field(description="Bounds what the fitted policy loses against the best one.")
    by_date: list[float] = Field(description="The L2 residual at each date with a fit.")


class Assumption(Report):
    """One hypothesis of Egloff's theorems."""

    name: str = Field(description="`H1`, `H2`, `H3` or `plain_estimator`.")
    held: bool = Field(description="Whether it held in this run.")
    detail: str = Field(description="Why.")


class Consistency(Report):
    """The ratios that Theorem 5.1 needs to be small."""

    in_probability: float = Field(description="d beta² ln(beta) / n.")
    almost_surely: float = Field(description="beta² ln(n) / n.")


class Rate(Report):
    """Corollary 5.5, for a continuation value of a given smoothness."""

    smoothness: int = Field(description="k: the request's, or else 2.")
    dimensions: int = Field(description="m, the number of features.")
    degree: float = Field(description="n^(1/(m + 2k)), the size per feature that balances the two errors.")
    rate: float = Field(description="ln(n) n^(-2k/(2k + m)), the order of the squared error.")


class EgloffBound(Report):
    """Egloff's finite-horizon bounds. At practical sizes they are astronomically loose."""

    vc_dimension: int = Field(description="d: the most linear weights at any date.")
    lookahead: int = Field(description="w: the longest at any date.")
    beta: float = Field(description="The larger of the payoff's bound and the space's, in currency units.")
    paths: int = Field(description="n, the training paths.")
    log10_sample_error: float = Field(description="Theorem 5.3.")
    log10_approximation_factor: float = Field(description="Theorem 5.3: G, which multiplies the approximation error.")
    log10_sample_complexity: float = Field(description="Corollary 5.4, for the squared tolerance and the confidence.")
    log10_propagated_error: float = Field(description="The squared error at the first date, carried through all dates.")
    informative: bool = Field(description="Whether the sample error is below the trivial bound (2 beta)².")
    truncation_error: float = Field(description="Proposition 5.2: how far truncation can move a continuation value.")
    consistency: Consistency = Field(description="Theorem 5.1.")
    rate: Rate = Field(description="Corollary 5.5.")
    assumptions: list[Assumption] = Field(description="Which hypotheses held in this run.")


class ExactChain(Report):
    """A finite chain solved exactly, beside the exact fixed point of the approximation."""

    value: float = Field(description="The true price.")
    approximate_value: float = Field(description="The value of the fixed point's greedy policy, from today's state.")
    approximation_error: float = Field(description="‖Q* - ΠQ*‖.")
    loss: float = Field(description="‖J* - J‖ of the greedy policy.")
    ratio: float | None = Field(description="(1 - alpha) loss / approximation_error; null where the basis is exact.")


class VanRoyBound(Report):
    """Van Roy's infinite-horizon bounds, in the norm of an invariant measure; null where alpha is not below 1."""

    discount: float = Field(description="alpha, the discount factor per step.")
    measure: str = Field(description="The measure that the norms are in.")
    loss_factor: float | None = Field(description="Theorem 4: bounds loss over best approximation error.")
    error_factor: float | None = Field(description="Lemma 6: bounds the fixed point's error over the best one.")
    residual: float = Field(description="‖FQ - Q‖, measured, in currency units.")
    least_approximation_error: float = Field(description="Lemma 5: residual / (1 + alpha).")
    policy_loss: float | None = Field(description="Bounds ‖J* - J‖, in currency units.")
    exact: ExactChain | None = Field(default=None, description="On a finite chain.")


class BoundaryBound(Report):
    """How far a trial exercise boundary is from value matching, and what follows for the price, in currency units.

    The price lies between `value - reach x excess - quadrature` and `value + reach x shortfall + quadrature`.
    """

    nodes: int = Field(description="Of the boundary. 0 where the price has a closed form.")
    value: float = Field(description="The European value plus the premium integral over the trial boundary.")
    excess: float = Field(description="The most by which that function exceeds the payoff on the boundary.")
    shortfall: float = Field(description="The most by which it falls short of the payoff, on or beside the boundary.")
    reach: float = Field(description="Bounds the chance that the option is ever in the money.")
    quadrature: float = Field(description="What the integrals' errors and rounding can add on either side.")


class GridBound(Report):
    """The successive grids that the interval rests on, each with about half the cells and steps of the next."""

    values: list[float] = Field(description="On each grid, the value of not exercising today.")
    nodes: list[int] = Field(description="About how many each grid has.")
    order: float | None = Field(description="Of convergence, as the last three show it; null if two of them agree.")


class Theory(Report):
    """Each block is null where it does not apply."""

    residual: ResidualBound | None = None
    egloff: EgloffBound | None = None
    van_roy: VanRoyBound | None = None
    boundary: BoundaryBound | None = None
    grid: GridBound | None = None
