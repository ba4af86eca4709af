"""Keep a step's last result, so that its code need not run while all that it is given is unchanged.

The file holds what the sandbox gave, as it gave it, and is trusted no further.
The clock and random numbers are not in its key, nor is the content of an `image` under the same tag.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np

from agentnb.cell.task import words
from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.record import RunWarning
from agentnb.sandbox.client import Outcome
from agentnb.sandbox.uploads import Uploads, fingerprint
from agentnb.settings import Settings
from agentnb.state import Note, Progress, Review
from agentnb.steps.cache import own_source
from agentnb.steps.store import is_verifying
from agentnb.steps.store_file import put_in_store
from agentnb.text.masking import Secrets
from agentnb.validation import validator
from agentnb.values.comparing.stable_digest import stable_digest
from agentnb.values.packing.pack import library_folders
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.verifiers.inline_tests import InlineTests

FORMAT = 1
_FOLDER = "results"
_LONGEST_HEADER = 2**27  # bytes; it holds the figures
_FROM_RERUNS = ("unstable", "ignores-inputs")


@dataclass(frozen=True)
class Stamp:
    """It names one run of the code, also when a later one takes that result."""

    key: str  # a digest of all that the job was given, but for its variables
    run: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class _Header:
    format: int
    stamp: Stamp
    inputs: dict[str, tuple[str, str]]  # for each variable, a digest of its pickle and a stable one
    outcome: Outcome[CodeReport]
    warnings: list[RunWarning]
    checksum: str  # of the result blob


@dataclass(frozen=True)
class Cached:
    stamp: Stamp
    outcome: Outcome[CodeReport]
    blob: memoryview
    warnings: Sequence[RunWarning] = ()  # those that the audit found by running the code again


class ResultCache:
    """One step's file: a line with the header's checksum, a line with the header, and the result blob."""

    def __init__(self, name: str, settings: Settings, progress: Progress, secrets: Secrets) -> None:
        self._name, self._settings, self._progress, self._secrets = name, settings, progress, secrets
        self._path = Path(settings.store, _FOLDER, name)

    def stamped(self, job: RunCode, tests: InlineTests) -> tuple[RunCode, Stamp | None]:
        """Call it as an attempt starts. The job loses what only the tests use, so that they can change."""
        if self._why_unused(job, tests):
            return job, None
        unused = set(tests.task.test_only).difference(words(job.code))
        inputs = {name: key for name, key in job.given.inputs.items() if name not in unused}
        return replace(job, given=replace(job.given, inputs=inputs)), Stamp(self._key(job, tests))

    def get(self, key: str, job: RunCode, tests: InlineTests) -> Cached | None:
        if not os.path.isfile(self._path):
            return None
        try:
            with self._path.open("rb") as file:
                header = _read_header(file)
                if not (header and header.stamp.key == key and _has_inputs(header, job, tests)):
                    return None
                size = min(header.outcome.kept, self._settings.max_input)
                blob = np.empty(size, np.uint8).data  # a bytearray would first be filled with zeros
                if file.readinto(blob) != header.outcome.kept or fingerprint([blob]) != header.checksum:
                    raise ValueError
                return Cached(header.stamp, header.outcome, blob, header.warnings)
        except (OSError, ValueError) as error:
            what = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "is damaged"
            self._progress(Note(f"The cache {self._path} {what}, so the code was run to rebuild it."))
            return None

    def keeping(self, review: Review, job: RunCode, tests: InlineTests, made: Cached | None) -> Review:
        """Have the result kept if this pass comes to stand."""
        why = _why_incomplete(made) if made else self._why_unused(job, tests)
        if why or not made:
            return replace(review, findings=[*review.findings, _not_cached(why)])
        warnings = [w for w in review.findings if isinstance(w, RunWarning) and w.kind in _FROM_RERUNS]

        def commit() -> None:
            review.commit()
            try:
                why = self._put(job, tests, replace(made, warnings=warnings))
            except OSError as error:
                why = f"{self._path.parent} cannot be written ({error.strerror})"
            except KeyboardInterrupt:  # which leaves the pass standing
                why = "that was interrupted"
            if why:
                self._progress(_not_cached(why))

        return replace(review, commit=commit)

    def _why_unused(self, job: RunCode, tests: InlineTests) -> str:
        task, live = tests.task, tests.sandbox.uploads.databases
        reasons = {
            "`verify` always runs the code": is_verifying(),
            "`strict` always runs the code, to audit it": self._settings.strict,
            "the step writes files": task.write,
            "the step can reach a host": task.hosts,
            "the step reads a database": any(
                database_of(task.inputs[n]) or n in live for n in job.given.inputs
            ),
            "the tests have to run beside the code": job.beside,
        }
        return next((why for why, holds in reasons.items() if holds), "")

    def _put(self, job: RunCode, tests: InlineTests, made: Cached) -> str:
        """Say why not, if it is not kept."""
        if _have_changed(tests.sandbox.uploads):
            return "a granted file changed during the run"
        inputs = {name: (pickled, _stable(name, tests)) for name, pickled in job.given.inputs.items()}
        outcome = replace(made.outcome, output=self._secrets.mask(made.outcome.output))
        header = _Header(FORMAT, made.stamp, inputs, outcome, list(made.warnings), fingerprint([made.blob]))
        line = f"{json.dumps(asdict(header))}\n".encode()
        content = b"".join([_checksum(line), line, made.blob])
        secrets = self._secrets.always.intersection(job.given.env.values())
        escaped = {json.dumps(secret)[1:-1] for secret in secrets}
        if any(os.fsencode(text) in content for text in secrets | escaped):
            return "it holds a secret"
        store = Path(self._settings.store)
        put_in_store(store, f"{_FOLDER}/.gitignore", b"*\n")
        put_in_store(store, f"{_FOLDER}/{self._name}", content)
        return ""

    def _key(self, job: RunCode, tests: InlineTests) -> str:
        """Files count by their names, bytes and order in time, and libraries by their installed versions."""
        settings, given, files = self._settings, job.given, tests.sandbox.uploads.file_blob
        environment = tests.sandbox.environment_of(job.code)
        changed = {path: times[1] for path, times in tests.sandbox.uploads.times.items()}
        ranks = {time: rank for rank, time in enumerate(sorted(set(changed.values())))}
        facts = (
            (own_source(), environment, settings.image, settings.base_image),
            sorted(record.name for folder in library_folders() for record in folder.glob("*-*.*-info")),
            repr(replace(job, given=replace(given, inputs={}, files_key="", times={}, imports={}, env={}))),
            files and fingerprint(files.chunks()),
            sorted((path, ranks[time]) for path, time in changed.items()),
        )
        return _with_secrets(stable_digest(facts), given.env)


def _not_cached(why: str) -> Note:
    return Note(f"The result was not cached, since {why}.")


def _with_secrets(key: str, env: Mapping[str, str]) -> str:
    """Salted and slow, so that the key is no quick way to try guesses at a password."""
    values = json.dumps(env, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", values, key.encode(), 200_000).hex() if env else key


def _checksum(line: bytes) -> bytes:
    return f"{fingerprint([line])}\n".encode()


def _read_header(file: IO[bytes]) -> _Header | None:
    """Raise ValueError if it is damaged. A sound one of another release is only a miss."""
    checksum, line = file.readline(100), file.readline(_LONGEST_HEADER)
    if checksum != _checksum(line):
        raise ValueError
    try:
        header: _Header = validator(_Header).validate_json(line)
    except ValueError:
        return None
    return header


def _has_inputs(header: _Header, job: RunCode, tests: InlineTests) -> bool:
    """The pickle's digest is at hand, so the slower one is needed only where that differs."""
    return header.inputs.keys() == job.given.inputs.keys() and all(
        pickled == job.given.inputs[name] or (stable and stable == _stable(name, tests))
        for name, (pickled, stable) in header.inputs.items()
    )


def _stable(name: str, tests: InlineTests) -> str:
    if name not in tests.sandbox.uploads.sampled:
        with suppress(Exception):  # a user's object can raise anything
            return stable_digest(tests.task.inputs[name])
    return ""


def _why_incomplete(made: Cached) -> str:
    report = made.outcome.report
    if report.files:
        return "the code writes files, which its tests may read"
    return (
        "not all of it can leave the sandbox" if report.inexact or len(made.blob) < made.outcome.kept else ""
    )


def _have_changed(uploads: Uploads) -> bool:
    times = uploads.times
    return any(not os.path.isfile(path) or os.stat(path).st_mtime_ns != times[path][1] for path in times)
