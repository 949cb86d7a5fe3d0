"""Solving for an input: what is asked, and what is found."""

from typing import Any

from pydantic import ConfigDict, Field

from stopwise.spec.base import Amount, Spec
from stopwise.spec.theory import Report

_TYPICAL = {"volatility": 0.2, "vol_of_vol": 0.5, "kappa": 1.0, "expiry": 1.0, "end": 1.0, "knock_in_barrier": 0.7}
_TYPICAL_RATE, _TYPICAL_RATE_VOLATILITY, _TYPICAL_AMOUNT = 0.04, 0.01, 100.0
"""First guesses, for a field that `_TYPICAL` lacks."""


class Solve(Spec):
    """Finds the value of one number of the request that gives a price."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    for_: str = Field(
        validation_alias="for",
        serialization_alias="for",
        title="For",
        max_length=500,
        description="JSON pointer to the number, such as `/model/volatility`. Its value, if any, is the first guess.",
    )
    price: Amount = Field(description="The price to reach, in currency units.")

    @property
    def keys(self) -> list[str]:
        """The pointer's parts. No name in a request holds a character that a pointer must escape."""
        return self.for_.split("/")[1:]


class Solution(Report):
    """The value that gives the price asked for."""

    value: float = Field(description="The best estimate. The rest of the result is at this value.")
    low: float = Field(description="The true solution is at least this, in the sense of the interval's `kind`.")
    high: float = Field(description="And at most this.")
    trials: int = Field(description="How many values were priced, most of them loosely.")


def first_guess(name: str, model: Any, contract: Any) -> float:
    """For a field that the request leaves out. The model and the contract may be plain data, not yet checked."""
    known = {
        key: value for part in (model, contract) if isinstance(part, dict | Spec) for key, value in dict(part).items()
    }
    if name in ("spot", "strike", "mean", "notional"):
        levels = (known.get(other) for other in ("spot", "strike"))
        firsts = (level[0] if isinstance(level, list) and level else level for level in levels)
        return next((level for level in firsts if isinstance(level, int | float) and level > 0), _TYPICAL_AMOUNT)
    if name == "volatility" and "mean_reversion" in known:
        return _TYPICAL_RATE_VOLATILITY
    return _TYPICAL.get(name, _TYPICAL_RATE)


def with_value(data: Any, keys: list[str], value: float) -> Any:
    """A copy of a request, or of its plain data, with this value at the end of the keys."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(data, list | tuple):
        return [*data[: int(key)], with_value(data[int(key)], rest, value), *data[int(key) + 1 :]]
    if isinstance(data, Spec):
        return data.model_copy(update={key: with_value(getattr(data, key), rest, value)})
    return {**data, key: with_value(data.get(key), rest, value)}
