"""Making a model's code fit to be inserted as a cell, before it is run."""

import ast
from contextlib import suppress

from agentnb.suite import Suite, free_names, parse
from agentnb.task import Task


def standalone(code: str, task: Task) -> str:
    """Without the checks that it copied from the tests, and with the imports that it took for granted."""
    with suppress(SyntaxError, ValueError):
        code = _without_checks(code, Suite(task.suite.tests)) or code
        if lacking := [
            import_line(name, task.imports[name]) for name in free_names(code) if name in task.imports
        ]:
            return "\n".join([*lacking, "", code])
    return code


def import_line(alias: str, module: str) -> str:
    return f"import {module}" if alias == module else f"import {module} as {alias}"


def _without_checks(code: str, suite: Suite) -> str:
    """Left in, the first to fail would stop the code and hide the others."""
    checks = set(map(ast.dump, suite.checks))
    copied: set[int] = set()
    kept: set[int] = set()
    for statement in parse(code).body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        lines = range(first, (statement.end_lineno or first) + 1)
        (copied if ast.dump(statement) in checks else kept).update(lines)
    return "\n".join(line for n, line in enumerate(code.split("\n"), 1) if n not in copied - kept).strip("\n")
