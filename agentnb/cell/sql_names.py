"""The connections of `%sql` that a cell names. They are inputs, though no variable holds them."""

import re
from collections.abc import Collection, Mapping

from agentnb.cell.flags import Flags
from agentnb.cell.mentions import SPAN, users_words
from agentnb.cell.suite import Suite
from agentnb.cell.variables import conventional_imports, needed_names
from agentnb.errors import AgentError
from agentnb.values.jupysql import connections as jupysql
from agentnb.values.table import column_labels

TYPED, CURRENT = "%sql", "sql_connection"  # the current one, for the user and for the code


def sql_connections(
    text: str,
    flags: Flags,
    variables: Mapping[str, object],
    suite: Suite | None = None,
    imports: Collection[str] = (),
) -> dict[str, object]:
    """A variable, a column or a result keeps its name, even if that is also an alias."""
    text = users_words(text)
    quoted = {span.strip() for span in re.findall(SPAN, text)}

    def is_result(alias: str) -> bool:
        """Whether the tests would check nothing new, if it were the connection."""
        if not suite or flags.outputs or flags.write:
            return False
        known = {*variables, *imports, *conventional_imports(suite)}
        return set(needed_names(text, suite, known)) - known == {alias}

    def is_named(alias: str) -> bool:
        if alias in variables or alias in flags.outputs or not alias.isidentifier():
            return False
        return alias in flags.inputs or (
            alias in quoted and not is_result(alias) and alias not in column_labels(variables.values())
        )

    found = {alias: connection for alias, connection in jupysql.by_alias().items() if is_named(alias)}
    if TYPED in {*quoted, *flags.inputs}:
        if CURRENT in variables:
            raise AgentError(
                f"The code gets `%sql` as `{CURRENT}`, which is a variable of yours. Rename that."
            )
        found[CURRENT] = jupysql.current()
        if found[CURRENT] is None:
            raise AgentError("The cell names `%sql`, which has no connection. Run the cell that connects it.")
    return found
