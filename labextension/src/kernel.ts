/** What the extension tells the kernel. agentnb/notebook/magic.py listens. */

import type { Cell } from '@jupyterlab/cells';
import { type INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { type Kernel, KernelMessage } from '@jupyterlab/services';

import { dropOutdated } from './actions';
import { showsError, sourceOf } from './cells';
import { outputText } from './outputs';
import { commandOf, isAgentCell, isCheckCell, isExplain } from './syntax';

const COMMAND = /^[ \t]*%agent[ \t]/m; // on any line, as in agentnb/cell/magic_line.py

type Execution = ReturnType<Kernel.IKernelConnection['requestExecute']>;

export function connect(notebooks: INotebookTracker): void {
  const below = new WeakMap<Cell, Cell | undefined>(); // the cell that stood below each when it was sent
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(candidate => candidate.content === notebook);
    const index = notebook.widgets.indexOf(cell);
    below.set(cell, notebook.widgets[index + 1]);
    if (panel && (agentSource(cell) || isCheckCell(sourceOf(cell)) || COMMAND.test(sourceOf(cell)))) {
      announce(panel, cell);
    }
  });
  NotebookActions.executed.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(candidate => candidate.content === notebook);
    const index = notebook.widgets.indexOf(cell);
    const inserts = agentSource(cell) || commandOf(sourceOf(cell));
    if (panel && inserts && index >= 0 && notebook.widgets[index + 1] !== below.get(cell)) {
      dropOutdated({ panel, index });
    }
  });
}

/** The visible `%load_ext` cell is for the next kernel. This one needs it now. */
export async function load(panel: NotebookPanel): Promise<void> {
  await panel.sessionContext.ready;
  execute(panel, '%load_ext agentnb');
}

/** Run a `%agent` line with no cell. Returns what it printed, or throws why it failed. */
export async function command(panel: NotebookPanel, line: string): Promise<string> {
  const future = execute(panel, `get_ipython().run_line_magic("agent", ${JSON.stringify(line)})`);
  let printed = '';
  if (future) {
    future.onIOPub = message => {
      printed += KernelMessage.isStreamMsg(message) ? message.content.text : '';
    };
  }
  const reply = (await future?.done)?.content;
  if (reply?.status !== 'ok') {
    throw new Error(reply?.status === 'error' ? reply.evalue : 'This needs a running kernel.');
  }
  return printed;
}

/** This request is sent just ahead of the cell's own, and the kernel takes them in order. */
function announce(panel: NotebookPanel, cell: Cell): void {
  const cells = panel.content.widgets;
  const detailed = COMMAND.test(sourceOf(cell)) ? cells : []; // only a command needs to know of plain cells
  const above = isExplain(sourceOf(cell)) ? cells.slice(0, cells.indexOf(cell)) : [];
  const explained = above.findLast(other => other.model.type === 'code' && !isExplain(sourceOf(other)));
  const details = {
    notebook: panel.sessionContext.session?.id ?? '',
    sources: Object.fromEntries(detailed.map(other => [other.model.id, sourceOf(other)])),
    errors: detailed.filter(showsError).map(other => other.model.id),
    ...(explained && { outputs: { [explained.model.id]: outputText(explained) } })
  };
  const order = cells.map(other => [other.model.id, agentSource(other)]);
  execute(panel, `${call('notebook_cells', order)}\n${call('notebook_details', details)}`);
}

function agentSource(cell: Cell): string {
  return isAgentCell(sourceOf(cell)) ? sourceOf(cell) : '';
}

/** It does nothing in a kernel whose agentnb is older, or not loaded. A JSON string is a Python string. */
function call(method: string, argument: unknown): string {
  const magics = 'get_ipython().magics_manager.registry.get("AgentMagics")';
  return `getattr(${magics}, "${method}", "".count)(${JSON.stringify(JSON.stringify(argument))})`;
}

function execute(panel: NotebookPanel, code: string): Execution | undefined {
  const kernel = panel.sessionContext.session?.kernel;
  const future = kernel?.requestExecute({ code, silent: true, stop_on_error: false });
  future?.done.catch(() => undefined); // the kernel has gone
  return future;
}
