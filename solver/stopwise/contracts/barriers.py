"""Barriers that are watched continuously.

Between dates, a path can only reach a barrier by crossing it, and each method has its own way to see that. On a date it
can also find itself beyond one: when the watch begins, after a dividend, or when the state changes. Ordinary events,
the barrier's checks, see to those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import Array
from stopwise.contracts.expressions.analysis import is_affine
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.expressions.faces import margins_and_gates, pieces
from stopwise.contracts.expressions.tree import COMPARISONS, Formula, Node, constant, operation
from stopwise.contracts.observables import Observables
from stopwise.market.clock import SAME_TIME


@dataclass(frozen=True, eq=False)
class Barrier:
    """Where `when` holds from `start` to `end`, it pays, and then sets the state or ends the contract."""

    start: float
    """-∞ in a template, for a watch that began with the trade."""
    end: float
    when: Formula
    gate: Node | None
    """The part of the condition that reads the state alone."""
    levels: tuple[tuple[int, float, int], ...]
    """The faces at a fixed level of one spot: the asset, the level, and 1 if it is hit from above or -1 from below."""
    margins: tuple[Node, ...]
    """The other faces. Each row is 0 on one of them, and positive until it is hit."""
    assign: tuple[tuple[Node, float], ...] = ()
    """State variables, and their new values. A barrier that pays and goes on also shuts its own gate."""
    pay: Formula | None = None
    stops: bool = False

    @staticmethod
    def of(
        when: Formula,
        start: float,
        end: float,
        market: Observables,
        assign: Sequence[tuple[Node, float]] = (),
        pay: Formula | None = None,
    ) -> "Barrier":
        """One that assigns nothing ends the contract."""
        margins, gates = margins_and_gates(when)
        found = [_levels(margin, market) for margin in margins]
        # Of several levels on one side of a spot, only the nearest can be hit.
        ordered = sorted((face for faces in found for face in faces or ()), key=lambda face: face[1] * face[2])
        levels = tuple({(asset, side): (asset, level, side) for asset, level, side in ordered}.values())
        others = tuple(
            {margin.text: margin for margin, faces in zip(margins, found, strict=True) if not faces}.values()
        )
        gate = operation("and", *gates, constant(1)) if gates else None
        return Barrier(start, end, when, gate, levels, others, tuple(assign), pay, not assign)

    def is_watched(self, start: float, end: float) -> bool:
        """At all times between these two."""
        return self.start - SAME_TIME <= start and end <= self.end + SAME_TIME

    def surely_hit(self) -> "Barrier":
        return replace(self, when=replace(self.when, root=constant(1)))


def room_to_barriers(barriers: Sequence[Barrier], market: Observables) -> Array:
    """How far each spot is from the nearest level that is watched today. The value kinks there."""
    room = np.full(market.assets, np.inf)
    for asset, level, _ in (face for each in barriers if not each.start for face in each.levels):
        room[asset] = min(room[asset], abs(market.start[asset] - level) or np.inf)
    return room


def compared_levels(node: Node, market: Observables) -> set[tuple[int, float]]:
    """If the node compares spots with fixed levels, as `min(S / S0) >= 0.7` does: each asset, and its level."""
    if node.op not in COMPARISONS or not node.random:
        return set()
    margins = (piece for way in (1, -1) for piece in pieces(operation("-", *node.args), way))
    return {(asset, level) for margin in margins for asset, level, _ in _levels(margin, market) or ()}


def _levels(margin: Node, market: Observables) -> list[tuple[int, float, int]] | None:
    """If each of its rows is a straight line in one spot."""
    if margin.timed or not market.assets or not is_affine(margin, {"S"}):
        return None
    sizes = np.abs(market.start) + (market.start == 0)
    points: Array = np.eye(len(market.start), market.assets + 1, 1) * sizes[:, None]
    values = np.reshape(Scope(market, 0.0, points[..., None])(margin) + 0 * points[0, :, None], (-1, market.assets + 1))
    slopes = (values[:, 1:] - values[:, :1]) / sizes[: market.assets]
    rows, assets = slopes.nonzero()
    if not np.isfinite(slopes).all() or rows.tolist() != list(range(len(values))):
        return None
    slopes = slopes[rows, assets]
    return [*zip(assets.tolist(), (-values[:, 0] / slopes).tolist(), np.sign(slopes).astype(int).tolist(), strict=True)]
