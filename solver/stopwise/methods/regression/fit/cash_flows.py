"""Egloff's cash flow (3.16) on the training paths, for every look-ahead w at once.

With V̂ = max(f, q̂) and τ the first exercise after t, it telescopes into Bellman residuals:

    ϑ_(t+1:w) = V̂_(t+1) + Σ ε_s over t < s < min(τ, t + 1 + w),   where ε_s = V̂_(s+1) - V̂_s.

With the tail sums T_s = ε_s + ε_(s+1) + ..., that sum is T_(t+1) - T_min(τ, t+1+w), so every w costs the same.
"""

from dataclasses import dataclass, replace

import numpy as np

from stopwise.arrays import Array, Value


@dataclass(frozen=True)
class CashFlows:
    """By path, as seen from one node. Residuals and their sums are deflated to today."""

    node: int
    value: Array
    """V̂ at the node."""
    tails: tuple[Array, ...]
    """T at the node, at the next one, and so on as far as any finite look-ahead reaches."""
    stop: Array
    """τ: the first node, from this one on, at which the path ends."""
    tail_at_stop: Array
    """T_τ."""

    @staticmethod
    def at_last(node: int, value: Array) -> "CashFlows":
        nothing = np.zeros(len(value))
        return CashFlows(node, value, (nothing,), np.full(len(value), node), nothing)

    def one_node_earlier(self, value: Array, residual: Array, reach: int) -> "CashFlows":
        tails = (self.tails[0] + residual, *self.tails[:reach])
        return replace(self, node=self.node - 1, value=value, tails=tails)

    def stopped(self, where: Value) -> "CashFlows":
        """With these paths ending on this node."""
        stop = np.where(where, self.node, self.stop)
        tail_at_stop = np.where(where, self.tails[0], self.tail_at_stop)
        return replace(self, stop=stop, tail_at_stop=tail_at_stop)

    def residuals(self, lookahead: int | None) -> Array:
        """ϑ - V̂ for this look-ahead; None is the full one."""
        if lookahead == 0:
            return np.zeros(len(self.stop))
        if lookahead is None or lookahead >= len(self.tails):
            return self.tails[0] - self.tail_at_stop
        stops_sooner = self.stop <= self.node + lookahead
        return self.tails[0] - np.where(stops_sooner, self.tail_at_stop, self.tails[lookahead])
