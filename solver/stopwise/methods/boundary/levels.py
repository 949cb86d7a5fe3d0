"""An option as a put with strike 1, and its boundary at one level of accuracy.

A call is priced as a put, by McDonald and Schroder's symmetry: C(S, K, r, q) = P(K, S, q, r).
"""

from math import sqrt

import numpy as np

from stopwise.arrays import Array
from stopwise.kernels import kernel
from stopwise.methods.boundary.collocation import (
    Put,
    first_guess,
    solve,
)
from stopwise.methods.boundary.premium import interpolate
from stopwise.methods.boundary.rules import NODES, ROOT_WAIT
from stopwise.methods.vanilla.options import (
    END,
    RATE,
    SIGN,
    STRIKE,
    VARIANCE,
    YIELD,
)


@kernel
def as_put(spot: float, life: Array, terms: Array) -> tuple[Put, float, float]:
    """The put with strike 1, its spot, and how many of it the option is."""
    rate, payout, volatility, years = life[0, RATE], life[0, YIELD], sqrt(life[0, VARIANCE]), life[0, END]
    if terms[SIGN] < 0:
        return Put(rate, payout, volatility, years), spot / terms[STRIKE], terms[STRIKE]
    return Put(payout, rate, volatility, years), terms[STRIKE] / spot, spot


@kernel
def rule_of(rules: Array, starts: Array, level: int, part: int) -> Array:
    """The rule at the nodes (part 0), the rule at the probes (1), or the map to Chebyshev coefficients (2)."""
    flat = rules[starts[3 * level + part] : starts[3 * level + part + 1]]
    return flat.reshape(NODES[level] + (1 if part == 2 else 2), -1)


@kernel
def boundary_at(put: Put, rules: Array, starts: Array, level: int, known: Array, known_level: int) -> Array:
    """The depths at one level, starting from those of another if there are any."""
    rule, count = rule_of(rules, starts, level, 0), NODES[level]
    depths = np.empty(count)
    first_guess(put, rule, depths)
    if len(known):
        near = interpolate(rule_of(rules, starts, known_level, 2), known, rule[ROOT_WAIT][-count:])
        for node in range(count):
            if depths[node] / 2 < near[node] < 2 * depths[node]:
                depths[node] = near[node]
    solve(put, rule, depths)
    return depths
