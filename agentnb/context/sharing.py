"""The one policy on what the model may be told of the user's data."""

import builtins
from collections.abc import Collection, Sequence

from agentnb.cell.task import Task, words
from agentnb.databases.sources import source_of
from agentnb.errors import AgentError
from agentnb.protocol.job import Fault
from agentnb.protocol.results import ValueSummary
from agentnb.sandbox.files import open_keeping_locks
from agentnb.text.phrases import abridge
from agentnb.text.words import Edge, holds
from agentnb.values.describing.describe import describe, whole
from agentnb.values.describing.outline import DTYPES, KINDS
from agentnb.values.describing.secret_labels import Quotes, is_no_secret

LONGEST_SOURCE = 16_000  # characters of one input or file that is sent whole
GAP = " […] "
_LIBRARY_ERRORS = frozenset({
    *("Failed", "Skipped", "JSONDecodeError", "URLError", "HTTPError", "LinAlgError", "NotFittedError"),
    *("MergeError", "ParserError", "IndexingError", "IntCastingNaNError", "DateParseError", "ArrowInvalid"),
    *("ColumnNotFoundError", "ComputeError", "DuplicateError", "InvalidOperationError", "ShapeError"),
    *("SchemaError", "SchemaErrors", "BinderException", "CatalogException", "ParserException"),
    *("ConversionException", "AnalysisException", "ParseException", "NumberFormatException"),
})  # fmt: skip


class SharingPolicy:
    """Under `share=schema` no data value is sent. It is the base class, so that a new rule starts closed.

    It is an allow-list. Each word comes from the kernel's own copy of the task, the tests or the code, or
    from a closed vocabulary. From the sandbox come only line numbers and counts.
    """

    shares_values = False

    def __init__(self, is_local: bool = False) -> None:
        """With `is_local` it describes for a digest, not for the model, and so quotes secret columns."""
        self._is_local = is_local

    def require_values(self, need: str) -> None:
        raise AgentError(f"`share` is `schema`, but {need}. To allow that, add `--share sample`.")

    def data(self, text: str, instead: str = "") -> str:
        """Pass on text that may quote data, such as printed output, or give `instead`."""
        return instead

    def describe(
        self,
        value: object,
        mentioned: Collection[str] = (),
        limit: int = 2000,
        profile: bool = False,
        quotes: Quotes = lambda label, cells: True,
    ) -> str:
        def may_quote(label: object, cells: Sequence[object]) -> bool:
            return (self._is_local or is_no_secret(label, cells)) and quotes(label, cells)

        return describe(
            value,
            sample=self.shares_values,
            mentioned=mentioned,
            limit=limit,
            profile=profile,
            quotes=may_quote,
        )

    def whole(self, value: object) -> str | None:
        """Give all of a value as text, which is empty if it is too large, or None if that is not allowed."""
        return None

    def file_start(self, path: str, size: int) -> str | None:
        """Give the first `size` bytes of a text file, or None."""
        return None

    def exception(self, fault: Fault, task: Task) -> str:
        known = (name for name in fault.types if name in _LIBRARY_ERRORS or hasattr(builtins, name))
        rules = words(task.suite.tests)
        counts = [
            f"{rule} failed" + (f" for {bad} of {rows} rows" if bad else f" on {rows} rows" if rows else "")
            for rule, rows, bad in fault.counts[:10]
            if rule in rules
        ]
        return "; ".join(counts) or next(known, "Exception")

    def nameable(self, labels: Sequence[str], task: Task, code: str) -> set[str]:
        """Choose the labels that the model has seen already. Any other may be data, as after a pivot."""
        inputs = [self.describe(value, profile=True) for value in task.inputs.values()]
        live = filter(source_of, task.inputs.values())
        inputs += (self.describe(value, words(code), LONGEST_SOURCE) for value in live)
        written = "\n".join([task.text, task.suite.tests, code, *inputs])
        return {label for label in labels if holds(written, label, Edge.YES)}

    def summary(self, summary: ValueSummary, task: Task, code: str) -> str:
        """Describe a value that the code made, by only the labels that may be named."""
        shape = summary.outline
        labels = (*shape.index[:5], *(column.label for column in shape.columns[:30]))
        known = self.nameable(labels, task, code)
        columns = [
            f"{column.label if column.label in known else '(withheld)'}: "
            f"{column.dtype if column.dtype in DTYPES else 'other'}, {column.nulls} nulls"
            for column in shape.columns[:30]
        ]
        index = [f"index {name if name in known else '(withheld)'}" for name in shape.index[:5]]
        kind = shape.kind if shape.kind in KINDS else "object"
        size = f" of {shape.rows} rows" if shape.rows is not None else ""
        return "\n- ".join([kind + size, *index, *columns])


class _SharingSamples(SharingPolicy):
    shares_values = True

    def require_values(self, need: str) -> None:
        pass

    def data(self, text: str, instead: str = "") -> str:
        return text

    def whole(self, value: object) -> str | None:
        return whole(value, LONGEST_SOURCE)

    def file_start(self, path: str, size: int) -> str | None:
        with open_keeping_locks(path) as file:
            start = file.read(size)
        return None if b"\0" in start else start.decode("utf-8-sig", "backslashreplace")

    def exception(self, fault: Fault, task: Task) -> str:
        return abridge(fault.text, 700, GAP)

    def nameable(self, labels: Sequence[str], task: Task, code: str) -> set[str]:
        return set(labels)

    def summary(self, summary: ValueSummary, task: Task, code: str) -> str:
        return summary.text[:800]


def sharing_policy(share: str) -> SharingPolicy:
    return _SharingSamples() if share == "sample" else SharingPolicy()
