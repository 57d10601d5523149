"""Arithmetic over named arrays, parsed from text. Nothing in it is ever run as Python."""

import ast
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sequoia_proc.constants import BANDS, band_name
from sequoia_proc.errors import InputError

if TYPE_CHECKING:
    from sequoia_proc.arrays import Array

_LONGEST = 300
_LETTERS = {"b": "blue", "g": "green", "r": "red", "n": "nir"}
# By the names that NumPy has for them.
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_FUNCTIONS = {
    ("sqrt", 1): "sqrt",
    ("abs", 1): "absolute",
    ("log", 1): "log",
    ("exp", 1): "exp",
    ("min", 2): "minimum",
    ("max", 2): "maximum",
}

# A number, a band, or one of NumPy's functions with its arguments.
type Term = float | str | tuple[str, tuple[Term, ...]]


def parse(text: str) -> Term:
    """Raises `InputError` for anything but numbers, bands, + - * / ^ and a few functions."""

    def term(node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name(name) if band := band_name(name) or _LETTERS.get(name):
                return band
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)], (term(left), term(right))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)], (term(operand),)
            case ast.Call(ast.Name(name), given, []) if (name, len(given)) in _FUNCTIONS:
                return _FUNCTIONS[name, len(given)], tuple(map(term, given))
        raise SyntaxError(f"'{ast.unparse(node)}' is not known")

    plain = text.lower().strip().replace("^", "**").replace("−", "-").replace("×", "*")
    try:
        if len(plain) > _LONGEST:
            raise SyntaxError(f"it is over {_LONGEST} characters long")
        return term(ast.parse(plain, mode="eval").body)
    except SyntaxError as error:
        raise InputError(
            f"The formula '{text[:_LONGEST]}' cannot be read: {error.msg}. Use numbers with a "
            f"decimal point, {', '.join(BANDS)}, + - * / ^ and brackets, and "
            f"{', '.join(name for name, _ in _FUNCTIONS)}."
        ) from None


def bands_in(term: Term) -> set[str]:
    if isinstance(term, tuple):
        return set().union(*map(bands_in, term[1]))
    return {term} if isinstance(term, str) else set()


def evaluate(term: Term, bands: Mapping[str, Array], out: Array | None = None) -> Array | float:
    import numpy as np  # late, since the command line lists the indices in its help

    if not isinstance(term, tuple):
        return bands[term] if isinstance(term, str) else term
    values: Array = getattr(np, term[0])(*(evaluate(part, bands) for part in term[1]), out=out)
    return values if bands_in(term) else float(values)  # NumPy's own would widen float32
