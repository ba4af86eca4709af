"""Put top-level code into a function, so that it means what it did and its names stay its own."""

import ast
import builtins
import dis
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType

from agentnb.cell.source import Import, imported, indented
from agentnb.cell.statements import definitions
from agentnb.cell.syntax import FILENAME, bound_names, free_names, parse
from agentnb.cell.task import words
from agentnb.values.introspect import codes_in

_VALUE = "_agent_value"
_REFLECTIVE = {"eval", "exec", "globals", "locals", "vars"}
_SCOPES = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


@dataclass(frozen=True)
class Body:
    """Top-level code, and what is to come out of it."""

    code: str
    results: Sequence[str] = ()
    value: str = ""  # an expression that follows the code, and is returned after the results
    own_globals: bool = False  # see `needs_own_globals`

    @property
    def source(self) -> str:
        return "\n".join(filter(None, [self.code, self.value]))

    def parameters(self, given: Collection[str]) -> list[str]:
        """The names that it sets and may read first. It finds any others outside, as they are then."""
        outer = {*given, *vars(builtins).keys() & free_names(self.source)}
        return sorted(name for name in assigned(self.source) & outer if not _is_set_first(name, self.source))

    def text(self, parameters: Sequence[str], importable: Collection[str] = ()) -> str:
        """A function or class among `importable` is defined as a global, where pickle looks for it."""
        if not self.own_globals:
            defined = {node.name for node in definitions(*parse(self.code).body)}
            names = ", ".join(sorted(defined.intersection(importable).difference(parameters)))
            lines = [names and f"global {names}", self.code, _returning([*self.results, self.value])]
            body = indented("\n".join(filter(None, lines)))
            if compiles(f"def f({', '.join(parameters)}):\n{body}"):
                return body
        return indented(self._executed(parameters))

    def _executed(self, parameters: Sequence[str]) -> str:
        code = f"{self.code}\n{_VALUE} = {self.value}" if self.value else self.code
        given = "".join(f', "{name}": {name}' for name in parameters)
        taken = [f'_names["{name}"]' for name in (*self.results, *([_VALUE] if self.value else []))]
        lines = [
            "# In a function this code would not find all its names, so it gets globals of its own.",
            f"_names = {{**globals(){given}}}",
            f"exec({literal(code)}, _names)",
            _returning(taken),
        ]
        return "\n".join(filter(None, lines))


def called_once(name: str, body: Body, parameters: Sequence[str], targets: Sequence[str] = ()) -> str:
    """Define a function, bind its results to `targets`, and delete it. Any value is the cell's."""
    arguments = ", ".join(parameters)
    if body.value and not targets:
        ending = f'globals().pop("{name}")({arguments})  # calls it, and leaves no name behind'
    elif body.value:
        ending = (
            f'{", ".join(targets)}, {_VALUE} = {name}({arguments})\ndel {name}\nglobals().pop("{_VALUE}")'
        )
    else:
        ending = f"{', '.join(targets)}{' = ' * bool(targets)}{name}({arguments})\ndel {name}"
    kept = set(body.results).intersection(targets)
    return f"def {name}({arguments}):\n{body.text(parameters, kept)}\n\n\n{ending}"


def _is_set_first(name: str, source: str) -> bool:
    """Whether the first statement with this word in it, if only in a string, does no more than set it."""
    first = next((node for node in parse(source).body if name in words(ast.unparse(node))), None)
    if isinstance(first, ast.Assign):
        return name in bound_names(first) and name not in words(ast.unparse(first.value))
    return isinstance(first, Import | ast.FunctionDef | ast.ClassDef) and name in bound_names(first)


def _returning(values: Sequence[str]) -> str:
    return f"return {', '.join(filter(None, values))}" if any(values) else ""


def literal(text: str) -> str:
    """A string that reads, line for line, as the text does."""
    if "\n" not in text:
        return repr(text)
    escaped = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    quoted = re.sub(r'"(?=""|"?\Z)', r'\\"', escaped)
    return f'"""\\\n{quoted}"""'


def compiles(source: str) -> bool:
    try:
        _compiled(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _compiled(source: str) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        return compile(source, FILENAME, "exec", dont_inherit=True, optimize=0)


def assigned(source: str) -> set[str]:
    """Every global that the code can set or delete, as the compiler sees it: `except E as e` does both."""
    top = _compiled(source)
    return {
        step.argval
        for code in codes_in(top)
        for step in dis.get_instructions(code)
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (code is top and step.opname in ("STORE_NAME", "DELETE_NAME"))
    } - {"__doc__", "__conditional_annotations__"}


def only_imported(source: str) -> set[str]:
    """The names that a top-level import binds, and nothing else does."""
    others = [node for node in parse(source).body if not isinstance(node, Import)]
    return imported(source).keys() - assigned(ast.unparse(ast.Module(others, [])))


def sets_unseen_names(source: str) -> bool:
    """Whether it can set a global that `assigned` does not list."""
    return "*" in imported(source) or not {"exec", "globals", "locals", "vars"}.isdisjoint(
        _reflection(source)
    )


def needs_own_globals(source: str, local: Collection[str]) -> bool:
    """Whether the code could tell that `local` are a function's variables. In doubt, it could."""
    nodes = list(ast.walk(parse(source)))
    if _reflection(source) or any(isinstance(node, ast.Global) for node in nodes):
        return True
    for kind in (node for node in nodes if isinstance(node, ast.ClassDef)):
        # In `class Rule: limit = limit`, the second is looked up among the globals alone.
        read = free_names(ast.unparse(ast.Module([s for s in kind.body if not definitions(s)], [])))
        if {name for line in kind.body for name in bound_names(line)}.intersection(read, local):
            return True
    # A library finds the `limit` of "x > @limit" in its caller's frame. An inner scope's would lack it.
    inner = [part for node in nodes if isinstance(node, _SCOPES) for part in ast.walk(node)]
    passes_text = any(_may_be_text(part) for call in inner for part in _arguments(call))
    return passes_text and any(not set(words(text)).isdisjoint(local) for text in _texts(nodes))


def _reflection(source: str) -> set[str]:
    """The built-ins by which it reaches its own names. `vars(thing)` reaches another's."""
    nodes = list(ast.walk(parse(source)))
    harmless = [node.func for node in nodes if isinstance(node, ast.Call) and node.args]
    names = (node for node in nodes if isinstance(node, ast.Name) and node.id in _REFLECTIVE)
    return {name.id for name in names if name.id != "vars" or name not in harmless}


def _arguments(node: ast.AST) -> list[ast.expr]:
    return [*node.args, *(word.value for word in node.keywords)] if isinstance(node, ast.Call) else []


def _may_be_text(node: ast.expr) -> bool:
    return not isinstance(node, ast.Constant) or isinstance(node.value, str)


def _texts(nodes: list[ast.AST]) -> Iterator[str]:
    """Its strings, but for docstrings and keys in brackets, which are handed to no function."""
    unused = [node.value for node in nodes if isinstance(node, ast.Expr)]
    for key in (node.slice for node in nodes if isinstance(node, ast.Subscript)):
        unused += key.elts if isinstance(key, ast.List | ast.Tuple) else [key]
    skipped = set(unused)
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.value
