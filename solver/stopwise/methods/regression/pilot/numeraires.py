"""The drifts that turn the pricing measure into the forward measures of distant dates.

Under random rates that hardly revert, a distant flow gets its value from the few paths on which rates stay low. The
discount factor to a date is lognormal, so the gradient of its logarithm in the normals is the drift that leads to them.
"""

import numpy as np

from stopwise.arrays import Array
from stopwise.methods.regression.pilot.profiles import Profiles
from stopwise.models.protocol import Model
from stopwise.simulation.drifts import Drifts

_SPACING = 1.5
"""In standard deviations. Paths of one drift serve any other that is this near, the drift of zero included."""


def forward_measure_drifts(model: Model, profiles: Profiles) -> Drifts:
    """Enough of them that every date's is near one."""
    periods = profiles.periods
    nudges = np.kron(periods, np.eye(model.drivers)).reshape(-1, len(profiles.legs), model.drivers)
    factors, log_discounts = np.repeat(model.start[:, None, None], 1 + len(nudges), axis=1), np.zeros(1 + len(nudges))
    gradients = [np.zeros(len(nudges))]
    for index, leg in enumerate(profiles.legs):
        assert leg.transition
        normals = np.pad(nudges[:, index].T, ((0, 0), (1, 0)))[..., None]
        moved = leg.transition.apply(factors, leg.transition.shocks(normals))
        factors, log_discounts = moved.factors, log_discounts + np.log(np.ravel(moved.discount))
        gradient = log_discounts[1:] - log_discounts[0]
        if np.linalg.norm(gradient - gradients[-1]) > _SPACING:
            gradients.append(gradient)
    drifts = Drifts.constant(np.zeros((0, model.drivers)), profiles.times[-1])
    for gradient in gradients[1:]:
        drifts += _nearest_drift(gradient.reshape(len(periods), model.drivers), profiles)
    return drifts


def _nearest_drift(shifts: Array, profiles: Profiles) -> Drifts:
    """The one vector times one profile that is nearest to these shifts [period, normal]."""
    in_time, lengths, directions = np.linalg.svd(shifts, full_matrices=False)
    return profiles.drifts(lengths[0] * directions[:1], in_time[:, :1].T @ profiles.periods)
