"""The verifier for answers that the model writes itself: text or JSON, held to schemas, functions and tests."""

import inspect
import json
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn

from agentnb.errors import AgentError
from agentnb.journal import Journal
from agentnb.model.author import Brief
from agentnb.model.prompts import Prompts
from agentnb.model.replies import document
from agentnb.record import Attempt, Check
from agentnb.settings import Settings
from agentnb.task import Task
from agentnb.values.describe import whole
from agentnb.verify import briefing, evidence
from agentnb.verify.evidence import Evidence
from agentnb.verify.feedback import Feedback
from agentnb.verify.inline import InlineTests

Kind = Literal["json", "text"]
MOST_PROBLEMS = 20
# No answer can cause these.
_BROKEN = (NameError, ImportError, SyntaxError, OSError, RecursionError)


@dataclass(frozen=True)
class Rule:
    name: str
    problems: Callable[[str], Iterable[str]]
    schema: Mapping[str, Any] | None = None
    model: Any = None  # a pydantic class
    private: bool = True  # its messages come from the user's code, and may quote data


def rules_of(verifiers: object, kind: str | None) -> list[Rule]:
    """Raises AgentError for anything that is not a working verifier."""
    if verifiers is None:
        return []
    if isinstance(verifiers, list | tuple):
        return [rule for verifier in verifiers for rule in rules_of(verifier, kind)]
    if isinstance(verifiers, Mapping):
        return [_schema_rule(verifiers)]
    if hasattr(verifiers, "model_validate_json"):
        return [_pydantic_rule(verifiers)]
    if callable(verifiers):
        return [_function_rule(verifiers, kind)]
    raise AgentError(
        f"A verifier is a JSON Schema, a pydantic model or a function, not a {type(verifiers).__name__}. "
        "Inline tests go in `tests=`."
    )


def _schema_rule(schema: Mapping[str, Any]) -> Rule:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    checker = jsonschema.validators.validator_for(schema)
    try:
        checker.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise AgentError(f"The JSON Schema is itself invalid at {error.json_path}: {error.message}") from None
    validator = checker(schema, format_checker=checker.FORMAT_CHECKER, registry=Registry())

    def problems(text: str) -> list[str]:
        try:
            return [
                f"{error.json_path}: {error.message}" for error in validator.iter_errors(json.loads(text))
            ]
        except Unresolvable as error:
            raise AgentError(
                f"The JSON Schema refers to {error.ref}, which it lacks. Put that in `$defs`."
            ) from None

    return Rule("JSON Schema", problems, schema, private=False)


def _pydantic_rule(model: Any) -> Rule:
    from pydantic import ValidationError

    def problems(text: str) -> list[str]:
        try:
            model.model_validate_json(text)
        except ValidationError as error:
            return [f"{'.'.join(map(str, e['loc'])) or '$'}: {e['msg']}" for e in error.errors()]
        except Exception as error:
            _broken(model.__name__, error)
        return []

    return Rule(model.__name__, problems, model.model_json_schema(), model)


def _function_rule(function: Callable[..., Any], kind: str | None) -> Rule:
    name = getattr(function, "__name__", "verifier")
    try:
        inspect.signature(function).bind("")
    except TypeError:
        raise AgentError(f"The verifier `{name}` must take one argument, the answer's text.") from None

    def problems(text: str) -> list[str]:
        try:
            found = function(text)
            if inspect.iscoroutine(found):
                found.close()
                raise AgentError(f"The verifier `{name}` is async. Make it a plain function.")
            if found is None or type(found).__name__ == "bool":
                return [] if found is None or found else ["it returned False"]
            if not isinstance(found, Iterable):
                raise AgentError(
                    f"The verifier `{name}` returned {found!r:.40}. Return problems as strings, or None."
                )
            return [str(problem) for problem in ([found] if isinstance(found, str) else found) if problem]
        except AgentError:
            raise
        except Exception as error:
            # JSON of the wrong shape can cause a TypeError in sound code; a string cannot.
            if isinstance(error, _BROKEN) or (
                kind != "json" and isinstance(error, TypeError | AttributeError)
            ):
                _broken(name, error)
            return [f"{type(error).__name__}: {error}"]

    return Rule(name, problems)


def _broken(name: str, error: Exception) -> NoReturn:
    line = traceback.extract_tb(error.__traceback__)[-1].lineno
    raise AgentError(
        f"The verifier `{name}` is itself broken (line {line}, {type(error).__name__}: {error}). Mend it and run again."
    ) from error


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


class DocumentVerifier:
    def __init__(
        self,
        task: Task,
        kind: Kind,
        rules: Sequence[Rule],
        tests: InlineTests | None,
        settings: Settings,
        prompts: Prompts,
        journal: Journal,
    ) -> None:
        self._task, self._kind, self._rules, self._tests = task, kind, rules, tests
        self._share, self._prompts, self._journal = settings.share, prompts, journal
        self._feedback = Feedback(task, settings.share, prompts)

    def brief(self) -> Brief:
        facts = briefing.facts(self._task, self._share)
        if self._share == "sample":  # with no code to read them, the model needs the values themselves
            facts["inputs"] |= {
                name: text for name, value in self._task.inputs.items() if (text := whole(value))
            }
        schemas = [json.dumps(rule.schema) for rule in self._rules if rule.schema]
        request = self._prompts.render("document", **facts, kind=self._kind, schemas=schemas)
        system = self._prompts.render("document-system", kind=self._kind)
        return Brief(system, request, lambda reply: document(reply, self._kind), self._kind)

    def identity(self, answer: str) -> str:
        return answer

    def _value(self, answer: str) -> object:
        return json.loads(answer, parse_constant=_reject_constant) if self._kind == "json" else answer

    def verify(self, answer: str) -> Attempt:
        started = time.monotonic()
        checks, shared = [], []
        try:
            value = self._value(answer)
        except (ValueError, RecursionError) as error:
            found = Evidence("", ended=f"The answer is not valid JSON: {error}")
        else:
            for rule in self._rules:
                problems = [problem[:400] for problem in rule.problems(answer)]
                message = "\n".join(problems[:MOST_PROBLEMS])
                checks.append(Check(rule.name, not problems, message=message))
                if problems:
                    withheld = rule.private and self._share == "schema"
                    shared.append(f"{rule.name}\n{f'{len(problems)} problems' if withheld else message}")
            found = (
                self._tests.judge_values("", {self._task.outputs[0]: value}) if self._tests else Evidence("")
            )
        attempt = Attempt(
            answer,
            checks=[*checks, *evidence.checks(found, self._task.suite)],
            error=evidence.error_text(found),
            seconds=time.monotonic() - started,
        )
        if attempt.passed:
            return attempt
        gist = " ".join(shared[0].split())[:300] if shared else self._feedback.gist(found)
        return replace(attempt, feedback=self._feedback.text(found, shared), gist=gist)

    def review(self, passed: Attempt) -> None:
        model = next((rule.model for rule in self._rules if rule.model), None)
        value = model.model_validate_json(passed.code) if model else self._value(passed.code)
        self._journal.update(outputs={self._task.outputs[0]: value})
