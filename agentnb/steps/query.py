"""Which stored code is a cell's: only what was written for the same request."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agentnb.cell.flags import Flags
from agentnb.cell.path_variables import copied_by, unnamed_variables
from agentnb.cell.task import Outcome, PathGrant, words
from agentnb.record import READING, Run, Signature, Step
from agentnb.steps.definitions import digests
from agentnb.steps.entry import Entry, is_spaced_alike, words_of
from agentnb.text.phrases import count, digest, joined, quoted
from agentnb.values.comparing.content import content_digest
from agentnb.values.lazy.tables import labels_of
from agentnb.values.table import as_table

OTHER_TABLES = "it was written for a table with other columns"
_OTHER_ABOVE = "the agent cell above asks for something else"


@dataclass(frozen=True)
class Above:
    """The agent cell above, on which a follow-up leans."""

    task: str = ""
    entry: Entry | None = None  # if it has passing code
    outcome: Outcome = field(default_factory=Outcome)  # the rest if it has run in this kernel
    ran: int = 0
    steps: Sequence["Above"] = ()  # of a plan, as they ran

    @property
    def request(self) -> str:
        if self.entry:
            return self.entry.request
        return digest(["no code", words_of(self.task)]) if self.task else ""


def typed(flags: Flags) -> Signature:
    """Give the part of a request that stands on the cell's first line."""
    return Signature(
        sorted(set(flags.inputs)),
        sorted(set(flags.outputs)),
        grants_of(flags.files, flags.write, flags.env, flags.hosts),
    )


def with_hints(signature: Signature, hints: Sequence[str]) -> Signature:
    return replace(signature, hints=[digest(words_of(hint)) for hint in hints])


def as_asked(words: Entry, typed: Signature, above: Above) -> Entry:
    """Sign an answer in words from its cell alone, so that it is one request wherever it was found."""
    return replace(words, signature=replace(typed, hints=[], above=above.request))


def grants_of(
    files: Sequence[str], write: Sequence[str], env: Sequence[str], hosts: Sequence[str]
) -> list[str]:
    by_flag = {"--file": files, "--write": write, "--env": env, "--allow-host": hosts}
    return sorted({f"{flag} {value}" for flag, values in by_flag.items() for value in values})


class Variables:
    """The values that a cell has today, as digests."""

    def __init__(
        self,
        named: Mapping[str, object],
        others: Mapping[str, object],
        maker: Callable[[str], str],
        spoken: Collection[str],
    ) -> None:
        """`maker` gives the source of the cells that made a variable. `spoken` are only words of the task."""
        self.pointed_at = named.keys() - spoken
        self.named, self.all, self._maker = named, {**others, **named}, maker
        self._digests: dict[str, str] = {}

    def value(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = digest([name, content_digest(self.named[name])])
        return self._digests[name]

    def columns(self, names: Collection[str]) -> dict[str, str]:
        labels = {name: _labels(self.all.get(name)) for name in sorted(names)}
        return {name: digest(sorted(each)) for name, each in labels.items() if each}

    def origin(self, names: Collection[str]) -> str:
        sources = [self._maker(name) for name in sorted(names)]
        return digest(sources) if sources and all(sources) else ""


def _labels(value: object) -> list[str]:
    table = as_table(value)
    return labels_of(value) if table is None else [] if table.is_series else list(map(str, table.labels))


@dataclass(frozen=True)
class Query:
    """A cell as it is today."""

    task: str
    kind: str
    outputs: Collection[str]
    tests: str = ""
    hidden: str = ""
    step: Step = field(default_factory=Step)
    signature: Signature = field(default_factory=Signature)  # as far as it is known before any code
    above: Above = Above()
    variables: Variables | None = None  # None where there is no kernel to ask
    cells: Collection[str] = ()  # digests of the ids of the notebook's cells, as far as they are known
    own: Sequence[Entry] = ()  # from the notebook's saved outputs
    others: Sequence[Entry] = ()  # of other cells, where there are no ids to tell them by
    path_grants: Sequence[PathGrant] = ()
    stands_alone: bool = False  # its model is told of no other cell

    def sign(self, passed: Run) -> Signature:
        """Complete the signature, now that it is known which inputs the code reads."""
        assert self.variables
        named, columns = self.variables.named, self.variables.columns(passed.used)
        unread = named.keys() - {*passed.used, *passed.output_names}
        if self.signature.only_named:  # each step of a plan has all its grants, whether it needs them or not
            unread -= unnamed_variables(self.task, self.path_grants)
        copied = sorted(unread.union(copied_by(passed.code, self.path_grants)))
        leans = not (self.stands_alone or (named and f"{self.tests}{self.hidden}".strip()))
        return replace(
            self.signature,
            values={name: self.variables.value(name) for name in copied},
            above=self.above.request if leans else None,
            columns=columns,
            origin=self.variables.origin(columns),
        )

    def ranked(self, known: Sequence[Entry]) -> list[tuple[Entry, list[str]]]:
        """List the entries with this cell's words, each with what differs. The best comes first."""
        known = [*known, *self.own]
        has_code = self.has_code(known)
        candidates = (
            entry for entry in known if self._has_words(entry) and not (has_code and entry.is_words)
        )
        found = [(entry, self._differences(entry, known)) for entry in candidates]
        return sorted(
            found, key=lambda pair: (not pair[1], self.closeness(pair[0]), -len(pair[1])), reverse=True
        )

    def has_code(self, known: Sequence[Entry]) -> bool:
        """Say whether code has been stored for this cell's words, whatever else has changed."""
        return any(
            self._has_words(e) and not (e.is_words or self.is_anothers(e)) for e in [*known, *self.own]
        )

    def best(self, known: Sequence[Entry]) -> Entry | None:
        """Words are never replayed, so a cell that was answered in them is that whatever differs."""
        is_open = not (f"{self.tests}{self.hidden}".strip() or self.signature.outputs)
        for entry, differences in self.ranked([entry for entry in known if is_open or not entry.is_words]):
            if entry.is_words:
                return as_asked(entry, self.signature, self.above)
            if not differences:
                return entry
        return None

    def has_new_definitions(self, entry: Entry) -> bool:
        """A reading that the cell has adopted is not new to it, once that is remembered."""
        lines = [*self.task.splitlines(), self.step.retry]
        adopted = digests(f"- {line.partition(READING)[2]}" for line in lines)
        return bool(
            set(self.signature.definitions).difference((entry.signature or Signature()).definitions, adopted)
        )

    def closeness(self, entry: Entry) -> tuple[int, ...]:
        signature = entry.signature
        return (
            entry.has_tests(self.tests, self.hidden),
            len(entry.own_outputs),
            bool(signature),
            bool(signature and self.has_columns(signature)),
            all(entry is not saved for saved in self.own),  # the store may have been repaired since
            bool(signature and signature in (saved.signature for saved in self.own)),
            self.is_own(entry),
            len(signature.definitions) if signature else 0,
            entry.step.after == digest(self.above.task.split()),
        )

    def is_own(self, entry: Entry) -> bool:
        """Say whether this very cell is known to have stored it, whatever its tables were then."""
        if self.is_anothers(entry):
            return False
        then = entry.signature or Signature()
        if entry.step.cell and self.step.cell and then.notebook in ("", self.signature.notebook):
            return True
        origin = self.variables.origin(then.columns) if self.variables else ""
        return entry in self.own or bool(origin and origin == then.origin)

    def may_replace(self, entry: Entry) -> bool:
        """Say whether it is this cell's own, or nothing says that it is not."""
        return self.is_own(entry) or not (
            self.is_anothers(entry) or (entry.signature and entry.signature.origin)
        )

    def is_anothers(self, entry: Entry) -> bool:
        if entry.step.cell and self.step.cell:
            return entry.step.cell != self.step.cell
        return entry in self.others

    def _has_words(self, entry: Entry) -> bool:
        same_task = (entry.task.split(), entry.kind) == (self.task.split(), self.kind)
        return (
            same_task and set(entry.own_outputs) <= set(self.outputs) and entry.step.retry == self.step.retry
        )

    def _differences(self, entry: Entry, known: Sequence[Entry]) -> list[str]:
        found = [] if is_spaced_alike(entry.task, self.task) else ["the spacing inside quotes has changed"]
        if not (then := entry.signature):
            return [*found, *self._differences_unsigned(entry, known)]
        found += self._in_the_cell(entry, then)
        if then.above not in (None, self.above.request):
            found.append(_OTHER_ABOVE)
        is_unsure = not self.has_columns(then) if self.variables else then.columns and self._is_foreign(entry)
        return [*found, OTHER_TABLES] if is_unsure and not self.is_own(entry) else found

    def _in_the_cell(self, entry: Entry, then: Signature) -> Iterator[str]:
        now = self.signature
        # Apply adds `-o` for a change that the user has seen this very code make.
        flags = [
            {*(f"-i {name}" for name in each.inputs), *(f"-o {name}" for name in each.outputs), *each.grants}
            - {f"-o {name}" for name in entry.edits}
            for each in (then, now)
        ]
        for names, what in ((flags[1] - flags[0], "new"), (flags[0] - flags[1], "gone")):
            if names:
                yield f"{joined(quoted(sorted(names)))} {'are' if len(names) > 1 else 'is'} {what}"
        if then.hints != now.hints:
            yield "the retries before it are others"
        if gone := len(set(then.definitions).difference(now.definitions)):
            yield f"you have edited or removed {count(gone, 'definition')} that it was written under"
        if self.variables:
            for name in sorted(self.variables.pointed_at - {*entry.inputs, *entry.edits, *now.inputs}):
                yield f"`{name}` was not among its inputs"
            for name, value in then.values.items():
                if name not in self.variables.named or self.variables.value(name) != value:
                    what = (
                        "may have copied"
                        if name in words(entry.code)
                        else "does not read and may have copied"
                    )
                    yield f"`{name}` has another value, which the code {what}"

    def has_columns(self, then: Signature) -> bool:
        return not self.variables or self.variables.columns(then.columns) == then.columns

    def _is_foreign(self, entry: Entry) -> bool:
        """Say whether a cell of another notebook stored it."""
        return self.is_anothers(entry) and entry.step.cell not in self.cells and entry not in self.own

    def _differences_unsigned(self, entry: Entry, known: Sequence[Entry]) -> Iterator[str]:
        """An entry with no signature has its inputs, its cell and the words above, until a pass signs it."""
        if self._is_foreign(entry):
            yield "another notebook stored it, with no record of its tables"
        signed = [other for other in known if other.signature and self._descends(other, entry)]
        if signed:
            yield from min((self._differences(other, known) for other in signed), key=len)
        elif new := set(self.signature.inputs).difference(entry.inputs):
            yield f"`-i {min(new)}` is new"
        if new := set(self.signature.outputs).difference(entry.outputs, entry.edits):
            yield f"`-o {min(new)}` is new"
        above = self.above.task.split()
        leans = entry.step.id and not (entry.own_inputs and entry.own_tests)
        if leans and above and entry.step.after != digest(above):
            # Its cells may have first run in another order, so only a cell above that is newer counts.
            is_newer = all(other.signature for other in known if other.task.split() == above)
            if is_newer or (self.is_anothers(entry) and entry.own_inputs != entry.inputs):
                yield _OTHER_ABOVE

    def _descends(self, signed: Entry, unsigned: Entry) -> bool:
        """Say whether this cell has stored the one since it replayed the other."""
        is_same_step = (
            replace(signed.step, cell="") == replace(unsigned.step, cell="") or not unsigned.step.id
        )
        is_alike = (signed.task, signed.own_inputs) == (unsigned.task, unsigned.own_inputs)
        is_here = is_same_step or (self.is_own(signed) and signed.step.retry == unsigned.step.retry)
        return is_alike and is_here and not self.is_anothers(signed)
