"""What the headings of a table of options stand for."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache

HEADINGS = {
    "right": "right optiontype opttype optiontyp optntp callput putcall cp pc cpflag callorput putorcall type side "
    "optionright contracttype instrumenttype",
    "strike": "strike strikeprice strikes strikepr strkpric exerciseprice",
    "expiry": "expiry expirydate expiration expirationdate maturity maturitydate expiredate expdate exdate expirdate "
    "expirydt xprydt expires exp expirationtimestamp timetoexpiry timetomaturity",
    "days": "dte daystoexpiry daystoexpiration daystomaturity",
    "volatility": "volatility",
    "price": "price mid midprice marketprice midpoint optionprice",
    "bid": "bid bidprice bestbid bestbidprice bidpx pxbid bideod",
    "ask": "ask askprice offer offerprice bestask bestoffer bestaskprice askpx pxask askeod",
    "last": "mark markprice premium last lastprice lastsale ltp lasttradedprice pxlast settlementprice settlepr settle",
    "implied": "impliedvolatility impliedvol implvolatility implvol iv markiv midiv ivol sigma",
    "spot": "spot spotprice underlyingprice underlyinglast underlyingvalue underlyingclose underlyingspot stockprice "
    "underlyinglastprice activeunderlyingprice undprice undrlygpric stkpx",
    "valuation_date": "valuationdate quotedatetime quotedate datadate asofdate asof pricingdate snapshotdate tradedate "
    "traddt date datetime timestamp",
    "rate": "rate riskfreerate riskfreeinterestrate interestrate",
    "dividend_yield": "dividendyield divyield",
    "symbol": "contractsymbol optionsymbol instrumentname",
    "underlying": "underlying underlyingsymbol underlyingticker stocksymbol actsymbol secid ticker symbol tckrsymb",
}
"""In small letters and digits alone. Of two for one name, the earlier is read."""
QUOTES = ("bid", "ask", "price", "volatility", "last", "implied")
STANDS_FOR = {"days": "expiry", "last": "price", "implied": "volatility"}
"""Columns that serve only where the table has nothing better."""
NAMES = [name for name in HEADINGS if name not in STANDS_FOR]
VAGUE = {"type", "side", "contracttype", "instrumenttype", "date", "datetime", "timestamp", "premium", "mark", "settle"}
"""Headings that count only if their cells fit, since `type` may hold `american`."""
RIGHTS = {word: right for right in ("call", "put") for word in (right, f"{right}s", right[0], f"{right[0]}e")}
"""India's exchanges write CE and PE."""

BARE = "contract"
"""What is left of a heading that only says `Calls` or `Puts`."""

_MEANINGS = {word: (name, rank) for name, words in HEADINGS.items() for rank, word in enumerate(words.split())}
_DOUBTFUL = {"price": "close", "spot": "underlying close s s0", "strike": "k", "expiry": "t tenor"}
"""Worth suggesting, but as often something else."""
_LONGEST = 100
"""In characters. No more of a heading is read."""
_LEAST_LIKENESS = 0.6
_REPEAT = re.compile(r"(\.[0-9]|_duplicated_[0-9]|_[xy])$")
"""What pandas and Polars add to a heading that they meet twice."""


def squashed(heading: str) -> str:
    """One spelling for `Strike Price ($)`, `[STRIKE_PRICE]` and `strikePrice`."""
    return re.sub(r"^options\.|(?<=.)\(.*\)|[\W_]", "", heading[:_LONGEST].casefold())


@lru_cache(maxsize=1024)
def meaning(heading: str) -> tuple[str, int] | None:
    """The name in `HEADINGS`, and this heading's rank there."""
    return _MEANINGS.get(squashed(heading))


def unrepeated(heading: str) -> str:
    return _REPEAT.sub("", heading)


def sided(heading: str) -> tuple[str | None, str]:
    """The right in a heading such as `Call Bid`, `[P_ASK]` or `bid_put`, and the rest of it."""
    words = re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:_LONGEST]))
    for place in (0, -1) if words and not meaning(heading) else ():
        if right := RIGHTS.get(words[place].casefold()):
            del words[place]
            return right, " ".join(words) or BARE
    return None, heading


def is_known(heading: str) -> bool:
    return len(heading) <= _LONGEST and bool(meaning(sided(heading)[1]))


def likeliest(name: str, headings: Iterable[str]) -> str | None:
    """The heading most like one for this name, if any is like it at all."""
    names = [name, *(other for other, served in STANDS_FOR.items() if served == name)]
    words = " ".join([*map(HEADINGS.__getitem__, names), _DOUBTFUL.get(name, "")]).split()

    def likeness(heading: str) -> float:
        text = squashed(heading)
        return max(SequenceMatcher(None, word, text).ratio() + (len(word) > 2 and word in text) / 2 for word in words)

    best = max(headings, key=likeness, default=None)
    return best if best and likeness(best) >= _LEAST_LIKENESS else None
