"""Hold the text or JSON that the model writes to the user's rules and inline tests."""

import hashlib
import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from agentnb.agent.calls import Model
from agentnb.agent.loop import Prompt, Verdict
from agentnb.agent.replies import document
from agentnb.cell.suite import Suite
from agentnb.cell.task import Task
from agentnb.context.facts import for_document, in_passing
from agentnb.context.sharing import GAP, LONGEST_SOURCE, SharingPolicy
from agentnb.errors import AgentError
from agentnb.record import Attempt, Check, RunWarning
from agentnb.state import Progress, Review
from agentnb.values.text import abridge, count, joined, quoted
from agentnb.verifiers import evidence
from agentnb.verifiers.document.rules import Rule, rules_of
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.feedback import Feedback
from agentnb.verifiers.inline_tests import InlineTests

Kind = Literal["json", "text"]
MOST_PROBLEMS = 20
_MOST_WHOLE_FILES = 3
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


def store_of(task: Task, store: str, sharing: SharingPolicy) -> Path:
    """Give other data another store: code is run again on new data, but a document is not written again."""
    if not (task.inputs or task.files):
        return Path(store)
    facts = _facts(replace(task, suite=Suite(), spoken=()), type(sharing)(is_local=True))
    sources = json.dumps([facts["inputs"], facts["files"]], sort_keys=True)
    return Path(store, "documents", hashlib.sha256(sources.encode()).hexdigest()[:12])


def _facts(task: Task, sharing: SharingPolicy) -> dict[str, Any]:
    """With no code to read them, the model needs the values themselves."""
    facts = for_document(task, sharing)
    meant = {name: value for name, value in task.inputs.items() if name not in in_passing(task)}
    facts["inputs"] |= {name: text for name, value in meant.items() if (text := sharing.whole(value))}
    for path, text in _whole_files(task, sharing).items():
        facts["files"][task.files.index(path)] = f"The file {path!r} holds:\n{text.rstrip()}"
    return facts


def _whole_files(task: Task, sharing: SharingPolicy) -> dict[str, str]:
    small = (path for path in task.files[:_MOST_WHOLE_FILES] if os.path.getsize(path) <= LONGEST_SOURCE)
    return {path: text for path in small if (text := sharing.file_start(path, LONGEST_SOURCE)) is not None}


def _unseen(task: Task, sharing: SharingPolicy) -> list[RunWarning]:
    """An answer that was written from a part of the data can pass every check, also when it is replayed."""
    data = {name: value for name, value in task.inputs.items() if not _is_told_in_full(value)}
    whole, passing = _whole_files(task, sharing), in_passing(task)
    cut = [name for name, value in data.items() if name in passing or not sharing.whole(value)]
    cut += (path for path in task.files if path not in whole)
    if not cut or not sharing.shares_values:
        return []
    advice = (
        "Put a table in backticks to send it." if passing else "Aggregate the data first, or ask for code."
    )
    return [RunWarning("not-sent", f"The model did not see all of {joined(quoted(cut))}. {advice}")]


def _is_told_in_full(value: object) -> bool:
    """Its description leaves nothing out, or it is code for the tests."""
    is_empty = isinstance(value, str | list | dict | tuple | set) and not value
    return is_empty or callable(value) or isinstance(value, Number | date | timedelta | ModuleType | None)


class DocumentVerifier:
    def __init__(
        self, task: Task, spec: DocumentSpec, tests: InlineTests | None, model: Model, progress: Progress
    ) -> None:
        self._task, self._kind, self._rules, self._tests = task, spec.kind, spec.rules, tests
        self._sharing, self._prompts, self._progress = model.sharing, model.prompts, progress
        self._feedback = Feedback(task, model.sharing, model.prompts)

    def prompt(self) -> Prompt:
        schemas = [json.dumps(rule.schema) for rule in self._rules if rule.schema]
        facts = _facts(self._task, self._sharing)
        request = self._prompts.render("document", **facts, kind=self._kind, schemas=schemas)
        return Prompt(self._prompts.render("document-system", kind=self._kind), request, self._kind)

    def read(self, reply: str, earlier: Sequence[Verdict]) -> str:
        return document(reply, self._kind)

    def identity(self, answer: str) -> str:
        return answer

    def verify(self, answer: str, earlier: Sequence[Verdict]) -> Verdict:
        started = time.monotonic()
        try:
            value = self._value(answer)
        except (ValueError, RecursionError) as error:
            why = f"The answer is not valid JSON: {error}"
            feedback = self._feedback.text(Evidence(""), [why])
            return Verdict(Attempt(answer, error=why, feedback=feedback, gist=why))
        judged = [self._judge(rule, answer) for rule in self._rules]
        found = self._tests.judge_values("", {self._task.outputs[0]: value}) if self._tests else Evidence("")
        attempt = Attempt(
            answer,
            checks=[*(check for check, _ in judged), *evidence.checks(found, self._task.suite)],
            error=evidence.error_text(found),
            seconds=time.monotonic() - started,
        )
        if attempt.passed:
            return Verdict(attempt)
        told = [words for check, words in judged if not check.passed]
        gists = [*told, self._feedback.gist(found)] if found.failed or not told else told
        gist = abridge(" ".join("; ".join(gists).split()), 400, GAP)
        return Verdict(replace(attempt, feedback=self._feedback.text(found, told), gist=gist))

    def _judge(self, rule: Rule, answer: str) -> tuple[Check, str]:
        """Return the rule's check, and what the model may be told of it."""
        problems = rule.problems(answer)
        lines = [abridge(problem, 400, GAP) for problem in problems[:MOST_PROBLEMS]]
        if len(problems) > MOST_PROBLEMS:
            lines.append(f"and {len(problems) - MOST_PROBLEMS:,} more")
        message = "\n".join(lines)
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
        for warning in _unseen(self._task, self._sharing):
            self._progress(warning)
        return Review({self._task.outputs[0]: value}, list(self._task.outputs))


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
