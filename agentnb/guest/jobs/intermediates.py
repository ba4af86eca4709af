"""Keep the tables that generated code makes on its way, so that they can be compared with its inputs."""

import ast
import copy
from typing import Any

from agentnb.protocol.intermediates import MOST_CELLS, MOST_TABLES, watched
from agentnb.values.table import as_table


class Intermediates:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.tables: dict[str, object] = {}  # by the position of their place in `watched`
        self._room = MOST_CELLS
        namespace["__keep__"] = self._keep

    def watch(self, tree: ast.Module) -> None:
        for position, place in enumerate(watched(tree)):
            place.value = ast.Call(
                ast.Name("__keep__", ast.Load()), [place.value, ast.Constant(position)], []
            )
        ast.fix_missing_locations(tree)

    def _keep(self, value: object, position: int) -> object:
        """A place in a loop or a function counts the first time."""
        is_wanted = str(position) not in self.tables and len(self.tables) < MOST_TABLES
        if is_wanted and (table := as_table(value)) and table.rows * len(table.labels) <= self._room:
            self.tables[str(position)] = copy.copy(value)  # the code may yet change it
            self._room -= table.rows * len(table.labels)
        return value
