"""The exposure's report, which every method writes alike."""

import numpy as np

from stopwise.arrays import Array
from stopwise.problem.deal import Deal
from stopwise.spec import Estimate
from stopwise.spec.result import Exposure, ExposureDate

OVERTIME = 3.0
"""The exposure may run until this many times `max_seconds`, since the price may have taken all of that."""


def exposure_report(
    deal: Deal, means: Array, errors: Array, quantiles: Array, quantile_errors: Array | None = None
) -> Exposure:
    """`means` and `errors` are [date, positive or negative]. On dates beyond them, nothing is left of the contract."""
    assert deal.exposure
    rows = np.zeros((len(deal.exposure_times), 6))
    signed = means.clip([0, -np.inf], [np.inf, 0])
    spreads = np.zeros(len(means)) if quantile_errors is None else quantile_errors
    rows[: len(means)] = np.column_stack([signed, errors, quantiles, spreads]) + 0.0
    return Exposure(
        level=deal.exposure.quantile,
        dates=[
            ExposureDate(
                time=time,
                discounted_positive=Estimate(value=positive, std_error=above),
                discounted_negative=Estimate(value=negative, std_error=below),
                quantile=quantile,
                quantile_std_error=None if quantile_errors is None else spread,
            )
            for time, (positive, negative, above, below, quantile, spread) in zip(
                deal.exposure_times, rows.tolist(), strict=True
            )
        ],
    )
