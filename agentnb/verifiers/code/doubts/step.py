"""What the doubts may know of a step beside its tables: its words, its code and what its tests pin."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from agentnb.cell.syntax import mentioned_names, tree_of
from agentnb.cell.task import Task, words
from agentnb.record import ANSWER, RunWarning
from agentnb.review.cells import Cells
from agentnb.values.scalars import show
from agentnb.verifiers.code.doubts.readings import letters

ON_THE_WAY = "(on the way)"  # the name of a table that the code went on to aggregate
_NULLS = re.compile(r"no_nulls|(is_?(not_)?(na|null)|notna|notnull|null_count|\.count\().*[=<>]")
_ROW_COUNT = re.compile(r"\.rows\((?!min=|max=)|(len\(.*\)|\.shape(\[0\])?|\.height|\.num_rows) ==|== len\(")


@dataclass(frozen=True)
class Step:
    task: Task
    code: str
    shares_values: bool  # with the model

    @cached_property
    def tree(self) -> ast.Module:
        return tree_of(self.code)

    @cached_property
    def words(self) -> set[str]:
        """The names and the text in its code."""
        return {*words(self.code), *(str(constant) for constant in self.constants)}

    @cached_property
    def constants(self) -> set[object]:
        found: set[object] = set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Constant(value):
                    found.add(value)
                case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                    found.add(-number)
        return found

    @cached_property
    def _spelt(self) -> set[str]:
        return set(map(letters, self.words))

    def names(self, cells: Cells) -> bool:
        """The code may have tidied the label first."""
        return letters(cells.label) in self._spelt

    def named_first(self, columns: Iterable[Cells]) -> list[Cells]:
        return sorted(columns, key=lambda cells: not self.names(cells))

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"(?i)\b({pattern})\b", self.code))

    @cached_property
    def joins(self) -> bool:
        return self.says(r"merge|(?<!['\"]\.)join")

    @cached_property
    def coerces(self) -> bool:
        return self.says(r"coerce|strict\s*=\s*False|try_\w+|except|extract")

    @cached_property
    def masks(self) -> bool:
        """Whether it may set cells to null on purpose."""
        return self.says(r"where|mask|when|loc|(np|pd)\.(nan|na|nat)|none|concat|reindex|shift")

    @cached_property
    def filters(self) -> bool:
        """Whether it may leave out rows or values for another reason than a null."""
        chooses = r"query|between|is_?in|where|mask|when|clip|contains|startswith|match|head|tail|sample|iloc"
        thins = r"limit|slice|\w*duplicate[sd]|unique|distinct|n(larg|small)est|top_k|[gl][te]|eq|ne"
        compares = any(isinstance(node, ast.Compare | ast.Slice) for node in ast.walk(self.tree))
        return compares or self.joins or self.says(f"{chooses}|{thins}")

    @cached_property
    def fills(self) -> bool:
        """Whether it may put 0 for what it could not read."""
        return self.coerces and self.says(r"fill(na|_null)\((value=)?0")

    @cached_property
    def looked_up(self) -> set[str]:
        """The variables that stand only on the right of a join, and those that they were made from."""
        left, right = set[str](), set(re.findall(r"(?i)\bjoin\s+(\w+)", self.code))
        for call in ast.walk(self.tree):
            match call:
                case ast.Call(ast.Attribute(owner, "merge" | "join"), args, keywords):
                    given = [k.value for k in keywords if k.arg in ("left", "right", "other")]
                    sides = [
                        s for s in (owner, *args[:2], *given) if not isinstance(s, ast.Constant | ast.List)
                    ]
                    if len(sides) > 1:
                        left.update(words(ast.unparse(sides[-2]))[:1])
                        right |= mentioned_names(sides[-1])
        for statement in reversed(self.tree.body):
            if isinstance(statement, ast.Assign) and right & mentioned_names(statement.targets[0]):
                right |= mentioned_names(statement.value)
        return right - left

    def asks_for_each(self, table: str) -> bool:
        """As in "a row for each line item", or "with their items"."""
        each = rf"(each|every|per|all) (\w+ )?{re.escape(table.removesuffix('s'))}"
        return bool(
            re.search(
                rf"(?i)\b({each}|(its|their) (\w+ )?(?={re.escape(table)})\w+s\b)",
                self.task.text.replace("`", ""),
            )
        )

    def pins_nulls(self, result: str, label: str, is_series: bool) -> bool:
        about = (
            test
            for test in self._tests_of(result)
            if is_series or re.search(rf"\b{re.escape(label)}\b", test)
        )
        return any(map(_NULLS.search, about))

    def pins_rows(self, result: str) -> bool:
        return any(_ROW_COUNT.search(test) or ".equals(" in test for test in self._tests_of(result))

    def _tests_of(self, result: str) -> Iterable[str]:
        nodes = (node for statement in self.task.suite.statements for node in ast.walk(statement))
        texts = (ast.unparse(node) for node in nodes if isinstance(node, ast.Assert | ast.Expr))
        return (text for text in texts if result in words(text))

    def doubt(self, kind: str, message: str, problem: str, examples: str, remedy: str) -> RunWarning:
        """The refinement has the examples only if values may be shared."""
        shown = f", such as {examples}" if self.shares_values else ""
        return RunWarning(kind, message, refinement=f"{problem}{shown}. {remedy}".replace("`", "'"))


def subject(result: str) -> str:
    return {ANSWER: "the answer", ON_THE_WAY: "a table on the way to the result"}.get(result, f"`{result}`")


def _whole(value: object) -> object:
    """Numbers are held as floats, but a key reads better as it was written."""
    if isinstance(value, tuple):
        return tuple(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def examples(values: Iterable[object], most: int = 4) -> str:
    """Quote a few, one of each form first."""
    distinct = list(dict.fromkeys(map(_whole, values)))
    forms = {re.sub(r"\d+", "9", str(value)): value for value in reversed(distinct)}
    chosen = list(dict.fromkeys([*reversed(forms.values()), *distinct]))
    return ", ".join(map(show, chosen[:most])) + (" and others" if len(chosen) > most else "")
