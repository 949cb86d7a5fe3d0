"""A portfolio's result as tables, for frames and CSV.

They work on the result as plain JSON, whose `trades` may be anything that can be gone through twice, so that a server
need not hold them all.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stopwise.spec.books import Document
from stopwise.spec.errors import invalid
from stopwise.spec.problems import cause

Rows = tuple[list[str], Iterator[list[Any]]]

_TRADE = ("value", "low", "high", "price", "currency", "method", "converged")
_TOTALS = ("total", "value_at_risk", "expected_shortfall")
_SPLIT = ["part", "value", "std_error"]
_RISK = ["greek", "factor", "other_factor", "pillar", "value", "std_error"]


def table(name: str, result: Document) -> Rows:
    """The header and the rows. In a column `group`, the whole portfolio is null."""
    if name not in TABLES:
        raise invalid("", f"There is no table {name[:60]!r}; those are {', '.join(TABLES)}")
    return TABLES[name](result)


def _parts(estimate: Document | None) -> list[float | None]:
    return [estimate["value"], estimate["std_error"]] if estimate else [None, None]


def _groups(result: Document) -> Iterable[tuple[str | None, Document]]:
    return [(None, result), *result["groups"].items()]


def _trades(result: Document) -> Rows:
    labels = list(dict.fromkeys(name for trade in result["trades"] for name in trade["labels"]))
    own = ["id", *_TRADE, "warnings", "error"]

    def row(trade: Document) -> list[Any]:
        error = trade["error"] and cause(trade["error"])
        figures = [trade[name] for name in _TRADE]
        return [trade["id"], *map(trade["labels"].get, labels), *figures, " ".join(trade["warnings"]), error]

    return ["id", *(f"label.{name}" if name in own else name for name in labels), *own[1:]], map(row, result["trades"])


def _totals(result: Document) -> Rows:
    header = ["group", "positions", "left_out", *_with_errors(_TOTALS)]
    return header, (
        [group, each["positions"], len(each["left_out"]), *(part for name in _TOTALS for part in _parts(each[name]))]
        for group, each in _groups(result)
    )


def risk_rows(risk: Document | None) -> Iterator[list[Any]]:
    """A pair of factors comes once."""
    for greek, held in (risk or {}).items():
        for factor, inner in [(None, held)] if greek == "theta" else held.items():
            if isinstance(inner, list):
                yield from ([greek, factor, None, each["time"], *_parts(each)] for each in inner)
            elif greek in ("cross_gamma", "correlation"):
                yield from ([greek, factor, other, None, *_parts(inner[other])] for other in inner if factor < other)
            elif inner:
                yield [greek, factor, None, None, *_parts(inner)]


def _risk(result: Document) -> Rows:
    return ["group", *_RISK], ([group, *row] for group, each in _groups(result) for row in risk_rows(each["risk"]))


def _trade_risk(result: Document) -> Rows:
    return ["id", *_RISK], ([trade["id"], *row] for trade in result["trades"] for row in risk_rows(trade["risk"]))


def _scenarios(result: Document) -> Rows:
    return ["group", "scenario", "pnl", "std_error"], (
        [group, scenario["id"], *_parts(scenario["pnl"])]
        for group, each in _groups(result)
        for scenario in each["scenarios"]
    )


def _pnl(result: Document) -> Rows:
    ids = [scenario["id"] for scenario in result["scenarios"]]
    return ["id", "scenario", "pnl", "std_error"], (
        [trade["id"], *row]
        for trade in result["trades"]
        if trade["pnl"]
        for row in zip(ids, trade["pnl"], trade["pnl_std_error"], strict=True)
    )


def _attribution(result: Document) -> Rows:
    return ["group", *_SPLIT], ([group, *row] for group, each in _groups(result) for row in _split_rows(each))


def _trade_attribution(result: Document) -> Rows:
    return ["id", *_SPLIT], ([trade["id"], *row] for trade in result["trades"] for row in _split_rows(trade))


def _split_rows(holder: Document) -> Iterator[list[Any]]:
    return ([part, *_parts(estimate)] for part, estimate in (holder.get("attribution") or {}).items())


def _netting_sets(result: Document) -> Rows:
    figures = ("value", "cva", "dva")
    return ["netting_set", "left_out", *_with_errors(figures)], (
        [name, len(each["left_out"]), *(part for figure in figures for part in _parts(each[figure]))]
        for name, each in result["netting_sets"].items()
    )


def _exposure(result: Document) -> Rows:
    means = ("discounted_positive", "discounted_negative")
    return ["netting_set", "time", *_with_errors([*means, "quantile"])], (
        [
            name,
            date["time"],
            *_parts(date[means[0]]),
            *_parts(date[means[1]]),
            date["quantile"],
            date["quantile_std_error"],
        ]
        for name, each in result["netting_sets"].items()
        for date in each["exposure"]["dates"]
    )


def _trade_cva(result: Document) -> Rows:
    return ["netting_set", "id", *_with_errors(["cva", "incremental_cva"])], (
        [name, id, *_parts(share), *_parts(each["incremental_cva"].get(id))]
        for name, each in result["netting_sets"].items()
        for id, share in each["cva_by_trade"].items()
    )


def _with_errors(names: Iterable[str]) -> list[str]:
    return [each for name in names for each in (name, f"{name}.std_error")]


TABLES: dict[str, Callable[[Document], Rows]] = {
    "trades": _trades,
    "totals": _totals,
    "risk": _risk,
    "trade_risk": _trade_risk,
    "scenarios": _scenarios,
    "pnl": _pnl,
    "attribution": _attribution,
    "trade_attribution": _trade_attribution,
    "netting_sets": _netting_sets,
    "exposure": _exposure,
    "trade_cva": _trade_cva,
}
