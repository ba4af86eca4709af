/** A notebook's HTML is untrusted input, whether or not the notebook is signed. */

import type { IRenderMime } from '@jupyterlab/rendermime';

// What the templates of agentnb/render write. With no `style` or `hidden`, nothing can be made invisible.
const OPTIONS: IRenderMime.ISanitizerOptions = {
  allowedTags: `blockquote br code details div em img li ol p pre small span strong summary table tbody td th
    thead tr ul`.split(/\s+/),
  allowedAttributes: {
    '*': ['class'],
    details: ['open'],
    img: ['alt', 'src'],
    ol: ['start'],
    th: ['colspan', 'rowspan']
  }
};
const CLASSES = new Set([
  ...['tex2jax_ignore', 'mathjax_ignore', 'agentnb'],
  ...`answer applied aside attempt checked checked-applied checks code doubt drift edit error facts failed first fix
    gaps headline hint label look mark needs-plan neutral note otherwise output passed plain preview profile prose
    question reading readings refinement repair result second shown strength suggestion superseded table tests
    unappliable value warning words b c d k n s added removed
    costs failure ledger remarks said size
    cell cells changed elsewhere replaced rests step task unrun unwritten workings
    draft provisional running`
    .split(/\s+/)
    .map(name => `agentnb-${name}`)
]);
const COLOUR = /^agentnb-[bcdkns]$/;
// As in agentnb/render/text.py: characters that would show code in another shape than it runs.
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

export function sanitize(html: string, sanitizer: IRenderMime.ISanitizer): DocumentFragment {
  const template = document.createElement('template'); // whose content fetches nothing
  template.innerHTML = sanitizer.sanitize(html, OPTIONS);
  for (const element of template.content.querySelectorAll('[class]')) {
    element.className = [...element.classList].filter(name => CLASSES.has(name)).join(' ');
  }
  for (const image of template.content.querySelectorAll('img:not([src^="data:image/png;base64,"])')) {
    image.remove();
  }
  return template.content;
}

/**
 * Redraw a block as nothing but its text and colours, and return that text.
 * So what a button inserts is what stands above it, whatever the HTML or the saved record claimed.
 */
export function redrawCode(block: Element): string {
  const code = document.createElement('code');
  const texts = document.createTreeWalker(block.querySelector('pre') ?? block, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { nodeValue, parentElement } = texts.currentNode;
    const span = code.appendChild(document.createElement('span'));
    span.className = parentElement && COLOUR.test(parentElement.className) ? parentElement.className : '';
    span.textContent = (nodeValue ?? '').replace(CONTROL, escaped);
  }
  const pre = document.createElement('pre');
  pre.className = 'agentnb-code';
  pre.append(code);
  block.replaceChildren(pre);
  return code.textContent;
}

/** The same for words that stand in a line. */
export function redrawLine(element: Element): string {
  element.removeAttribute('class');
  element.textContent = element.textContent.replace(/\n/g, ' ').replace(CONTROL, escaped);
  return element.textContent;
}

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
