"""What the model is told about a task's inputs and files."""

import re
from collections.abc import Sequence
from typing import Any

from agentnb.cell.mentions import spoken_words
from agentnb.cell.path_variables import expression
from agentnb.cell.task import Task, words
from agentnb.context import granted_files, libraries
from agentnb.context.holdings import holdings
from agentnb.context.inventory import by_relevance, terms_of
from agentnb.context.sharing import SharingPolicy, sharing_policy
from agentnb.databases.sources import source_of
from agentnb.sandbox.sidecars import written_with
from agentnb.settings import Settings, size_text
from agentnb.text.phrases import first_few
from agentnb.text.words import folded, names_in, runs
from agentnb.values.comparing.compare import is_table
from agentnb.values.describing.outline import outline
from agentnb.values.lazy.tables import engine_of
from agentnb.values.table import as_table, column_labels

# In characters.
_ALL_INPUTS, _ONE_INPUT, _USEFUL, _KIND_ALONE = 14_000, 6000, 700, 20
_ALL_MODULES = 6000
ALL_DATABASES = 30_000
_FOR_A_LIBRARY = 200  # of the room, for each one that is named
_MOST_CATEGORIES = 20
_PARTS_READ = 5000  # of an input, in search of a live database


def for_document(task: Task, sharing: SharingPolicy) -> dict[str, Any]:
    """The values for a document's template. They pick its folder in the store, so their wording is fixed."""
    mentioned = terms_of(task)
    limit, passing = min(2000, 8000 // max(1, len(task.inputs))), in_passing(task)
    inputs = {
        name: (SharingPolicy() if name in passing else sharing).describe(value, mentioned, limit)
        for name, value in task.inputs.items()
    }
    inputs = _with_databases(inputs, _databases(task), task, sharing, ALL_DATABASES, profile=False)
    return _facts(task, inputs, granted_files.for_document(task.files, sharing))


def for_code(task: Task, settings: Settings, room: int | None = None) -> dict[str, Any]:
    """The values for the templates that ask for code and for tests.

    The libraries, inputs and files are described in about `room` characters, if they would take more.
    """
    sharing, installed = sharing_policy(settings.share), libraries.installed(settings)
    named = first_few(installed, room // _FOR_A_LIBRARY if room else len(installed))
    databases = _databases(task)
    has_others = not all(map(source_of, task.inputs.values()))
    wanted = _ALL_INPUTS * has_others + granted_files.ROOM * bool(task.files)
    wanted += _ALL_MODULES * bool(settings.packages) + ALL_DATABASES * bool(databases)
    scale = min(1, (room - len(named)) / wanted) if room and wanted else 1
    text = f"{task.text}\n{task.suite.tests}"
    # Each step of a plan has all its files, and most work on earlier results.
    paths = {name for grant in task.path_grants if grant.flag == "--file" for name in grant.variables}
    is_later = task.only_named and task.inputs.keys() - paths and not spoken_words(text, paths)
    describe = granted_files.unless_named if is_later else granted_files.for_code
    files = describe(task.files, sharing, text, int(granted_files.ROOM * scale))
    files += libraries.own_modules(settings.packages, text, sharing.shares_values, int(_ALL_MODULES * scale))
    parts = {part for path in task.write for part in written_with(path)}
    outputs = (path for path in task.write if path not in parts)
    files += [f"Write the output {'under' if path[-1] == '/' else 'at'} {path!r}." for path in outputs]
    files += [
        f"The path to {'read' if grant.flag == '--file' else 'write'} is given by "
        f"`{expression(grant.typed)}`, which will change. Use that, and copy no part of today's path."
        for grant in task.path_grants
        if grant.variables
    ]
    inputs = _profiles(task, sharing, int(_ALL_INPUTS * scale))
    inputs = _with_databases(inputs, databases, task, sharing, int(ALL_DATABASES * scale), profile=True)
    return _facts(task, inputs, files) | {
        "test_only": task.test_only if task.reserved else (),
        "missing": [name for name in task.missing if name not in words(task.suite.tests)],
        "has_notebook": task.context.shared and bool(task.context.variables),
        "libraries": named,
        "limits": (
            f"Your code has {settings.timeout:g} seconds, and {size_text(settings.memory)} of memory beyond "
            "its inputs. Only your colleague can raise these limits."
        ),
    }


def in_passing(task: Task) -> Sequence[str]:
    """The tables that are only plain words in a task that points at other data, or maybe not even words."""
    points_at_data = any(is_table(value) for name, value in task.inputs.items() if name not in task.spoken)
    return task.spoken if points_at_data or task.files else task.unsure


def _databases(task: Task) -> list[tuple[str, object]]:
    """The inputs that are live databases, and each other one with the first input that holds it."""
    found = [(name, value) for name, value in task.inputs.items() if source_of(value)]
    for name, value in task.inputs.items():
        held = (source.value for source in holdings(name, value, _PARTS_READ).live)
        found += [(name, each) for each in held if all(each is not other for _, other in found)]
    return found


def _with_databases(
    inputs: dict[str, str],
    databases: Sequence[tuple[str, object]],
    task: Task,
    sharing: SharingPolicy,
    room: int,
    profile: bool,
) -> dict[str, str]:
    """They have room of their own, since each is many tables."""
    own = {name for name, value in databases if value is task.inputs[name]}  # `engine` means no `engine_log`
    inputs, mentioned = dict(inputs), terms_of(task) - set(map(folded, own))
    for name, value in databases:
        text = sharing.describe(value, mentioned, room // len(databases), profile)
        inputs[name] = text if value is task.inputs[name] else f"{inputs[name]}\nIt holds a {text}"
    return inputs


def _profiles(task: Task, sharing: SharingPolicy, total: int) -> dict[str, str]:
    """Among many inputs, those that matter most get room for their columns, and the rest only their kind."""
    described, room = {}, total
    for done, (name, value) in enumerate(by_relevance(task.inputs, task).items()):
        left = len(task.inputs) - done
        limit = min(
            max(room // left, _USEFUL),
            _ONE_INPUT,
            max(room - _KIND_ALONE * (left - 1), room - total // 2),
        )
        has_room = limit >= _USEFUL // 4 and not source_of(value)
        described[name] = _profile(name, task, sharing, limit) if has_room else outline(value).kind
        room -= len(described[name])
    return {name: described[name] for name in task.inputs}


def _profile(name: str, task: Task, sharing: SharingPolicy, limit: int) -> str:
    """A plain word may not mean the table at all, so it shows only what the task is likely to need."""
    value, is_aside = task.inputs[name], name in in_passing(task)
    mentioned = terms_of(task)
    if name not in task.spoken:
        return sharing.describe(value, mentioned, limit, True)
    if is_aside and not (as_table(value) or engine_of(value)):
        return SharingPolicy().describe(value, mentioned, limit)

    # A column is not asked for by a longer name that holds its own.
    text = folded(f"{task.text}\n{task.suite.tests}")
    known = [*task.inputs, *task.outputs, *column_labels(task.inputs.values())]
    said = {*words(text), *names_in(text, {word for each in known for word in words(folded(each))})}

    def quotes(label: object, cells: Sequence[object]) -> bool:
        parts = runs(folded(str(label)[:200]))
        return (bool(parts) and said.issuperset(parts)) or not (is_aside or _is_free_text(cells))

    return sharing.describe(value, mentioned, limit, True, quotes)


def _is_free_text(cells: Sequence[object]) -> bool:
    """As names, addresses and notes are, and categories, dates and amounts are not."""
    texts = [
        cell if isinstance(cell, str) else repr(cell)
        for cell in cells
        if isinstance(cell, str | bytes | dict | list)
    ]
    is_category = len(set(texts)) <= min(_MOST_CATEGORIES, len(texts) - 1)
    return not is_category and any(re.search(r"[^\W\d_]{2}", text) for text in texts)


def _facts(task: Task, inputs: dict[str, str], files: list[str]) -> dict[str, Any]:
    return {
        "task": task.text,
        "tests": task.suite.tests.strip(),
        "inputs": inputs,
        "files": files,
        "outputs": task.outputs,
        "in_place": task.in_place,
        "env": task.env,
        "hosts": task.hosts,
    }
