"""scikit-learn's estimators and pipelines as inputs."""

import inspect
import sys
from collections.abc import Iterator, Set
from contextlib import suppress
from importlib import import_module
from typing import Any

from agentnb.standins.proxy import LONGEST_STRUCTURE
from agentnb.text.phrases import and_more, clip, count
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.scalars import listing, show
from agentnb.values.snapshots.catalog import fitting, is_mentioned, typed_name

_DEEPEST = 4


class EstimatorKind(InputKind):
    def matches(self, value: Any) -> bool:
        return _is_estimator(value)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        text = f"sklearn {type(value).__name__}, {_state(value)}"
        if steps := [type(step).__name__ for _, step, _ in _steps(value) if _is_estimator(step)]:
            text += f"; steps {', '.join(steps)}"
        return "; ".join([text, *_features(value, mentioned, limit - len(text))])

    def structure(self, value: Any) -> str:
        return self.listing(value, set(), LONGEST_STRUCTURE).partition(", ")[2]

    def describe(self, value: Any, detail: Detail) -> str:
        if detail.profile:  # a stored document is found by the plain wording
            with suppress(Exception):  # a user's estimator need not follow the conventions
                return _describe(value, detail)
        return super().describe(value, detail)


def _is_estimator(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("sklearn.base"), "BaseEstimator", ()))


def _describe(estimator: Any, detail: Detail) -> str:
    version, sample = sys.modules["sklearn"].__version__, detail.sample
    lines = [f"sklearn {version} {_call(estimator, sample)}, {_state(estimator)}"]
    lines += _features(estimator, detail.mentioned, detail.limit // 3)
    if (classes := getattr(estimator, "classes_", None)) is not None:
        lines.append(
            count(len(classes), "label") + " to predict" + (f": {listing(classes)}" if sample else "")
        )
    return "\n".join([*lines, *_step_lines(estimator, sample)])


def _state(estimator: Any) -> str:
    try:
        import_module("sklearn.utils.validation").check_is_fitted(estimator)
    except (ValueError, TypeError):
        return "not fitted"
    return "fitted"


def _features(estimator: Any, mentioned: Set[str], room: int) -> Iterator[str]:
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        parts = [typed_name(name) for name in names]
        first = [i for i, name in enumerate(names) if is_mentioned(name, mentioned)]
        shown = [parts[i] for i in fitting(parts, first, room - 50)]
        yield f"takes {count(len(parts), 'column')}: {', '.join(and_more(shown, len(parts)))}"
    elif number := getattr(estimator, "n_features_in_", None):
        yield f"takes {count(number, 'feature')}"


def _changed(estimator: Any) -> dict[str, Any]:
    """The parameters that are not at their defaults."""
    declared = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in declared or show(value) != show(declared[name].default)
    }


def _is_step_list(value: object) -> bool:
    """As the `steps` of a pipeline, the `transformers` of a column transformer and an ensemble's members."""
    return (
        isinstance(value, list | tuple)
        and all(isinstance(item, list | tuple) and len(item) in (2, 3) for item in value)
        and any(_is_estimator(item[1]) for item in value)
    )


def _steps(estimator: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each estimator inside this one, with its name and the columns that it is given, if any."""
    for name, value in estimator.get_params(deep=False).items():
        if _is_estimator(value):
            yield name, value, None
        elif _is_step_list(value):
            yield from ((step[0], step[1], step[2] if len(step) == 3 else None) for step in value)


def _step_lines(estimator: Any, sample: bool, depth: int = 0) -> Iterator[str]:
    for name, step, columns in _steps(estimator) if depth < _DEEPEST else ():
        where = "selected columns" if callable(columns) else show(columns, 200)
        what = (
            _call(step, sample) if _is_estimator(step) else step if isinstance(step, str) else "passthrough"
        )
        yield f"{'  ' * depth}- {typed_name(name)}: {what}" + ("" if columns is None else f" on {where}")
        if _is_estimator(step):
            yield from _step_lines(step, sample, depth + 1)


def _call(estimator: Any, sample: bool) -> str:
    """A parameter can be data, as a vocabulary or a fill value is."""
    arguments = (
        f"{name}={_argument(value) if sample else '...'}"
        for name, value in _changed(estimator).items()
        if not _is_estimator(value) and not _is_step_list(value)
    )
    return f"{type(estimator).__name__}({clip(', '.join(arguments), 300)})"


def _argument(value: Any) -> str:
    return "None" if value is None else getattr(value, "__name__", None) or show(value, 80)
