"""The text that is known to be a secret, or that the context withholds, and where a message holds it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property

from agentnb.cell.task import Task, words
from agentnb.context import columns, file_secrets
from agentnb.context.columns import SecretColumn
from agentnb.context.fetched import secrets_in
from agentnb.context.holdings import Holdings, holdings
from agentnb.context.shapes import is_card, is_password_like
from agentnb.databases.exchange import Exchange
from agentnb.sandbox.add_ons import packed_add_ons
from agentnb.text.masking import SHORTEST_END, SHORTEST_SECRET, Span, spans_of
from agentnb.text.words import edge
from agentnb.values.describing.describe import describe
from agentnb.values.table import as_table

# Of a variable that the code cannot have read, only a copy can be in a message. So only its start is
# searched, but a table's secret columns are searched to their end.
_PARTS_GLANCED, _ROWS_GLANCED = 200, 200
_PARTS_READ, _ROWS_SEARCHED = 100_000, 100_000
_FIRST_FILES = 500
_QUOTED = re.compile(r"""(?=(['"])(.{1,400}?)\1)""")
_SHORTEST_SETTING = 8  # in the environment, where a shorter "key" is a placeholder such as "ollama"
_COMMON = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,8}|\d{1,5}")


class Withheld:
    """It reads a variable in full, and a file or a database at all, only once a message could quote it."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._variables = {**task.context.variables, **task.inputs}
        self._read: dict[str, Holdings] = {}
        self._upstream: dict[str, Holdings] = {}  # which are searched as well, but do not travel
        self._columns: list[SecretColumn] = []
        self._unread_files = set(task.files)
        self.is_data = cache(self._is_data)
        self.answers: Callable[[], Iterable[Exchange]] = tuple
        self._answers_read: set[Exchange] = set()

    def read(self, names: Iterable[str]) -> None:
        """Learn all the secrets of the inputs, the granted files and these variables."""
        self._read_files(self._task.files[:_FIRST_FILES])
        self.read_answers()
        for name in (*self._task.inputs, *names):
            if name in self._variables and name not in self._read:
                self._read[name] = self._search(name)
                self.is_data.cache_clear()
        for name in self._task.context.upstream:
            if name not in self._upstream:
                self._upstream[name] = self._search(name)

    def _search(self, name: str) -> Holdings:
        found = holdings(name, self._variables[name], _PARTS_READ)
        for label, source in found.sources:
            with suppress(Exception):  # a plan or a connection that is broken gives the code nothing
                self._columns += columns.of_source(label, source)
        return found

    def read_answers(self) -> None:
        for answer in self.answers():
            if answer not in self._answers_read:
                self._task.fetched.extend(secrets_in(answer))
                self._answers_read.add(answer)

    def read_quoted_files(self, text: str) -> None:
        """Of very many files, learn the secrets of those whose paths a preview or some code gives."""
        if self._unread_files:
            self._read_files(found[2] for found in _QUOTED.finditer(text))

    def _read_files(self, paths: Iterable[str]) -> None:
        unread = [path for path in dict.fromkeys(paths) if path in self._unread_files]
        self._unread_files.difference_update(unread)
        self._columns += file_secrets.in_files(unread)

    @cached_property
    def _glanced(self) -> dict[str, Holdings]:
        settings = {
            name: value
            for name, value in os.environ.items()
            if len(value) >= _SHORTEST_SETTING and not os.path.exists(value)
        }
        found = {name: holdings(name, value, _PARTS_GLANCED) for name, value in self._variables.items()}
        return found | {"": holdings(None, settings, 2 * len(settings))}

    @cached_property
    def in_memory(self) -> list[SecretColumn]:
        """The secret columns of the notebook's tables, whether or not the code reads them."""
        found: list[SecretColumn] = []
        for label, source in (each for held in self._glanced.values() for each in held.sources):
            with suppress(Exception):  # a subclass of a table can raise anything
                found += columns.of_table(label, table) if (table := as_table(source)) else ()
        return found

    def scalars(self) -> Iterator[str]:
        """The values under a secret label, but of a column only the first."""
        for column in self.in_memory:
            yield from (v for v in column.values[:_ROWS_GLANCED].to_pylist() if v and not is_common(v))
        for held in (*self._glanced.values(), *self._read.values(), *self._upstream.values()):
            yield from (*held.secrets, *held.passwords)

    def secrets(self, text: str, code: str) -> Iterator[str]:
        """The values under a secret label that may be in the text."""
        yield from self.scalars()
        for column in (*self._columns, *self._task.fetched):
            yield from _may_be_in(text, column, code)
        for column in (each for each in self.in_memory if each not in self._columns):
            yield from (value for value in _may_be_in(text, column, code) if not is_common(value))

    def is_in_a_catalog(self, value: str) -> bool:
        """Whether it is a password such as `shop`, which an input's database also has for a name."""
        sources = (source for name in self._task.inputs for source in self._glanced[name].live)
        return any(
            value in words(describe(source.value, sample=False, mentioned=[value]))
            for source in sources
            if is_common(value) and value in source.passwords
        )

    def password_like(self) -> Iterator[str]:
        """What variables that the cell does not name hold, with no label to say what it is."""
        return (text for held in self._unnamed(self._glanced) for text in held.password_like)

    def travelling(self) -> Iterator[str]:
        """The text that goes into the sandbox with what the code reads, though nobody has named it."""
        yield from (text for held in self._unnamed(self._read) for text in held.literals)
        named = [value for value in self._task.inputs.values() if isinstance(value, str)]
        travels = (*self._read.values(), self._of_add_ons)
        yield from (text for held in travels for text in held.carried if text not in named)

    @cached_property
    def _of_add_ons(self) -> Holdings:
        """A function of the user's may call one, which no name in it shows."""
        modules = (type(value).__module__ for value in self._task.inputs.values())
        return holdings(None, [add_on.own for add_on in packed_add_ons(modules)], _PARTS_READ)

    def everything(self) -> Iterator[str]:
        """All that they hold. Only the kernel itself can quote it, as in an exception."""
        return (text for held in self._unnamed(self._glanced) for text in held.texts)

    def _unnamed(self, found: dict[str, Holdings]) -> Iterator[Holdings]:
        return (held for name, held in found.items() if name not in self._task.inputs)

    def _is_data(self, value: str) -> bool:
        """Whether it is a cell of an ordinary column. What looks like a secret must be one of many such."""
        unnamed = (source for held in self._unnamed(self._read) for _, source in held.sources)
        for table in filter(None, map(as_table, [*self._task.inputs.values(), *unnamed])):
            for cells in columns.columns_holding(
                value, table, table.rows if is_card(value) else _ROWS_SEARCHED
            ):
                others = [cell for cell in cells if cell != value]
                if is_card(value):
                    alike = [cell for cell in others if cell.isdigit() and len(cell) == len(value)]
                    if len(alike) > 2 * sum(map(is_card, alike)) + 1:
                        return True
                elif not is_password_like(value) or any(map(is_password_like, others)):
                    return True
        return False


def _may_be_in(text: str, column: SecretColumn, code: str) -> Iterator[str]:
    """Among a million PINs is every year too, so those count only where their label is given."""
    for value in column.candidates(text):
        is_crowded = value.isdigit() and 100 * len(column.values) > 10 ** len(value)
        if not is_crowded or column.label in code or re.search(rf"{re.escape(column.label)} +{value}", text):
            yield value


def is_common(value: str) -> bool:
    """Whether it is a short word or number, which a text may well hold for another reason."""
    return bool(_COMMON.fullmatch(value))


def found_in(text: str, values: Iterable[str]) -> Iterator[tuple[str, list[Span]]]:
    """Each value that the text holds, with its places. It may be cut short, or escaped as by `repr`."""
    parts = {text[at : at + n] for n in range(SHORTEST_SECRET, SHORTEST_END + 1) for at in range(len(text))}
    for value in set(values):
        forms = {value, repr(value)[1:-1], *(value.splitlines() if "\n" in value else ())}
        present = (form for form in forms if form[:SHORTEST_END] in parts or form[-SHORTEST_END:] in parts)
        spans = [span for form in present for span in spans_of(form, text)]
        if value.isdigit() or is_common(value):
            spans = [span for span in spans if _stands_alone(text, span)]
        if spans:
            yield value, spans


def _stands_alone(text: str, span: Span) -> bool:
    """Whether it is no part of a longer word, a decimal number, a date or a time."""
    before, after = text[max(span[0] - 2, 0) : span[0]], text[span[1] : span[1] + 3]
    goes_on = re.search(r"\d[-.:/]\Z", before) or re.match(r"(?a)[-:/]\d|\.(?!0\b)\d", after)
    return bool(edge(text, span[0]) and edge(text, span[1]) and not goes_on)
