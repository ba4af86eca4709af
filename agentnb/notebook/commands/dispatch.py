"""From a magic, or a plain cell's start and end, to the code that deals with it."""

from contextlib import AbstractContextManager

from IPython.core.interactiveshell import InteractiveShell

from agentnb import doctor
from agentnb.cell.check import as_plain, split_check_cell
from agentnb.errors import AgentError
from agentnb.notebook.commands.accept import accept
from agentnb.notebook.commands.apply import apply
from agentnb.notebook.commands.cell import run_cell
from agentnb.notebook.commands.explain import explain
from agentnb.notebook.commands.fix import fix
from agentnb.notebook.commands.insert import insert
from agentnb.notebook.commands.remember import remember
from agentnb.notebook.commands.retry import retry
from agentnb.notebook.history import History, PlainCell
from agentnb.notebook.place import Place
from agentnb.notebook.plain_cells import PlainCells
from agentnb.notebook.session import Session
from agentnb.sandbox import session as sandbox
from agentnb.settings import Settings


class Commands:
    def __init__(self, shell: InteractiveShell, history: History) -> None:
        self._session = Session(shell, history)
        self.plain_cells = PlainCells(self._session)

    def cell(self, line: str, body: str, place: Place) -> None:
        run_cell(self._session, line, body, place)

    def checking(self, source: str, filename: str, place: Place) -> AbstractContextManager[None]:
        from agentnb.notebook.commands.check import checking  # which loads pytest

        cell = split_check_cell(source)
        assert cell
        return checking(self._session, cell, filename, place)

    def line(self, line: str, place: Place) -> None:
        command, rest = [*line.split(None, 1), "", ""][:2]
        match command:
            case "insert":
                insert(self._session, rest.strip())
            case "retry":
                retry(self._session, rest.strip(), place)
            case "apply":
                apply(self._session, rest.strip())
            case "accept":
                accept(rest.strip())
            case "fix":
                fix(self._session, rest.strip(), place)
            case "explain":
                explain(self._session, rest.strip(), place)
            case "remember":
                remember(self._session, rest.strip(), place)
            case "status":
                print(doctor.status(Settings.load()))
            case "stop":
                was = sandbox.current().status().state
                sandbox.current().stop()
                print(
                    "No sandbox is running."
                    if was == "stopped"
                    else "Stopped. The next run starts a new sandbox."
                )
            case _:
                raise AgentError(
                    "`%agent` takes insert [N], retry [hint], apply, accept, fix, explain [words], "
                    "remember TEXT, status or stop. A task goes in a cell that starts with `%%agent`."
                )

    def begin(self, cell: PlainCell) -> None:
        self.plain_cells.begin(as_plain(cell.source))

    def end(self, succeeded: bool) -> None:
        self.plain_cells.end(succeeded)
