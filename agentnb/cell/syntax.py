"""Which names a piece of Python source reads and binds."""

import ast
import builtins
import symtable
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from agentnb.values.introspect import package_of

FILENAME = "<cell>"
_MUTATORS = {"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "add"}


def parse(source: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source, FILENAME)
        except SystemError:  # before Python 3.11.8, when another thread parses at the same moment
            return ast.parse(source, FILENAME)


def free_names(source: str) -> list[str]:
    """The global names that `source` reads before it has bound them, in the order of their first use."""
    return list(_free_names(source))


@lru_cache(maxsize=64)  # one run asks about the same tests many times
def _free_names(source: str) -> list[str]:
    tree = _OwnScopes().visit(parse(source))
    with warnings.catch_warnings(action="ignore"):
        tables = [symtable.symtable(ast.unparse(statement), FILENAME, "exec") for statement in tree.body]
    free: set[str] = set()
    later: set[str] = set()  # read inside functions, which run once everything is bound
    bound: set[str] = set()
    for statement, table in zip(tree.body, tables, strict=True):
        binds = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
        reads = set(_globals_read(table))
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            later |= reads
        elif isinstance(statement, ast.AugAssign):
            free |= (reads | binds) - bound
        elif isinstance(statement, ast.Assign):  # `x = x.sort()` needs an `x`
            free |= reads - bound
        else:
            free |= reads - bound - binds
        bound |= binds
    free |= later - bound
    uses = sorted((n.lineno, n.col_offset, n.id) for n in ast.walk(tree) if isinstance(n, ast.Name))
    return list(dict.fromkeys(name for _, _, name in uses if name in free))


class _OwnScopes(ast.NodeTransformer):
    """From Python 3.12 a comprehension's variables count as the module's. A generator's never do."""

    def _as_generator(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> ast.AST:
        self.generic_visit(node)
        item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
        return ast.GeneratorExp(item, node.generators)

    visit_ListComp = visit_SetComp = visit_DictComp = _as_generator


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global())
    for child in table.get_children():
        yield from _globals_read(child)


def bound_names(node: ast.AST) -> set[str]:
    """The globals that it assigns, defines or imports."""
    match node:
        case ast.Name(id=name, ctx=ast.Store()):
            return {name}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.alias(name=name, asname=alias):
            return {alias or package_of(name)}
        case ast.comprehension() | ast.Lambda():
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in bound_names(child)}


def mentioned_names(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)} | bound_names(node)


def related_names(
    statements: Iterable[ast.stmt], names: Collection[str], libraries: Collection[str]
) -> set[str]:
    """`names`, and all that a value could pass to or from: whatever shares a statement with one."""
    statements = list(statements)
    imports = (statement for statement in statements if isinstance(statement, ast.Import | ast.ImportFrom))
    assigned = {name for statement in statements for name in bound_names(statement)}
    inert = {
        *libraries,
        *(name for line in imports for name in bound_names(line)),
        *(vars(builtins).keys() - assigned),
    }
    groups = [mentioned_names(statement) - inert.difference(names) for statement in statements]
    related = set(names)
    while joining := [group for group in groups if group & related and group - related]:
        related.update(*joining)
    return related


def changed_names(tree: ast.AST) -> set[str]:
    """The variables that the code can be seen to write into, as `df["x"] = 1` and `rows.append(x)` do."""
    changed = set()
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                changed.add(_root(node))
            case ast.AugAssign(target=target):
                changed.add(_root(target))
            case ast.Call(func=ast.Attribute(value=owner, attr=method), keywords=keywords):
                if method in _MUTATORS or any(keyword.arg == "inplace" for keyword in keywords):
                    changed.add(_root(owner))
    return changed - {""}


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return getattr(node, "id", "")


def imported_names(tree: ast.AST) -> set[str]:
    return {name for node in ast.walk(tree) if isinstance(node, ast.alias) for name in bound_names(node)}


def tree_or_none(source: str) -> ast.Module | None:
    try:
        return parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # a long line may be one deep expression
        return None


def tree_of(source: str) -> ast.Module:
    """The parsed source, or an empty module if it is not valid Python."""
    return tree_or_none(source) or ast.Module([], [])
