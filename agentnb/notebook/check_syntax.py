"""Have IPython itself run the code of a `%%check` cell, inside `with checking(SOURCE):`.

A magic that ran it would add frames to its traceback, and could not `await`.
"""

import ast
import linecache
from collections.abc import Callable

from agentnb.cell.check import split_check_cell
from agentnb.cell.source import must_lead

_CHECKING = "get_ipython().magics_manager.registry['AgentMagics'].checking"


def as_checked(lines: list[str]) -> list[str]:
    """Put an empty `with` on the magic's line, and drop the tests. To indent would change strings."""
    source = "".join(lines)
    if not (cell := split_check_cell(source)) or "%%time" in cell.above.split():  # which sends its body here
        return lines
    return f"{cell.above}with {_CHECKING}({source!r}): pass\n{cell.code}".splitlines(keepends=True)


def hide_with(filename: str) -> None:
    """So that a traceback does not quote it."""
    lines = linecache.getlines(filename)
    lines[:] = ["# %%check\n" if line.startswith(f"with {_CHECKING}(") else line for line in lines]


class CheckedCode(ast.NodeTransformer):
    """It moves the code into that `with`."""

    def __init__(self, interactivity: Callable[[], str]) -> None:
        self._interactivity = interactivity

    def visit_Module(self, tree: ast.Module) -> ast.Module:
        match tree.body:
            case [ast.With([item]) as block, *code] if ast.unparse(item).startswith(_CHECKING):
                futures = [line for line in code if must_lead(line) and "__future__" in ast.unparse(line)]
                block.body += self._showing([line for line in code if line not in futures])
                tree.body = [*futures, block]
        return tree

    def _showing(self, code: list[ast.stmt]) -> list[ast.stmt]:
        """IPython shows the last expression only at the top level. Under "all" it shows those inside too."""
        match code[-1:], self._interactivity():
            case [ast.Expr(value) as last], "last" | "last_expr" | "last_expr_or_assign":
                return [*code[:-1], _shown(value, last)]
            case [ast.Assign([ast.Name(name)]) as last], "last_expr_or_assign":
                return [*code, _shown(ast.Name(name, ast.Load()), last)]
        return code


def _shown(value: ast.expr, place: ast.stmt) -> ast.stmt:
    hook = ast.parse("__import__('sys').displayhook", mode="eval").body
    return ast.copy_location(ast.Expr(ast.Call(hook, [value], [])), place)
