"""Read a condition that is written as text, such as "end >= start", with one meaning on every table.

It is parsed as Python and never evaluated. As in SQL, what is asked about a null is neither true nor false.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw

from agentnb.checks.lazy import LazyColumn
from agentnb.checks.literals import Incomparable, Order
from agentnb.checks.masks import Mask, all_of, any_of, negate, without
from agentnb.checks.problems import Unmet, find
from agentnb.checks.rules import Column, Table
from agentnb.values.scalars import is_number, plain, show
from agentnb.values.table import as_table

_TOKEN = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`([^`]*)`|@(\w+)|(\.?\w+|<>|[<>=!]=|[=&|~])""")
_SPELLINGS = {"&": " and ", "|": " or ", "~": " not ", "=": "==", "<>": "!=", "null": "None"}
_SPELLINGS |= {word.lower(): word for word in ("and", "or", "not", "in", "is", "None", "True", "False")}
_ORDERS: dict[type, Order] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPPOSITES = [
    (ast.Lt, ast.GtE),
    (ast.Gt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
]
_OPPOSITE = {a: b for pair in _OPPOSITES for a, b in (pair, pair[::-1])}
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.Div: operator.truediv,
    ast.Mod: lambda a, b: (a % b + b) % b,  # SQL's remainder has the sign of `a`, and Python's that of `b`
}
_TEXT_TESTS = {"startswith": r"(?s){}.*", "endswith": r"(?s).*{}", "contains": r"(?s).*(?:{}).*"}
_PARTS_OF_A_DATE = ("year", "month", "day", "hour", "minute", "second")


@dataclass(frozen=True)
class _Operand:
    """A column, or something computed from columns."""

    kind: str
    unknown: Callable[[], Mask]
    computed: Any = None
    column: Column = None

    @property
    def values(self) -> Any:
        return self.computed if self.column is None else self.column.values

    @property
    def floats(self) -> Any:
        """Arithmetic is done in floats, since each library lets integers overflow in its own way."""
        if is_number(self.values):
            return float(self.values)
        is_wide = self.column is not None and self.column.dtype == "float64"
        return self.values if is_wide else self.values.cast(nw.Float64)


def _constant(value: Any) -> _Operand:
    return _Operand("numbers" if is_number(value) else type(value).__name__, lambda: False, value)


def _of_column(column: Column) -> _Operand:
    is_numeric = column.dtype.startswith(("int", "uint", "float", "decimal")) and column.dtype != "interval"
    kind = "numbers" if is_numeric else "text" if column.dtype in ("str", "category") else column.dtype
    return _Operand(kind, lambda: column.missing, column=column)


def _literal(value: Any) -> Any:
    if table := as_table(value):
        return table.at(0).encoded[0]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(map(plain, value))
    return plain(value)


@dataclass
class Query:
    table: Table
    text: str
    variables: Mapping[str, Any]
    columns: list[Column] = field(default_factory=list)  # those that it reads
    _names: dict[str, Any] = field(default_factory=dict)

    def mask(self) -> Mask:
        """Mark the rows for which the condition is true."""
        try:
            tree = ast.parse(f"({_TOKEN.sub(self._respell, self.text)}\n)", mode="eval")
        except SyntaxError as error:
            raise ValueError(
                f"{self.text!r} is not a condition ({error.msg}): write it as in 'end >= start', "
                "with `backticks` around a label that is not a Python name"
            ) from None
        mask = self._is(True, tree.body)
        if not self.columns:
            raise ValueError(f"{self.text!r} reads no column: write it as in 'end >= start'")
        return mask

    def _respell(self, token: re.Match[str]) -> str:
        text, label, variable, word = token.groups()
        if text or (word and word.lower() not in _SPELLINGS):
            return token[0]
        if word and word.isalpha() and word in self.table.labels and not word.islower():
            label = word
        elif word:
            return _SPELLINGS[word.lower()]
        elif variable and variable not in self.variables:
            raise ValueError(f"there is no variable {variable} for @{variable}: write its value in the text")
        name = f"_name{len(self._names)}_"
        self._names[name] = _literal(self.variables[variable]) if variable else self._column(label)
        return name

    def _is(self, wanted: bool, node: ast.expr) -> Mask:
        """Mark the rows for which the node is known to be true, or known to be false."""
        match node:
            case ast.BoolOp(op, parts):
                join = all_of if isinstance(op, ast.And) == wanted else any_of
                return join([self._is(wanted, part) for part in parts])
            case ast.UnaryOp(ast.Not(), inner):
                return self._is(not wanted, inner)
            case ast.Compare(first, ops, rest):
                sides = [self._value(side) for side in (first, *rest)]
                kinds = [type(op) if wanted else _OPPOSITE[type(op)] for op in ops]
                links = [self._compare(*link) for link in zip(sides, kinds, sides[1:], strict=False)]
                return (all_of if wanted else any_of)(links)
            case ast.Call(ast.Attribute(subject, "isna" | "isnull" | "is_null"), [], []):
                return self._is(wanted, ast.Compare(subject, [ast.Is()], [ast.Constant(None)]))
            case ast.Call(ast.Attribute(subject, "notna" | "notnull" | "is_not_null"), [], []):
                return self._is(wanted, ast.Compare(subject, [ast.IsNot()], [ast.Constant(None)]))
            case ast.Call(ast.Attribute(subject, "isin" | "is_in"), [values], []):
                return self._is(wanted, ast.Compare(subject, [ast.In()], [values]))
            case ast.Call(ast.Attribute(subject, "between" | "is_between"), [low, high], []):
                return self._is(wanted, ast.Compare(low, [ast.LtE(), ast.LtE()], [subject, high]))
            case ast.Call(ast.Attribute(ast.Attribute(subject, "str"), name), [part], []) if (
                name in _TEXT_TESTS
            ):
                column, text = self._operand(subject, "text").column, self._value(part)
                if column is not None and isinstance(text, str):
                    pattern = _TEXT_TESTS[name].format(text if name == "contains" else re.escape(text))
                    fails = column.mismatches(re.compile(pattern))
                    return without(negate(fails), column.missing) if wanted else fails
                raise self._unreadable(node)
        flag = self._value(node)
        if not isinstance(flag, _Operand) or flag.kind not in ("bool", "object"):
            raise ValueError(
                f"{self._quote(node)} is not true or false for each row: compare it, as in 'x > 0'"
            )
        return self._compare(flag, ast.Eq, wanted)

    def _compare(self, left: Any, kind: type, right: Any) -> Mask:
        if not isinstance(left, _Operand):
            if not isinstance(right, _Operand) or kind in (ast.In, ast.NotIn):
                raise ValueError(
                    f"{self.text!r} compares {show(left)} where a column belongs: unquote its label"
                )
            left, kind, right = right, _MIRRORED.get(kind, kind), left
        if isinstance(right, _Operand):
            if kind not in (*_ORDERS, ast.Eq, ast.NotEq):
                raise ValueError(f"in {self.text!r}, compare two columns with == or !=")
            return self._compare_values(left, kind, right)
        if kind not in _ORDERS:
            if kind in (ast.In, ast.NotIn) and not isinstance(right, list):
                right = [right]  # SQL's `x in (1)`
            values = right if isinstance(right, list) else [right]
            return self._among(left, values, kind in (ast.Eq, ast.Is, ast.In))
        if right is None or isinstance(right, list):
            raise ValueError(f"in {self.text!r}, {show(right)} has no order: compare with one value")
        if left.column is None:
            return self._compare_values(left, kind, _constant(right))
        try:
            return left.column.compare(_ORDERS[kind], left.column.adopt(right))
        except Incomparable:
            label = show(left.column.label)
            raise Unmet(
                f"{label} is {left.column.dtype}, and cannot be compared with {show(right)}"
            ) from None

    def _among(self, left: _Operand, values: list[Any], wanted: bool) -> Mask:
        some = [value for value in values if value is not None]
        if left.column is not None:
            some = list(map(left.column.adopt, some))
            mask = (left.column.is_in if wanted else left.column.not_in)(some)
        else:
            hits = any_of([self._compare_values(left, ast.Eq, _constant(value)) for value in some])
            mask = hits if wanted else without(negate(hits), left.unknown())
        return any_of([mask, left.unknown()]) if wanted and None in values else mask

    def _compare_values(self, left: _Operand, kind: type, right: _Operand) -> Mask:
        if left.kind != right.kind and "object" not in (left.kind, right.kind):
            raise Unmet(f"{self.text!r} compares {left.kind} with {right.kind}: convert one of them first")
        order = _ORDERS.get(kind, operator.eq if kind is ast.Eq else operator.ne)
        are_columns = left.column is not None and right.column is not None
        if are_columns and kind in _ORDERS and (mask := left.column.against(order, right.column)) is not None:
            return mask
        try:
            mask = self.table.truth(order(left.values, right.values))
        except (TypeError, NotImplementedError) as error:  # for objects and nested values
            raise Unmet(f"{self.text!r} cannot be computed: {error}") from None
        if kind is ast.NotEq or not are_columns:
            return without(mask, any_of([left.unknown(), right.unknown()]))
        return mask

    def _value(self, node: ast.expr) -> Any:
        """An operand, or else a plain value or a list of them."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._names[name] if name in self._names else self._column(name)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                values = [self._value(item) for item in items]
                if not any(isinstance(value, _Operand) for value in values):
                    return values
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.UnaryOp(ast.USub(), inner):
                return self._value(ast.BinOp(inner, ast.Mult(), ast.Constant(-1)))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._compute(self._value(left), type(op), self._value(right))
            case ast.Call(ast.Name("abs"), [inner], []) | ast.Call(ast.Attribute(inner, "abs"), [], []):
                operand = self._operand(inner, "numbers")
                return _Operand("numbers", operand.unknown, operand.floats.abs())
            case ast.Call(ast.Attribute(ast.Attribute(inner, "str"), "len"), [], []):
                operand = self._operand(inner, "text")
                return _Operand("numbers", operand.unknown, operand.values.str.len_chars())
            case ast.Attribute(ast.Attribute(inner, "dt"), part) if part in _PARTS_OF_A_DATE:
                operand = self._operand(inner, "date", "datetime", "datetime with time zone")
                times = operand.column.clock if isinstance(operand.column, LazyColumn) else operand.values
                return _Operand("numbers", operand.unknown, getattr(times.dt, part)())
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                raise ValueError(f"in {self.text!r}, join conditions with `and`, `or` and `not`")
        raise self._unreadable(node)

    def _compute(self, left: Any, op: type, right: Any) -> Any:
        if is_number(left) and is_number(right):
            return _ARITHMETIC[op](left, right)
        a, b = (side if isinstance(side, _Operand) else _constant(side) for side in (left, right))
        if {a.kind, b.kind} - {"numbers", "bool"}:
            raise Unmet(f"{self.text!r} computes with {a.kind} and {b.kind}: for that, give a function")
        x, y = a.floats, b.floats
        by_zero: Mask = False
        if op in (ast.Div, ast.Mod):  # the libraries give infinity, NaN, null or an error
            by_zero = self.table.truth(y == 0) if isinstance(right, _Operand) else y == 0
        return _Operand("numbers", lambda: any_of([a.unknown(), b.unknown(), by_zero]), _ARITHMETIC[op](x, y))

    def _operand(self, node: ast.expr, *kinds: str) -> _Operand:
        operand = self._value(node)
        if not isinstance(operand, _Operand):
            raise self._unreadable(node)
        if operand.kind not in kinds:
            raise Unmet(f"in {self.text!r}, {self._quote(node)} holds {operand.kind}, not {kinds[0]}")
        return operand

    def _column(self, label: str) -> _Operand:
        spelled = [other for other in self.table.labels if str(other) == label]
        column = find(self.table, spelled[0] if spelled and label not in self.table.labels else label)
        self.columns.append(column)
        return _of_column(column)

    def _quote(self, node: ast.expr) -> str:
        return repr(self.text if "_name" in ast.unparse(node) else ast.unparse(node))

    def _unreadable(self, node: ast.expr) -> ValueError:
        return ValueError(
            f"a condition in text cannot hold {self._quote(node)}: give a function of the table, "
            "or an expression of its library"
        )
