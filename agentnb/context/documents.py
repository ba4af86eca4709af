"""What the model is told for a document, which it writes from the values themselves."""

import hashlib
import json
import os
from dataclasses import replace
from datetime import date, timedelta
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

from agentnb.cell.suite import Suite
from agentnb.cell.task import Task
from agentnb.context.facts import for_document, in_passing
from agentnb.context.sharing import LONGEST_SOURCE, SharingPolicy
from agentnb.record import RunWarning
from agentnb.text.phrases import joined, quoted

_MOST_WHOLE_FILES = 3


def store_of(task: Task, store: str, sharing: SharingPolicy) -> Path:
    """Give other data another store: code is run again on new data, but a document is not written again."""
    if not (task.inputs or task.files):
        return Path(store)
    facts = document_facts(replace(task, suite=Suite(), spoken=()), type(sharing)(is_local=True))
    sources = json.dumps([facts["inputs"], facts["files"]], sort_keys=True)
    return Path(store, "documents", hashlib.sha256(sources.encode()).hexdigest()[:12])


def document_facts(task: Task, sharing: SharingPolicy) -> dict[str, Any]:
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


def unseen(task: Task, sharing: SharingPolicy) -> list[RunWarning]:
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
