import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopwise import InvalidRequest
from stopwise.contracts.expressions.analysis import is_nonnegative
from stopwise.contracts.expressions.evaluate import Scope
from stopwise.contracts.script import Writer
from stopwise.market.clock import Clock
from stopwise.models import MODELS
from stopwise.spec import BlackScholes

SPOTS = [1.5, 0.25, 3.0]
MODEL = MODELS["black_scholes"](BlackScholes(spot=SPOTS, volatility=0.2, rate=0.05), Clock(None, "ACT/365F"))
WRITER = Writer(MODEL, {"strike": 2.0, "weights": [1.0, -2.0, 0.5]}, {"hit": 1.0})
PYTHON = {"S": SPOTS, "t": 0.5, "strike": 2.0, "hit": 1.0, "exp": math.exp, "sqrt": math.sqrt, "log": math.log}


def evaluate(source):
    formula = WRITER.formula(source, "/contract/payoff")
    with np.errstate(all="ignore"):
        return float(np.ravel(Scope(MODEL, 0.5, np.reshape(SPOTS, (3, 1, 1)), [np.ones((1, 1))])(formula.root))[0])


def combined(parts):
    two = [
        "({} + {})",
        "({} - {})",
        "{} * {}",
        "({} < {})",
        "({} >= {})",
        "({} and {})",
        "({} or {})",
        "max({}, {})",
        "min({}, {})",
    ]
    forms = [*two, "-{}", "(not {})", "abs({})", "sqrt(abs({}))", "({} / (1 + abs({})))", "({} if {} else {})"]
    return st.builds(str.format, st.sampled_from(forms), parts, parts, parts)


ATOMS = st.sampled_from(["0", "1", "2.75", "t", "strike", "hit", "S[0]", "S[-1]", "max(S)", "min(S)", "sum(S)"])
EXPRESSIONS = st.recursive(ATOMS, combined, max_leaves=25)
TOKENS = (
    "S t strike weights hit x 0 1 2.5 1e999 ( ) [ ] , . : + - * / ** ^ % < <= == "
    "if else and or not lambda max sum exp discount ' # é \\ \n \0"
)


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
@settings(max_examples=300, deadline=None, derandomize=True)
@given(EXPRESSIONS)
def test_expressions_mean_what_they_do_in_python(source):
    value = evaluate(source)
    assert value == pytest.approx(float(eval(source, dict(PYTHON))))
    assert value >= 0 or not is_nonnegative(WRITER.formula(source).root)


@settings(max_examples=1000, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(TOKENS.split(" ")), min_size=1, max_size=12).map(" ".join)
    | st.text(min_size=1, max_size=30)
)
def test_any_text_is_a_number_or_an_error_with_its_column(source):
    try:
        outcome = evaluate(source)
    except InvalidRequest as error:
        outcome = str(error)
    assert isinstance(outcome, float) or ("/contract/payoff" in outcome and "column" in outcome)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("sum(weights * S)", 2.5),
        ("mean(max(S - 1, 0))", 2.5 / 3),
        ("prod(S ** weights)", 1.5 * 16 * 3**0.5),
        ("min(S / S0)", 1),
        ("1 < S[0] <= 1.5", 1),
        ("discount(2.5)", math.exp(-0.1)),
        (" + ".join(["S[1]"] * 1000), 250),
    ],
    ids=range(7),
)
def test_vectors_chains_and_bonds(source, value):
    assert evaluate(source) == pytest.approx(value)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("max(strke - S[0], 0)", "did you mean strike?), at column 5"),
        ("mx(S)", "did you mean max?"),
        ("S[0] ^ 2", "as **"),
        ("S - 1", "one value per asset"),
        ("S[3]", "from 0 to 2"),
        ("1 +", "not a valid expression"),
        ("S.__class__", "does not have this construct"),
        ("__import__('os')", "column"),
        ("[x for x in S]", "does not have this construct"),
        ("-" * 101 + "t", "nested more than 100"),
        ("(" * 300 + "t" + ")" * 300, "column"),
    ],
    ids=range(11),
)
def test_errors_say_where_and_what(source, words):
    with pytest.raises(InvalidRequest) as raised:
        evaluate(source)
    assert words in str(raised.value)
