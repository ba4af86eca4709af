/** Running our cells for a button. Jupyter clears a cell as it runs it, which must cost no saved run. */

import { Notification } from '@jupyterlab/apputils';
import { type Cell, CodeCell } from '@jupyterlab/cells';
import { type IOutput, isDisplayData, isError } from '@jupyterlab/nbformat';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

import { cellOf, type Owner } from './cells';
import { earlier, isEarlier, isLive } from './notices';
import { MIME_TYPE } from './outputs';
import { whyNotReady } from './requests';

const offers = new WeakMap<NotebookPanel, string>(); // the notification that each notebook last got

/**
 * `inputs` are the variables that the saved run read, and `first` is a cell to run ahead of the owner.
 * The extension does not load agentnb by itself: the cells above may say which model may see what.
 */
export function rerun(owner: Owner, inputs: string[], first?: Cell): void {
  const { panel } = owner;
  const cells = [...new Set([first, cellOf(owner)])].filter(cell => cell instanceof CodeCell);
  cells.forEach(cell => (cell.model.executionState = 'running')); // a busy kernel answers only in its turn
  void whyNotReady(panel, inputs).then(why => {
    const left = cells.filter(cell => !cell.isDisposed);
    left.forEach(cell => (cell.model.executionState = 'idle'));
    if (offers.has(panel)) {
      Notification.dismiss(offers.get(panel));
    }
    if (why) {
      const actions = [
        { label: 'Run the cells above, then this', callback: () => void catchUp(panel, left) }
      ];
      offers.set(panel, Notification.warning(`${why} The cell was not run.`, { autoClose: false, actions }));
    } else {
      left.forEach(cell => void runKeeping(panel, cell));
    }
  });
}

async function catchUp(panel: NotebookPanel, cells: CodeCell[]): Promise<void> {
  const { content, sessionContext } = panel;
  const above = content.widgets.slice(
    0,
    Math.max(
      0,
      content.widgets.findIndex(cell => cell === cells[0])
    )
  );
  if (!above.length || (await NotebookActions.runCells(content, above, sessionContext))) {
    cells.filter(cell => !cell.isDisposed).forEach(cell => void runKeeping(panel, cell));
  }
}

/** If no new run comes of it, the old one goes back, under the error. */
async function runKeeping(panel: NotebookPanel, cell: CodeCell): Promise<void> {
  const { model } = cell;
  const { trusted } = model;
  const all = model.outputs.toJSON();
  const saved = all.slice(all.findIndex(isEarlier) + 1).filter(output => !isError(output));
  await NotebookActions.runCells(panel.content, [cell], panel.sessionContext);
  if (cell.isDisposed || model.executionState === 'running') {
    return; // it is gone, or has been run again
  }
  const shown = model.outputs.toJSON();
  if (saved.some(hasRun) && !shown.some(output => hasRun(output) || isLive(output))) {
    // Running has made the cell trusted, which a stranger's outputs must not become.
    model.trusted = trusted;
    model.setMetadata('trusted', trusted);
    [earlier(), ...saved].forEach(output => model.outputs.add(output));
  }
}

/** One that could not run, and tried nothing, is only an error. */
function hasRun(output: IOutput): boolean {
  const record = isDisplayData(output) ? output.data[MIME_TYPE] : null;
  const run = record as { stop?: unknown; attempts?: unknown[]; steps?: unknown[] } | null | undefined;
  return !!run && (run.stop !== 'error' || !!run.attempts?.length || !!run.steps?.length);
}
