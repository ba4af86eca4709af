/** A step's part of a plan's outputs, as the outputs of a cell of its own. agentnb/render/bundle.py saves them. */

import { type IMimeBundle, type IOutput, isDisplayData } from '@jupyterlab/nbformat';

const STYLE = /^<style>[^<]*<\/style>/;

interface PlanRecord {
  steps?: IMimeBundle[];
  as_cells?: ({ text?: unknown; charts?: unknown } | null)[];
}

/** `step` is as the plan draws it, and `type` is that of the record. A damaged record gives no outputs. */
export function stepOutputs(step: Element | undefined, n: number, all: IOutput[], type: string): IOutput[] {
  const shown = all.filter(isDisplayData);
  const at = shown.findIndex(output => type in output.data);
  const data = shown[at]?.data ?? {};
  const { steps, as_cells: extras } = (data[type] ?? {}) as PlanRecord;
  const html = step && ownHtml(step);
  if (!html || !Array.isArray(extras) || !steps?.[n]) {
    return [];
  }
  const counts = extras.map(extra => Number(extra?.charts) || 0);
  const first = counts.slice(0, n).reduce((sum, count) => sum + count, at + 1);
  const style = STYLE.exec(textOf(data['text/html']))?.[0] ?? '';
  const own = { 'text/plain': textOf(extras[n]?.text), 'text/html': style + html, [type]: steps[n] };
  const charts = shown.slice(first, first + (counts[n] ?? 0));
  return [...charts, { output_type: 'display_data', data: own, metadata: {} }];
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

/** The task is now in the cell, and what the plan's caveats said of the step comes out of its fold. */
function ownHtml(step: Element): string | undefined {
  const copy = step.cloneNode(true) as Element;
  const task = copy.querySelector(':scope > .agentnb-task');
  const fold = copy.querySelector(':scope > .agentnb-workings');
  const status = fold?.querySelector(':scope > summary');
  if (!task || !fold || !status) {
    return undefined;
  }
  status.className = task.className.replace('agentnb-task', 'agentnb-headline');
  status.prepend(task.firstElementChild ?? '', ' ');
  fold.className = 'agentnb-workings';
  fold.before(...(fold.querySelector(':scope > .agentnb-remarks')?.childNodes ?? []));
  copy.querySelectorAll(':scope > :is(.agentnb-task, .agentnb-elsewhere)').forEach(part => part.remove());
  copy.className = 'agentnb tex2jax_ignore mathjax_ignore';
  return copy.outerHTML;
}
