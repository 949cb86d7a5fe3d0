"""Swing options, storage and several rights, against induction over all pairs of levels."""

import numpy as np

from benchmarks.families.case import Case, assets, dates, family, log_uniform, one_asset, reduced, right
from tests import inventories
from tests.inventories import Terms, forward_curve, on_a_forward_curve
from tests.solver.deals import basket


def _case(rng, contract_on, unit):
    """On six forwards. One draw in three has its one factor cut in two with nearly the same reversion."""
    years, count = rng.uniform(0.1, 1.5), int(rng.choice([3, 6, 12, 26, 52]))
    times = years * np.arange(1, count + 1) / count
    forwards = (30 * np.exp(rng.uniform(0, 0.25) * rng.standard_normal(6))).tolist()
    reversion, volatility = log_uniform(rng, 0.3, 20), rng.uniform(0.2, 1.2)
    model, contract = (
        forward_curve(forwards, reversion, volatility, rng.uniform(0, 0.08), years / 5.9),
        contract_on(times),
    )
    if split := rng.random() < 1 / 3:
        model |= {"reversion": [reversion, reversion * (1 + 1e-9)], "volatility": [0.6 * volatility, 0.8 * volatility]}

    def value(moved, passed):
        curve = moved["forwards"] | {"times": np.subtract(moved["forwards"]["times"], passed)}
        factor = {"reversion": reversion, "volatility": np.linalg.norm(moved["volatility"]), "forwards": curve}
        return on_a_forward_curve(moved | factor, Terms.of(contract, unit), times - passed, nodes=1201)

    return Case(model, contract, value, error=2e-5, greeks=("vega", "rho", "theta"), costly=split)


@family
def swing(rng):
    unit = log_uniform(rng, 0.1, 100)

    def contract_on(times):
        least = int(rng.integers(0, 2))
        most = least + int(rng.integers(1, 4))
        total = np.sort(rng.integers(least * len(times), most * len(times) + 1, 2)) * unit
        names = [name for name in ("shortfall_penalty", "excess_penalty") if rng.random() < 0.3]
        penalties = {name: rng.uniform(0, 8) for name in names}
        daily, strike = (least * unit, most * unit), rng.uniform(24, 36)
        return inventories.swing(times.tolist(), daily, total.tolist(), right(rng), strike, **penalties)

    return _case(rng, contract_on, unit)


@family
def storage(rng):
    """Half of them have ratchets."""
    unit = log_uniform(rng, 0.1, 100)

    def contract_on(times):
        capacity, rates = int(rng.integers(4, 30)), rng.integers(1, 6, (3, 2)) * unit
        stocks = np.sort(rng.choice(np.arange(1, capacity), 2, replace=False)) * unit
        ratchets = [
            dict(zip(("stock", "injection", "withdrawal"), row, strict=True)) for row in np.c_[stocks, rates[1:]]
        ]
        initial = int(rng.integers(0, capacity + 1))
        final = int(np.clip(initial + rng.integers(-3, 4), 0, capacity))
        terms = {"initial": initial * unit, "final": final * unit, "ratchets": ratchets * int(rng.integers(2))}
        terms |= {"injection_cost": rng.uniform(0, 1), "withdrawal_cost": rng.uniform(0, 1)}
        return inventories.storage(times.tolist(), capacity * unit, *rates[0], **terms)

    return _case(rng, contract_on, unit)


@family
def rights(rng):
    """On one asset, or on the geometric mean of several. The induction is too rough for gamma or theta."""
    (exercise, times), side = dates(rng, (4, 9, 12, 26)), right(rng)
    count, model = (
        int(rng.integers(2, min(len(times), 8))),
        assets(rng, (2, 3, 5)) if rng.random() < 0.5 else one_asset(rng),
    )

    def value(moved, passed):
        spot, volatility, rate, paid = reduced(moved)
        return inventories.rights(side, spot, 100, volatility, rate, paid, times - passed, count, nodes=1601)

    contract = basket("geometric", side, exercise=exercise | {"rights": count})
    return Case(model, contract, value, error=2e-5, greeks=("delta", "vega", "rho"), costly=np.size(model["spot"]) > 1)
