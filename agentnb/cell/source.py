"""Read and rearrange Python source, keeping its comments and layout where that is possible."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile

from agentnb.cell import syntax
from agentnb.cell.statements import definitions
from agentnb.cell.syntax import parse
from agentnb.values.introspect import package_of

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    text: str  # with the comments above it


def statements(source: str) -> list[Statement]:
    lines, nodes, found, done = source.split("\n"), parse(source).body, [], 0
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        end = node.end_lineno or node.lineno
        shares_a_line = node.lineno <= done or (following and following.lineno == end)
        text = ast.unparse(node) if shares_a_line else "\n".join(lines[done:end]).strip("\n")
        found.append(Statement(node, text))
        done = end
    return found


def bound_names(source: str) -> set[str]:
    """Return the global names that `source` assigns, defines or imports."""
    tree = parse(source)
    declared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    return syntax.bound_names(tree) | declared


def imported(source: str) -> dict[str, str]:
    """Map each name that a top-level import binds to the dotted name of what it is."""
    found = {}
    for node in parse(source).body:
        for alias in node.names if isinstance(node, Import) else []:
            if isinstance(node, ast.ImportFrom):
                found[alias.asname or alias.name] = f"{node.module}.{alias.name}"
            else:
                package = package_of(alias.name)
                found[alias.asname or package] = alias.name if alias.asname else package
    return found


def must_lead(node: ast.stmt) -> bool:
    """Say whether this is an import that Python allows only at the top level of a file."""
    return isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")


def import_line(alias: str, module: str) -> str:
    return f"import {module}" if alias == module else f"import {module} as {alias}"


def import_block(lines: Collection[str]) -> str:
    def place(line: str) -> tuple[bool, bool, str]:
        return "__future__" not in line, line.startswith("from"), line

    return "\n".join(sorted(set(lines), key=place))


def indented(source: str) -> str:
    """Indent by one level, except inside a string that spans lines."""
    strings = (node for node in ast.walk(parse(source)) if isinstance(node, ast.Constant | ast.JoinedStr))
    inside = {line for node in strings for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
    lines = enumerate(source.split("\n"), 1)
    return "\n".join(line if n in inside or not line.strip() else f"    {line}" for n, line in lines)


def leading_imports(source: str) -> tuple[str, str]:
    """The imports at its top, and the rest."""
    lines, nodes = source.split("\n"), parse(source).body
    imports = list(takewhile(lambda node: isinstance(node, Import), nodes))
    following = min((node.lineno for node in nodes[len(imports) :]), default=len(lines) + 1)
    end = max((end for node in imports if (end := node.end_lineno or 0) < following), default=0)
    return "\n".join(lines[:end]), "\n".join(lines[end:]).lstrip("\n")


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def renamed(source: str, names: Mapping[str, str]) -> str:
    """Give some of the tests' globals other names."""
    parts = statements(source)
    defined = {node.name for part in parts for node in definitions(part.node)}
    texts = []
    for part in parts:
        before = ast.dump(part.node)
        _rename(part.node, names, defined)
        for node in definitions(part.node):
            node.name = names.get(node.name, node.name)
        texts.append(part.text if ast.dump(part.node) == before else ast.unparse(part.node))
    return "\n".join(texts) if names else source


def _rename(node: ast.AST, names: Mapping[str, str], fixtures: Collection[str]) -> None:
    inner = names
    if isinstance(node, Function | ast.Lambda):
        # A parameter hides the global, unless it asks for a fixture, which goes by the name.
        parameters = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        inner = {old: new for old, new in names.items() if old not in parameters or old in fixtures}
    elif isinstance(node, ast.Name):
        node.id = names.get(node.id, node.id)
    elif isinstance(node, ast.arg) and node.arg in fixtures:
        node.arg = names.get(node.arg, node.arg)
    elif isinstance(node, ast.alias) and (node.asname or node.name) in names:
        node.asname = names[node.asname or node.name]
    body = getattr(node, "body", [])
    for child in ast.iter_child_nodes(node):
        in_body = child is body or (isinstance(body, list) and child in body)
        _rename(child, inner if in_body else names, fixtures)


def fresh_name(name: str, taken: Collection[str]) -> str:
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def comment(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.splitlines())
