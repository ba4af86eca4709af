"""Take a snapshot, run the loop until the check passes, and make a patch or a branch of the fix."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agentnb.cli.fix import branch
from agentnb.context.sharing import sharing_policy
from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.run.repo import set_up_repo
from agentnb.run.start import start
from agentnb.settings import Settings
from agentnb.state import Watcher
from agentnb.verifiers.repo.edit_policy import EditPolicy
from agentnb.verifiers.repo.patch import patch_of
from agentnb.verifiers.repo.tree import Tree, find_root, snapshot


@dataclass(frozen=True)
class FixOptions:
    check: str
    task: str
    edit: Sequence[str]
    protect: Sequence[str]
    tool: Sequence[str]
    branch: str | None


@dataclass(frozen=True)
class Repair:
    run: Run
    patch: bytes = b""  # empty unless a fix was needed and found
    description: str = ""


def repair(options: FixOptions, settings: Settings, watch: Watcher) -> Repair:
    if not options.check.strip():
        raise AgentError('The check is empty. Give a command, as in `--check "python -m pytest"`.')
    sharing_policy(settings.share).require_values("a repair shows the model files and what the check prints")
    tools = [_tool(name) for name in options.tool]
    base = "" if options.branch is None else branch.base_of(find_root(Path.cwd()), options.branch)
    tree = snapshot(Path.cwd(), settings.max_input, base)
    allowed, protected = ([_glob(glob, tree) for glob in globs] for globs in (options.edit, options.protect))
    run = Run(options.task.strip() or f"Make `{options.check}` pass", "patch", tests=options.check)
    set_up = partial(set_up_repo, run.task, options.check, EditPolicy(tree, allowed, protected), tools)
    run = start(run, set_up, settings, watch)
    if not (files := run.outputs.get("files")):
        return Repair(run)
    description, notes = branch.description(run, run.outputs["fixed"], list(files)), list(run.notes)
    if options.branch:
        branch.commit(tree.root, options.branch, base, files, branch.message(run, description))
        notes.append(f"Committed to the new branch {options.branch}.")
    elif tree.folder != ".":
        notes.append(f"The patch's paths start from {tree.root}. Run `git apply` there.")
    return Repair(replace(run, notes=notes), patch_of(tree, files), description)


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
