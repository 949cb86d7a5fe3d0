"""The parts of the OpenAPI document that FastAPI cannot see: bodies, their examples, and problem documents."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from stopwise.books.options import Ladders
from stopwise.spec import BoundsRequest, CalibrationRequest, ChainRequest, PortfolioRequest, Request
from stopwise.spec.jobs import Problem
from stopwise_service.api.bodies import CSV, JSON, MULTIPART, XLSX
from stopwise_service.api.documents import PROBLEM_JSON, Document

DESCRIPTION = """\
Prices Bermudan, American and perpetual contracts, with an interval that holds the true price.

Times are years from now or ISO dates. Rates are per year and continuously compounded, and 0.05 is 5%.
Amounts are in the currency units of the spot and the strike.
"""
_REF = "#/components/schemas/{model}"
_PACKAGE = Path(__file__).parents[1]
_EXAMPLE_FILES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "examples"
"""A wheel holds them in the package, and a checkout at its top."""

EXAMPLES: Document = {
    file.name.removesuffix(".json"): json.loads(file.read_bytes())
    for file in sorted(_EXAMPLE_FILES.iterdir(), key=lambda file: file.name)
    if file.name.endswith(".json")
}


def _ref(model: str) -> Document:
    return {"$ref": _REF.format(model=model)}


def _body(content: Document) -> Document:
    return {"requestBody": {"required": True, "content": content}}


def _put(strike: float) -> Document:
    exercise = {"style": "bermudan", "dates": {"end": 1, "count": 12}}
    return {
        "id": f"put-{strike}",
        "model": {"type": "black_scholes", "spot": 36, "volatility": 0.2, "rate": 0.06},
        "contract": {"type": "vanilla", "right": "put", "strike": strike, "exercise": exercise},
    }


_UPLOAD = {
    "type": "object",
    "required": ["request", "values"],
    "additionalProperties": False,
    "properties": {
        "request": {"type": "string", "description": "The request as JSON, with a `paths` model and no `values`."},
        "values": {"type": "string", "format": "binary", "description": "The paths, as a `.npy` file of numbers."},
    },
}
_TRADES = {"type": "array", "minItems": 1, "items": _ref("Trade")}
_LADDERS = Ladders.model_json_schema()

CSV_CONTENT: Document = {CSV: {"schema": {"type": "string"}}}
PRICING_BODY = _body(
    {
        JSON: {"schema": _ref("Request"), "examples": {name: {"value": each} for name, each in EXAMPLES.items()}},
        MULTIPART: {"schema": _UPLOAD},
    }
)
BOOK_BODY = _body(
    {
        JSON: {
            "schema": {
                "oneOf": [
                    _TRADES,
                    _LADDERS | {"required": ["trades"], "properties": {"trades": _TRADES, **_LADDERS["properties"]}},
                ]
            },
            "examples": {
                "list": {"value": [_put(36), _put(40)]},
                "ladder": {"value": {"trades": [_put(40)], "spot_shifts": [-0.1, 0, 0.1]}},
            },
        },
        CSV: {
            "schema": {"type": "string", "description": "A column `id`, and columns named as in `model.spot`."},
            "examples": {"book": {"value": (_EXAMPLE_FILES / "book.csv").read_text("utf-8")}},
        },
        XLSX: {"schema": {"type": "string", "format": "binary", "description": "A workbook with the same columns."}},
    }
)
_CHAIN = json.loads((_EXAMPLE_FILES / "chains" / "chain.json").read_bytes())
_CHAIN_UPLOAD = _UPLOAD | {
    "required": ["request", "options"],
    "properties": {
        "request": {"type": "string", "description": "The chain as JSON, with no `options`."},
        "options": {"type": "string", "format": "binary", "description": "CSV or `.xlsx`, read as `reading` says."},
    },
}
CHAIN_BODY = _body(
    {
        JSON: {"schema": _ref("ChainRequest"), "examples": {"chain": {"value": _CHAIN}}},
        MULTIPART: {"schema": _CHAIN_UPLOAD},
    }
)
_CALIBRATIONS = {
    name: {"value": json.loads((_EXAMPLE_FILES / "calibrations" / f"{name}.json").read_bytes())}
    for name in ("hull-white", "heston", "market-model")
}
CALIBRATION_BODY = _body({JSON: {"schema": _ref("CalibrationRequest"), "examples": _CALIBRATIONS}})
_PORTFOLIO = {
    "currency": "EUR",
    "market": {
        "currencies": {"EUR": {"rate": 0.06}},
        "assets": {"ACME": {"type": "black_scholes", "spot": 36, "volatility": 0.2}},
    },
    "trades": [{"id": "put", "on": ["ACME"], "quantity": -500, "contract": _put(40)["contract"]}],
    "scenarios": [{"id": "crash", "spot": {"ACME": -0.3}, "volatility": {"ACME": 0.2}}],
    "outputs": ["greeks"],
}
_TABLE = {"type": "string", "format": "binary", "description": "CSV or `.xlsx`, in place of the request's own."}
_PORTFOLIO_UPLOAD = _UPLOAD | {
    "required": ["request"],
    "properties": {
        "request": {
            "type": "string",
            "description": "The portfolio as JSON. Its `reading` says how to read the files.",
        },
        "trades": _TABLE,
        "scenarios": _TABLE,
    },
}
PORTFOLIO_BODY = _body(
    {
        JSON: {"schema": _ref("PortfolioRequest"), "examples": {"portfolio": {"value": _PORTFOLIO}}},
        MULTIPART: {"schema": _PORTFOLIO_UPLOAD},
    }
)
OTHER_EXAMPLES: Document = {
    "option-chain": json.loads((_EXAMPLE_FILES / "chains" / "smile.json").read_bytes()),
    **{f"{name}-calibration": example["value"] for name, example in _CALIBRATIONS.items()},
}
"""For the web page, beside the prices."""
_SIZES = {"vc_dimension": 4, "lookahead": 2, "beta": 40, "paths": 100_000, "epsilon": 0.01}
BOUNDS_BODY = _body({JSON: {"schema": _ref("BoundsRequest"), "examples": {"cubic": {"value": _SIZES}}}})

_PROBLEM = {"content": {PROBLEM_JSON: {"schema": _ref("Problem")}}}
# Naming a 422 here keeps FastAPI from describing its own, which we never send.
PROBLEMS: dict[int | str, Document] = {
    422: {"description": "The input is at fault; `errors` names each field.", **_PROBLEM},
    "default": {"description": "Any other error. After a 429 or a 503, wait `Retry-After` seconds.", **_PROBLEM},
}


def completed(document: Document) -> Document:
    """FastAPI's document, with the types that the bodies above refer to."""
    kinds = (Request, BoundsRequest, CalibrationRequest, ChainRequest, PortfolioRequest, Problem)
    found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_REF)[1]["$defs"]
    # `Trade` is the name that generated clients have for a row of a batch.
    schemas: Document = json.loads(re.sub(r'(?<=["/])Trade(?=")', "PortfolioTrade", json.dumps(found)))
    name: Any = {"type": ["string", "integer"], "description": "Comes back with the row. By default, its number."}
    quantity = {"type": "number", "description": "How many are held; below 0 if short. It gives the batch `totals`."}
    texts = {"type": ["string", "number", "boolean", "null"]}
    labels = {"type": "object", "additionalProperties": texts, "description": "Copied to the row's result, as text."}
    schemas["Trade"] = schemas["Request"] | {
        "title": "Trade",
        "description": "A request as a row of a batch.",
        "properties": {"id": name, "quantity": quantity, "labels": labels, **schemas["Request"]["properties"]},
    }
    document["components"]["schemas"] = dict(sorted((schemas | document["components"]["schemas"]).items()))
    for schema in document["components"]["schemas"].values():
        _suit_generators(schema)
    return document


def _suit_generators(schema: Document) -> None:
    """Client generators take a field with a `default` for one that is always sent, and refuse an object as one.

    So defaults go under `x-default`. A union's tag keeps its default, and is required.
    """
    for name, field in schema.get("properties", {}).items():
        if "const" in field:
            schema["required"] = list(dict.fromkeys([name, *schema.get("required", [])]))
        elif (default := field.pop("default", None)) is not None:
            field["x-default"] = default
