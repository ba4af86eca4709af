"""How each kind of answer is asked for, read from a reply, and told what was wrong with it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol

from agentnb.agent import replies
from agentnb.agent.calls import Model
from agentnb.agent.edit_replies import read_edits
from agentnb.agent.feedback import Feedback
from agentnb.agent.proposals import Answer, LookRequest, Proposal, Words, proposal_in
from agentnb.agent.request import code_request
from agentnb.agent.tidy import standalone, with_imports
from agentnb.cell.task import Task
from agentnb.context.documents import document_facts
from agentnb.context.sharing import GAP
from agentnb.record import Attempt, Look
from agentnb.text.phrases import abridge
from agentnb.verifiers.code.verifier import CodeVerdict, CodeVerifier
from agentnb.verifiers.document.verifier import DocumentSpec, DocumentVerdict
from agentnb.verifiers.interface import V
from agentnb.verifiers.repo import edits
from agentnb.verifiers.repo.excerpts import Excerpt
from agentnb.verifiers.repo.verifier import RepoVerdict, RepoVerifier, failure_of, gist_of


@dataclass(frozen=True)
class Turn(Generic[V]):
    """Where a run stands when a reply comes."""

    earlier: Sequence[V]
    looks: Sequence[Look]
    may_look: bool
    is_afresh: bool  # the last failure ended its conversation
    is_asked_again: bool = False  # the reply before could not be used

    @property
    def has_passed(self) -> bool:
        return bool(self.earlier) and self.earlier[-1].attempt.passed


class Brief(Protocol[V]):
    @property
    def task(self) -> Task: ...

    @property
    def language(self) -> str:
        """That of the fence in which an answer is quoted."""

    @property
    def tests_by(self) -> str: ...

    @property
    def takes_words(self) -> bool: ...

    def prompt(self, room: int | None) -> tuple[str, str]:
        """Give the system prompt, and the request in about `room` characters."""

    def read(self, reply: str, turn: Turn[V]) -> Proposal:
        """Raise UnusableReply if the reply proposes nothing."""

    def explain(self, failed: V) -> Attempt:
        """Give the attempt its `feedback` and `gist`, within what may be shared."""


@dataclass(frozen=True)
class CodeBrief:
    model: Model
    verifier: CodeVerifier
    tests_by: str
    is_compared: bool = False  # as a second opinion is, which must give one result
    only_words: bool = False
    needs_code: bool = False  # as where the store has some, since words would drop out of `verify`
    language = "python"

    @property
    def task(self) -> Task:
        return self.verifier.task

    @property
    def takes_words(self) -> bool:
        return self.task.takes_words and not (self.task.maybe_outputs or self.is_compared or self.needs_code)

    @property
    def _takes_readings(self) -> bool:
        """Code that nobody chose must not reach a host, where it may do more than read."""
        return not (self.is_compared or self.only_words or self.task.hosts)

    def prompt(self, room: int | None) -> tuple[str, str]:
        task = self.task
        system = self.model.prompts.render(
            "system",
            looks=self.model.settings.max_looks,
            no_values_shown=task.context.shared and not task.inputs,
            outputs=task.outputs,
            words=self.takes_words,
            may_plan=not self.only_words,
            readings=self._takes_readings,
        )
        return system, code_request("code", task, self.model, room, tests_by=self.tests_by)

    def read(self, reply: str, turn: Turn[CodeVerdict]) -> Proposal:
        proposal = proposal_in(
            reply,
            self.task.outputs,
            lambda code: self.model.without_mask(standalone(code, self.task)),
            may_look=turn.may_look,
            may_talk=turn.has_passed or (self.takes_words and not turn.earlier),
            has_result=turn.has_passed,
            only_words=self.only_words,
            is_asked_again=turn.is_asked_again,
        )
        if isinstance(proposal, Answer | Words) and not self._takes_readings:
            return replace(proposal, readings=())
        if not isinstance(proposal, LookRequest):
            return proposal
        return prepared_look(self.model.without_mask(proposal.code), self.task, turn.looks)

    def explain(self, failed: CodeVerdict) -> Attempt:
        feedback = Feedback(failed.tests.task, self.model)
        found = failed.evidence
        return replace(failed.attempt, feedback=feedback.text(found), gist=feedback.gist(found))


def prepared_look(look: str, task: Task, earlier: Sequence[Look]) -> LookRequest:
    marker, _, code = look.partition("\n")
    return LookRequest(f"{marker}\n{with_imports(code, task, [each.code for each in earlier])}")


@dataclass(frozen=True)
class DocumentBrief:
    model: Model
    task: Task
    spec: DocumentSpec
    tests_by, takes_words = "user", False

    @property
    def language(self) -> str:
        return self.spec.kind

    def prompt(self, room: int | None) -> tuple[str, str]:
        """The request cannot be shortened, since the answer is written from it."""
        render, kind = self.model.prompts.render, self.spec.kind
        schemas = [json.dumps(rule.schema) for rule in self.spec.rules if rule.schema]
        facts = document_facts(self.task, self.model.sharing)
        return render("document-system", kind=kind), render("document", **facts, kind=kind, schemas=schemas)

    def read(self, reply: str, turn: Turn[DocumentVerdict]) -> Proposal:
        return Answer(self.model.without_mask(replies.document(reply, self.spec.kind)))

    def explain(self, failed: DocumentVerdict) -> Attempt:
        feedback, found = Feedback(self.task, self.model), failed.evidence
        gists = [*failed.problems, feedback.gist(found)] if found.failed or found.ended else failed.problems
        gist = abridge(" ".join("; ".join(gists or [feedback.gist(found)]).split()), 400, GAP)
        return replace(failed.attempt, feedback=feedback.text(found, failed.problems), gist=gist)


@dataclass(frozen=True)
class RepoBrief:
    model: Model
    task: Task
    verifier: RepoVerifier
    language, tests_by, takes_words = "", "user", False

    def prompt(self, room: int | None) -> tuple[str, str]:
        render, repo = self.model.prompts.render, self.verifier
        request = render(
            "fix",
            task=self.task.text,
            check=repo.command,
            folder=repo.policy.tree.folder,
            allowed=list(repo.policy.allowed),
            failures=self._failures(repo.before.attempt, []),
            files=repo.shown([]),
        )
        return render("fix-system"), request

    def read(self, reply: str, turn: Turn[RepoVerdict]) -> Proposal:
        """An answer holds all its edits, those kept from the last attempt too, so that it stands alone."""
        policy, shown = self.verifier.policy, self.verifier.shown(turn.earlier)
        found = read_edits(reply, {file.path: file.text for file in shown if file.editable})
        new = [replace(edit, path=policy.tree.locate(edit.path)) for edit in found]
        kept = turn.earlier[-1].applied.accepted if turn.earlier and not turn.is_afresh else []
        whole = {file.path for file in shown if file.whole}
        return Answer(self.model.without_mask(edits.format_edits(edits.on_top_of(kept, new, policy, whole))))

    def explain(self, failed: RepoVerdict) -> Attempt:
        attempt = failed.attempt
        return replace(attempt, feedback=self._failures(attempt, failed.shown), gist=gist_of(attempt))

    def _failures(self, attempt: Attempt, files: Sequence[Excerpt]) -> str:
        return self.model.prompts.render("fix-failures", **failure_of(attempt), files=files)
