"""How the look-ahead trades bias for variance: a policy's loss against its training paths, plain and hedged.

python -m benchmarks.study
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import stopwise
from benchmarks.harness import IMAGES
from tests.solver.deals import MAX_CALL, bermudan, black_scholes, script, vanilla

DEALS = {
    "Put, 16 dates": (black_scholes(36, rate=0.06), vanilla("put", 40, bermudan(1, 16))),
    "Max-call, 2 assets": MAX_CALL,
    "Butterfly, 10 dates": (black_scholes(95, 0.3), script("max(10 - abs(S - 100), 0)", bermudan(0.5, 10))),
}
LOOKAHEADS = (0, 2, "full", "auto")
PATHS = 250 * 4 ** np.arange(5)
SEEDS = range(8)
SMOOTHNESS = 2


def error(name, hedge, lookahead, paths):
    """The mean distance between the fit's upper and lower bounds, which holds the policy's loss."""
    model, contract = DEALS[name]
    solver = {"hedge": hedge, "lookahead": lookahead, "paths": paths, "relative_tolerance": 1}
    solver["basis"] = {"type": "polynomial", "smoothness": SMOOTHNESS}
    requests = ({"model": model, "contract": contract, "solver": solver | {"seed": seed}} for seed in SEEDS)
    return np.mean([2 * stopwise.price(request).error_budget.duality_gap for request in requests])


def main():
    cases = list(product(DEALS, (False, True), LOOKAHEADS, PATHS))
    with ProcessPoolExecutor() as pool:
        errors = np.reshape(list(pool.map(error, *zip(*cases, strict=True))), (len(DEALS), 2, len(LOOKAHEADS), -1))
    figure, axes = plt.subplots(2, len(DEALS), figsize=(11, 6), sharex=True, sharey="col", layout="constrained")
    for (column, name), hedge in product(enumerate(DEALS), (0, 1)):
        axis, curves = axes[hedge, column], errors[column, hedge]
        for lookahead, curve in zip(LOOKAHEADS, curves, strict=True):
            axis.loglog(PATHS, curve, "o-" if lookahead == "auto" else ".-", label=f"w = {lookahead}")
        dimensions = np.size(DEALS[name][0]["spot"])
        rate = np.sqrt(np.log(PATHS) * PATHS ** (-2 * SMOOTHNESS / (2 * SMOOTHNESS + dimensions)))
        axis.loglog(PATHS, curves[:, 0].max() * rate / rate[0], "k--", label="the rate of Corollary 5.5")
        axis.set(title=f"{name}, {'hedged' if hedge else 'plain'}", xlabel="training paths" * hedge)
        axis.set(ylabel="upper less lower bound" * (not column))
        axis.grid(alpha=0.3)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(IMAGES / "lookahead.png", dpi=110)
    worst = (errors[:, :, 3] / errors[:, :, [0, 2]].min(2)).max()
    print(f"At its worst, auto's error is {worst:.2f} times that of the better end.")


if __name__ == "__main__":
    main()
