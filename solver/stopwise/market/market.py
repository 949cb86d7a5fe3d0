"""One market of named currencies, assets and correlations, which gives each trade the inputs of its model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from math import copysign
from typing import Any, get_args

from stopwise.market.clock import Clock
from stopwise.market.rolling import rolled
from stopwise.market.scenarios import FactorMoves, moved_asset, moved_currency, moves_of
from stopwise.spec import BlackScholes, HullWhite, LocalVolatility, Quanto, invalid
from stopwise.spec.errors import pointer_to
from stopwise.spec.markets import BlackScholesAsset, Currency, Scenario
from stopwise.spec.models import ModelSpec
from stopwise.spec.portfolios import PortfolioRequest, Trade
from stopwise.spec.times import Fixings

_MODELS = {model.model_fields["type"].default: model for model in get_args(get_args(ModelSpec)[0])}
_BY_ASSET = "spot", "volatility", "dividend_yield"


@dataclass(frozen=True, eq=False)
class Market:
    currency: str
    """The portfolio's. Every exchange rate is against it."""
    clock: Clock
    currencies: dict[str, Currency]
    listed: dict[str, Any]
    """The assets that were given, each with its currency filled in."""
    correlations: dict[frozenset[str], float]
    sticky_strike: bool = False
    """Whether a surface keeps each strike's implied volatility when its spot moves, or else its local volatility."""
    fixings: dict[str, Fixings] = field(default_factory=dict)

    @staticmethod
    def of(request: PortfolioRequest) -> "Market":
        """Raises `InvalidRequest` if names clash or are unknown. A model checks its own inputs when it is built."""
        given, own = rolled(request.market, request.valuation_date, request.day_count, "/market"), request.currency
        market = Market(
            own,
            Clock(request.valuation_date, request.day_count),
            given.currencies,
            {name: each.model_copy(update={"currency": each.currency or own}) for name, each in given.assets.items()},
            {frozenset(each.between): each.value for each in given.correlations},
            request.sticky == "strike",
            given.fixings,
        )
        market._check_names()
        seen = set[frozenset[str]]()
        for index, each in enumerate(given.correlations):
            pointer, pair = f"/market/correlations/{index}/between", frozenset(each.between)
            for name in each.between:
                if name not in market.assets and name not in market.currencies:
                    raise invalid(pointer, f"The market has no asset, currency or pair named {name}")
            if len(pair) < 2 or pair in seen:
                raise invalid(pointer, "These two are listed already" if pair in seen else "Name two different factors")
            seen.add(pair)
        return market

    @cached_property
    def pairs(self) -> dict[str, str]:
        """The foreign currency of each pair."""
        return {name + self.currency: name for name in self.currencies if name != self.currency}

    @cached_property
    def assets(self) -> dict[str, Any]:
        """With the pairs, each a lognormal asset whose yield is its foreign rate."""
        pairs = {
            pair: BlackScholesAsset.model_construct(
                **dict(self.currencies[name].fx or {}),
                dividend_yield=self.currencies[name].rate,
                currency=self.currency,
            )
            for pair, name in self.pairs.items()
        }
        return self.listed | pairs

    def fx(self, currency: str) -> float:
        """The portfolio's currency for one unit of this one."""
        rate = self.currencies[currency].fx
        return rate.spot if rate else 1.0

    def correlation(self, first: str, second: str) -> float:
        return 1.0 if first == second else self.correlations.get(frozenset((first, second)), 0.0)

    def currency_of(self, trade: Trade) -> str:
        """What the trade pays in. Raises `InvalidRequest`, with pointers from the trade, if it does not fit."""
        for index, name in enumerate(trade.on):
            if name not in self.assets:
                hint = ": a trade on rates has a `currency`, and no `on`" if name in self.currencies else ""
                raise invalid(f"/on/{index}", f"The market has no asset or pair named {name}{hint}")
            if name in trade.on[:index]:
                raise invalid(f"/on/{index}", f"{name} is there twice")
            is_outright = trade.contract.type == "forward" and len(trade.on) == 1
            if name in self.pairs and self.assets[name].volatility is None and not is_outright:
                raise invalid("/on", f"A trade on {name} needs {self.pointer(name)}/volatility")
        currency: str = trade.currency or (self.assets[trade.on[0]].currency if trade.on else self.currency)
        if currency not in self.currencies:
            raise invalid("/currency", f"The market has no currency named {currency}")
        return currency

    def part(self, on: Sequence[str], currency: str) -> "Market":
        """No more of the market than a trade on these assets reads, to send to a worker."""
        listed = {name: self.listed[name] for name in on if name in self.listed}
        names = {self.currency, currency, *(each.currency for each in listed.values()), *map(self.pairs.get, on)}
        currencies = {name: each for name, each in self.currencies.items() if name in names}
        factors = [*listed, *(pair for pair, name in self.pairs.items() if name in names)]
        pairs = map(frozenset, combinations_with_replacement(factors, 2))
        correlations = {pair: self.correlations[pair] for pair in pairs if pair in self.correlations}
        fixings = {name: self.fixings[name] for name in on if name in self.fixings}
        return replace(self, currencies=currencies, listed=listed, correlations=correlations, fixings=fixings)

    def closes(self, on: Sequence[str]) -> Fixings | None:
        """The closes of these assets, on the dates that they all have."""
        if not on or any(name not in self.fixings for name in on):
            return None
        first, *others = (dict(zip(self.fixings[name].dates, self.fixings[name].values, strict=True)) for name in on)
        dates = [day for day in first if all(day in each for each in others)]
        values = [[each[day] for each in (first, *others)] for day in dates]
        return Fixings.model_construct(dates=dates, values=values) if dates else None

    def moved(self, scenario: Scenario | FactorMoves) -> "Market":
        """What the scenario does not move is shared with this market."""
        currencies, listed = dict(self.currencies), dict(self.listed)
        for (kind, name), move in (moves_of(scenario) if isinstance(scenario, Scenario) else scenario).items():
            if name in listed:
                rate = currencies[listed[name].currency].rate
                listed[name] = moved_asset(listed[name], kind, move, self.clock, rate if self.sticky_strike else None)
            else:
                currency = self.pairs.get(name, name)
                currencies[currency] = moved_currency(currencies[currency], name in self.pairs, kind, move, self.clock)
        return replace(self, currencies=currencies, listed=listed)

    def inputs(self, on: Sequence[str], currency: str) -> ModelSpec:
        """The model that a trade on these assets has alone, or on none that of its currency's rates."""
        home = self.currencies[currency]
        if not on:
            rates = {name: getattr(home, name) for name in HullWhite.model_fields}
            known: dict[str, Any] = {"mean_reversion": 0.0, "volatility": 0.0} if home.mean_reversion is None else {}
            return HullWhite.model_construct(**rates | known)
        assets = [self.assets[name] for name in on]
        model = _MODELS[assets[0].type]
        fields = dict(vars(assets[0])) if len(on) == 1 else self._joined(on, assets)
        fields.pop("currency", None)
        if on[0] in self.pairs and fields["volatility"] is None:  # only a forward, which reads none, gets this far
            fields["volatility"] = 0.0
        if foreign := [index for index, each in enumerate(assets) if each.currency != currency]:
            if "quanto" not in model.model_fields:
                raise invalid("/currency", f"An asset under {assets[0].type} pays in its own currency alone")
            fields["quanto"] = [self._quanto(index, on[index], currency) for index in foreign]
        inputs: ModelSpec = model.model_construct(**fields, rate=home.rate)
        return inputs

    def quanto_pairs(self, asset: str, currency: str) -> dict[str, int]:
        """The log of `currency` per unit of the asset's own is the sum of these pairs' logs, each with its sign."""
        signs = {self.assets[asset].currency: 1, currency: -1}
        return {name + self.currency: sign for name, sign in signs.items() if name != self.currency and len(signs) > 1}

    def pointer(self, name: str) -> str:
        """To where the request gives an asset, a currency or a pair."""
        where = "assets" if name in self.listed else "currencies"
        return pointer_to("market", where, self.pairs.get(name, name)) + "/fx" * (name in self.pairs)

    def located(self, text: str, on: Sequence[str], currency: str) -> str:
        """Text that starts with a pointer into `inputs`, with one into the request's market instead."""
        if not (found := re.match(r"/model(/(\w+)(/\d+)?)?", text)):
            return text
        part, index, rest = found[2], found[3] or "", text[found.end() :]
        name = on[0] if on and part != "rate" else currency
        if len(on) > 1 and part in _BY_ASSET and index:
            name, index = on[int(index[1:])], ""
        elif len(on) > 1 and part != "rate":
            return ("/market/correlations" if part == "correlation" else "/market/assets") + rest
        return self.pointer(name) + (f"/{part}{index}" if part else "") + rest

    def _joined(self, on: Sequence[str], assets: list[Any]) -> dict[str, Any]:
        kinds = {each.type for each in assets}
        if len(kinds) > 1 or _MODELS[assets[0].type] not in (BlackScholes, LocalVolatility):
            detail = "The assets of one trade must all be black_scholes, as pairs are, or all be local_volatility"
            raise invalid("/on", f"{detail}, and these are {' and '.join(sorted(kinds))}")
        dividends = [
            dividend.model_copy(update={"asset": index})
            for index, asset in enumerate(assets)
            for dividend in asset.dividends
        ]
        return {
            **{name: [getattr(each, name) for each in assets] for name in _BY_ASSET},
            "dividends": dividends,
            "correlation": [[self.correlation(first, second) for second in on] for first in on],
        }

    def _quanto(self, index: int, name: str, currency: str) -> Quanto:
        """Only the product of the exchange rate's volatility and its correlation with the asset enters the drift."""
        product = 0.0
        for pair, sign in self.quanto_pairs(name, currency).items():
            if not isinstance(volatility := self.assets[pair].volatility, float):
                raise invalid("/currency", f"A quanto on {name} needs one number for {self.pointer(pair)}/volatility")
            product += sign * self.correlation(name, pair) * volatility
        rate = self.currencies[self.assets[name].currency].rate
        return Quanto.model_construct(
            asset=index, rate=rate, fx_volatility=abs(product), correlation=copysign(1.0, product)
        )

    def _check_names(self) -> None:
        if self.currency not in self.currencies:
            raise invalid("/currency", f"The market has no currency named {self.currency}")
        for name, closes in self.fixings.items():
            if name not in self.assets:
                raise invalid("/market/fixings", f"The market has no asset or pair named {name}")
            numbers = [each for each in closes.values if not isinstance(each, list)]
            if not len(numbers) == len(closes.values) == len(closes.dates) == len(set(closes.dates)):
                raise invalid("/market/fixings", f"{name} needs one number for each date, and no date twice")
        for name, asset in self.listed.items():
            if name in self.currencies or name in self.pairs:
                raise invalid(self.pointer(name), f"{name} is already the name of a currency or a pair")
            if asset.currency not in self.currencies:
                raise invalid(self.pointer(name) + "/currency", f"The market has no currency named {asset.currency}")
            if any(dividend.asset for dividend in getattr(asset, "dividends", ())):
                raise invalid(self.pointer(name) + "/dividends", "An asset lists its own dividends: leave `asset` out")
        for name, currency in self.currencies.items():
            if name in self.pairs:
                raise invalid("/market/currencies", f"{name} is already the name of a pair")
            if currency.fx and name == self.currency:
                raise invalid(self.pointer(name) + "/fx", "The portfolio's own currency has no exchange rate")
            if not currency.fx and name != self.currency:
                raise invalid(self.pointer(name) + "/fx", f"Give the `spot`, in {self.currency} for one {name}")
            if currency.mean_reversion is None and (currency.volatility is not None or currency.swaptions):
                raise invalid(self.pointer(name) + "/mean_reversion", "Random rates need this field")
