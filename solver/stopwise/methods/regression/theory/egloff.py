"""The finite-horizon bounds of Egloff (2005), in logarithms. docs/validation/egloff.md says which forms these are."""

from collections.abc import Mapping
from math import e, log, log2
from typing import Any

import numpy as np

from stopwise.spec import Bounds, BoundsRequest, parse

LN10 = log(10)


def bounds(request: BoundsRequest | Mapping[str, Any]) -> Bounds:
    """Theorem 5.3 and, given `epsilon`, Corollary 5.4."""
    given = parse(BoundsRequest, request)
    theorem = Theorem(given.vc_dimension, given.lookahead, given.beta)
    complexity = theorem.ln_sample_complexity(given.epsilon, given.delta or 0.05) / LN10 if given.epsilon else None
    return Bounds(log10_sample_error=theorem.ln_sample_error(given.paths) / LN10, log10_sample_complexity=complexity)


class Theorem:
    """The constants of Theorem 5.3 for dimension d, look-ahead w and bound beta."""

    def __init__(self, d: int, w: int, beta: float) -> None:
        c = 2 * (w + 2) * log2(e * (w + 2))
        self.v = 2 * d * (c + 1)
        self.ln_b = log(6998) + 2 * log(beta)
        # K counts the sets in a cover, so it is at least 1, however small the units make beta.
        self.ln_k = max(log(6) + 4 + 2 * log(d + 1) + 2 * log(c * d + 1) + self.v * (log(1024 * e) + 2 * log(beta)), 0)
        self.ln_g = log(2) + (w + 1) * log(16)
        self.ln_factor = self.ln_g + log(w + 2)

    def ln_one_date(self, paths: int) -> float:
        """ln s², where s² = (B (ln(B K) + v ln n) + 1) / n."""
        entropy = max(self.ln_b + self.ln_k, 0) + self.v * log(paths)
        return float(np.logaddexp(self.ln_b + log(entropy), 0) if entropy else 0) - log(paths)

    def ln_sample_error(self, paths: int) -> float:
        return self.ln_factor + self.ln_one_date(paths)

    def ln_sample_complexity(self, epsilon: float, delta: float) -> float:
        """ln of (B / e') (ln(K / delta) + v ln(1 / e')), where e' = epsilon / (G (w + 2)). At least one path."""
        ln_accuracy = log(epsilon) - self.ln_factor
        entropy = self.ln_k - log(delta) - self.v * ln_accuracy
        return max(self.ln_b - ln_accuracy + log(entropy), 0) if entropy > 0 else 0.0


def ln_propagated_error(dates: list[tuple[int, int]], beta: float, paths: int) -> float:
    """ln e² at the first date, from (6.4): e_t = s_t + 3 (e_(t+1) + ... + e_(t+w+1)). Each date gives its (d, w)."""
    # Suffix sums make each date O(1). The errors grow at least threefold a date, so the subtraction is safe.
    ln_suffixes, ln_error = [-np.inf], -np.inf
    for d, w in reversed(dates):
        latest, beyond = ln_suffixes[-1], ln_suffixes[max(len(ln_suffixes) - 2 - w, 0)]
        ln_window = latest + np.log1p(-np.exp(beyond - latest)) if latest > -np.inf else latest
        ln_error = np.logaddexp(Theorem(d, w, beta).ln_one_date(paths) / 2, log(3) + ln_window)
        ln_suffixes.append(np.logaddexp(latest, ln_error))
    return 2 * float(ln_error)
