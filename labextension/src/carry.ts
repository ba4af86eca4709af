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
  return [
    { output_type: 'display_data', data: own, metadata: {} },
    ...shown.slice(first, first + (counts[n] ?? 0))
  ];
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

/** The task is now in the cell, and the fold's summary becomes the headline. */
function ownHtml(step: Element): string | undefined {
  const copy = step.cloneNode(true) as Element;
  const headline = copy.querySelector(':scope > .agentnb-task');
  const fold = copy.querySelector(':scope > .agentnb-workings');
  const summary = fold?.querySelector(':scope > summary');
  if (!headline || !fold || !summary) {
    return undefined;
  }
  headline.classList.replace('agentnb-task', 'agentnb-headline');
  headline.replaceChildren(headline.firstElementChild ?? '', ' ', ...summary.childNodes);
  summary.remove();
  fold.querySelectorAll(':scope > details').forEach(section => section.removeAttribute('open'));
  fold.replaceWith(...fold.childNodes);
  copy.querySelector(':scope > .agentnb-elsewhere')?.remove();
  copy.className = 'agentnb tex2jax_ignore mathjax_ignore';
  return copy.outerHTML;
}
