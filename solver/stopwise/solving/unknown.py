"""The number that is solved for: where it is in the request, its first guess, and the values that it may take."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from stopwise.spec import InvalidRequest, Request, invalid
from stopwise.spec.base import MAX_AMOUNT, Spec
from stopwise.spec.solve import first_guess, with_value

_SETTINGS = ("solver", "solve", "greeks", "outputs", "exposure")
"""The fields of a request that are no input of the price, and so cannot be solved for."""
_BEYOND_ANY_BOUND = 1e300
"""A value that every bounded field refuses, which makes it name its bound."""
_INSIDE = 1e-6
"""A bound that is itself not allowed is approached to this share of the first guess's distance from it."""
_CORRELATION_SCALE, _RATE_SCALE = 0.5, 0.05
"""The size of a number whose own value is near 0."""
_FARTHEST = 1e3
"""Times the first guess or the spot. An amount has no bound to speak of, and prices fail long before it."""


@dataclass(frozen=True)
class Unknown:
    request: Request
    keys: list[str]
    guess: float
    least: float
    most: float

    @staticmethod
    def of(request: Request) -> "Unknown":
        """Raises `InvalidRequest` if the pointer names no number that the price could depend on."""
        assert request.solve
        keys = request.solve.keys
        if not request.solve.for_.startswith("/"):
            raise _refusal("This must be a JSON pointer, such as /model/volatility or /contract/strike")
        if keys[0] in _SETTINGS:
            raise _refusal(f"/{keys[0]} holds settings, not inputs of the price")
        owner, inner, value = _follow(request, keys)
        least, most = (_bound(owner, inner, side * _BEYOND_ANY_BOUND) for side in (-1, 1))
        guess = first_guess(keys[-1], request.model, request.contract) if value is None else float(value)
        inside = (limit + is_open * _INSIDE * (guess - limit) for limit, is_open in (least, most))
        return Unknown(request, keys, guess, *inside)

    @property
    def least_scale(self) -> float:
        return _CORRELATION_SCALE if (self.least, self.most) == (-1, 1) else _RATE_SCALE

    @property
    def scale(self) -> float:
        """The size of a change that should matter."""
        return max(abs(self.guess), self.least_scale)

    @property
    def reach(self) -> float:
        """How far from the first guess to look, where no slope leads the way."""
        return _FARTHEST * max(abs(self.guess), first_guess("strike", self.request.model, self.request.contract), 1.0)

    def at(self, value: float) -> Request:
        """The request at this value. Both entries of a pair in a correlation matrix move."""
        request: Request = with_value(self.request, self.keys, value)
        if self.keys[:2] == ["model", "correlation"] and len(self.keys) == 4:
            request = with_value(request, [*self.keys[:2], self.keys[3], self.keys[2]], value)
        return request


def _follow(request: Request, keys: list[str]) -> tuple[Spec, list[str], float | None]:
    """The innermost object that holds the number, the keys from there on, and the number if it is given."""
    value: Any = request
    owner: Spec = request
    inner = keys
    for depth, key in enumerate(keys):
        if isinstance(value, Spec) and key in type(value).model_fields:
            owner, inner, value = value, keys[depth:], getattr(value, key)
        elif isinstance(value, list) and re.fullmatch(r"0|[1-9][0-9]{0,8}", key) and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict) and (key in value or _is_used(key, owner)):
            value = value.get(key)
        else:
            raise _refusal(f"There is no {key!r} in {'/' + '/'.join(keys[:depth]) if depth else 'the request'}")
    if isinstance(value, list | dict | Spec):
        raise _refusal(
            "This names several values; point to one number, as /model/volatility/0 or /model/rate/values/2 do"
        )
    if isinstance(value, bool) or not isinstance(value, int | float | None):
        raise _refusal("This names no number")
    return owner, inner, value


def _is_used(name: str, script: Spec) -> bool:
    """Whether a constant that is not given appears in an expression."""
    return name.isidentifier() and bool(re.search(rf'\b{name}\b(?!":)', script.model_dump_json(exclude_defaults=True)))


def _bound(owner: Spec, keys: list[str], beyond: float) -> tuple[float, bool]:
    """The field's own bound on this side, and whether it is excluded. Its validation names it in refusing a value."""
    try:
        type(owner).model_validate(with_value(dict(owner), keys, beyond))
    except ValidationError as error:
        detail = error.errors()[0]
        for name, limit in detail.get("ctx", {}).items():
            if name in ("ge", "gt", "le", "lt"):
                return float(limit), name in ("gt", "lt")
        whole = detail["type"].startswith("int")
        raise _refusal(
            "This is a whole number, so it cannot be solved for" if whole else "This names no number"
        ) from None
    return MAX_AMOUNT if beyond > 0 else -MAX_AMOUNT, False


def _refusal(detail: str) -> InvalidRequest:
    return invalid("/solve/for", detail)
