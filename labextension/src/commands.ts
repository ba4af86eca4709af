/** The commands that make `%%agent` cells. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import type { Parser } from '@lezer/common';

import { insertCells, sourceOf } from './cells';
import { fixCell } from './fix';
import { isAgentCell } from './syntax';

export const CATEGORY = 'Agent';
const TASK = 'Say what you want, with variables in backticks, as a table `result`.';
const TEMPLATE = `%%agent\n${TASK}\n---\nexpect(result).rows(min=1).no_nulls()`;

export function addCommands(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
  python: Parser
): void {
  const current = () =>
    notebooks.currentWidget === app.shell.currentWidget ? notebooks.currentWidget : null;
  const error = () => errorOf(current()?.content.activeCell);

  app.commands.addCommand('agentnb:new-cell', {
    label: 'New agent cell',
    isEnabled: () => current() !== null,
    execute: async () => {
      const panel = current();
      const cell = panel && insertAgentCell(panel, TEMPLATE);
      if (panel && cell) {
        await cell.ready;
        await new Promise(requestAnimationFrame); // the palette hands the focus back as it closes
        panel.content.mode = 'edit';
        cell.editor?.focus();
        cell.editor?.setSelection({ start: { line: 1, column: 0 }, end: { line: 1, column: TASK.length } });
      }
    }
  });
  app.commands.addCommand('agentnb:fix-cell', {
    label: 'Fix with agent',
    caption: "Make an %%agent cell that holds this cell's code and its error",
    isEnabled: () => error() !== '',
    isVisible: ({ inMenu }) => !inMenu || error() !== '',
    execute: () => {
      const panel = current();
      if (panel?.content.activeCell && error()) {
        insertAgentCell(panel, fixCell(sourceOf(panel.content.activeCell), error(), python));
      }
    }
  });
  palette?.addItem({ command: 'agentnb:new-cell', category: CATEGORY });
  palette?.addItem({ command: 'agentnb:fix-cell', category: CATEGORY });
  app.contextMenu.addItem({
    command: 'agentnb:fix-cell',
    args: { inMenu: true },
    selector: '.jp-Notebook .jp-CodeCell',
    rank: 0
  });
}

/** Under the active cell, after `%load_ext agentnb` if the notebook has none. */
function insertAgentCell(panel: NotebookPanel, source: string): Cell | undefined {
  const loaded = panel.content.widgets.some(cell => /^\s*%(re)?load_ext agentnb\b/m.test(sourceOf(cell)));
  return insertCells(
    { panel, index: panel.content.activeCellIndex },
    loaded ? [source] : ['%load_ext agentnb', source]
  );
}

/** What an ordinary code cell raised, or nothing. */
function errorOf(cell: Cell | null | undefined): string {
  if (cell?.model.type !== 'code' || isAgentCell(sourceOf(cell))) {
    return '';
  }
  const raised = (cell.model as ICodeCellModel).outputs
    .toJSON()
    .find(output => output.output_type === 'error');
  return raised ? `${raised.ename as string}: ${raised.evalue as string}` : '';
}
