"""Run a notebook in a new kernel, and give a verdict on each of our cells as it ends."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from agentnb.cell.magic_line import commands_in
from agentnb.cli.notebook_file import AgentCell, Notebook, is_run, runs_in
from agentnb.cli.verify.plans import of_plan
from agentnb.cli.verify.verdicts import State, Verdict, of_run, replaced_code
from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.render.wording import as_cell
from agentnb.settings import OFFLINE_VARIABLE
from agentnb.steps.baseline import ACCEPT_VARIABLE
from agentnb.steps.notebook_name import SESSION_VARIABLE
from agentnb.steps.store import FALLBACK_VARIABLE, Store

# There is no front end to insert into, and the new notebook must not gain a second copy.
_BY_HAND = re.compile(r"(?m)^([ \t]*)%agent[ \t]+insert\b.*")
_SKIPPED = "Skipped: the agent cell has"  # which a `%%check` of inserted code may print
_LONGEST_SOCKET_FOLDER = 80
_FAILED_CHECKS = ("AssertionError", "ExpectationFailed", "RunFailed", "CheckFailed")


@dataclass(frozen=True)
class Options:
    repair: bool = False
    kernel: str | None = None
    timeout: int | None = None  # seconds for one cell
    accept: bool = False


class _Stop(Exception):
    """The cells below cannot be trusted to mean anything."""


class Rerun:
    """The notebook's node is filled with the new outputs; its file is not touched."""

    def __init__(self, notebook: Notebook, options: Options, tell: Callable[[str], None]) -> None:
        self._notebook, self._options, self._tell = notebook, options, tell
        self._rewritten: dict[int, Run] = {}  # inserted copies of code that has been repaired

    def verdicts(self, advance: Callable[[int], None]) -> Iterator[Verdict]:
        """`advance` is told each cell's position before it runs."""
        waiting = self._notebook.our_cells
        with self._kernel() as client:
            try:
                for position, cell in enumerate(self._notebook.node.cells):
                    advance(position)
                    yield from self._run(client, position, cell, waiting.pop(position, None))
            except _Stop:
                yield from (Verdict(cell.name, "skipped", "not reached") for cell in waiting.values())

    def _run(
        self, client: NotebookClient, position: int, cell: NotebookNode, agent: AgentCell | None
    ) -> Iterator[Verdict]:
        subject = agent.name if agent else f"cell {position + 1}"
        if agent and agent.only_drafts:
            yield Verdict(subject, "skipped", "it only drafts tests")
        elif position in self._rewritten:
            # Generated code runs in a kernel only when the user runs it. Its data is bound already.
            if unbound := self._rewritten[position].unbound:
                advice = f"It defines `{unbound[0]}`. Read it in the new notebook, then verify that notebook."
                yield Verdict(subject, "error", "it now holds repaired code, which was not run", advice)
                raise _Stop
        elif is_run(cell):
            problem = self._execute(client, position, cell, subject)
            if (agent or commands_in(cell.source)) and (runs := runs_in(cell)):
                ran = agent or AgentCell(position, self._notebook.number(position), "", cell.source)
                yield from of_plan(ran, runs[-1]) if runs[-1].kind == "plan" else [of_run(ran, runs[-1])]
                self._rewrite_copy(position, runs[-1])
            elif problem:
                yield problem
            elif agent and _SKIPPED in "".join(output.get("text", "") for output in cell.outputs):
                yield Verdict(subject, "skipped", "its agent cell has done this already")
            elif agent:
                yield Verdict(subject, "error", "it left no record of a run")
            elif any(line.split()[:1] == ["explain"] for line in commands_in(cell.source)):
                yield Verdict(subject, "skipped", "it only asks for an explanation")
            if problem:
                raise _Stop

    def _execute(
        self, client: NotebookClient, position: int, cell: NotebookNode, subject: str
    ) -> Verdict | None:
        """What stopped the cell, if anything did."""
        source = cell.source
        if position not in self._notebook.agent_cells:
            cell.source = _BY_HAND.sub(r"\1pass", source)
        try:
            client.execute_cell(cell, position, execution_count=client.code_cells_executed + 1)
        except CellExecutionError as error:
            state: State = "failed" if error.ename in _FAILED_CHECKS else "error"
            cause = error.evalue if error.ename == "AgentError" else f"{error.ename}: {error.evalue}"
            if re.search("`%%(agent|check)` not found", cause):
                cause = "No cell above it has run `%load_ext agentnb`."
            return Verdict(subject, state, "a check failed" if state == "failed" else "could not run", cause)
        except CellTimeoutError:
            return Verdict(subject, "error", f"still running after {self._options.timeout} s (--timeout)")
        except DeadKernelError:
            return Verdict(subject, "error", "the kernel died")
        finally:
            cell.source = source
        return None

    def _rewrite_copy(self, position: int, run: Run) -> None:
        old = replaced_code(run)
        if old and (copy := self._notebook.copy_of(run, old, position)) is not None:
            self._notebook.node.cells[copy].source = as_cell(run, run.code)
            self._rewritten[copy] = run
            self._tell(f"Cell {copy + 1} held the old code. In the new notebook it holds the repaired code.")

    @contextmanager
    def _kernel(self) -> Iterator[NotebookClient]:
        notebook, options = self._notebook, self._options
        client = NotebookClient(
            notebook.node,
            kernel_name=self._kernel_name(),
            timeout=options.timeout,
            startup_timeout=180,
            record_timing=False,
            resources={"metadata": {"path": str(notebook.path.absolute().parent)}},
        )
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="agentnb-"))
            fallback = Store(folder, lambda warning: self._tell(warning.message))
            for entry in notebook.passes(self._tell):
                fallback.save(entry)
            # No verdict may come from an old output, nor the new notebook show one as today's.
            for cell in filter(is_run, notebook.node.cells):
                cell.update(outputs=[], execution_count=None)
            env = os.environ | {FALLBACK_VARIABLE: folder, OFFLINE_VARIABLE: "" if options.repair else "1"}
            env[ACCEPT_VARIABLE] = "1" if options.accept else ""
            env[SESSION_VARIABLE] = str(notebook.path.absolute())
            if os.name == "posix" and len(folder) < _LONGEST_SOCKET_FOLDER:
                # Unlike a TCP port, a socket in our own folder is closed to the machine's other users.
                client.config.KernelManager.update(transport="ipc", ip=os.path.join(folder, "kernel"))
            try:
                stack.enter_context(client.setup_kernel(env=env, stdout=sys.__stderr__))
            except (OSError, RuntimeError) as error:
                raise AgentError(f"{notebook.path}: its kernel did not start ({error}).") from None
            yield client

    def _kernel_name(self) -> str:
        spec = self._notebook.node.metadata.get("kernelspec")
        saved = str(spec.get("name") or "") if isinstance(spec, dict) else ""
        name, known = self._options.kernel or saved or "python3", KernelSpecManager().find_kernel_specs()
        if name.lower() not in known:
            raise AgentError(
                f"{self._notebook.path}: no kernel named {name!r} is installed. "
                f"Choose one with --kernel: {', '.join(known)}."
            )
        return str(name)
