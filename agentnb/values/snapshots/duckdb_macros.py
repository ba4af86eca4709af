"""Which of a DuckDB connection's macros and views can be copied. The others get stubs that fail."""

import re
from collections import defaultdict
from contextlib import closing
from functools import cache, cached_property
from typing import Any

import duckdb

from agentnb.values.snapshots.catalog import identifier
from agentnb.values.snapshots.duckdb_session import literal
from agentnb.values.snapshots.duckdb_snapshot import Connection, Name, Snapshot, build, define, query, temp


class Trial:
    """A copy with no rows and no way out. What reads from outside may hold a password, and fails here."""

    def __init__(self, plan: Snapshot, config: dict[str, Any]) -> None:
        self._plan, self._config = plan, config
        self._absent = {"current_setting"}  # names that would mean something else here

    @cached_property
    def connection(self) -> Connection:
        build(connection := duckdb.connect(config=self._config), self._plan)
        return connection

    def close(self) -> None:
        if "connection" in vars(self):
            self.connection.close()

    def accepts(self, name: Name, sql: str) -> bool:
        return self._absent.isdisjoint(re.findall(r"\w+", sql.lower())) and define(self.connection, name, sql)

    def leave_out_functions(self, user: Connection) -> None:
        """Python's and an extension's functions stay behind. One may be an overload of a built-in one."""
        built_in = {name for name, _ in _built_in_functions()}
        for name in sorted({name for name, _ in _functions(user) - _built_in_functions()}):
            if name.isidentifier():
                self._absent.add(name.lower())
                self._plan.left_out.append(f"the function {name}")
            if name.isidentifier() and name in built_in:
                self._stub_macro(("temp", "main", name), is_table=False)

    def add_macros(self, rows: list[tuple[Name, Any]]) -> None:
        overloads: defaultdict[tuple[Name, bool], list[Any]] = defaultdict(list)
        for name, row in rows:
            overloads[name, row["function_type"] == "table_macro"].append(row)
        for (name, is_table), group in overloads.items():
            bodies = (f"({_parameters(row)}) AS {'TABLE ' * is_table}{_body(row, is_table)}" for row in group)
            sql = f"CREATE {temp(name)}MACRO {identifier(name[2])}{', '.join(bodies)}"
            start = f"DESCRIBE {'FROM' if is_table else 'SELECT'} {identifier(*name)}"
            calls = (f"{start}({_nulls(row)})" for row in group)
            if self.accepts(name, sql) and all(define(self.connection, name, call) for call in calls):
                self._plan.macros.append((name, sql))
            else:
                self._absent.add(name[2].lower())
                self._plan.left_out.append(f"the macro {name[2]}")
                self._stub_macro(name, is_table=is_table)

    def _stub_macro(self, name: Name, *, is_table: bool) -> None:
        """Without it, a built-in function or another schema's macro of that name would answer."""
        error = f"system.main.error({literal(f'{name[2]} stayed in the notebook, and cannot be used here.')})"
        body = f"TABLE (SELECT 1 WHERE {error}::BOOLEAN)" if is_table else error
        overloads = (f"({', '.join(f'p{n}' for n in range(count))}) AS {body}" for count in range(4))
        self._plan.stubs.append(
            (name, f"CREATE {temp(name)}MACRO {identifier(name[2])}{', '.join(overloads)}")
        )

    def leave_out_view(self, name: Name, why: str) -> None:
        """Its stub reads a table that is gone. With none, another schema's table of that name may answer."""
        self._absent.add(name[2].lower())
        self._plan.left_out.append(f"the view {name[2]}, {why}")
        gone = identifier(f"{name[2]} (a view that stayed in the notebook)")
        create = f"CREATE {temp(name)}TABLE {gone} (n INT); CREATE {temp(name)}VIEW {identifier(name[2])}"
        self._plan.stubs.append((name, f"{create} AS FROM {gone}; DROP TABLE {gone}"))


def _parameters(row: Any) -> str:
    typed = zip(row["parameters"], row["parameter_types"], strict=True)
    return ", ".join(f"{identifier(parameter)} {dtype or ''}" for parameter, dtype in typed)


def _body(row: Any, is_table: bool) -> str:
    return f"({row['macro_definition']})" if is_table else str(row["macro_definition"])


def _nulls(row: Any) -> str:
    return ", ".join(f"NULL::{dtype}" if dtype else "NULL" for dtype in row["parameter_types"])


def _functions(connection: Connection) -> set[tuple[str, str]]:
    listed = "FROM duckdb_functions() WHERE internal AND function_type = 'scalar'"
    return set(query(connection, f"SELECT function_name, parameter_types::VARCHAR {listed}"))


@cache
def _built_in_functions() -> set[tuple[str, str]]:
    with closing(duckdb.connect()) as fresh:
        return _functions(fresh)
