/** What the buttons of a run do to the notebook. Each works from text that the user can see. */

import type { Cell } from '@jupyterlab/cells';

import { cellOf, goTo, insertCells, isLocked, type Owner, run, sourceOf, warn } from './cells';
import { rerun } from './rerun';
import { stepComment } from './steps';
import {
  commandOf,
  type Insertion,
  isAgentCell,
  isCheckCell,
  isExplain,
  partsOf,
  withCheck,
  withFlags,
  withRefinement
} from './syntax';

/** What a saved run says of itself. It only ever selects among the notebook's own cells. */
export interface SavedRun {
  step: string;
  isCheck: boolean; // whether the code is the user's own
  isPlan: boolean;
  hasSuggested: boolean; // whether the model was asked for checks
  task: string;
  tests: string; // those in the cell, with the hidden ones
  drafted: string; // the model's, as they are shown
  unchecked: boolean;
  inputs: string[];
  outputs: string[];
  edits: string[]; // the variables that Apply would change
}

/** The id of the cell that each piece of code became, so that it is found again after an edit. */
const inserted = new WeakMap<object, Map<string, string>>();

/** Code goes in once. Passing code takes the place of its step's older code, unless the user has edited that. */
export function insertCode(owner: Owner, saved: SavedRun, code: string, passed: boolean): Owner {
  const cells = owner.panel.content.widgets;
  const key = cellOf(owner)?.model ?? owner.panel;
  const known = inserted.get(key) ?? new Map<string, string>();
  inserted.set(key, known);

  const next = cells.findIndex((cell, n) => n > owner.index && isAgentCell(sourceOf(cell)));
  const copies = copiesOf(owner, saved.task, code);
  const twin = cells.findIndex(
    (cell, n) =>
      cell.model.id === known.get(code) ||
      (copies.includes(cell) && stepComment(sourceOf(cell))?.version === stepComment(code)?.version) ||
      (n > owner.index && (next < 0 || n < next) && sourceOf(cell) === code)
  );
  if (twin >= 0) {
    goTo({ ...owner, index: twin });
    return { ...owner, index: twin };
  }
  const outdated = passed ? copies.filter(copy => isReplaceable(copy, code)) : [];
  const index = Math.max(owner.index, ...outdated.slice(0, 1).map(cell => cells.indexOf(cell)));
  const made = insertCells({ ...owner, index }, [code], outdated);
  known.set(code, cellOf(made)?.model.id ?? '');
  return made;
}

/** It runs only the code that is shown. A copy that differs may be the user's work, or a stranger's. */
export function insertAndRun(owner: Owner, saved: SavedRun, code: string): void {
  const made = insertCode(owner, saved, code, true);
  if (sourceOf(cellOf(made)).trim() === code.trim()) {
    run(made);
  } else {
    warn('This code was inserted before, and has been edited since. Run that cell yourself, or delete it.');
  }
}

/** The kernel can only add a cell. When it has just done so, take out the copies that this one outdates. */
export function dropOutdated(owner: Owner): void {
  const fresh = cellOf({ ...owner, index: owner.index + 1 });
  const step = owner.panel.content.widgets.findLast((c, n) => n <= owner.index && isAgentCell(sourceOf(c)));
  const lines = sourceOf(step).split('\n');
  const task = lines.filter((_, n) => partsOf(lines)[n] === 'prose').join('\n');
  for (const cell of copiesOf(owner, task.trim(), sourceOf(fresh))) {
    if (cell !== fresh && isReplaceable(cell, sourceOf(fresh))) {
      owner.panel.model?.sharedModel.deleteCell(owner.panel.content.widgets.indexOf(cell));
    }
  }
}

export function addCheck(owner: Owner, saved: SavedRun, check: string): boolean {
  const cell = isCheckCell(sourceOf(cellOf(owner))) ? cellOf(owner) : agentCell(owner, saved.task);
  if (!cell || isLocked(cell)) {
    warn('The cell of this run is missing or locked. Copy the check into its tests.');
    return false;
  }
  return write(cell, withCheck(sourceOf(cell), check, saved.drafted));
}

/** In the cell below, which is made unless it holds that line already. */
export function runBelow(owner: Owner, saved: SavedRun, line: string, removed: Cell[] = []): void {
  const below = { ...owner, index: owner.index + 1 };
  rerun(sourceOf(cellOf(below)) === line ? below : insertCells(owner, [line], removed), saved.inputs);
}

/** The decision goes into the notebook, so that Run All makes the same change. Copies that lack it go. */
export function apply(owner: Owner, saved: SavedRun, code: string): void {
  const cell = cellOf(owner);
  const source = sourceOf(cell);
  const outdated = copiesOf(owner, saved.task, code).filter(copy => isReplaceable(copy, code));
  if (commandOf(source)) {
    runBelow(owner, saved, `%agent apply ${stepComment(code)?.step ?? ''}`.trim(), outdated);
  } else if (!cell || !isUnchanged(source, saved) || isLocked(cell)) {
    warn('This cell is locked, or has changed since its run. Run it again, then apply its change.');
  } else {
    const flags = [...(saved.unchecked ? ['--no-tests'] : []), ...saved.edits.map(name => `-o ${name}`)];
    write(cell, withFlags(source, flags));
    rerun(outdated.length ? insertCells(owner, [], outdated) : owner, saved.inputs);
  }
}

export function refine(owner: Owner, saved: SavedRun, words: string, question = ''): void {
  const cell = cellOf(owner);
  const source = sourceOf(cell);
  if (cell && !isLocked(cell) && isAgentCell(source)) {
    write(cell, withRefinement(source, words, saved.drafted, question));
  } else if (cell && !isLocked(cell) && commandOf(source) === 'retry') {
    const at = source.trimEnd().length;
    write(cell, { at, text: `${/(retry|[.?!])$/.test(source.slice(0, at)) ? '' : '.'} ${words}` });
  } else {
    owner = insertCells(owner, [`%agent ${isExplain(source) ? 'explain' : 'retry'} ${words}`]);
  }
  rerun(owner, saved.inputs);
}

/** The flag stays in the cell, so that Run All does the same again. */
export function consult(owner: Owner, saved: SavedRun, flag: string): void {
  const cell = agentCell(owner, saved.task);
  if (!cell || !isUnchanged(sourceOf(cell), saved)) {
    warn('The %%agent cell of this run is missing or locked, or has changed since. Run it again first.');
    return;
  }
  write(cell, withFlags(sourceOf(cell), [flag]));
  rerun(owner, saved.inputs, cell);
}

/** The run's `%%agent` cell. After `%agent retry`, that is not the owner. */
export function agentCell({ panel, index }: Owner, task: string): Cell | undefined {
  const cell = panel.content.widgets.findLast((candidate, n) => {
    const source = sourceOf(candidate);
    return isAgentCell(source) && (n === index || (n < index && task !== '' && source.includes(task)));
  });
  return cell && !isLocked(cell) ? cell : undefined;
}

/** Whether the cell holds the run's task and tests, and nothing that was added since. */
export function isUnchanged(source: string, saved: SavedRun): boolean {
  const lines = source.split('\n');
  const parts = partsOf(lines);
  const signs = (text: string) => text.replace(/```\w*|^\s*\d+[.)] |[^\p{L}\p{N}<>=!]/gmu, '');
  const written = lines.filter((_, n) => parts[n] === 'prose' || parts[n] === 'tests').join('\n');
  return isAgentCell(source) && signs(written) === signs(`${saved.task}\n${saved.tests}`);
}

/** The cells that were inserted from this code's step. Another cell with the same words has its own. */
export function copiesOf({ panel, index }: Owner, task: string, code: string): Cell[] {
  const cells = panel.content.widgets;
  const step = stepComment(code)?.step;
  const hasTask = (cell: Cell) => isAgentCell(sourceOf(cell)) && sourceOf(cell).includes(task);
  const from = cells.findLastIndex((cell, n) => n <= index && hasTask(cell));
  const to = cells.findIndex((cell, n) => n > index && hasTask(cell));
  return cells.filter(
    (cell, n) => step && n > from && (to < 0 || n < to) && stepComment(sourceOf(cell))?.step === step
  );
}

/** A copy under other words may be of a task that the agent cell once held, and that the user still wants. */
export function isReplaceable(cell: Cell, code: string): boolean {
  const comment = stepComment(sourceOf(cell));
  return !isLocked(cell) && comment?.edited === false && comment.title === stepComment(code)?.title;
}

export function write(cell: Cell, { at, text }: Insertion): true {
  cell.model.sharedModel.updateSource(at, at, text);
  return true;
}
