"""A chain's quotes, by expiry, as the bands that a fit has to lie within."""

from dataclasses import dataclass, fields, replace

import numpy as np

from stopwise.arrays import Array
from stopwise.chains.chain import SPOT, Chain, groups
from stopwise.market.clock import SAME_TIME
from stopwise.methods.vanilla.options import EXPIRY, SIGN, STRIKE, TOLERANCE
from stopwise.problem.deal import FINEST_DEFAULT
from stopwise.spec import invalid
from stopwise.spec.surfaces import MAX_EXPIRIES, MAX_STRIKES

MAX_QUOTES = 4 * MAX_STRIKES
"""At one expiry: a call and a put at each strike, from two listings."""
_MOST_DECIMALS = 8
"""Prices with more decimals than this are taken to be rounded to this many."""


@dataclass(frozen=True)
class Expiry:
    """The quotes of one expiry, by rising strike."""

    years: float
    rows: Array
    """The quotes' places in the chain."""
    signs: Array
    strikes: Array
    bids: Array
    asks: Array
    payoffs: Array
    """What each pays if it is exercised now, and 0 if it may not be."""
    tolerances: Array
    """Smaller differences of price mean nothing."""

    @property
    def mids(self) -> Array:
        return (self.bids + self.asks) / 2

    @property
    def half_spreads(self) -> Array:
        return np.maximum((self.asks - self.bids) / 2, self.tolerances)

    @property
    def has_bid(self) -> Array:
        """Whether each bid is above the payoff, so that a price could fall below the bid."""
        return self.bids > self.payoffs

    def intrinsic(self, forward: float) -> Array:
        """What each would pay at the expiry, with the spot at this forward."""
        return np.maximum(self.signs * (forward - self.strikes), 0)

    def select(self, which: Array) -> "Expiry":
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)[1:]})

    def possible(self) -> "Expiry":
        """Without the quotes that no model can meet: those that are crossed, or offered below their payoff."""
        return self.select((self.bids <= self.asks) & (self.asks >= self.payoffs - self.tolerances))


def expiries_of(chain: Chain) -> list[Expiry]:
    """In order. An option that has expired, or has no quote, is in none."""
    terms, (bids, asks) = chain.terms, _bands(chain)
    quoted = (terms[:, EXPIRY] > 0) & (terms[:, STRIKE] > 0) & (terms[:, SPOT] > 0) & (bids + asks > 0)
    rows = np.flatnonzero(quoted & ~np.isnan(terms[:, SIGN]))
    rows = rows[np.argsort(terms[rows, EXPIRY], kind="stable")]
    dates = np.cumsum(np.diff(terms[rows, EXPIRY], prepend=0) > SAME_TIME)
    if len(rows) and dates[-1] > MAX_EXPIRIES:
        raise invalid("/options/expiry", f"There are {dates[-1]:,} expiries, and `imply` takes {MAX_EXPIRIES}")
    payoffs = np.maximum(terms[:, SIGN] * (terms[:, SPOT] - terms[:, STRIKE]), 0) * (chain.request.style == "american")
    columns, found = (terms[:, SIGN], terms[:, STRIKE], bids, asks, payoffs, _tolerances(chain)), []
    for places in groups(dates):
        if len(places) > MAX_QUOTES:
            raise invalid("/options", f"One expiry has {len(places):,} quotes, and `imply` takes {MAX_QUOTES:,}")
        some = rows[places][np.lexsort(terms[rows[places]].T[[SIGN, STRIKE]])]
        found.append(Expiry(float(terms[some, EXPIRY].max()), some, *(column[some] for column in columns)))
    return [expiry for expiry in found if len(expiry.possible().rows)]


def _tolerances(chain: Chain) -> Array:
    return FINEST_DEFAULT * np.maximum(chain.terms[:, STRIKE], chain.terms[:, SPOT])


def _bands(chain: Chain) -> Array:
    """The bids and the asks. A price alone stands for all that round to it, or are within the solver's tolerance."""
    if chain.spreads is not None:
        return chain.spreads
    assert chain.quotes is not None
    prices, known = chain.quotes, chain.quotes[chain.quotes > 0]
    decimals = (each for each in range(_MOST_DECIMALS) if np.allclose(known.round(each), known, rtol=1e-12, atol=0))
    rounding = 10.0 ** -next(decimals, _MOST_DECIMALS) / 2
    width = np.maximum(np.maximum(chain.terms[:, TOLERANCE], chain.sample.tolerances[1] * prices), rounding)
    return np.where(prices > 0, [np.maximum(prices - width, 0), prices + width], np.nan)
