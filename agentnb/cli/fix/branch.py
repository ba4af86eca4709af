"""Commit a fix to a new branch, without touching the user's index or work tree, and describe it."""

import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.render.text import inert
from agentnb.text.phrases import and_more, count, fenced
from agentnb.verifiers.repo import git
from agentnb.verifiers.repo.tree import File

_MOST_LISTED = 20


def base_of(root: Path, name: str) -> str:
    """Return the commit that the branch will start from. Raise now what would stop it after the work."""
    try:
        valid = git.line(root, "check-ref-format", "--branch", name) == name
    except git.GitError:
        valid = False
    if not valid:
        raise AgentError(f"{name!r} cannot be a branch's name. Use one such as fix/rounding.")
    for other in git.line(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split():
        if f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/"):
            raise AgentError(f"The branch {other} exists. Give `--branch` another name, or delete that one.")
    try:
        return git.line(root, "rev-parse", "--verify", "HEAD^{commit}")
    except git.GitError:
        raise AgentError(
            "`--branch` needs a commit to start from. Make one, or leave the flag out."
        ) from None


def commit(root: Path, name: str, base: str, files: Mapping[str, File], message: str) -> None:
    with tempfile.TemporaryDirectory(prefix="agentnb-") as folder:
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        git.git(root, "read-tree", base, env=index)
        for path, file in files.items():
            blob = git.line(root, "hash-object", "-w", "--stdin", f"--path={path}", stdin=file.data)
            listed = git.line(root, "--literal-pathspecs", "ls-tree", base, "--", path)
            mode = listed.partition(" ")[0] or f"{file.mode:o}"  # not every file system keeps modes
            git.git(root, "update-index", "--add", "--cacheinfo", mode, blob, path, env=index)
        tree = git.line(root, "write-tree", env=index)
    made = git.line(root, "commit-tree", tree, "-p", base, stdin=message.encode(), env=_identity(root))
    git.git(root, "update-ref", "-m", "agentnb fix", f"refs/heads/{name}", made, "")


def _identity(root: Path) -> dict[str, str]:
    """Name agentnb as the author only where git knows no user, as is common in a scheduled job."""
    variables: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        try:
            git.git(root, "var", f"GIT_{role}_IDENT")
        except git.GitError:
            variables |= {f"GIT_{role}_NAME": "agentnb", f"GIT_{role}_EMAIL": "agentnb@localhost"}
    return variables


def message(run: Run, description: str) -> str:
    """Write the commit message. A short task is its subject already."""
    subject = description.partition("\n")[0]
    if subject == run.task and len(subject) <= 72:
        return description
    return f"{textwrap.shorten(subject, 72, placeholder='…')}\n\n{description}"


def description(run: Run, failed: Sequence[str], paths: Sequence[str]) -> str:
    """Write Markdown for a pull request. What came from the repository or the model stands in fences."""
    parts = [
        run.task,
        "This check failed before the change and passes with it, in a sandbox with no network:",
        _fenced([run.tests]),
        *(["Tests that failed before:", _fenced(failed)] if failed else []),
        "Files changed:",
        _fenced(paths),
        *(["Warnings:", _fenced([warning.message for warning in run.warnings])] if run.warnings else []),
        f"Written by the model `{run.model}` through `agentnb fix`, "
        f"in {count(len(run.attempts), 'attempt')}. Nothing but the check has reviewed it.",
    ]
    return inert("\n\n".join(parts)) + "\n"


def _fenced(lines: Sequence[str]) -> str:
    return fenced("\n".join(and_more(lines[:_MOST_LISTED], len(lines))))
