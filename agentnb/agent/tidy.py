"""Making a model's code fit to be inserted as a cell, before it is run."""

import ast
from collections.abc import Collection
from contextlib import suppress

from agentnb.agent.own_imports import without_repeated_imports
from agentnb.cell.source import import_line
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, free_names, parse, tree_of
from agentnb.cell.task import Task
from agentnb.context.inventory import import_lines


def standalone(code: str, task: Task) -> str:
    """Without the checks that it copied from the tests, and with the imports that it took for granted."""
    with suppress(SyntaxError, ValueError, RecursionError):
        code = _without_checks(code, Suite(task.suite.tests)) or code
    return with_imports(code, task)


def with_imports(code: str, task: Task, earlier: Collection[str] = ()) -> str:
    """Import the libraries that it uses, unless `earlier` looks set their names, and no user's module."""
    with suppress(SyntaxError, ValueError, RecursionError):
        code = without_repeated_imports(code, {**task.context.variables, **task.inputs}) or code
        known = {alias: import_line(alias, module) for alias, module in task.imports.items()}
        known |= import_lines(task) if task.context.shared else {}
        # Those imports are made again, since a look that broke a limit has lost them.
        own = ("\n".join(line for line in look.split("\n") if line not in known.values()) for look in earlier)
        defined = {name for look in own for name in bound_names(tree_of(look))}
        if lacking := [known[name] for name in free_names(code) if name in known and name not in defined]:
            futures = [
                s.end_lineno or 0 for s in parse(code).body if getattr(s, "module", "") == "__future__"
            ]
            lines, top = code.split("\n"), max(futures, default=0)
            return "\n".join([*lines[:top], *lacking, "", *lines[top:]])
    return code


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
