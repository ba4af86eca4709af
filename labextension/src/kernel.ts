/** What the extension tells the kernel. agentnb/notebook/magic.py listens. */

import type { Cell } from '@jupyterlab/cells';
import { type INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

import { dropOutdated } from './actions';
import { showsError, sourceOf } from './cells';
import { outputText } from './outputs';
import { execute, MAGICS } from './requests';
import { commandOf, isAgentCell, isCheckCell, isExplain } from './syntax';

const COMMAND = /^[ \t]*%agent[ \t]/m; // on any line, as in agentnb/cell/magic_line.py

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
  return `getattr(${MAGICS}, "${method}", "".count)(${JSON.stringify(JSON.stringify(argument))})`;
}
