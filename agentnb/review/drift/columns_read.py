"""Which columns of a table some code reads: those that it names, or all, unless its tree shows otherwise.

A table is followed through the operations that only pass its columns on, until one picks some by name. Any
other use of it, or one that is not known here, reads them all.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from agentnb.cell.statements import name_of
from agentnb.cell.syntax import tree_of

_PASS_ON = {
    *("loc", "iloc", "head", "tail", "limit", "sample", "copy", "clone", "lazy", "collect", "to_pandas"),
    *("filter", "query", "where", "sort", "sort_values", "sort_index", "orderBy", "nlargest", "nsmallest"),
    *("assign", "with_columns", "withColumn", "astype", "cast", "fillna", "fill_null", "drop", "rename"),
    *("set_index", "reset_index", "groupby", "group_by", "groupBy", "resample", "concat", "join", "merge"),
    *("dropna", "drop_nulls", "drop_duplicates", "unique"),
}
_PICK = {"select", "project", "agg", "aggregate", "pivot_table"}
_ONLY_COUNT = {"len", "shape", "size", "height", "empty", "is_empty"}
# Without one of these keywords, they look at every column.
_NEEDS = {
    **dict.fromkeys(("dropna", "drop_duplicates"), ("subset",)),
    **dict.fromkeys(("merge", "join"), ("on", "left_on")),
    "pivot_table": ("values",),
}
_NEEDS_AN_ARGUMENT = ("drop_nulls", "unique")
_SELECTORS = {"all", "exclude", "nth", "first", "last", "selectors"}
_WILDCARD = re.compile(r"(?i)(^|[,.])\s*\*(\s|,|$)|^\^.*\$$|columns\s*\(|#\d")
_EXPRESSIONS = ("Expr", "Selector", "Column", "Expression")
_TAKE_SQL = ("eval", "query", "sql", "execute")


class ColumnsRead:
    def __init__(self, code: str, variables: Mapping[str, object], outputs: Collection[str]) -> None:
        self._nodes, self._outputs = list(ast.walk(tree_of(code))), outputs
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        literals = {text for node in self._nodes if (text := _text(node))}
        self._text = "\n".join(
            {*literals, *(text for value in variables.values() for text in _texts_in(value))}
            | {node.attr for node in self._nodes if isinstance(node, ast.Attribute)}
            | {node.arg or "" for node in self._nodes if isinstance(node, ast.keyword)}
        ).casefold()
        # As in f"sales_{year}", which may name any column that holds that piece.
        self._pieces = [
            piece
            for node in self._nodes
            if isinstance(self._parents.get(node), ast.JoinedStr | ast.BinOp)
            if len(piece := re.sub(r"%\w", "", _text(node)).strip()) > 1
        ]
        self._made = literals.union(k.arg or "" for call in self._calls("assign") for k in call.keywords)
        self._assigned: dict[str, list[ast.AST]] = {}
        self._opaque = {
            name for name, v in variables.items() if callable(v) or type(v).__name__ in _EXPRESSIONS
        }
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self._assigned.setdefault(name, []).extend(ast.walk(value))
                case ast.FunctionDef(name):
                    self._opaque.add(name)
        self._sql = {
            word
            for call in self._calls(*_TAKE_SQL)
            for node in ast.walk(call)
            for word in re.findall(r"\w+", _text(node))
        }

    def is_named(self, label: str) -> bool:
        """A join may have put a suffix on it. One that is a number or a tuple has no name to look for."""
        if label.isdigit() or label.startswith("("):
            return True
        as_a_word = rf"(?<!\w){re.escape(label.casefold())}(?![^\W_])"
        return bool(re.search(as_a_word, self._text)) or any(piece in label for piece in self._pieces)

    def uses(self, variable: str) -> bool:
        return variable in self._sql or bool(self._loads(variable))

    def all_of_variable(self, name: str, labels: Collection[str]) -> bool:
        return name in self._sql or name in self._outputs or self._escapes(self._loads(name), labels)

    def all_of_call(self, function: str, line: int, labels: Collection[str]) -> bool:
        calls = [call for call in self._calls(function) if call.lineno <= line <= (call.end_lineno or 0)]
        return not calls or self._escapes(calls, labels)

    def _escapes(self, starts: Iterable[ast.AST], labels: Collection[str]) -> bool:
        waiting, seen = list(starts), set()
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                if (onward := self._onward(node, labels)) is None:
                    return True
                waiting += onward
        return False

    def _onward(self, table: ast.AST, labels: Collection[str]) -> list[ast.AST] | None:
        """List the expressions that hold all of the table's columns next. None is for a use of them all."""
        match use := self._parents[table]:
            case ast.Subscript(value, key) if value is table:
                picked = key.elts[-1] if isinstance(key, ast.Tuple) and key.elts else key
                if _are_names(picked):
                    return []
                return self._through(key, [use] if isinstance(use.ctx, ast.Load) else [])
            case ast.Attribute(_, name):
                if isinstance(call := self._parents[use], ast.Call) and call.func is use:
                    return self._after(call)
                if name in ("loc", "iloc"):
                    return [use]
                is_column = (name in labels or name in self._made) and name not in ("columns", "values", "T")
                return [] if is_column or name in _ONLY_COUNT else None
            case ast.Call(ast.Attribute(ast.Name(name), "append")):
                return self._held_by(name)
            case ast.Call(func) if func is not table:
                return self._after(use) if name_of(use) in ("len", "concat", "join", "merge") else None
            case ast.List() | ast.Tuple() | ast.ListComp() | ast.GeneratorExp():
                return [use]
            case ast.Assign([ast.Name(name)]) | ast.For(ast.Name(name)) | ast.comprehension(ast.Name(name)):
                return self._held_by(name)
        return None

    def _after(self, call: ast.Call) -> list[ast.AST] | None:
        name, keywords = name_of(call), {keyword.arg for keyword in call.keywords}
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if name in _ONLY_COUNT:
            return []
        if (
            name not in _PASS_ON | _PICK
            or (name in _NEEDS and keywords.isdisjoint(_NEEDS[name]))
            or (name in _NEEDS_AN_ARGUMENT and not (call.args or "subset" in keywords))
            or (name == "rename" and not any(isinstance(each, ast.Dict) for each in arguments))
            or (name in ("agg", "aggregate") and not all(map(_picks_by_name, call.args)))
        ):
            return None
        is_statement = isinstance(self._parents[call], ast.Expr) and "inplace" in keywords
        return self._through(ast.Tuple(arguments), [] if name in _PICK or is_statement else [call])

    def _through(self, arguments: ast.AST, onward: list[ast.AST]) -> list[ast.AST] | None:
        """An argument may select columns without naming them, or be a function that is given the table."""
        nodes = list(ast.walk(arguments))
        for node in nodes:
            match node:
                case ast.Name(name) if name in self._opaque:
                    return None
                case ast.Name(name):
                    nodes += (each for each in self._assigned.get(name, ()) if each not in nodes)
                case ast.Lambda(ast.arguments(args=[first, *_])):
                    onward += self._loads(first.arg)
                case ast.Attribute(ast.Name(owner), name) if name == "columns" or owner == "cs":
                    return None
                case ast.Attribute(ast.Name("pl" | "polars"), name) if name in _SELECTORS:
                    return None
                case ast.Call(args=[ast.Attribute() | ast.Call(), *_]) if name_of(node) == "col":
                    return None
                case ast.Constant(str(text)) if _WILDCARD.search(text):
                    return None
        return onward

    def _held_by(self, name: str) -> list[ast.AST] | None:
        if name in self._outputs or name in self._sql:
            return None
        return [node for node in self._loads(name) if getattr(self._parents[node], "attr", "") != "append"]

    def _loads(self, name: str) -> list[ast.AST]:
        names = (node for node in self._nodes if isinstance(node, ast.Name))
        return [node for node in names if node.id == name and isinstance(node.ctx, ast.Load)]

    def _calls(self, *names: str) -> list[ast.Call]:
        return [node for node in self._nodes if isinstance(node, ast.Call) and name_of(node) in names]


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _are_names(key: ast.AST) -> bool:
    names = key.elts if isinstance(key, ast.List) else [key]
    return all(_text(name) and not _WILDCARD.search(_text(name)) for name in names)


def _picks_by_name(aggregation: ast.AST) -> bool:
    """Not so "sum", a list of such names or a function, which pandas applies to every column."""
    if isinstance(aggregation, ast.List):
        return all(map(_picks_by_name, aggregation.elts))
    return isinstance(aggregation, ast.Dict | ast.Call | ast.BinOp) or "(" in _text(aggregation)


def _texts_in(value: object) -> Iterator[str]:
    """A variable may hold the names of columns."""
    if isinstance(value, str):
        yield value[:10_000]
    elif isinstance(value, list | tuple | set | dict) and len(value) <= 10_000:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        nested = (each for part in parts for each in (part if isinstance(part, list | tuple) else [part]))
        yield from (part for part in nested if isinstance(part, str))
