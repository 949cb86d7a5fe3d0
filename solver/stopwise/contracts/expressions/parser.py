"""Reads an expression into a tree, through an allow-list of Python's syntax."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import NoReturn

import numpy as np

from stopwise.contracts.expressions.tree import Formula, Node, constant, is_truth, leaf, operation
from stopwise.market.clock import Clock
from stopwise.spec import invalid
from stopwise.spec.par_curves import LONGEST_SWAP

MAX_DEPTH = 100
FUNCTIONS = ("abs", "discount", "exp", "log", "max", "mean", "min", "prod", "sqrt", "sum")
"""No constant or state may have one of these names."""
_CALLS = (*FUNCTIONS, "swap_rate")
_OPERATORS = {
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_REDUCTION = {"max": "highest", "min": "lowest", "sum": "sum", "mean": "mean", "prod": "prod"}
_UNQUOTED_DATE = re.compile(r"""(?<![\w.'"])[12]\d{3}-[01]\d-[0-3]\d(?![\w.'"])""")


@dataclass(frozen=True)
class Vocabulary:
    """The names that expressions may use."""

    names: Mapping[str, Node]
    positive_spots: bool
    clock: Clock | None = None
    """Reads the dates in expressions."""
    used: set[str] = field(default_factory=set, compare=False)
    """The names in all that has been parsed. A tree does not show them, since constants are folded."""

    def parse(self, source: str, pointer: str) -> Formula:
        """One number per path, or an `InvalidRequest` that gives the column."""
        reader = _Reader(self, source, pointer)
        try:
            syntax = _syntax(reader.line)
        except SyntaxError as error:
            reader.fail((error.offset or len(reader.line) + 1) - 1, f"This is not a valid expression ({error.msg})")
        except (RecursionError, MemoryError, ValueError):
            reader.fail(0, f"The expression is unreadable, or nested more than {MAX_DEPTH} deep")
        root = reader.read(syntax, 0)
        if root.size:
            reader.fail(0, "This gives one value per asset: reduce it with max, min, sum, mean or prod, or use S[i]")
        return Formula(root, pointer, source)


@lru_cache(maxsize=64)
def _syntax(line: str) -> ast.expr:
    """Cached, since every trade of a template has the same words."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(line, mode="eval").body


class _Reader:
    def __init__(self, vocabulary: Vocabulary, source: str, pointer: str) -> None:
        self.vocabulary, self.pointer = vocabulary, pointer
        self.line = source.replace("\n", " ").replace("\r", " ").lstrip()
        self.indent = len(source) - len(self.line)
        if "#" in self.line:  # Python would drop the rest unread
            self.fail(self.line.index("#"), "Expressions cannot hold comments")
        if unquoted := _UNQUOTED_DATE.search(self.line):  # Python would subtract the month and the day
            self.fail(unquoted.start(), f"Put a date in quotes: '{unquoted[0]}'")

    def fail(self, where: int | ast.expr, problem: str) -> NoReturn:
        offset = where if isinstance(where, int) else where.col_offset
        problem = problem.encode(errors="replace").decode()
        raise invalid(self.pointer, f"{problem}, at column {self.indent + offset + 1}") from None

    def read(self, syntax: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            self.fail(syntax, f"The expression is nested more than {MAX_DEPTH} deep")

        def apply(op: str, *parts: ast.expr) -> Node:
            return self._apply(syntax, op, *(self.read(part, depth + 1) for part in parts))

        match syntax:
            case ast.Constant(value=int() | float() as number):
                if abs(number) > 1e300:
                    self.fail(syntax, "The number is too large")
                return constant(float(number))
            case ast.Constant(value=str() as text) if self.vocabulary.clock:
                return constant(self.vocabulary.clock.time(self._date(syntax, text), self.pointer))
            case ast.Name(id=name):
                self.vocabulary.used.add(name)
                return self.vocabulary.names.get(name) or self._unknown(syntax, "name", name)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(syntax, depth)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
            case ast.BinOp(op=ast.BitXor()):
                self.fail(syntax, "Write a power as **, not ^")
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.read(operand, depth + 1)
            case ast.UnaryOp(op=ast.USub() | ast.Not() as op, operand=operand):
                return apply("neg" if isinstance(op, ast.USub) else "not", operand)
            case ast.BoolOp(op=op, values=values):
                return apply("and" if isinstance(op, ast.And) else "or", *values)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return apply("if", test, body, otherwise)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _OPERATORS for op in ops):
                sides = pairwise(self.read(side, depth + 1) for side in (left, *rest))
                tests = [self._apply(syntax, _OPERATORS[type(op)], *pair) for op, pair in zip(ops, sides, strict=True)]
                if len(tests) > 1 and any(side.op in ("and", "if") for test in tests for side in test.args):
                    self.fail(syntax, "Join these comparisons with `and`")  # sharing sides could double at each depth
                return tests[0] if len(tests) == 1 else self._apply(syntax, "and", *tests)
            case ast.Subscript(value=vector, slice=index):
                return self._index(syntax, self.read(vector, depth + 1), self.read(index, depth + 1))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return self._call(syntax, name, [self.read(arg, depth + 1) for arg in args])
        self.fail(syntax, "The contract language does not have this construct")

    def _date(self, syntax: ast.expr, text: str) -> date:
        try:
            return date.fromisoformat(text)
        except ValueError:
            self.fail(syntax, "Text in quotes must be an ISO date, such as '2027-06-18'")

    def _sum(self, syntax: ast.expr, depth: int) -> Node:
        """A chain of + and - as one flat node, so that a long sum is not a deep one."""
        whole, terms = syntax, []
        while isinstance(syntax, ast.BinOp) and isinstance(syntax.op, ast.Add | ast.Sub):
            terms.append((isinstance(syntax.op, ast.Sub), self.read(syntax.right, depth + 1)))
            syntax = syntax.left
        first = self.read(syntax, depth + 1)
        if len(terms) == 1:
            return self._apply(whole, "-" if terms[0][0] else "+", first, terms[0][1])
        signed = (self._apply(whole, "neg", term) if minus else term for minus, term in reversed(terms))
        return self._apply(whole, "+", first, *signed)

    def _apply(self, syntax: ast.expr, op: str, *args: Node) -> Node:
        if len({arg.size for arg in args} - {0}) > 1:
            self.fail(syntax, "These vectors differ in length")
        if op == "neg" and args[0].op == "constant" and not args[0].size:
            return constant(-args[0].value)
        if op in ("if", "not") and args[0].timed and not args[0].random and not is_truth(args[0]):
            args = (operation("!=", args[0], constant(0.0)), *args[1:])  # so that it is 0 on a date, despite rounding
        return operation(op, *args)

    def _index(self, syntax: ast.expr, vector: Node, index: Node) -> Node:
        length = max(vector.size, 1)
        if index.op != "constant" or index.size or not index.value.is_integer() or not -length <= index.value < length:
            self.fail(syntax, f"An index must be a whole number from 0 to {length - 1}")
        row = int(index.value) % length
        return operation("index", vector, value=row, size=0, text=f"{vector.text}[{row}]") if vector.size else vector

    def _call(self, syntax: ast.expr, name: str, args: list[Node]) -> Node:
        if name not in _CALLS:
            self._unknown(syntax, "function", name)
        if name in ("max", "min") and len(args) > 1:
            return self._apply(syntax, name, *args)
        if len(args) != 1:
            self.fail(syntax, f"{name} takes one argument" + (" or more" if name in ("max", "min") else ""))
        if name == "swap_rate":
            return self._swap_rate(syntax, args[0])
        if name not in _REDUCTION:
            return operation(name, *args)
        return self._reduce(name, args[0]) if args[0].size else args[0]

    def _swap_rate(self, syntax: ast.expr, years: Node) -> Node:
        """(1 - P(t + n)) / Σ P(t + i), in the model's own bonds."""
        if years.op != "constant" or years.size or years.value not in range(1, LONGEST_SWAP + 1):
            self.fail(syntax, f"swap_rate takes a whole number of years, from 1 to {LONGEST_SWAP}")
        now, payments = leaf("time", "t"), constant(np.arange(1.0, years.value + 1), f"1..{years.value:g}")
        bonds, last = (operation("discount", operation("+", now, each)) for each in (payments, years))
        annuity = operation("sum", bonds) if bonds.size else bonds
        return operation("/", operation("-", constant(1.0), last), annuity)

    def _reduce(self, name: str, vector: Node) -> Node:
        """Weighted sums and geometric means become one matrix product each."""
        text = f"{name}({vector.text})"
        if name in ("sum", "mean") and vector.op == "*":
            for weights, terms in (vector.args, vector.args[::-1]):
                if weights.op == "constant" and weights.size and terms.size:
                    share = weights.value / (vector.size if name == "mean" else 1)
                    return operation("dot", terms, value=share, text=text)
        if name == "prod" and vector.op == "**" and self.vocabulary.positive_spots:
            base, powers = vector.args
            if base.op == "spot" and base.size and powers.op == "constant" and np.all(powers.value):
                return operation("geometric", base, value=np.broadcast_to(powers.value, base.size).copy(), text=text)
        return operation(_REDUCTION[name], vector)

    def _unknown(self, syntax: ast.expr, kind: str, name: str) -> NoReturn:
        known = {each.lower(): each for each in (_CALLS if kind == "function" else self.vocabulary.names)}
        near = get_close_matches(name.lower(), known, n=1, cutoff=0.5)
        hint = f"did you mean {known[near[0]]}?" if near else "the choices are " + ", ".join(list(known.values())[:20])
        self.fail(syntax, f"There is no {kind} {name[:64]} ({hint})")
