"""Prices Bermudan, American and perpetual contracts, with an interval that holds the true price."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stopwise.spec import InvalidRequest, Request, Result
from stopwise.version import __version__

if TYPE_CHECKING:
    from stopwise.books.pricing import price_book
    from stopwise.calibration.calibrate import calibrate
    from stopwise.chains.pricing import price_chain
    from stopwise.methods.regression.theory.egloff import bounds
    from stopwise.pricing import check, price
    from stopwise.risk.portfolio import price_portfolio

__all__ = [
    "InvalidRequest",
    "Request",
    "Result",
    "__version__",
    "bounds",
    "calibrate",
    "check",
    "price",
    "price_book",
    "price_chain",
    "price_portfolio",
]

# Loaded on first use, so that the SDK can import the request types without NumPy and SciPy.
_HOMES = {
    "calibrate": "stopwise.calibration.calibrate",
    "price": "stopwise.pricing",
    "price_book": "stopwise.books.pricing",
    "price_chain": "stopwise.chains.pricing",
    "price_portfolio": "stopwise.risk.portfolio",
    "check": "stopwise.pricing",
    "bounds": "stopwise.methods.regression.theory.egloff",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stopwise' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
