"""From a failing check to a fix: a snapshot, a sandbox, and the loop."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.journal import Journal, Watcher
from agentnb.loop import loop
from agentnb.model.author import Model, Writer
from agentnb.record import Run
from agentnb.repair import branch
from agentnb.repair.checker import Checker, cargo_of
from agentnb.repair.patch import patch_of
from agentnb.repair.rights import Rights, named_by
from agentnb.repair.tree import Tree, find_root, snapshot
from agentnb.repair.verifier import CommandVerifier
from agentnb.sandbox.lease import lease
from agentnb.settings import Settings
from agentnb.wiring import journal_of


@dataclass(frozen=True)
class Order:
    check: str
    task: str = ""
    edit: Sequence[str] = ()
    protect: Sequence[str] = ()
    tools: Sequence[str] = ()
    branch: str | None = None
    folder: Path = field(default_factory=Path.cwd)


@dataclass(frozen=True)
class Repair:
    run: Run
    patch: bytes = b""  # empty unless a fix was needed and found
    description: str = ""


def repair(order: Order, settings: Settings, watch: Watcher | None = None) -> Repair:
    if not order.check.strip():
        raise AgentError('The check is empty. Give a command, as in `--check "python -m pytest"`.')
    if settings.share == "schema":
        raise AgentError(
            "`share` is `schema`, but a repair shows the model files and what the check prints. "
            "To allow that, add `--share sample`."
        )
    tools = [_tool(name) for name in order.tools]
    base = "" if order.branch is None else branch.base_of(find_root(order.folder), order.branch)
    tree = snapshot(order.folder, settings.max_input, base)
    allowed, protected = ([_glob(glob, tree) for glob in globs] for globs in (order.edit, order.protect))
    run = Run(order.task.strip() or f"Make `{order.check}` pass", "patch", tests=order.check)

    with (
        journal_of(run, settings, watch) as journal,
        lease(settings, journal, cargo_of(tree), tools=tools) as sandbox,
    ):
        if tree.left_out:
            journal.note(
                f"The branch starts from HEAD, so uncommitted changes were left out: {_some(tree.left_out)}."
            )
        journal.update(phase="running the check")
        checker = Checker(order.check, tree, sandbox, settings.timeout)
        before = checker.baseline()
        if before.attempt.passed:
            return Repair(journal.end("passed", "pass", "the check already passes"))
        if before.ran.status is None:
            journal.note(
                f"The check timed out after {settings.timeout:g} s. If it is only slow, raise `--timeout`."
            )
        rights = Rights(tree, allowed, protected, {*named_by(order.check, tree), *before.ran.judges})
        _refuse_pointless(rights)
        model = Model(settings, journal)
        verifier = CommandVerifier(checker, before, rights, model.prompts, journal)
        if loop(Writer(model, verifier.brief), verifier, journal).status == "passed":
            failed = [case.name for case in before.ran.cases if case.outcome == "failed"]
            return _deliver(order, tree, base, failed, journal)
    return Repair(journal.run)


def _deliver(order: Order, tree: Tree, base: str, failed: list[str], journal: Journal) -> Repair:
    files = journal.run.value
    description = branch.description(journal.run, failed, list(files))
    if order.branch:
        branch.commit(tree.root, order.branch, base, files, branch.message(journal.run, description))
        journal.note(f"Committed to the new branch {order.branch}.")
    elif tree.folder != ".":
        journal.note(f"The patch's paths start from {tree.root}. Run `git apply` there.")
    return Repair(journal.run, patch_of(tree, files), description)


def _tool(name: str) -> str:
    if not (path := shutil.which(os.path.expanduser(name))):
        raise AgentError(
            f"`--tool {name}`: there is no such program. Give a name on PATH, or an executable's path."
        )
    return os.path.abspath(path)  # not resolved: a link's own name is what the check calls


def _glob(glob: str, tree: Tree) -> str:
    from_root = tree.from_here(
        os.path.relpath(glob, tree.root / tree.folder) if os.path.isabs(glob) else glob
    )
    if from_root.partition("/")[0] == "..":
        raise AgentError(f"{glob} is outside the repository at {tree.root}. Name files inside it.")
    return from_root


def _refuse_pointless(rights: Rights) -> None:
    """A glob can also name a file that is yet to be written."""
    if rights.editable or any("*" not in glob and not rights.refusal(glob) for glob in rights.allowed):
        return
    if rights.allowed:
        raise AgentError(
            f"`--edit` matches no file that may be edited: {', '.join(rights.allowed)}. "
            "Globs start from this folder, and tests and configuration must be named as such."
        )
    raise AgentError(
        "No file may be edited: each is a test, is configuration, or is named by the check. "
        "Name those to change with `--edit`."
    )


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + f" and {len(paths) - 5:,} more" * (len(paths) > 5)
