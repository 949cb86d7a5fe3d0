"""One explicit step of a trinomial lattice, on many lines of values at once."""

from stopwise.arrays import Array
from stopwise.kernels import kernel

DOWN, MIDDLE, UP, FLOW, FLOOR, CAP = range(6)
"""The rows of a step's terms. `CAP` is that of a line on which the trigger fails, and the next row that of the rest."""


@kernel
def step_back(values: Array, terms: Array, first_open: int, near: tuple[int, int], out: Array) -> None:
    """out = max(floor, min(cap, flow + the weighted sum of a node and its neighbours)), as [node, line].

    Below the range of nodes that are `near` the trigger only the first line is kept, and above it only the last.
    """
    nodes, lines = values.shape
    for node in range(nodes):
        down, middle, up = terms[DOWN, node], terms[MIDDLE, node], terms[UP, node]
        flow, floor = terms[FLOW, node], terms[FLOOR, node]
        first, last = 0 if node < near[1] else lines - 1, 1 if node < near[0] else lines
        for is_open in range(2):
            start, end = (max(first_open, first), last) if is_open else (first, min(first_open, last))
            below, here = values[max(node - 1, 0), start:end], values[node, start:end]
            above, found = values[min(node + 1, nodes - 1), start:end], out[node, start:end]
            cap = terms[CAP + is_open, node]
            for line in range(end - start):
                held = flow + down * below[line] + middle * here[line] + up * above[line]
                held = cap if held > cap else held
                found[line] = floor if held < floor else held
