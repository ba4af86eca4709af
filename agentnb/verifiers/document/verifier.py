"""Hold the text or JSON that the model writes to the user's rules and inline tests."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agentnb.cell.task import Task
from agentnb.context.documents import unseen
from agentnb.context.sharing import GAP, SharingPolicy
from agentnb.errors import AgentError
from agentnb.record import Attempt, Check
from agentnb.state import Review
from agentnb.text.phrases import abridge, and_more, count, quoted
from agentnb.verifiers import evidence
from agentnb.verifiers.document.rules import Rule, rules_of
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.verifiers.interface import Verdict

Kind = Literal["json", "text"]
MOST_PROBLEMS = 20
_DEEPEST = 50


@dataclass(frozen=True)
class DocumentSpec:
    """A spec says what is asked for, and which rules it must meet."""

    kind: Kind
    rules: list[Rule]


def document_spec(task: Task, wanted: str, verifiers: object) -> DocumentSpec:
    """Raise AgentError unless one named answer would be checked. `wanted` is a kind, or "auto"."""
    if wanted not in ("auto", "json", "text"):
        raise AgentError(f"The kind of answer is `json` or `text`, not {wanted!r}.")
    structured = any(rule.schema is not None for rule in rules_of(verifiers, None))
    if structured and wanted == "text":
        raise AgentError("A JSON Schema or pydantic model checks JSON. Ask for `json` instead of `text`.")
    kind: Kind = "json" if wanted == "json" or structured else "text"
    rules = rules_of(verifiers, kind)
    if not rules and not task.suite:
        raise AgentError("Nothing would check this answer. Give it tests or a verifier.")
    if len(task.outputs) != 1:
        names = ", ".join(quoted(task.outputs)) or "none"
        raise AgentError(
            f"A document has one name, given with `-o NAME` or `output=`. New names here: {names}."
        )
    return DocumentSpec(kind, rules)


@dataclass(frozen=True, kw_only=True)
class DocumentVerdict(Verdict):
    problems: list[str]  # that the rules found, as far as they may be shared


class DocumentVerifier:
    def __init__(
        self, task: Task, spec: DocumentSpec, tests: InlineTests | None, sharing: SharingPolicy
    ) -> None:
        self._task, self._kind, self._rules, self._tests = task, spec.kind, spec.rules, tests
        self._sharing = sharing

    def identity(self, answer: str) -> str:
        return answer

    def verify(self, answer: str, earlier: Sequence[DocumentVerdict]) -> DocumentVerdict:
        started = time.monotonic()
        try:
            value = self._value(answer)
        except (ValueError, RecursionError) as error:
            why = f"The answer is not valid JSON: {error}"
            return DocumentVerdict(attempt=Attempt(answer, error=why), problems=[why])
        judged = [self._judge(rule, answer) for rule in self._rules]
        found = self._tests.judge_values("", {self._task.outputs[0]: value}) if self._tests else Evidence("")
        attempt = Attempt(
            answer,
            checks=[*(check for check, _ in judged), *evidence.checks(found, self._task.suite)],
            error=evidence.error_text(found),
            seconds=time.monotonic() - started,
            queries=found.queries,
        )
        problems = [words for check, words in judged if not check.passed]
        withheld = evidence.lacking(found, self._tests.sandbox.packages) if self._tests else ""
        return DocumentVerdict(attempt=attempt, evidence=found, problems=problems, withheld=withheld)

    def _judge(self, rule: Rule, answer: str) -> tuple[Check, str]:
        """Return the rule's check, and what the model may be told of it."""
        problems = rule.problems(answer)
        lines = [abridge(problem, 400, GAP) for problem in problems[:MOST_PROBLEMS]]
        message = "\n".join(and_more(lines, len(problems)))
        told = self._sharing.data(message, count(len(problems), "problem")) if rule.private else message
        return Check(rule.name, not problems, message=message), f"{rule.name}\n{told}"

    def _value(self, answer: str) -> object:
        if self._kind == "text":
            return answer
        value = json.loads(answer, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object)
        if _depth(value) > _DEEPEST:
            raise ValueError(f"it is nested over {_DEEPEST} deep")
        return value

    def review(self, passed: Verdict) -> Review:
        model, answer = next((rule.model for rule in self._rules if rule.model), None), passed.attempt.code
        value = model.model_validate_json(answer) if model else self._value(answer)
        return Review(
            {self._task.outputs[0]: value},
            list(self._task.outputs),
            findings=[*unseen(self._task, self._sharing)],
        )


def _finite(number: str) -> float:
    """Python reads NaN, which is not JSON, and which passes every test of the form `not x > limit`."""
    if not math.isfinite(float(number)):
        raise ValueError(f"{number:.20} is not a finite number")
    return float(number)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Readers disagree on which of two values for one key counts."""
    result: dict[str, object] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r:.60} occurs twice in one object")
        result[key] = value
    return result


def _depth(value: object) -> int:
    if isinstance(value, dict | list):
        return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
    return 0
