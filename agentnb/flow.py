"""What can be read off Python source about where its values come from."""

import ast
import builtins
from collections.abc import Collection, Iterable


def bound_names(node: ast.AST) -> set[str]:
    """The globals that it assigns, defines or imports."""
    match node:
        case ast.Name(id=name, ctx=ast.Store()):
            return {name}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.alias(name=name, asname=alias):
            return {alias or name.partition(".")[0]}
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
