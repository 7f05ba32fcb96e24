"""Parse an arithmetic expression over columns. Every command imports this, so it needs no heavy library."""

import ast
import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from viralitynet.errors import InputError

MAX_EXPRESSION_LENGTH = 500
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}

type Operand = str | float  # a column's name or a constant
type Term = Operand | tuple[type[ast.operator], Term, Term]


class Engagement(NamedTuple):
    term: Term
    columns: tuple[str, ...]


@lru_cache(maxsize=64)
def parse_engagement(expression: str) -> Engagement:
    """Parse columns, numbers, + - * / and parentheses. Any other syntax is refused, and nothing is run.

    >>> parse_engagement("likes + 2*metrics.reposts").columns
    ('likes', 'metrics.reposts')
    """
    columns: dict[str, None] = {}

    def convert(node: ast.expr) -> Term:
        match node:
            case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
                return type(operation), convert(left), convert(right)
            case ast.UnaryOp(ast.USub(), operand):
                return ast.Sub, 0.0, convert(operand)
            case ast.Constant(int() | float() as value) if (
                type(value) is not bool and value <= sys.float_info.max
            ):
                return float(value)
        name = _get_column_name(node)
        columns[name] = None
        return name

    try:
        if len(expression) > MAX_EXPRESSION_LENGTH:
            raise SyntaxError(f"it has more than {MAX_EXPRESSION_LENGTH} characters")
        term = convert(ast.parse(expression.strip(), mode="eval").body)
        if not columns:
            raise SyntaxError("it names no column")
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", str(error))
        raise InputError(
            "invalid_engagement",
            t"`engagement` is {expression[:MAX_EXPRESSION_LENGTH]!r}, which cannot be parsed: {reason}. "
            t"Use columns, numbers, + - * / and parentheses, as in likes + 2*reposts. "
            t"Put quotes around a name that has spaces or punctuation.",
            expression=expression,
        ) from error
    return Engagement(term, tuple(columns))


def evaluate_term[T](term: Term, resolve: Callable[[Operand], T]) -> T:
    if not isinstance(term, tuple):
        return resolve(term)
    operation, left, right = term
    result: T = _OPERATORS[operation](evaluate_term(left, resolve), evaluate_term(right, resolve))
    return result


def _get_column_name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Constant(str(name)) if name.strip():
            return name
        case ast.Attribute(parent, name):
            return f"{_get_column_name(parent)}.{name}"
    raise SyntaxError(f"{ast.unparse(node)} is not allowed")
