"""The connections of `%sql` that a cell names. They are inputs, though no variable holds them."""

import re
from collections.abc import Mapping

from agentnb.cell.flags import Flags
from agentnb.cell.mentions import SPAN, asks_for, called_columns, users_words
from agentnb.errors import AgentError
from agentnb.values.input_kinds import jupysql
from agentnb.values.table import column_labels

TYPED, CURRENT = "%sql", "sql_connection"  # the current one, for the user and for the code


def sql_connections(text: str, flags: Flags, variables: Mapping[str, object]) -> dict[str, object]:
    """A variable, a column or a result keeps its name, even if that is also an alias."""
    text = users_words(text)
    quoted = {span.strip() for span in re.findall(SPAN, text)}

    def is_named(alias: str) -> bool:
        if alias in variables or alias in flags.outputs or not alias.isidentifier():
            return False
        return alias in flags.inputs or (
            alias in quoted
            and not asks_for(text, alias)
            and alias not in {*called_columns(text), *column_labels(variables.values())}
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
