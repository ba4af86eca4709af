/** Adopting another reading of a task, and remembering it. */

import { isUnchanged, type SavedRun, write } from './actions';
import { cellOf, insertCells, isLocked, type Owner, sourceOf, warn } from './cells';
import { button, row } from './controls';
import { command } from './requests';
import { rerun } from './rerun';
import { commandOf, withRefinement } from './syntax';

const READING = 'Reading:'; // as in agentnb/record/parts.py

/** For each cell's model, the reading that it has just adopted, until its next run is drawn. */
const adopted = new WeakMap<object, string>();

/** The kernel finds the reading's code by the task that it was a reading of, so that must not have changed. */
export function adopt(owner: Owner, saved: SavedRun, text: string, isDefinition: boolean): void {
  const cell = cellOf(owner);
  const line = `${READING} ${text}`;
  if (commandOf(sourceOf(cell))) {
    const below = { ...owner, index: owner.index + 1 }; // a retry or a fix has no task of its own
    const retry = `%agent retry ${line}`;
    owner = sourceOf(cellOf(below)) === retry ? below : insertCells(owner, [retry]);
  } else if (cell && !isLocked(cell) && isUnchanged(sourceOf(cell), saved)) {
    write(cell, withRefinement(sourceOf(cell), line, ''));
  } else {
    warn('This cell is locked, or has changed since its run. Run it again, then choose a reading.');
    return;
  }
  const model = cellOf(owner)?.model;
  if (model && isDefinition) {
    adopted.set(model, text);
  }
  rerun(owner, saved.inputs);
}

export function offerToRemember(owner: Owner, shown: Element): void {
  const model = cellOf(owner)?.model;
  const text = model && adopted.get(model);
  if (!model || !text) {
    return;
  }
  adopted.delete(model);
  const line = document.createElement('span'); // an input would hide the end of a long line
  Object.assign(line, { textContent: text, role: 'textbox', ariaLabel: 'Definition' });
  line.setAttribute('contenteditable', 'plaintext-only');
  const remember = () =>
    command(owner.panel, `remember ${line.textContent}`).then(
      said => offer.replaceChildren(said),
      (error: Error) => warn(error.message)
    );
  const offer = row(line, button({ label: 'Remember', act: () => void remember() }));
  offer.prepend('Send this definition with every task?');
  offer.classList.add('agentnb-offer');
  shown.querySelector('.agentnb-controls')?.before(offer);
}
