"""What one run of a grid nominally costs, and whether it fits in a worker's memory and in the time allowed."""

from stopwise.methods.grid.layout.layout import Layout
from stopwise.methods.grid.layout.ratios import node_limit

MOST_NODES = 1_100_000
"""So many nodes keep a worker under 400 MB."""
_MOST_JUMP_NODES = 2200
"""Jumps take a full matrix."""
_FINEST = 10
"""The last level: a thousand times the coarsest grid's cells, where rounding overtakes the error."""
_NODE_SECONDS, DATE_SECONDS = 1e-8, 5e-5
"""Nominal costs of one step at one node along one axis, and of a date. Plans use these, never the clock."""
_NEIGHBOUR_SECONDS = 1.5e-10
"""Of an explicit stage, for each node and neighbour."""
_STEP_OVERHEAD = 5
"""What each explicit step adds, counted in stages."""
_OWN_WEIGHTS, _MAKING_WEIGHTS = 3, 150
"""Where every node has weights of its own: one stage, and making a step's weights, counted in plain stages."""
_CUT_CELLS, _CUT_DATES = 6, 50
"""On several axes, averaging the cells that jumps cut costs about as much as stepping along this many more.
Beyond the second number of dates, most dates share their tables."""
_BY_LEVEL = 0.3
"""The levels of an inventory step together, as vectors, at this share of a node's cost."""
_PERPETUAL_STEPS = 30
"""About how many iterations a fixed point takes."""


def seconds(layout: Layout, level: int) -> float:
    """The nominal cost of one run."""
    steps = sum(layout.steps) * layout.regularity.ratio**level + len(layout.dates)
    once = layout.most_nodes(level) * steps * node_seconds(layout, level) + len(layout.dates) * DATE_SECONDS
    return once * (_PERPETUAL_STEPS if layout.deal.style == "perpetual" else 1)


def node_seconds(layout: Layout, level: int) -> float:
    """Of one step at one node."""
    if layout.frame.ratios:  # a step is cut into stages that are as short as a squared cell
        stages = layout.stages / sum(layout.steps) * layout.regularity.ratio**level
        cost = stages + _STEP_OVERHEAD if layout.frame.model.uniform else _OWN_WEIGHTS * stages + _MAKING_WEIGHTS
        return (2 ** len(layout.axes) + 2) * _NEIGHBOUR_SECONDS * cost
    jumps = layout.axes[0].cells * layout.regularity.ratio**level / 100 if layout.frame.model.jumps else 0
    cut = _CUT_CELLS if len(layout.frame.start) > 1 and any(layout.cuts.values()) else 0.0
    cut = cut and cut * min(_CUT_DATES / len(layout.dates), 1)
    by_level = _BY_LEVEL if layout.deal.script.inventory else 1
    return by_level * _NODE_SECONDS * (len(layout.frame.start) + jumps + cut)


def fits(layout: Layout, level: int) -> bool:
    """In memory, and past the first three grids in the time allowed."""
    too_many_jumps = (
        layout.frame.model.jumps and layout.axes[0].cells * layout.regularity.ratio**level > _MOST_JUMP_NODES
    )
    slow = level > 2 and seconds(layout, level) > 2 * layout.deal.solver.max_seconds
    most = node_limit(layout.frame) if layout.frame.ratios else MOST_NODES
    return layout.most_nodes(level) <= most and level <= _FINEST and not (too_many_jumps or slow)
