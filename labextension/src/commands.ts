/** The commands that make `%%agent` and `%agent` cells. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { Cell } from '@jupyterlab/cells';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { cellOf, insertCells, run, showsError, sourceOf } from './cells';
import { load } from './kernel';
import { commandOf, isAgentCell, isExplain } from './syntax';

export const CATEGORY = 'Agent';
const LOAD = '%load_ext agentnb';

export function addCommands(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null
): void {
  const current = () =>
    notebooks.currentWidget === app.shell.currentWidget ? notebooks.currentWidget : null;
  const isBroken = () => hasRaised(current()?.content.activeCell ?? undefined);
  const hasCode = () => {
    const source = sourceOf(current()?.content.activeCell ?? undefined);
    return source.trim() !== '' && !isExplain(source);
  };

  app.commands.addCommand('agentnb:new-cell', {
    label: 'New agent cell',
    isEnabled: () => current() !== null,
    execute: async () => {
      const panel = current();
      if (panel) {
        const name = unusedName(panel);
        const task = `Say what you want, with variables in backticks, as a table \`${name}\`.`;
        await startCell(panel, '%%agent', task, '---', `expect(${name}).rows(min=1).no_nulls()`);
      }
    }
  });
  app.commands.addCommand('agentnb:new-plan', {
    label: 'New plan cell',
    caption: 'Have the model plan a goal as steps, and write it up',
    isEnabled: () => current() !== null,
    execute: async () => {
      const panel = current();
      if (panel) {
        await startCell(
          panel,
          '%%agent --plan',
          'Say what you want to find out, with variables in backticks.'
        );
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
  app.commands.addCommand('agentnb:explain-cell', {
    label: 'Explain with agent',
    caption: 'Send this cell and its output to the model',
    isEnabled: hasCode,
    isVisible: ({ inMenu }) => !inMenu || hasCode(),
    execute: async () => {
      const panel = current();
      if (panel && hasCode()) {
        await explain(panel);
      }
    }
  });
  palette?.addItem({ command: 'agentnb:new-cell', category: CATEGORY });
  palette?.addItem({ command: 'agentnb:new-plan', category: CATEGORY });
  for (const command of ['agentnb:fix-cell', 'agentnb:explain-cell']) {
    palette?.addItem({ command, category: CATEGORY });
    app.contextMenu.addItem({
      command,
      args: { inMenu: true },
      selector: '.jp-Notebook .jp-CodeCell',
      rank: 0
    });
  }
}

/** A new cell, with its task selected to be typed over. */
async function startCell(
  panel: NotebookPanel,
  magic: string,
  task: string,
  ...rest: string[]
): Promise<void> {
  const cell = insertAgentCell(panel, [magic, task, ...rest].join('\n'));
  if (cell) {
    await cell.ready;
    await new Promise(requestAnimationFrame); // the palette hands the focus back as it closes
    panel.content.mode = 'edit';
    cell.editor?.focus();
    cell.editor?.setSelection({ start: { line: 1, column: 0 }, end: { line: 1, column: task.length } });
  }
}

/** `%agent explain` is about the cell directly above it, so a missing `%load_ext` goes above that one. */
async function explain(panel: NotebookPanel): Promise<void> {
  let index = panel.content.activeCellIndex;
  if (!hasLoad(panel)) {
    index = insertCells({ panel, index: index - 1 }, [LOAD]).index + 1;
  }
  const cell = cellOf(insertCells({ panel, index }, ['%agent explain']));
  await load(panel);
  run({ panel, index: panel.content.widgets.findIndex(other => other === cell) });
}

/** Under the active cell, after `%load_ext agentnb` if the notebook has none. */
function insertAgentCell(panel: NotebookPanel, source: string): Cell | undefined {
  void load(panel);
  const owner = { panel, index: panel.content.activeCellIndex };
  return cellOf(insertCells(owner, hasLoad(panel) ? [source] : [LOAD, source]));
}

function hasLoad(panel: NotebookPanel): boolean {
  return panel.content.widgets.some(cell => /^\s*%(re)?load_ext agentnb\b/m.test(sourceOf(cell)));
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
