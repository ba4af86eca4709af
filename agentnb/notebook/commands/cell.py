"""`%%agent`: run a cell's task."""

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.plan import refuse_beside_plan
from agentnb.errors import AgentError
from agentnb.notebook.commands.insert import insert_once
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session, raise_if_failed, settings_of


def run_cell(session: Session, line: str, body: str, place: Place) -> None:
    session.last = None
    flags, cell = parse_flags(line), parse_cell(body)
    if flags.plan:
        refuse_beside_plan(flags)
    if cell.suite and flags.missing_tests != "write":
        flag = {"skip": "--no-tests", "draft": "--draft-tests"}[flags.missing_tests]
        raise AgentError(f"This cell has tests, so `{flag}` does not apply. Remove the one or the other.")
    if flags.verifiers and not flags.produce:
        raise AgentError("`--verifier` checks a document. Add `--produce json` or `--produce text`.")
    if flags.write and flags.produce:
        raise AgentError(
            "`--produce` runs no code, so `--write` does not apply. Remove the one or the other."
        )

    memory = session.cells.enter(place, line, cell)
    is_first, settings = not memory.run, settings_of(memory)
    memory.retries, memory.hint = [], ""
    run = session.run(memory, *session.request(memory, place, settings), settings)
    if run.stop == "drafted":
        header = " ".join(["%%agent", *line.replace("--draft-tests", "").split()])
        session.shell.set_next_input(f"{header}\n{run.task}\n---\n{run.tests}")
        return
    if flags.insert and run.status == "passed":
        # In a new kernel, replayed code was most likely inserted when it first passed.
        insert_once(session, memory, run, run.code, known=is_first and not run.sent)
    raise_if_failed(run, flags)
