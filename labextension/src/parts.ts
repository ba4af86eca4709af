/** Where the templates of agentnb/render put what the buttons act on. */

// Whole paths, so that no button is put inside an element that could clip or cover its code.
const RUN = ':scope > div.agentnb.mathjax_ignore'; // as in run.css, which wraps long lines
export const WORKINGS = `${RUN} > details[class="agentnb-workings"]`;

/** In sight, or folded under the status. */
function part(...paths: string[]): string {
  return paths.flatMap(path => [`${RUN} > ${path}`, `${WORKINGS} > ${path}`]).join(', ');
}

const WARNING = 'div[class="agentnb-warning"]';
const STRENGTH = 'details[class="agentnb-strength"]';
const GAPS = `${STRENGTH} > details[class="agentnb-aside agentnb-gaps"]`;

export const ANSWERS = part('details.agentnb-attempt > div.agentnb-answer');
export const SUGGESTIONS = part(
  ...[WARNING, STRENGTH, GAPS].map(parent => `${parent} > div[class="agentnb-suggestion"]`)
);
export const REFINEMENTS = part(`${WARNING} > div[class="agentnb-refinement"]`);
export const DRAFTED_TESTS = part('details.agentnb-tests > pre');
export const EDITS = part('div[class="agentnb-edit"]');
export const EDITED = part('div[class="agentnb-edit"] > .agentnb-preview > p > strong');
export const DRIFT = part('div.agentnb-drift');
export const FIXABLE = part('div.agentnb-fix');
export const NEEDS_PLAN = part('div.agentnb-needs-plan');
export const UNWRITTEN = part('div.agentnb-unwritten');
export const QUESTION = part('p.agentnb-question');
export const STEPS = part('div.agentnb-step');
export const PLAN_CELLS = part('details[class="agentnb-aside agentnb-cells"] > div[class="agentnb-cell"]');
export const FORM = (name: string) => part(`details.agentnb-${name} > div`);
// The hint is there if a reading can be adopted.
export const READINGS = part('div[class="agentnb-readings"]:has(.agentnb-hint) > div.agentnb-reading');
export const READING_TEXT = ':scope > details:not([class]) > summary:first-child:not([class]) > span';
