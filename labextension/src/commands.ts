/** The commands that make `%%agent` cells. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { Cell } from '@jupyterlab/cells';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { cellOf, insertCells, showsError, sourceOf } from './cells';
import { load } from './kernel';
import { commandOf, isAgentCell } from './syntax';

export const CATEGORY = 'Agent';

export function addCommands(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null
): void {
  const current = () =>
    notebooks.currentWidget === app.shell.currentWidget ? notebooks.currentWidget : null;
  const isBroken = () => hasRaised(current()?.content.activeCell ?? undefined);

  app.commands.addCommand('agentnb:new-cell', {
    label: 'New agent cell',
    isEnabled: () => current() !== null,
    execute: async () => {
      const panel = current();
      const name = panel && unusedName(panel);
      const task = `Say what you want, with variables in backticks, as a table \`${name}\`.`;
      const tests = `expect(${name}).rows(min=1).no_nulls()`;
      const cell = panel && insertAgentCell(panel, `%%agent\n${task}\n---\n${tests}`);
      if (panel && cell) {
        await cell.ready;
        await new Promise(requestAnimationFrame); // the palette hands the focus back as it closes
        panel.content.mode = 'edit';
        cell.editor?.focus();
        cell.editor?.setSelection({ start: { line: 1, column: 0 }, end: { line: 1, column: task.length } });
      }
    }
  });
  app.commands.addCommand('agentnb:fix-cell', {
    label: 'Fix with agent',
    caption: 'Put `%agent fix` under this cell',
    isEnabled: isBroken,
    isVisible: ({ inMenu }) => !inMenu || isBroken(),
    execute: () => {
      const panel = current();
      if (panel && isBroken()) {
        insertAgentCell(panel, '%agent fix');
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
  void load(panel);
  const owner = { panel, index: panel.content.activeCellIndex };
  return cellOf(insertCells(owner, loaded ? [source] : ['%load_ext agentnb', source]));
}

/** A name that exists would be read as the cell's input. */
function unusedName(panel: NotebookPanel): string {
  const used = new Set(panel.content.widgets.flatMap(cell => sourceOf(cell).split(/\W+/)));
  let name = 'result';
  for (let n = 2; used.has(name); n++) {
    name = `result_${n}`;
  }
  return name;
}

/** Whether it is an ordinary code cell that shows an error. */
function hasRaised(cell: Cell | undefined): boolean {
  const source = sourceOf(cell);
  return source !== '' && !isAgentCell(source) && !commandOf(source) && showsError(cell);
}
