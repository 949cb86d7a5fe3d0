"""Curves of rates as the market quotes them."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from stopwise.spec.base import Number, Spec
from stopwise.spec.tenors import Tenor

MAX_PAR_QUOTES, LONGEST_SWAP = 100, 100
Index = Literal["SOFR", "ESTR", "SONIA", "EURIBOR3M", "EURIBOR6M"]
SwapTenor = Annotated[str, Field(pattern=r"^[1-9][0-9]{0,3}[WMYwmy]$")]


class ParCurve(Spec):
    """Par rates of swaps against an index. The curve is bootstrapped from them, and its risk comes back by quote."""

    index: Index = Field(description="It sets the swaps' conventions.")
    swaps: dict[SwapTenor, Annotated[Number, Field(ge=-0.5, le=1)]] = Field(
        min_length=1, max_length=MAX_PAR_QUOTES, description="By tenor, such as `1W`, `18M` or `10Y`; 0.04 is 4%."
    )

    @field_validator("swaps")
    @classmethod
    def _in_order_of_tenor(cls, swaps: dict[str, float]) -> dict[str, float]:
        if max(map(Tenor.of, swaps)) > LONGEST_SWAP:
            raise ValueError(f"A swap may be at most {LONGEST_SWAP} years long")
        return {tenor: swaps[tenor] for tenor in sorted(swaps, key=Tenor.of)}

    @property
    def times(self) -> list[float]:
        """The tenors, in years."""
        return [float(Tenor.of(tenor)) for tenor in self.swaps]

    @property
    def values(self) -> list[float]:
        return list(self.swaps.values())
