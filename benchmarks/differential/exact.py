"""Makes a case of a contract whose value is known as a function of the market."""

from contextlib import suppress

import numpy as np

from benchmarks.differential.checks import NEGLIGIBLE, Case, Check, Z, estimate_check, price_check
from benchmarks.differential.differences import greek_checks
from benchmarks.differential.laws import Heston, UnknownError

CLOSED_FORM, QUADRATURE = 1e-14, 1e-9
"""The errors of the references, as shares of the amounts in a contract."""
CALIBRATION = 1e-4
"""Likewise of a local volatility, which meets its quotes to about a basis point."""


def exact(market, contract, value, size, soon, error=CLOSED_FORM, exposure=None, european=None, **more):
    """`value` and `european` take a law, and `soon` is the first date that matters.

    `exposure` is a request's, and a function from a law and a time to the true fields of that date.
    """
    model, law = market.model, market.law(market.model)
    error = max(error, CALIBRATION * (model["type"] == "local_volatility"), 1e-11 * isinstance(law, Heston))
    size *= law.unit * max(1, law.discount(0, market.years))
    truth, slack = float(value(law)), size * max(error, NEGLIGIBLE)
    deviation = law.marginal(soon)[2].min() / (1 if law.is_log else abs(model["spot"]))

    def moved(changed, passed):
        return truth if changed is model and not passed else value(market.law(changed, passed))

    def checks(result, price):
        yield price_check(result, truth, slack)
        if european and result.european:
            yield estimate_check("european", result.european, float(european(law)), slack)
        horizon = soon, market.years, min(deviation, 0.5)
        yield from greek_checks(result, model, moved, size, size * error, horizon, 4 if error >= QUADRATURE else 12)
        for place, date in enumerate(result.exposure.dates if result.exposure else []):
            with suppress(UnknownError):
                yield from _exposure_checks(f"exposure.dates.{place}", date, exposure[1](law, date.time), slack)

    request = {"model": model, "contract": contract} | more.pop("terms", {})
    request |= {"exposure": exposure[0]} if exposure else {}
    return Case(request, checks, ("greeks", "exposure")[: 1 + bool(exposure)], **more)


def _exposure_checks(path, date, truths, slack):
    for name, truth in truths.items():
        if name == "quantile":
            # A result with no error for its quantile is held to a tenth of it.
            error = getattr(date, "quantile_std_error", None)
            half_width = 0.1 * abs(date.quantile) + 1e4 * slack if error is None else Z * error
            yield Check(f"{path}.quantile", date.quantile, half_width, np.mean(truth), np.ptp(truth) / 2 + 10 * slack)
        else:
            yield estimate_check(f"{path}.{name}", getattr(date, name), truth, 10 * slack)
