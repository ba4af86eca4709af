/** What the extension tells the kernel and asks of it. agentnb/notebook/magic.py answers. */

import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import type { IOutput } from '@jupyterlab/nbformat';
import { type INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { dropOutdated } from './actions';
import { sourceOf } from './cells';
import { commandOf, isAgentCell } from './syntax';

const RUNNING = 'Running. The result will appear here.';
const LOST = 'This run was cut off when its kernel stopped. Run the cell again.';

export function connect(notebooks: INotebookTracker): void {
  const below = new WeakMap<Cell, Cell | undefined>(); // the cell that stood below each when it was sent
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(candidate => candidate.content === notebook);
    const index = notebook.widgets.indexOf(cell);
    below.set(cell, notebook.widgets[index + 1]);
    if (panel && (agentSource(cell) || commandOf(sourceOf(cell)))) {
      const cells = notebook.widgets.map(other => [other.model.id, agentSource(other)]);
      void call(panel, 'notebook_cells', JSON.stringify(cells));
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
  notebooks.widgetAdded.connect((_, panel) => {
    void panel.context.ready.then(() => liveCells(panel).map(cell => recover(panel, cell)));
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (['restarting', 'autorestarting', 'terminating', 'dead'].includes(status)) {
        liveCells(panel).forEach(cell => show(cell, pending(LOST, false)));
      }
    });
  });
}

/** The visible `%load_ext` cell is for the next kernel. This one needs it now. */
export async function load(panel: NotebookPanel): Promise<void> {
  await panel.sessionContext.ready;
  await execute(panel, '%load_ext agentnb');
}

/** A run's result goes to the page that started it. After a reload, ask the kernel for it again. */
async function recover(panel: NotebookPanel, cell: ICodeCellModel): Promise<void> {
  show(cell, pending(RUNNING, true));
  await panel.sessionContext.ready;
  let outputs;
  while (!outputs) {
    outputs = await call(panel, 'show_run', cell.id);
  }
  const [first, ...others] = outputs; // each chart is an output of its own
  if (!cell.isDisposed && livePosition(cell) >= 0) {
    show(cell, first ?? pending(LOST, false));
    others.forEach(output => cell.outputs.add(output));
  }
}

function pending(text: string, live: boolean): IOutput {
  return {
    output_type: 'display_data',
    data: { 'text/plain': text },
    metadata: live ? { agentnb: 'live' } : {}
  };
}

function livePosition(cell: ICodeCellModel): number {
  const positions = [...Array(cell.outputs.length).keys()];
  return positions.findIndex(n => cell.outputs.get(n).metadata.agentnb === 'live');
}

function liveCells(panel: NotebookPanel): ICodeCellModel[] {
  const cells = [...(panel.model?.cells ?? [])].filter(cell => cell.type === 'code') as ICodeCellModel[];
  return cells.filter(cell => livePosition(cell) >= 0);
}

function show(cell: ICodeCellModel, output: IOutput): void {
  if (!cell.isDisposed && livePosition(cell) >= 0) {
    cell.outputs.set(livePosition(cell), output);
  }
}

function agentSource(cell: Cell): string {
  return isAgentCell(sourceOf(cell)) ? sourceOf(cell) : '';
}

/** It does nothing in a kernel whose agentnb is older, or not loaded. A JSON string is a Python string. */
function call(panel: NotebookPanel, method: string, argument: string): Promise<IOutput[] | undefined> {
  const magics = 'get_ipython().magics_manager.registry.get("AgentMagics")';
  return execute(panel, `getattr(${magics}, "${method}", len)(${JSON.stringify(argument)})`);
}

/** Returns what the code displayed, or nothing if it was aborted because the cell before it failed. */
async function execute(panel: NotebookPanel, code: string): Promise<IOutput[] | undefined> {
  const outputs: IOutput[] = [];
  const kernel = panel.sessionContext.session?.kernel;
  const future = kernel?.requestExecute({ code, silent: true, stop_on_error: false });
  if (future) {
    future.onIOPub = message => {
      if (KernelMessage.isDisplayDataMsg(message)) {
        const { data, metadata } = message.content;
        outputs.push({ output_type: 'display_data', data, metadata });
      }
    };
  }
  const reply = await future?.done.catch(() => undefined); // the kernel has gone
  return reply?.content.status.startsWith('abort') ? undefined : outputs;
}
