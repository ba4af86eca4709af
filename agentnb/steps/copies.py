"""Whether a plain cell is a copy of a step's code."""

import ast

from agentnb.cell.syntax import tree_of
from agentnb.record import Run


def is_copy(source: str, run: Run, answer: str) -> bool:
    """Say whether the cell is what Insert makes of this answer, but for comments and layout."""
    return ast.dump(tree_of(source)) == ast.dump(tree_of(answer))
