"""Changes one field deep inside a request, which stays as it is: the result is a copy."""

from collections.abc import Callable
from typing import Any

Path = tuple[str | int, ...]
"""The parts of a JSON pointer."""


def updated(value: Any, path: Path, change: Callable[[Any], Any]) -> Any:
    """A copy, with what lies at the end of the path changed. It is not validated again."""
    if not path:
        return change(value)
    key, rest = path[0], path[1:]
    if isinstance(value, list):
        return [updated(each, rest, change) if place == int(key) else each for place, each in enumerate(value)]
    if isinstance(value, dict):
        return value | {key: updated(value[key], rest, change)}
    return value.model_copy(update={key: updated(getattr(value, str(key)), rest, change)})
