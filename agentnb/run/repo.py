"""Setting up a run that repairs a repository."""

from collections.abc import Sequence
from dataclasses import replace

from agentnb.agent.agent import Agent, Guidance
from agentnb.agent.briefs import RepoBrief
from agentnb.cell.task import Task
from agentnb.errors import AgentError
from agentnb.run.start import Services, Setup
from agentnb.state import Note, Phase, Stopped
from agentnb.text.phrases import first_few
from agentnb.verifiers.repo.checker import Checker, uploads_of
from agentnb.verifiers.repo.edit_policy import EditPolicy, named_by
from agentnb.verifiers.repo.verifier import RepoVerifier
from agentnb.workspace.workspace import Workspace


def set_up_repo(task: str, check: str, policy: EditPolicy, tools: Sequence[str], services: Services) -> Setup:
    tree, progress, timeout = policy.tree, services.progress, services.settings.timeout
    checker = Checker(check, tree, services.sandbox(uploads_of(tree), tools=tools), timeout)
    if left_out := first_few(tree.left_out, 5):
        progress(Note(f"The branch starts from HEAD, so uncommitted changes were left out: {left_out}."))
    progress(Phase("running the check"))
    before = checker.baseline()
    if before.attempt.passed:
        raise Stopped("pass", "the check already passes")
    if before.report.status is None:
        progress(Note(f"The check timed out after {timeout:g} s. If it is only slow, raise `--timeout`."))
    policy = replace(policy, check_files={*named_by(check, tree), *before.report.check_files})
    _refuse_pointless(policy)
    verifier = RepoVerifier(task, checker, before, policy)
    return Setup(
        Agent(services.model, RepoBrief(services.model, Task(task), verifier), Guidance()),
        Workspace(verifier),
    )


def _refuse_pointless(policy: EditPolicy) -> None:
    """A glob can also name a file that is yet to be written."""
    if policy.editable or any("*" not in glob and not policy.refusal(glob) for glob in policy.allowed):
        return
    if policy.allowed:
        raise AgentError(
            f"`--edit` matches no file that may be edited: {', '.join(policy.allowed)}. "
            "Globs start from this folder, and tests and configuration must be named as such."
        )
    raise AgentError(
        "No file may be edited: each is a test, is configuration, or is named by the check. "
        "Name those to change with `--edit`."
    )
