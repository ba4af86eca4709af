"""Making a model's code fit to be inserted as a cell, before it is run."""

import ast
import re
from contextlib import suppress

from agentnb.cell.mentions import spoken_words
from agentnb.cell.source import import_line
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, free_names, parse, tree_of
from agentnb.cell.task import Task
from agentnb.context.inventory import import_lines

_SHOWS_SOMETHING = re.compile(r"\b(print|display|plt|sns|plot|hist)\b")


def standalone(code: str, task: Task) -> str:
    """Without the checks that it copied from the tests, and with the imports that it took for granted."""
    with suppress(SyntaxError, ValueError, RecursionError):
        code = _without_checks(code, Suite(task.suite.tests)) or code
        known = {alias: import_line(alias, module) for alias, module in task.imports.items()}
        known |= import_lines(task) if task.context.shared else {}
        if lacking := [known[name] for name in free_names(code) if name in known]:
            futures = [
                s.end_lineno or 0 for s in parse(code).body if getattr(s, "module", "") == "__future__"
            ]
            lines, top = code.split("\n"), max(futures, default=0)
            return "\n".join([*lines[:top], *lacking, "", *lines[top:]])
    return code


def with_answer(code: str, task: Task) -> str:
    """Give the code a value to end in, if nothing else would come back from the cell."""
    if task.suite or task.outputs or not task.context.shared or _SHOWS_SOMETHING.search(code):
        return code
    returned = bound_names(tree_of(code)).intersection([*spoken_words(task.text), *task.context.variables])
    return code if returned else with_results(code)


def with_results(code: str) -> str:
    """If the code ends in an assignment, follow it with that name and any others that it never uses."""
    tree = tree_of(code)
    assigned = [_assigned_name(statement) for statement in tree.body]
    if not assigned or not assigned[-1]:
        return code
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Load}
    names = [name for name in dict.fromkeys(assigned) if name == assigned[-1] or name not in {"", *used}]
    labelled = ", ".join(f'"{name}": {name}' for name in names)
    return f"{code}\n{{{labelled}}}" if len(names) > 1 else f"{code}\n{names[0]}"


def _assigned_name(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


def _without_checks(code: str, suite: Suite) -> str:
    """Left in, the first to fail would stop the code and hide the others."""
    texts = suite.texts  # any other bare call may be doing some of the work
    checks = {
        ast.dump(c) for c in suite.checks if not isinstance(c, ast.Expr) or "expect(" in texts[c.lineno]
    }
    copied: set[int] = set()
    kept: set[int] = set()
    for statement in parse(code).body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        lines = range(first, (statement.end_lineno or first) + 1)
        (copied if ast.dump(statement) in checks else kept).update(lines)
    return "\n".join(line for n, line in enumerate(code.split("\n"), 1) if n not in copied - kept).strip("\n")
