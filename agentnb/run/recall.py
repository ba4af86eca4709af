"""What is known before the model is asked: stored code, an earlier run, and which step this is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentnb.agent.agent import Guidance
from agentnb.agent.proposals import Answer, Words
from agentnb.cell.mentions import quoted_names
from agentnb.record import ANSWERED, ASKED, READING, Clarification, Run, Signature, Step
from agentnb.run.request import Request, Retry
from agentnb.settings import Settings, is_attended
from agentnb.state import Stopped
from agentnb.steps.definitions import digests, read_definitions
from agentnb.steps.entry import Entry
from agentnb.steps.query import OTHER_TABLES, Query, Variables
from agentnb.steps.store import Store, is_verifying, saved_in_outputs
from agentnb.text.phrases import digest

HOW_TO_REPAIR = (
    "`repair` is off. Run `agentnb verify --repair` on the notebook, or add `--repair` to the cell"
)
_SKIPPED = "skipped: this cell is answered in words, which are not replayed"
_OTHER_GUIDELINES = (
    "The stored code was written under other `guidelines`. To follow these, add `--no-replay`."
)
_NEW_DEFINITION = (
    "There is a new definition since the stored code was written. To follow it, add `--no-replay`."
)


@dataclass(frozen=True)
class Recalled:
    query: Query
    step: Step
    stored: Entry | None  # for the same request
    entry: Entry | None = None  # whose tests and inferred inputs still hold
    outdated: Entry | None = None  # what the cell had come to for another request, to start from
    start: Answer | None = None  # to try before the model is asked
    guidance: Guidance = field(default_factory=Guidance)
    notes: list[str] = field(default_factory=list)
    refusal: Stopped | None = None  # where nothing can be replayed, and the model may not be asked
    needs_code: bool = False  # so that words are no answer
    # For code that may be this cell's, on other columns. Only its pass could mislead, so its crash is shown.
    if_it_crashes: "Recalled | None" = None

    @property
    def name(self) -> object:
        """What the step keeps through its edits. Outside a notebook it has only its words."""
        return [self.step.id, self.step.retry] if self.step.id else self.query.task.split()

    @property
    def only_named(self) -> bool:
        """A plan's step stays as it was, once it has been turned into a cell."""
        signatures = [self.query.signature, self.stored and self.stored.signature]
        return any(each.only_named for each in signatures if isinstance(each, Signature))

    def sign(self, passed: Run) -> Signature:
        typed = replace(self.query.signature, only_named=self.only_named)
        signature = replace(self.query, signature=typed).sign(passed)
        if passed.status == "answered":  # nothing is replayed, so no value can have been copied
            return replace(signature, values={})
        if self.stored and passed.best and passed.best.origin == "replay":
            signature = replace(signature, definitions=(self.stored.signature or Signature()).definitions)
        if not (self.stored and (then := self.stored.signature)):
            return signature
        signature = replace(signature, notebook=signature.notebook or then.notebook)
        if passed.code != self.stored.code:
            return signature
        # The code is still what was written for that request, and only its tables may be others.
        return replace(signature, values=then.values, above=then.above, guidelines=then.guidelines)

    def is_borrowed(self, entry: Entry) -> bool:
        """Say whether this is another cell's entry, to which the run has nothing to add."""
        stored = self.stored
        if not (stored and stored.signature and self.query.is_anothers(stored)):
            return False
        return replace(stored, signature=entry.signature) == entry and entry.second in ("", stored.second)

    def outgrown_by(self, entry: Entry) -> Entry | None:
        """Give the old entry, if the new one has all its checks. An unsigned one may serve other cells."""
        old = self.stored
        return old if old and old.signature and set(old.own_tests) <= set(entry.own_tests) else None


def recall(request: Request, kind: str, store: Store, settings: Settings) -> Recalled:
    query, retry = _query(request, kind, settings), request.retry
    may_replay = (settings.replay or settings.offline) and request.missing_tests != "draft"
    applied = _applied(request)
    entries = [*applied, *store.known_to(query)]
    ranked = query.ranked(entries) if may_replay or request.step else []
    takes_words = request.task.takes_words and not request.is_planned
    ranked = [pair for pair in ranked if takes_words or not pair[0].is_words]
    closest, differences = ranked[0] if ranked else (None, [])
    stored = None if differences else closest
    old = None if closest and not query.is_anothers(closest) else _before_the_edit(request, query, store)
    guidance = Guidance(hint=retry.hint if retry else request.hint)
    known = Recalled(query, _step(request, query, closest, differences, old), stored, guidance=guidance)
    needs_code = request.is_planned or (query.has_code(entries) and not request.only_words)
    known = replace(known, needs_code=needs_code)

    if closest and closest.is_words:
        if settings.offline or is_verifying():
            return replace(known, refusal=Stopped("skipped", _SKIPPED))
        known = _knowing(replace(known, entry=stored), closest.clarifications)
        return _retrying(known, retry) if retry else known
    if stored and (may_replay or stored in applied):
        return _replaying(known, stored, settings)
    if adopted := _adopted(request, query, store) if may_replay else None:
        return _replaying(known, adopted, settings)
    if retry:
        return _retrying(known, retry)
    if closest and differences and may_replay:
        may_be_own = differences == [OTHER_TABLES] and not query.is_anothers(closest)
        replaying = _replaying(known, closest, settings) if may_be_own else None
        return replace(_asking_again(known, closest, differences, settings), if_it_crashes=replaying)
    if old:
        guidance = replace(guidance, old_task=old.task, old_code=old.code if may_replay else "")
        known = replace(known, guidance=guidance, outdated=old if may_replay else None)
        known = _knowing(known, [*old.clarifications, *_answered_in_task(request)])
        if settings.offline and (old.code or old.plan):
            return replace(known, refusal=_offline("the task's words have changed"))
    return known


def _query(request: Request, kind: str, settings: Settings) -> Query:
    task = request.task
    named = {name: value for name, value in task.inputs.items() if name not in task.test_only}
    guidelines, definitions = digest(settings.guidelines.split()), digests(read_definitions(settings.store))
    return Query(
        task.text,
        kind,
        [*task.outputs, *(() if task.suite else set(quoted_names(task.text)) - task.inputs.keys())],
        task.suite.tests,
        task.suite.hidden,
        request.step or Step(),
        replace(request.signature, guidelines=guidelines, definitions=definitions),
        request.above,
        Variables(named, {**task.context.variables, **task.inputs}, request.maker, task.spoken),
        request.cells,
        saved_in_outputs(task.text, kind),
        request.others,
        task.path_grants,
        request.is_planned,
    )


def _applied(request: Request) -> list[Entry]:
    """Apply has added `-o`, and the user means the code that they saw."""
    previous = request.previous
    is_applied = previous and any(edit.name in request.task.outputs for edit in previous.edits)
    return [replace(Entry.of(previous), step=request.step or Step())] if previous and is_applied else []


def _replaying(known: Recalled, stored: Entry, settings: Settings) -> Recalled:
    query, why = known.query, ""
    # Code that passed another cell's other tests is worth a try, but it is not this cell's stored code.
    is_a_try = query.is_anothers(stored) and not stored.has_tests(query.tests, query.hidden)
    if not (settings.repair or settings.offline or is_a_try):
        why = f"the stored code fails, and {HOW_TO_REPAIR}"
    is_outdated = stored.signature and stored.signature.guidelines != query.signature.guidelines
    # Nobody would see them in a scheduled run, and the others are not the model's reading of the task.
    is_seen = is_attended() and not is_verifying()
    readings = [reading for reading in stored.readings if is_seen and reading.origin == "otherwise"]
    start = Answer(stored.code, "replay", stored.assumptions, readings=readings, no_repair=why)
    notes = {_OTHER_GUIDELINES: is_outdated, _NEW_DEFINITION: query.has_new_definitions(stored)}
    known = replace(known, entry=stored, start=start, notes=[note for note in notes if notes[note]])
    return _knowing(known, stored.clarifications)


def _adopted(request: Request, query: Query, store: Store) -> Entry | None:
    """Give the code of the reading that the task's last line, or a retry's hint, asks for."""
    if request.retry:
        line, entries = request.retry.hint, [Entry.of(request.retry.earlier)]
    else:
        words, _, line = query.task.rpartition("\n")
        if not line.strip().startswith(READING):
            return None
        before = replace(query, task=words.strip(), own=saved_in_outputs(words.strip(), query.kind))
        previous = [Entry.of(run) for run in [request.previous] if run and run.status == "passed"]
        ranked = before.ranked([*previous, *store.known_to(before)])
        entries = [entry for entry, differences in ranked if not differences]
    for entry in entries:
        if reading := entry.reading(line):
            second = entry.code if reading.origin == "second" else entry.second
            return replace(entry, code=reading.code, assumptions=[], readings=[], second=second)
    return None


def _knowing(known: Recalled, clarifications: Sequence[Clarification]) -> Recalled:
    return replace(known, guidance=replace(known.guidance, clarifications=clarifications))


def _answered_in_task(request: Request) -> list[Clarification]:
    if not (request.previous and request.previous.question):
        return []
    return [Clarification(request.previous.question, answer_in(request.task.text, request.previous.task))]


def answer_in(task: str, before: str) -> str:
    """What has been added to the end of a task since the model asked. Nothing, if it was reworded."""
    added = task.removeprefix(before).strip() if task.startswith(before) else ""
    return added.partition(f" {ANSWERED} ")[2] if added.startswith(ASKED) else added


def _retrying(known: Recalled, retry: Retry) -> Recalled:
    earlier, guidance, start = retry.earlier, known.guidance, None
    if (best := earlier.best) and best.passed:
        guidance = replace(guidance, base=Answer(best.code, assumptions=best.assumptions), gave=retry.gave)
    elif best:
        start = Answer(best.code, "earlier", best.assumptions)
    elif earlier.summary:
        guidance = replace(guidance, base=Words(earlier.summary))
    answered = [Clarification(earlier.question, retry.hint)] if earlier.question and retry.hint else []
    known = replace(known, entry=Entry.of(earlier), start=start, guidance=guidance)
    return _knowing(known, [*earlier.clarifications, *answered])


def _asking_again(known: Recalled, closest: Entry, differences: list[str], settings: Settings) -> Recalled:
    """Code that was stored for another request is only the model's starting point."""
    what = "; ".join(differences)
    if settings.offline:
        return replace(known, refusal=_offline(what))
    if known.query.is_anothers(closest):
        return known
    if not settings.repair and closest.signature and not known.query.has_columns(closest.signature):
        reason = f"the stored code is for a table with other columns, and {HOW_TO_REPAIR}"
        return replace(known, refusal=Stopped("no-repair", reason))
    guidance = replace(known.guidance, old_task=closest.task, old_code=closest.code, differences=differences)
    notes = [f"The stored {'plan' if closest.plan else 'code'} was not replayed: {what}."]
    known = replace(known, guidance=guidance, outdated=closest, notes=notes)
    return _knowing(known, closest.clarifications)


def _offline(what: str) -> Stopped:
    return Stopped(
        "offline", f"the stored code is for another request ({what}), and the model is switched off"
    )


def _before_the_edit(request: Request, query: Query, store: Store) -> Entry | None:
    """What this cell came to under other words: in this kernel, or else in the store."""
    previous = request.previous
    if (
        previous
        and previous.task != request.task.text
        and (previous.code or previous.plan or previous.question)
    ):
        old: Entry | None = Entry.of(previous)
    else:
        old = store.plan_before(query) if query.kind == "plan" else None
        old = old or store.latest_of(query.step.cell)
    return old if old and old.kind == query.kind and old.task != request.task.text else None


def _step(
    request: Request, query: Query, closest: Entry | None, differences: list[str], old: Entry | None
) -> Step:
    """A step keeps its id through edits, so that a cell inserted from it is still known for its own."""
    if not (step := request.step):
        return Step()
    # An entry whose cell has gone from the notebook is that of this cell, before it was moved.
    is_taken = closest and query.is_anothers(closest) and (differences or closest.step.cell in query.cells)
    if closest and closest.step.id and not is_taken:
        return replace(closest.step, cell=step.cell or closest.step.cell)
    earlier = [each.step.id for each in (request.previous, old) if each]
    return replace(
        step, id=next(filter(None, [step.id, *earlier, step.cell[:6]]), digest(query.task.split())[:6])
    )
