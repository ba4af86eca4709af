/** The buttons that put ordinary code in the place of an agent cell, or of a broken one. */

import { Notification } from '@jupyterlab/apputils';
import type { Cell } from '@jupyterlab/cells';

import { agentCell, copiesOf, isReplaceable, isUnchanged, type SavedRun } from './actions';
import { cellOf, insertCells, isLocked, type Owner, sourceOf, warn } from './cells';
import { putTogether, takenApart } from './mend';
import { stepComment, withoutComment } from './steps';
import { commandOf, isAgentCell } from './syntax';

/** A passing run's code, as its output shows it. */
export interface Forms {
  inserted: string;
  plain: string;
  applied: string; // the plain cell that also makes the changes that the run only offered, if it offered any
  insertApplies: boolean; // whether the inserted cell makes them
}

/** The agent cell goes, and with it the lines that refined or applied it and the unedited copies of its code. */
export function replaceWithCode(owner: Owner, saved: SavedRun, forms: Forms): void {
  const cells = owner.panel.content.widgets;
  const cell = agentCell(owner, saved.task);
  if (!cell || !isUnchanged(sourceOf(cell), saved)) {
    warn('The %%agent cell of this run is missing or locked, or has changed since. Run it again first.');
    return;
  }
  const commands = commandsOf(cells, cells.indexOf(cell), forms.inserted);
  const below = (command: string) =>
    commands.find(c => commandOf(sourceOf(c)) === command && cells.indexOf(c) > owner.index);
  if (below('retry')) {
    warn('A retry below has refined this code. Use Replace with code under that one.');
    return;
  }
  const copies = copiesOf(owner, saved.task, forms.inserted).filter(c => isReplaceable(c, forms.inserted));
  if (inPlace(saved).length && copies.length < copiesOf(owner, saved.task, forms.inserted).length) {
    warn('An edited or older copy of this code would make its change too. Delete it, or its first line.');
    return;
  }
  const gone = [...new Set([cell, cellOf(owner) ?? cell, ...commands, ...copies])];
  // What Apply cannot change, such as a connection, is changed by the inserted cell.
  const copy = copies.find(c => forms.insertApplies && sourceOf(c).trim() === forms.inserted.trim());
  const applier = forms.applied ? (below('apply') ?? copy) : undefined;
  const index = applier ? placeOfChange(owner, saved, applier, gone) : owner.index;
  if (index === undefined) {
    warn(
      'Other cells use this step before its change is applied. Move `%agent apply` directly under it first.'
    );
  } else if (!forms.applied && saved.edits.length) {
    warn('This saved run lacks its plain form. Run its cell again first.');
  } else {
    insertCells({ ...owner, index }, [withoutComment(applier ? forms.applied : forms.plain)], gone);
    sayWhatIsChanged([...inPlace(saved), ...(applier ? saved.edits : [])]);
  }
}

export function inPlace(saved: SavedRun): string[] {
  return saved.outputs.filter(name => saved.inputs.includes(name));
}

/** The `%agent` cells that are about the step at `from`: those before the next step, and any that name it. */
export function commandsOf(cells: readonly Cell[], from: number, inserted: string): Cell[] {
  const isStep = (source: string) => isAgentCell(source) || commandOf(source) === 'fix';
  const next = cells.findIndex((cell, n) => n > from && isStep(sourceOf(cell)));
  return cells.filter((cell, n) => {
    const named = /^\s*%agent +apply +(\w+)\s*$/.exec(sourceOf(cell))?.[1];
    const isNear = (next < 0 || n < next) && /^(retry|apply|insert)$/.test(commandOf(sourceOf(cell)) ?? '');
    return n > from && (named ? named === stepComment(inserted)?.step : isNear);
  });
}

/** One cell now does what two did. It stands where the cells between them cannot tell. */
function placeOfChange(owner: Owner, saved: SavedRun, applier: Cell, gone: Cell[]): number | undefined {
  const cells = owner.panel.content.widgets;
  const between = cells.slice(owner.index + 1, cells.indexOf(applier)).filter(cell => !gone.includes(cell));
  const words = new Set(between.flatMap(cell => sourceOf(cell).split(/[^\p{L}\p{N}_]+/u)));
  const others = [...saved.inputs, ...saved.outputs].filter(name => !saved.edits.includes(name));
  if (!others.some(name => words.has(name))) {
    return cells.indexOf(applier);
  }
  return saved.edits.some(name => words.has(name)) ? undefined : owner.index;
}

/** The new cell has the focus, and Shift+Enter would make the change once more. */
function sayWhatIsChanged(names: string[]): void {
  if (names.length) {
    const message = `This is plain Python now: each time it runs, it changes ${names.join(' and ')} again.`;
    Notification.info(message, { autoClose: 8000 });
  }
}

/** After `%agent fix`. The cell's magics and tests were not sent, and stay. */
export function replaceBroken(owner: Owner, saved: SavedRun, code: string): void {
  const cells = owner.panel.content.widgets;
  const broken = cells.findLast((cell, n) => n < owner.index && takenApart(sourceOf(cell), saved.task));
  const [own, parts] = [cellOf(owner), takenApart(sourceOf(broken), saved.task)];
  if (!broken || !own || !parts || isLocked(broken)) {
    warn(
      `The broken cell ${broken ? 'is locked' : 'is gone, or has changed since'}. Insert the code below instead.`
    );
    return;
  }
  const mended = putTogether(parts, withoutComment(code));
  if (mended === undefined) {
    warn(
      'The mended code has no place for a magic in one of the blocks. Insert the code below, and add that.'
    );
    return;
  }
  const commands = commandsOf(cells, owner.index, code).filter(c => commandOf(sourceOf(c)) !== 'retry');
  const copies = copiesOf(owner, saved.task, code).filter(copy => isReplaceable(copy, code));
  insertCells({ ...owner, index: cells.indexOf(broken) }, [mended], [broken, own, ...commands, ...copies]);
}
