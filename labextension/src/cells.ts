/** Every change that the extension makes to a notebook. None of them runs anything. */

import { Notification } from '@jupyterlab/apputils';
import type { Cell } from '@jupyterlab/cells';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { isAgentCell, withCheck } from './syntax';

/** A cell, and the notebook that shows it. */
export interface Owner {
  panel: NotebookPanel;
  index: number;
}

/** The id of the cell that each piece of code became, so that it is found again after an edit. */
const inserted = new WeakMap<object, Map<string, string>>();

/** The cell that holds a node, which need not be the active one. */
export function ownerOf(node: Node, notebooks: INotebookTracker): Owner | undefined {
  const panel = notebooks.find(candidate => candidate.content.node.contains(node));
  const index = panel?.content.widgets.findIndex(cell => cell.node.contains(node)) ?? -1;
  return panel && index >= 0 ? { panel, index } : undefined;
}

export function sourceOf(cell: Cell): string {
  return cell.model.sharedModel.getSource();
}

/** New code cells directly under the owner, as one step to undo. The last becomes the active cell. */
export function insertCells({ panel, index }: Owner, sources: string[]): Cell | undefined {
  const shared = panel.model?.sharedModel;
  if (!shared) {
    return undefined;
  }
  // Yjs would merge this with any change in the half second before or after.
  const history = (shared as { undoManager?: { stopCapturing(): void } }).undoManager;
  history?.stopCapturing();
  shared.insertCells(
    index + 1,
    sources.map(source => ({ cell_type: 'code', source, metadata: { trusted: false } }))
  );
  history?.stopCapturing();
  return goTo({ panel, index: index + sources.length });
}

export function insertCode(owner: Owner, code: string): void {
  const cells = owner.panel.content.widgets;
  const key = cells[owner.index]?.model ?? owner.panel;
  const known = inserted.get(key) ?? new Map<string, string>();
  inserted.set(key, known);

  // Nothing saved in the notebook is believed about which cell is the twin, but for its very text.
  const next = cells.findIndex((cell, n) => n > owner.index && isAgentCell(sourceOf(cell)));
  const twin = cells.findIndex(
    (cell, n) =>
      cell.model.type === 'code' &&
      (cell.model.id === known.get(code) ||
        (n > owner.index && (next < 0 || n < next) && sourceOf(cell) === code))
  );
  const cell = twin < 0 ? insertCells(owner, [code]) : goTo({ ...owner, index: twin });
  known.set(code, cell?.model.id ?? '');
}

/** Add a check to the tests of the run's `%%agent` cell. After `%agent retry`, that is not the owner. */
export function addCheck({ panel, index }: Owner, task: string, check: string, drafted: string): boolean {
  const cell = panel.content.widgets.findLast((candidate, n) => {
    const source = sourceOf(candidate);
    return isAgentCell(source) && (n === index || (n < index && task !== '' && source.includes(task)));
  });
  if (!cell || cell.model.getMetadata('editable') === false) {
    Notification.warning(
      'The %%agent cell of this run is missing or locked. Copy the check into its tests.',
      {
        autoClose: 8000
      }
    );
    return false;
  }
  const { at, text } = withCheck(sourceOf(cell), check, drafted);
  cell.model.sharedModel.updateSource(at, at, text);
  return true;
}

function goTo({ panel, index }: Owner): Cell | undefined {
  const notebook = panel.content;
  notebook.activeCellIndex = index;
  notebook.deselectAll();
  // The focus goes along, so that Shift+Enter runs the cell and Z takes it back.
  notebook.scrollToItem(index, 'auto').then(
    () => notebook.activate(),
    () => undefined // a later scroll took over
  );
  return notebook.widgets[index];
}
