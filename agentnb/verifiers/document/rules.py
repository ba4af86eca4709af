"""Turn a user's JSON Schemas, pydantic models and functions into rules for a document."""

import inspect
import json
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentnb.errors import AgentError
from agentnb.verifiers.document.database_errors import drivers_error, why_unusable
from agentnb.verifiers.document.problems import problems_in

# No answer can cause these.
_BROKEN = (NameError, ImportError, SyntaxError, OSError, NotImplementedError, SystemExit)
_OURS = (__file__, problems_in.__code__.co_filename)
_JSON_TYPES = (dict, list, str, int, float)


@dataclass(frozen=True)
class Rule:
    name: str
    problems: Callable[[str], list[str]]  # of an answer's text; raises AgentError if the rule is at fault
    schema: Mapping[str, Any] | None = None
    model: Any = None  # a pydantic class
    private: bool = True  # its messages come from the user's code, and may quote data


def rules_of(verifiers: object, kind: str | None) -> list[Rule]:
    """Raise AgentError for anything that is not a working verifier."""
    if verifiers is None:
        return []
    if isinstance(verifiers, list | tuple):
        return [rule for verifier in verifiers for rule in rules_of(verifier, kind)]
    if isinstance(verifiers, Mapping):
        return [_schema_rule(verifiers)]
    if isinstance(verifiers, type) and hasattr(verifiers, "model_validate_json"):
        return [_pydantic_rule(verifiers)]
    if callable(verifiers) and not isinstance(verifiers, type):
        return [_function_rule(verifiers, kind)]
    raise AgentError(
        f"A verifier is a JSON Schema, a pydantic model's class or a function, not {verifiers!r:.40}. "
        "Inline tests go in `tests=`."
    )


def _schema_rule(given: Mapping[str, Any]) -> Rule:
    import jsonschema
    from referencing.exceptions import Unresolvable

    try:
        schema = json.loads(json.dumps(dict(given)))
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise AgentError(f"The JSON Schema is itself invalid at {error.json_path}: {error.message}") from None
    except TypeError as error:
        raise AgentError(f'The JSON Schema is not JSON: {error}. Write types as "string", not str.') from None

    def problems(text: str) -> list[str]:
        try:
            return problems_in(text, schema)
        except Unresolvable as error:
            raise AgentError(
                f"The JSON Schema refers to {error.ref}, which it lacks. Put that in `$defs`."
            ) from None

    return Rule("JSON Schema", problems, schema, private=False)


def _pydantic_rule(model: Any) -> Rule:
    from pydantic import PydanticUserError

    try:
        schema = model.model_json_schema()
    except (PydanticUserError, NameError) as error:
        why = str(error).partition("\n")[0]
        raise AgentError(f"`{model.__name__}` cannot describe JSON: {why}") from None

    return Rule(model.__name__, _guarded(model.__name__, model, "json"), schema, model)


def _function_rule(function: Callable[..., Any], kind: str | None) -> Rule:
    name = getattr(function, "__name__", "verifier")
    if inspect.iscoroutinefunction(function):
        raise AgentError(f"The verifier `{name}` is async. Make it a plain function.")
    try:
        inspect.signature(function).bind("")
    except (TypeError, ValueError):
        raise AgentError(
            f"The verifier `{name}` must be a function of one argument, the answer's text."
        ) from None
    return Rule(name, _guarded(name, function, kind))


def _guarded(name: str, verifier: object, kind: str | None) -> Callable[[str], list[str]]:
    """An exception in the user's code is a problem with the answer, unless no answer could have caused it."""

    def guarded(text: str) -> list[str]:
        try:
            found = problems_in(text, verifier)
            if wrong := [problem for problem in found if not isinstance(problem, str | Exception | None)]:
                raise AgentError(
                    f"The verifier `{name}` returned {wrong[0]!r:.40}. Return problems as strings, or None."
                )
            return [str(problem) for problem in found if problem]
        except (AgentError, KeyboardInterrupt):
            raise
        except BaseException as error:  # which `pytest.fail` raises
            if cause := drivers_error(error):
                return [_refusal(name, cause)]
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename not in _OURS]
            said = f"{type(error).__name__}: {error}".removesuffix(": ")
            if _is_a_bug(error, kind):
                line = f"line {frames[0].lineno}, " if frames else ""
                raise AgentError(
                    f"The verifier `{name}` is itself broken ({line}{said}). Mend it and run again."
                ) from error
            explained = str(error) and isinstance(error, AssertionError | ValueError)
            return [
                said if explained or not (frames and frames[0].line) else f"{said}, at `{frames[0].line}`"
            ]

    return guarded


def _refusal(name: str, error: BaseException) -> str:
    """The driver's own words, since its wrappers bury them between two copies of the statement."""
    said = f"{type(error).__name__}: {error}".strip()
    if advice := why_unusable(error):
        why = said.splitlines()[0]
        raise AgentError(f"The verifier `{name}` cannot use its database ({why}). {advice}.") from error
    return said


def _is_a_bug(error: BaseException, kind: str | None) -> bool:
    """Sound code trips over JSON of the wrong shape, and over the None of a pattern that did not match."""
    if isinstance(error, AttributeError):
        misshapen = kind == "json" and any(hasattr(shape, error.name or "") for shape in _JSON_TYPES)
        return not ("NoneType" in str(error) or (misshapen and isinstance(error.obj, _JSON_TYPES)))
    if isinstance(error, TypeError):
        return kind != "json" and "NoneType" not in str(error)
    return isinstance(error, _BROKEN)
