/** Turning a plan into a Markdown cell and an agent cell for each step. */

import type { ICodeCellModel } from '@jupyterlab/cells';
import type { IOutput } from '@jupyterlab/nbformat';

import { agentCell, isUnchanged, type SavedRun } from './actions';
import { cellOf, goTo, insertCells, type NewCell, type Owner, sourceOf, warn } from './cells';
import { commandsOf } from './replace';
import { redrawCode, redrawLine } from './sanitize';
import { commandOf, isAgentCell } from './syntax';

/** A plan's cells, as its output shows them. */
export interface PlanCells {
  writeUp: string;
  steps: { id: string; source: string }[];
}

const CELL_ID = /^[\w-]{1,64}$/; // as nbformat has it

/** From the blocks under "As cells". Anything but agent cells after the first is not a plan's. */
export function planCells(blocks: Iterable<Element>): PlanCells | undefined {
  const [first, ...steps] = [...blocks].map(block => {
    const id = block.previousElementSibling?.querySelector('code');
    return { id: id ? redrawLine(id) : '', source: redrawCode(block) };
  });
  const isPlan = first && steps.length && steps.every(step => isAgentCell(step.source));
  return isPlan ? { writeUp: first.source, steps } : undefined;
}

/** The plan's cell goes, with its retries. `outputsOf` picks a step's outputs, given those of the plan. */
export function turnIntoCells(
  owner: Owner,
  saved: SavedRun,
  plan: PlanCells,
  outputsOf: (step: number, all: IOutput[]) => IOutput[]
): void {
  const cells = owner.panel.content.widgets;
  const [cell, shown] = [agentCell(owner, saved.task), cellOf(owner)];
  if (!cell || !shown || !isUnchanged(sourceOf(cell), saved)) {
    warn('The %%agent cell of this plan is missing or locked, or has changed since. Run it again first.');
    return;
  }
  const commands = commandsOf(cells, cells.indexOf(cell), '');
  if (commands.some(other => commandOf(sourceOf(other)) === 'retry' && cells.indexOf(other) > owner.index)) {
    warn('A retry below has changed this plan. Use Turn into cells under that one.');
    return;
  }
  const { outputs, trusted } = shown.model as ICodeCellModel;
  const all = outputs.toJSON();
  const taken = new Set(cells.map(other => other.model.id));
  const steps = plan.steps.map(({ id, source }, n): NewCell => {
    const isFree = CELL_ID.test(id) && !taken.has(id);
    taken.add(id);
    // Trust is of outputs, and these are the same ones. Without it a chart would not be drawn.
    const metadata = { trusted };
    return { ...(isFree && { id }), cell_type: 'code', source, metadata, outputs: outputsOf(n, all) };
  });
  const gone = [...new Set([cell, shown, ...commands])];
  const last = insertCells(owner, [{ cell_type: 'markdown', source: plan.writeUp }, ...steps], gone);
  goTo({ ...last, index: last.index - steps.length });
}
