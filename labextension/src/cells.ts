/** Finding and changing a notebook's cells. */

import { Notification } from '@jupyterlab/apputils';
import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import type { IOutput } from '@jupyterlab/nbformat';
import { type INotebookTracker, NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';

/** A cell, and the notebook that shows it. */
export interface Owner {
  panel: NotebookPanel;
  index: number;
}

export type NewCell =
  | { cell_type: 'markdown'; source: string }
  | { cell_type: 'code'; source: string; id?: string; metadata: { trusted: boolean }; outputs?: IOutput[] };

/** The cell that holds a node, which need not be the active one. */
export function ownerOf(node: Node, notebooks: INotebookTracker): Owner | undefined {
  const panel = notebooks.find(candidate => candidate.content.node.contains(node));
  const index = panel?.content.widgets.findIndex(cell => cell.node.contains(node)) ?? -1;
  return panel && index >= 0 ? { panel, index } : undefined;
}

export function cellOf({ panel, index }: Owner): Cell | undefined {
  return panel.content.widgets[index];
}

/** The source of a code cell, and nothing for any other. */
export function sourceOf(cell: Cell | undefined): string {
  return cell?.model.type === 'code' ? cell.model.sharedModel.getSource() : '';
}

export function showsError(cell: Cell | undefined): boolean {
  const outputs = cell?.model.type === 'code' ? (cell.model as ICodeCellModel).outputs : undefined;
  return [...Array(outputs?.length ?? 0).keys()].some(n => outputs?.get(n).type === 'error');
}

export function isLocked(cell: Cell): boolean {
  return cell.model.getMetadata('editable') === false || cell.model.getMetadata('deletable') === false;
}

export function warn(message: string): void {
  Notification.warning(message, { autoClose: 8000 });
}

/** Put new cells, or code, under the owner and take others out, as one step to undo. The last becomes active. */
export function insertCells(
  { panel, index }: Owner,
  added: (string | NewCell)[],
  removed: Cell[] = []
): Owner {
  const shared = panel.model?.sharedModel;
  const gone = removed.map(cell => panel.content.widgets.indexOf(cell)).sort((a, b) => b - a);
  const at = index + 1 - gone.filter(n => n <= index).length;
  // Yjs would merge this with any change in the half second before or after.
  const history = (shared as { undoManager?: { stopCapturing(): void } } | undefined)?.undoManager;
  history?.stopCapturing();
  shared?.insertCells(
    index + 1,
    added.map(cell =>
      typeof cell === 'string' ? { cell_type: 'code', source: cell, metadata: { trusted: false } } : cell
    )
  );
  gone.forEach(n => shared?.deleteCell(n > index ? n + added.length : n));
  history?.stopCapturing();
  const last = { panel, index: at + added.length - 1 };
  goTo(last);
  return last;
}

export function run(owner: Owner): void {
  const cell = cellOf(owner);
  void NotebookActions.runCells(owner.panel.content, cell ? [cell] : [], owner.panel.sessionContext);
}

export function goTo({ panel, index }: Owner): void {
  const notebook = panel.content;
  notebook.activeCellIndex = index;
  notebook.deselectAll();
  // The focus goes along, so that Shift+Enter runs the cell and Z takes it back.
  notebook.scrollToItem(index, 'auto').then(
    () => notebook.activate(),
    () => undefined // a later scroll took over
  );
}
