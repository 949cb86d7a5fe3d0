"""The sweep's one loop that NumPy is slow at."""

from stopwise.arrays import Array
from stopwise.kernels import kernel


@kernel
def onto_nodes(sums: Array, logs: Array, lowest: Array, spacing: Array, adjoints: Array, normals: Array) -> None:
    """Adds each path's adjoint, and that times its normal, to `sums` [2, replicate, asset, node] at its log spot.

    The others are [asset, path], with the paths in the order of their replicates.
    """
    _, replicates, assets, nodes = sums.shape
    paths = logs.shape[1] // replicates
    for asset in range(assets):
        origin, density = lowest[asset], 1 / spacing[asset]
        for replicate in range(replicates):
            for path in range(replicate * paths, (replicate + 1) * paths):
                place = (logs[asset, path] - origin) * density + 0.5
                node = int(min(place, nodes - 1)) if place > 0 else 0
                sums[0, replicate, asset, node] += adjoints[asset, path]
                sums[1, replicate, asset, node] += adjoints[asset, path] * normals[asset, path]
