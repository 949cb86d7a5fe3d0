"""Random payoffs that are linear in pieces, each as an expression and as a function."""

from dataclasses import dataclass

import numpy as np

from benchmarks.differential.markets import short
from benchmarks.families.case import log_uniform
from benchmarks.random_markets import pick


@dataclass(frozen=True)
class Payoff:
    text: str
    """An expression, in which U stands for the underlying."""
    pieces: tuple
    """Each is (low, high, constant, slope), and adds constant + slope U where low < U < high."""

    def __call__(self, level):
        return sum(((low < level) & (level < high)) * (a + b * level) for low, high, a, b in self.pieces)

    @property
    def levels(self):
        return [end for piece in self.pieces for end in piece[:2] if np.isfinite(end)]

    @property
    def is_positive(self):
        beside = np.outer([*self.levels, -1e30, 1e30], [1 - 1e-9, 1 + 1e-9])
        return bool(self(beside).min() >= 0)

    def size(self, level):
        """Of its terms, against which rounding is judged."""
        return max(abs(a) + abs(b * level) for *_, a, b in self.pieces)

    def times(self, amount):
        pieces = tuple((low, high, amount * a, amount * b) for low, high, a, b in self.pieces)
        return self if amount == 1 else Payoff(f"{amount!r} * ({self.text})", pieces)

    def written(self, market):
        """As an amount in the market's unit."""
        return f"{market.unit} * ({self.on(market.name)})" if market.unit else self.on(market.name)

    def on(self, name):
        return self.text.replace("U", name)

    def value(self, law, time, since=None):
        parts = law.parts(time, [piece[:2] for piece in self.pieces], since)
        return sum(a * cash + b * asset for (*_, a, b), (cash, asset) in zip(self.pieces, parts, strict=True))


def call(strike):
    return Payoff(f"max(U - {strike!r}, 0)", ((strike, np.inf, -strike, 1),))


def put(strike):
    return Payoff(f"max({strike!r} - U, 0)", ((-np.inf, strike, strike, -1),))


def constant(amount):
    return Payoff(repr(amount), ((-np.inf, np.inf, amount, 0),))


def band(rng, law, time):
    """Two levels, near the middle of the law or up to five deviations out, and perhaps very close together."""
    _, means, deviations = law.marginal(time)
    component = pick(rng, 0, min(1, len(means) - 1), int(len(means) * rng.uniform(0, 0.3)))
    deviation = max(deviations[component], 1e-5 * (1 if law.is_log else abs(means[0])))
    far = rng.choice([-1, 1]) * rng.uniform(2, 5)
    distance = pick(rng, *[rng.standard_normal()] * (1 if component else 3), far)
    low = pick(rng, *[means[component] + distance * deviation] * 7, law.today[0])
    width = deviation * log_uniform(rng, *pick(rng, (0.2, 2), (0.002, 0.2)))
    digits = 3 + int(np.log10(1 + (1 if law.is_log else abs(low)) / width))
    return short(law.level(low), digits), short(law.level(low + width), digits)


def level(rng, law, time):
    return band(rng, law, time)[0]


def condition(rng, law, time):
    low, high = band(rng, law, time)
    inside = pick(rng, f"{low!r} < U < {high!r}", f"U >= {low!r} and U <= {high!r}", f"(U > {low!r}) * (U < {high!r})")
    return pick(
        rng,
        Payoff(pick(rng, f"U > {low!r}", f"not U < {low!r}"), ((low, np.inf, 1, 0),)),
        Payoff(pick(rng, f"U <= {low!r}", f"{low!r} - U > 0"), ((-np.inf, low, 1, 0),)),
        Payoff(inside, ((low, high, 1, 0),)),
        Payoff(f"U < {low!r} or U > {high!r}", ((-np.inf, low, 1, 0), (high, np.inf, 1, 0))),
    )


def option(rng, law, time):
    return pick(rng, call, put)(level(rng, law, time))


def payoff(rng, law, time):
    """Of about the size of an option on U."""
    (low, high), test = band(rng, law, time), condition(rng, law, time)
    middle, half = (low + high) / 2, (high - low) / 2
    rising, falling, cash = (low, middle, -low, 1), (middle, high, high, -1), short(abs(low) / 10, 2)
    return pick(
        rng,
        *[call(low), put(low), test.times(cash)] * 3,
        Payoff(f"abs(U - {low!r})", call(low).pieces + put(low).pieces),
        Payoff(f"U - {low!r}", ((-np.inf, np.inf, -low, 1),)),
        Payoff(f"min(max(U - {low!r}, 0), {2 * half!r})", ((low, high, -low, 1), (high, np.inf, 2 * half, 0))),
        Payoff(f"max({half!r} - abs(U - {middle!r}), 0)", (rising, falling)),
        Payoff(f"max(U - {low!r}, 0) if U < {high!r} else 0", ((low, high, -low, 1),)),
        Payoff(f"U if {test.text} else 0", tuple((*piece[:2], 0, 1) for piece in test.pieces)),
    )
