"""Keeping secrets in the kernel: which unnamed variables may leave it, and how much of a cell's source.

Any text may be a password, so this is an allow-list: a value passes only if all that travels with it does.
"""

import ast
import dataclasses
import datetime as dt
import inspect
import numbers
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from agentnb.cell.syntax import mentioned_names, tree_of
from agentnb.cell.task import Task, words
from agentnb.databases.sources import source_of
from agentnb.standins.proxy import reference_of
from agentnb.text.masking import MASK
from agentnb.text.words import is_unspaced
from agentnb.values.comparing.compare import is_table
from agentnb.values.introspect import codes_in
from agentnb.values.lazy.spark_session import is_session
from agentnb.values.packing.pack import importable, is_local
from agentnb.values.packing.pickle_reducers import CACHED_FUNCTION
from agentnb.values.table import column_labels

_SEPARATOR = re.compile(r"[\W_]{,3}")
_TEXTLESS = (
    *(type(None), numbers.Number, np.bool_, np.datetime64, np.dtype, range, slice),
    *(dt.date, dt.time, dt.timedelta, dt.tzinfo, np.random.Generator, np.random.RandomState),
)
# Libraries' objects that hold only a table, or dates and numbers.
_DATA_MODULES = (
    *("pandas.core.groupby", "pandas.core.resample", "pandas.core.window", "pandas.api.typing"),
    *("pandas._libs.tslibs", "pandas._libs.interval", "pandas.arrays", "pandas.core.arrays", "scipy.sparse"),
)
_DATA_CLASSES = ("Period", "Interval", "Index", "Categorical", "DateOffset")


class Screen:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._hidden = {
            id(value) for value in task.hidden_inputs.values() if not isinstance(value, _TEXTLESS)
        }

    @cached_property
    def labels(self) -> set[str]:
        return column_labels([*self._task.inputs.values(), *self._task.context.variables.values()])

    def admits(self, value: object, most: int | None = None) -> bool:
        """Whether the value holds no text but column labels. With `most`, only so many parts are read."""
        try:
            return all(islice(self._verdicts(value), most))
        except Exception:  # a user's object can raise anything
            return False

    def _verdicts(self, value: object) -> Iterator[bool]:
        """One for each part of the value. Inside a fitted model, text is its own settings and classes."""
        waiting: list[tuple[Iterator[Any], bool]] = [(iter([value]), False)]
        seen: dict[int, object] = {}  # holding each part keeps its id from being used again
        while waiting:
            parts, in_model = waiting[-1]
            if (part := next(parts, waiting)) is waiting:
                waiting.pop()
            elif isinstance(part, _TEXTLESS):
                yield True
            elif isinstance(part, str):
                yield in_model or self._is_harmless(part)
            elif source_of(part):  # also inside a model
                yield False
            elif id(part) not in seen:
                seen[id(part)] = part
                inner = self._parts(part)
                if inner is None and (in_model or is_model(part)) and not reference_of(part):
                    inner, in_model = getattr(part, "__dict__", {}).values(), True
                yield inner is not None and id(part) not in self._hidden
                waiting.append((iter(inner or ()), in_model and not callable(part)))

    def _is_harmless(self, text: str) -> bool:
        return text in self.labels or bool(_SEPARATOR.fullmatch(text))

    def _parts(self, value: Any) -> Iterable[object] | None:
        """What would travel with the value, or None if that cannot be told."""
        kind = type(value)
        if reference := reference_of(value):
            return None if reference.owner.private else ()
        if is_table(value) or is_session(value) or _is_library_data(kind) or is_imported(value):
            return ()
        own = [kind, *getattr(value, "__dict__", {}).values()]
        match value:
            case dict():
                return chain(own, self._suspect(value), value.values())
            case list() | tuple() | set() | frozenset():
                return chain(own, value)
            case FunctionType():
                return self._function_parts(value)
            case MethodType() | staticmethod() | classmethod():
                return [value.__func__, getattr(value, "__self__", None)]
            case property():
                return [value.fget, value.fset, value.fdel]
            case _ if type(value) is CACHED_FUNCTION:  # what it remembers stays behind
                return [value.__wrapped__]
            case partial():
                return [value.func, *value.args, *value.keywords.values()]
            case type() | ModuleType():
                return self._members(value)
        with importable(()):  # a class of `packages` is still the user's own, and no library's client
            plain = all(not is_imported(base) and "__slots__" not in vars(base) for base in kind.__mro__[:-1])
        return own if kind is SimpleNamespace or (plain and kind is not object) else None

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from (*vars(function).values(), *(cell.cell_contents for cell in function.__closure__ or ()))
        yield from self._suspect(map(repr, function.__annotations__.values()), ignore=r"[\w.]+\b(?!['\"\w-])")
        for code in codes_in(function.__code__):
            for name in function.__globals__.keys() & code.co_names:
                yield MASK.encode() if name in self._task.hidden_inputs else function.__globals__[name]
            yield from self._suspect(code.co_consts)

    def _members(self, owner: type | ModuleType) -> Iterator[object]:
        yield from getattr(owner, "__bases__", ())
        yield from self._suspect([owner.__doc__] if not dataclasses.is_dataclass(owner) else [])
        for name, member in vars(owner).items():
            written = isinstance(member, FunctionType) and member.__code__.co_filename != "<string>"
            if not name.startswith("__") or (written and not is_imported(inspect.unwrap(member))):
                yield member

    def _suspect(self, constants: Iterable[object], ignore: str = r"\\.|%\w") -> Iterator[object]:
        """Pick out what is not ordinary words, which a function's literals and a dict's keys may be."""
        for constant in constants:
            if isinstance(constant, tuple | frozenset):
                yield from self._suspect(constant)
            elif isinstance(constant, str):
                if constant not in self.labels and "<locals>" not in constant:
                    tokens = _tokens(re.sub(ignore, " ", constant))
                    yield from (token.strip("`'\".,:;()") for token in tokens if _could_be_a_key(token))
            elif constant is not Ellipsis and not isinstance(constant, CodeType):
                yield constant

    @cached_property
    def _written(self) -> set[object]:
        """The literals in the model's own earlier code, which the user may have inserted."""
        nodes = (node for step in self._task.context.steps for node in ast.walk(tree_of(step.code)))
        return {node.value for node in nodes if isinstance(node, ast.Constant)}

    def source(self, code: str) -> str:
        """Python without comments, magics or any text that is not a column label or the model's own."""
        tree = tree_of(code)
        if self.concerns_hidden(mentioned_names(tree)):
            return ""
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(text := node.value, str | bytes):
                public = isinstance(text, str) and (self._is_harmless(text) or text in self._written)
                node.value = text if public else MASK
        return "\n".join(line for line in ast.unparse(tree).split("\n") if "get_ipython()" not in line)

    def error(self, code: str, error: BaseException) -> str:
        """The type of an exception, with the name that it is about if the model may know that name."""
        subject = getattr(error, "name", None) or next(iter(error.args), None)
        public = isinstance(subject, str) and subject in {*self.labels, *words(self.source(code))}
        return f"{type(error).__name__}: {subject!r}" if public else type(error).__name__

    def concerns_hidden(self, names: Iterable[str]) -> bool:
        return not self._task.hidden_inputs.keys().isdisjoint(names)


def _tokens(text: str) -> list[str]:
    """What stands between spaces, or between the letters of a script that has none."""
    return (text if text.isascii() else "".join(" " if is_unspaced(sign) else sign for sign in text)).split()


def _could_be_a_key(token: str) -> bool:
    """Whether it mixes letters with digits, or is long and not one plain word."""
    signs = re.sub(r"[\W_]", "", token)
    one_word = re.fullmatch(r"\W*[^\W\d_][^\W\d_A-Z]{,15}\W*", token)
    return (len(signs) >= 6 and not signs.isalpha()) or (len(signs) >= 10 and not one_word)


def _is_library_data(kind: type) -> bool:
    module = kind.__module__
    return module.startswith(_DATA_MODULES) or (module == "pandas" and kind.__name__.endswith(_DATA_CLASSES))


def is_imported(value: Any) -> bool:
    """Whether it is a library's module, class or function, which travels as its name alone."""
    if isinstance(value, ModuleType):
        return not is_local(value)
    if (
        reference_of(value)
        or not callable(value)
        or not isinstance(name := getattr(value, "__name__", None), str)
    ):
        return False
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    if home is None or home.__name__ == "__main__" or is_local(home):
        return False
    return vars(home).get(name) is value or (isinstance(value, type) and home.__name__ == "builtins")


def is_model(value: object) -> bool:
    """Whether it is a library's estimator. A client that has `predict` and an API key has no `fit`."""
    kind = type(value)
    applies = any(
        hasattr(kind, method) for method in ("predict", "transform", "fit_predict", "fit_transform")
    )
    is_estimator = (hasattr(kind, "fit") and applies) or kind.__module__.startswith("statsmodels.")
    return is_estimator and is_imported(kind)
