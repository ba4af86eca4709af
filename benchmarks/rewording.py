"""Changes to code that leave its meaning alone, and so must leave its doubts alone."""

import ast
import re

COMMENT = "# drop rows where it is unreadable, null or missing: abs, dayfirst, validate='one_to_many'"


def reworded(code, inputs, outputs):
    """Add comments and unrelated lines, and rename the local variables. `outputs` maps names to values."""
    nodes = list(ast.walk(ast.parse(code)))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own -= {*inputs, *outputs, *(node.arg for node in nodes if isinstance(node, ast.arg))}
    own -= set(re.findall(r"(?i)(?:@|from |join )(\w+)", code))  # which a query may name
    names = {name: f"local_{number}" for number, name in enumerate(sorted(own))}
    lines = code.encode().splitlines()  # edited in place, since unparsing would drop brackets
    renamed = [node for node in nodes if isinstance(node, ast.Name) and node.id in names]
    for node in sorted(renamed, key=lambda node: -node.col_offset):
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = (
            line[: node.col_offset] + names[node.id].encode() + line[node.end_col_offset :]
        )
    code = b"\n".join(lines).decode()
    statements = [ast.get_source_segment(code, statement) for statement in ast.parse(code).body]
    heads = [f"{name}.head()" for name, value in outputs.items() if hasattr(value, "head")]
    return "\n".join(f"{COMMENT}\n{line}" for line in ["unrelated = abs(-1)", *statements, *heads])


def doubts_in_words(run):
    """Each doubt's kind and message, less line numbers and names in backticks."""
    doubts = (warning for warning in run.warnings if not warning.folded)
    return {
        (doubt.kind, re.sub(r"(?i)`[^`]*`|\blines? \d+((,| and) \d+)*", "…", doubt.message))
        for doubt in doubts
    }


def changed_doubts(run, solve):
    """Give the doubts that come or go when a run's code is reworded. `solve` gives the run of some code."""
    again = solve(reworded(run.code, run.input_names, run.outputs))
    assert again.status == "passed", again.attempts[0].failures
    return sorted(doubts_in_words(run) ^ doubts_in_words(again))
