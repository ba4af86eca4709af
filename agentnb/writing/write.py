"""A pass under `--write` stands only once its files are in place, and read as its tests read them."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.record import RunWarning
from agentnb.sandbox.files import lying_at
from agentnb.state import Note, Phase, Progress, Review, Stopped, Written
from agentnb.text.phrases import joined
from agentnb.verifiers.code.rehearsal import Rehearsal
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.interface import Verifier
from agentnb.writing.replace_files import replace_files
from agentnb.writing.written import WrittenFiles, content_digest

_NOT_OURS = "exists, and is not as this cell last wrote it. Move it away, or choose another path"
_THROUGH_A_LINK = "leads through a link. Give `--write` the path that the link points to"
_SAMPLED = (
    "the sandbox had only a sample of the rows. "
    "Drop `--sample`. Or drop `--write`, then insert the code and run it, which writes them all"
)


def refuse_to_overwrite(files: WrittenFiles) -> None:
    """Raise before the model is asked for code whose file could not be written."""
    for grant in files.grants:
        if os.path.isfile(grant) and not files.is_ours(Path(grant)):
            raise AgentError(f"`--write {grant}`: that file {_NOT_OURS}.")


class FileWriter:
    """A verifier whose review of a pass also gets its files ready to be written, or ends the run."""

    def __init__(self, verifier: Verifier[CodeVerdict], files: WrittenFiles, progress: Progress) -> None:
        self.identity, self.verify, self._review = verifier.identity, verifier.verify, verifier.review
        self._files, self._progress = files, progress

    def review(self, passed: CodeVerdict) -> Review:
        self._progress(Phase("checking the files"))
        self._files.reread()
        _refuse_a_part(passed)
        change, warnings = _Change(passed, self._files), list[RunWarning]()
        change.refuse_obstacles()
        stale = change.choose_stale(warnings.append)
        review = self._review(passed)
        commit = partial(change.make, stale, self._progress)
        return replace(review, findings=[*warnings, *review.findings], commit=commit)


class _Change:
    def __init__(self, passed: CodeVerdict, files: WrittenFiles) -> None:
        self._passed, self._files = passed, files
        self._new = {Path(name): content for name, content in passed.execution.contents.items()}
        self._digests = {path: hashlib.sha256(content).hexdigest() for path, content in self._new.items()}
        self._rehearsal = Rehearsal(passed.tests, passed.execution)
        # The tests have seen the granted files. By inode, since one file can be spelt in several ways.
        granted = [Path(name) for name, _ in passed.execution.job.given.files]
        seen = set(map(_inode, [*self._new, *granted]))
        folders = {folder for path in self._new for folder in path.parents}
        self._others = {path for path in lying_at(files.grants) if _inode(path) not in seen} - folders
        self._in_the_way = set(filter(os.path.isfile, folders))  # of a folder that is to be made

    def refuse_obstacles(self) -> None:
        if linked := [path for path in self._new if not _stays_inside(path, self._files.grants)]:
            raise _not_written(f"{_listed(linked)} {_THROUGH_A_LINK}")
        replaced = [*filter(os.path.lexists, self._differing()), *self._in_the_way]
        if theirs := [path for path in replaced if not self._files.is_ours(path)]:
            raise _not_written(f"{_listed(theirs)} {_NOT_OURS}")

    def choose_stale(self, warn: Callable[[RunWarning], None]) -> set[Path]:
        """Choose the step's earlier files that this run supersedes. The tests must pass beside the rest."""
        others, passes_beside = self._others, self._rehearsal.passes_beside
        earlier = set(filter(self._files.is_ours, others))
        stale = self._files.written_with(self._new, earlier)  # that run wrote these files, and more
        if not passes_beside(others - stale):
            stale = earlier
        # Only a second run of the code tells a random name from next month's, so it is asked for last.
        if folders := self._random_folders(others - stale):
            for part in (path for path in earlier - stale if path.parent in folders and path not in stale):
                stale |= {part, *self._files.written_with([part], earlier)}
            stale |= {path for path in others if path.parent in folders and self._is_renamed(path)}
        if not passes_beside(others - stale):
            raise self._explain(others - stale)
        if doubtful := (earlier | self._like_new(others, folders)) - stale:
            message = (
                f"This run did not write {_listed(doubtful)}, and code that reads the whole folder will find "
                "that too. Delete what is outdated."
            )
            warn(RunWarning("earlier-files", message))
        return stale

    def make(self, stale: set[Path], progress: Progress) -> None:
        self.refuse_obstacles()  # again, since the audit and the model take time
        if edited := [path for path in stale if not (self._files.is_ours(path) or self._is_renamed(path))]:
            raise _not_written(f"{_listed(edited)} changed during the run. Run the cell again")
        differing = self._differing()
        # The same bytes do not make another step's file this one's.
        theirs = {
            p for p in self._new.keys() - differing if self._files.writers(p) and not self._files.is_ours(p)
        }
        try:
            replace_files({path: self._new[path] for path in differing}, stale | self._in_the_way)
        except OSError as error:
            raise _not_written(
                f"{joined(self._files.grants)} cannot be written ({error.strerror}). "
                "Mend that, or choose another path"
            ) from None
        self._remove_emptied_folders(stale)
        progress(Written(list(self._passed.execution.contents)))
        if stale:
            progress(Note(f"Removed {_listed(stale)}, from an earlier run of this step."))
        try:
            self._files.note({path: digest for path, digest in self._digests.items() if path not in theirs})
        except OSError as error:
            message = (
                f"The store cannot record the files ({error.strerror}), so a later run cannot replace them."
            )
            progress(RunWarning("store", message))

    def _differing(self) -> list[Path]:
        return [path for path, digest in self._digests.items() if content_digest(path) != digest]

    def _random_folders(self, staying: set[Path]) -> set[Path]:
        added = {path.parent for path in self._new if not os.path.lexists(path)}
        return self._rehearsal.random_folders if self._like_new(staying, added) else set()

    def _like_new(self, paths: set[Path], folders: Collection[Path]) -> set[Path]:
        """Those in one of `folders` that have the ending of a new file there."""
        kinds = {(path.parent, path.suffix) for path in self._new if path.parent in folders}
        return {
            path for path in paths if (path.parent, path.suffix) in kinds and not path.name.startswith(".")
        }

    def _is_renamed(self, path: Path) -> bool:
        """Whether no step claims it and a new file beside it has its bytes, as in a clone with no record."""
        twins = {digest for new, digest in self._digests.items() if new.parent == path.parent}
        return content_digest(path) in twins and not self._files.writers(path)

    def _explain(self, others: set[Path]) -> Stopped:
        if others and self._rehearsal.passes_beside(()):
            shown = [path for path in others if not path.name.startswith(".")] or others
            return _not_written(
                f"the tests do not pass beside {_listed(shown)}, which this cell did not write or which has "
                "changed since. Move that away, or give `--write` a folder of its own"
            )
        if left := self._passed.execution.files.left:
            return _not_written(
                f"the tests do not pass without {_listed(dict(left))}, and no hidden file comes out"
            )
        return _not_written(
            "the tests fail when they are run again on the files as they would be written. "
            "Only the names and contents of files come out, with no mode, time or empty folder"
        )

    def _remove_emptied_folders(self, removed: Iterable[Path]) -> None:
        for path in removed:
            with suppress(OSError):
                for folder in path.parents:
                    if any(Path(grant) in folder.parents for grant in self._files.grants):
                        folder.rmdir()


def _refuse_a_part(passed: CodeVerdict) -> None:
    """It would pass for the whole."""
    task, missed = passed.tests.task, passed.execution.files.missed
    if not passed.tests.sandbox.uploads.sampled.keys().isdisjoint({**task.inputs, **task.hidden_inputs}):
        raise _not_written(_SAMPLED)
    if reasons := dict.fromkeys(why for _, why in missed):
        paths = {why: _listed(path for path, reason in missed if reason == why) for why in reasons}
        raise _not_written("; ".join(f"{paths[why]} cannot come out, as {why[:100]}" for why in reasons))


def _stays_inside(path: Path, grants: Sequence[str]) -> bool:
    real = Path(os.path.realpath(path.parent), path.name)
    roots = (os.path.realpath(g) if Path(g) != path else real for g in grants if path.is_relative_to(g))
    return not os.path.islink(path) and any(map(real.is_relative_to, roots))


def _inode(path: Path) -> object:
    with suppress(OSError):
        facts = os.lstat(path)
        return facts.st_dev, facts.st_ino or os.path.abspath(path)
    return path


def _listed(paths: Iterable[str | Path]) -> str:
    return joined(sorted(str(path)[:200] for path in paths))


def _not_written(why: str) -> Stopped:
    return Stopped("not-written", f"no file was written, since {why}")
