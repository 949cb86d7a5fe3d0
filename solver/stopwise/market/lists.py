"""Inputs that are one value for all, or a list with one each."""

from typing import TypeVar

from stopwise.spec import invalid

_Item = TypeVar("_Item")


def each(value: _Item | list[_Item], count: int, pointer: str, what: str = "assets") -> list[tuple[_Item, str]]:
    """One value for each of `count` things, with its pointer."""
    if not isinstance(value, list):
        return [(value, pointer)] * count
    if len(value) != count:
        raise invalid(pointer, f"There are {len(value)} values for {count} {what}: give one number, or one for each")
    return [(item, f"{pointer}/{index}") for index, item in enumerate(value)]
