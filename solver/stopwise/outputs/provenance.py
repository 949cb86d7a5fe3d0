"""What it takes to reproduce a result."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from platform import python_version

from stopwise.spec import Paths
from stopwise.spec.base import Spec
from stopwise.spec.theory import Provenance
from stopwise.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "holidays")
"""The libraries that can move a number: by arithmetic, random numbers, compiled code or calendars."""


def provenance(request: Spec) -> Provenance:
    return Provenance(versions=_versions(), request_hash=_hash(request))


@cache
def _versions() -> dict[str, str]:
    return {"stopwise": __version__, "python": python_version(), **{name: version(name) for name in _LIBRARIES}}


def _hash(request: Spec) -> str:
    """The caller's own paths are millions of numbers, so they go in as bytes."""
    if not isinstance(model := getattr(request, "model", None), Paths):
        return sha256(request.model_dump_json(exclude_none=True).encode()).hexdigest()
    text = request.model_dump_json(exclude={"model": {"values"}}, exclude_none=True)
    return sha256(f"{text}{model.values.shape}".encode() + model.values.tobytes()).hexdigest()
