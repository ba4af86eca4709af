"""Keep the tables that generated code makes on its way, so that they can be compared with its inputs."""

import ast
import copy
from contextlib import suppress
from typing import Any

import narwhals.dependencies as libraries

from agentnb.protocol.intermediates import MOST_CELLS, MOST_TABLES, watched
from agentnb.values.table import as_table


class Intermediates:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.tables: dict[str, object] = {}  # by the position of their place in `watched`
        self._room = MOST_CELLS
        self._frame: Any = None
        namespace["__keep__"] = self._keep

    def watch(self, tree: ast.Module) -> None:
        for position, (_, place) in enumerate(watched(tree)):
            place.value = ast.Call(
                ast.Name("__keep__", ast.Load()), [place.value, ast.Constant(position)], []
            )
        ast.fix_missing_locations(tree)

    def _keep(self, value: object, position: int) -> object:
        """A place in a loop or a function counts the first time."""
        if str(position) not in self.tables and len(self.tables) < MOST_TABLES:
            rows = self._rows_of(value)
            if (table := as_table(rows)) and table.rows * len(table.labels) <= self._room:
                self.tables[str(position)] = copy.copy(rows)  # the code may yet change it
                self._room -= table.rows * len(table.labels)
        return value

    def _rows_of(self, value: object) -> object:
        """A polars expression is taken on the last frame that was seen, which is the one that it is for."""
        if libraries.is_polars_dataframe(value):
            self._frame = value
        elif self._frame is not None and isinstance(value, libraries.get_polars().Expr):
            with suppress(Exception):  # it was for another frame
                return self._frame.select(value)
        return value
