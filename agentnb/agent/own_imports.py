"""The sandbox has no module of the user's, but it can have what the notebook imported from one."""

import ast
import sys
from collections.abc import Mapping
from types import ModuleType

from agentnb.cell.syntax import parse
from agentnb.values.introspect import package_of
from agentnb.values.packing.pack import is_local

_ABSENT = object()


def without_repeated_imports(code: str, variables: Mapping[str, object]) -> str:
    """Have the code use the notebook's variables where it imports the very same objects again."""
    tree, lines = parse(code), code.encode().split(b"\n")
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        instead = [_instead(node, alias, variables) for alias in node.names]
        if all(text is None for text in instead):
            continue
        node.names = [alias for alias, text in zip(node.names, instead, strict=True) if text is None]
        text = "; ".join(filter(None, [ast.unparse(node) if node.names else "", *instead]))
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        is_gone = not (text or before or after.partition(b"#")[0].strip())
        lines[first : last + 1] = [] if is_gone else [before + (text or "pass").encode() + after]
    return b"\n".join(lines).decode().lstrip("\n")


def _instead(
    node: ast.Import | ast.ImportFrom, alias: ast.alias, variables: Mapping[str, object]
) -> str | None:
    """Return the assignment that does its work, which may be empty, or None if the import must stay."""
    is_from = isinstance(node, ast.ImportFrom)
    module = sys.modules.get(getattr(node, "module", alias.name) or "")
    if module is None or getattr(node, "level", None) or not is_local(module):
        return None
    if alias.name == "*":
        public = vars(module).get("__all__") or [name for name in vars(module) if name[0] != "_"]
        own = [name for name in public if not isinstance(vars(module).get(name), ModuleType)]
        has_all = all(name in variables and variables[name] is vars(module).get(name) for name in own)
        return "" if has_all else None
    bound = alias.asname or package_of(alias.name)
    if is_from:
        value = vars(module).get(alias.name, _ABSENT)
    else:
        value = module if alias.asname else sys.modules[bound]
    if bound in variables and variables[bound] is value:
        return ""
    for name, other in variables.items() if value is not _ABSENT else ():
        if other is value and (callable(value) or isinstance(value, ModuleType)):  # numbers are one by chance
            return f"{bound} = {name}"
        if other is module and is_from:
            return f"{bound} = {name}.{alias.name}"
    return None
