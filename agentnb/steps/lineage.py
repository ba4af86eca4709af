"""Which variables a plain cell makes from which, by its syntax tree."""

import ast
import dis
import re
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType

from agentnb.cell.statements import Definition
from agentnb.cell.syntax import bound_names, changed_names, free_names
from agentnb.cell.task import words
from agentnb.values.introspect import codes_in, package_of

Sources = dict[str, frozenset[str]]  # variable → those, as they were before the cell, that it may come from
OUTPUTS = "Out"  # stands for all of IPython's names for earlier outputs
_KEPT = frozenset([""])  # among the sources of a variable that the cell may have left as it was
_READS_NAMES_IN_TEXT = re.compile(r"eval|exec|pd\.eval|pl\.sql")


class Lineage:
    """Where it cannot tell which branch was taken, it takes a value to come from all of them."""

    def __init__(self, statements: Iterable[ast.stmt], namespace: Mapping[str, object], whole: bool) -> None:
        """`whole` says that the cell ran to its end."""
        self._namespace = namespace
        self.read: set[str] = set()  # the variables that it reads as they were before it
        self._sources: Sources = {}
        self._defined: dict[str, list[str]] = {}  # what its own functions read, since it may delete them
        for statement in statements:
            self._one_of([[statement]] if whole else [[statement], []], self._sources)

    @property
    def written(self) -> Iterable[str]:
        return self._sources.keys()

    def sources(self, name: str, is_rebound: bool) -> frozenset[str]:
        """Give the variables that one now comes from. `is_rebound` says whether it holds another object."""
        found = self._sources.get(name, _KEPT) - _KEPT
        if not is_rebound:
            return found | {name}
        return found if name in self._sources else frozenset(self.read)  # set by `exec`, or as a global

    def _follow(self, body: Iterable[ast.stmt], sources: Sources) -> None:
        for statement in body:
            blocks = [] if isinstance(statement, Definition) else list(_blocks(statement))
            for part in _headers(statement) if blocks else [statement]:
                self._assign(part, statement, sources)
            match statement:
                case ast.With() | ast.AsyncWith():
                    self._follow(statement.body, sources)
                case ast.If():
                    self._one_of([statement.body, statement.orelse], sources)
                case ast.Try():
                    # A handler starts from wherever the body got to.
                    halfway = [ast.If(ast.Constant(True), [each], []) for each in statement.body]
                    handlers = ([*halfway, *handler.body] for handler in statement.handlers)
                    self._one_of([[*statement.body, *statement.orelse], *handlers], sources)
                    self._follow(statement.finalbody, sources)
                case _:
                    for block in blocks * 2:  # a loop's second round reads what its first has set
                        self._one_of([block, []], sources)

    def _one_of(self, branches: Iterable[list[ast.stmt]], sources: Sources) -> None:
        ends = []
        for branch in branches:
            self._follow(branch, end := dict(sources))
            if not (branch and isinstance(branch[-1], ast.Raise)):
                ends.append(end)
        for name in set().union(*ends):
            sources[name] = frozenset().union(*(end.get(name, _KEPT) for end in ends))

    def _assign(self, node: ast.AST, statement: ast.stmt, sources: Sources) -> None:
        if isinstance(statement, Definition):  # a function reads its globals when it is called
            sources[statement.name] = frozenset()
            self._defined[statement.name] = free_names(ast.unparse(statement))
            return
        read = self._origins(self._names_read(getattr(statement, "iter", node)), sources)
        self.read |= read
        for name in changed_names(node) | ({OUTPUTS} if isinstance(node, ast.Expr) else set()):
            sources[name] = read | self._origins([name], sources)
        rebound = bound_names(node) - (changed_names(node) if isinstance(node, ast.AugAssign) else set())
        sources |= dict.fromkeys(rebound, read)

    def _origins(self, names: Iterable[str], sources: Sources) -> frozenset[str]:
        return frozenset(source or name for name in names for source in sources.get(name, _KEPT))

    def _names_read(self, node: ast.AST) -> list[str]:
        """The names that it reads, itself or through the notebook's functions and their methods."""
        names = list(dict.fromkeys(_loaded(node)))
        for name in names:
            value = self._namespace.get(name)
            kind = value if isinstance(value, type) else type(value)
            members = [value, *(vars(kind).values() if kind.__module__ == "__main__" else ())]
            functions = [f for f in members if type(f) is FunctionType and f.__globals__ is self._namespace]
            inner = {read for f in functions for read in _globals_read(f.__code__)}
            names += inner.union(self._defined.get(name, ())).difference(names)
        values = [self._namespace.get(name) for name in names]
        if any(_library_of(value) in ("duckdb", "_duckdb") for value in values):  # whose SQL reads variables
            texts = " ".join([ast.unparse(node), *(value for value in values if isinstance(value, str))])
            names += re.findall(r"(?i)\b(?:from|join)(?:\s|\\n)+\"?(\w+)", texts)
        return [OUTPUTS if re.fullmatch(r"_+\d*|_oh", name) else name for name in names]


def _library_of(value: object) -> str:
    return package_of(value.__name__ if isinstance(value, ModuleType) else type(value).__module__)


def _loaded(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[str]:
    """A lambda's parameter is not the variable of that name."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in local:
        yield node.id
    if isinstance(node, ast.Call) and _READS_NAMES_IN_TEXT.fullmatch(ast.unparse(node.func)):
        yield from words(" ".join(map(ast.unparse, node.args)))
    if isinstance(node, ast.Lambda):
        local |= {parameter.arg for parameter in ast.walk(node.args) if isinstance(parameter, ast.arg)}
    for loop in getattr(node, "generators", ()):
        yield from _loaded(loop.iter, local)
        local |= bound_names(loop.target)
    for child in ast.iter_child_nodes(node):
        yield from _loaded(child, local)


def _globals_read(code: CodeType) -> Iterator[str]:
    steps = (step for each in codes_in(code) for step in dis.get_instructions(each))
    return (step.argval for step in steps if step.opname == "LOAD_GLOBAL")


def _blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    owners = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    blocks = (getattr(owner, part, None) for owner in owners for part in ("body", "orelse", "finalbody"))
    return filter(None, blocks)


def _headers(statement: ast.stmt) -> Iterator[ast.AST]:
    return (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem))
