/** A run in progress, on a page that did not start it. Its parts are those of agentnb/notebook/widgets.py. */

import type { ICellModel } from '@jupyterlab/cells';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { Signal } from '@lumino/signaling';

import { sanitize } from './sanitize';

export interface Part {
  id: string;
  version: string;
  html: string | null; // the kernel leaves out a version that the page has
  has_stop: boolean;
  is_in_step: boolean;
}

/** The parts are no output of the cell, so that they are never saved and the notebook does not keep changing. */
export const progressed = new Signal<object, { cell: ICellModel; parts: Part[] }>({});

/** What a notebook has been sent of the run. */
export class Progress {
  private html = new Map<string, string | null>();

  get known(): string[] {
    return [...this.html].flatMap(([version, html]) => (html ? [version] : []));
  }

  take(cell: ICellModel | undefined, sent: Part[]): void {
    const parts = sent.map(part => ({ ...part, html: part.html ?? this.html.get(part.version) ?? null }));
    this.html = new Map(parts.map(part => [part.version, part.html]));
    if (cell) {
      progressed.emit({ cell, parts });
    }
  }
}

/** It touches only what has changed: a redraw would close what the user opened, and swallow a click on Stop. */
export class ProgressView {
  private blocks = new Map<string, HTMLElement>();

  constructor(
    private readonly node: HTMLElement,
    private readonly sanitizer: IRenderMime.ISanitizer,
    waiting: string
  ) {
    node.classList.add('agentnb-live', 'agentnb-progress');
    const html = `<div class="agentnb mathjax_ignore"><p class="agentnb-headline">${waiting}</p></div>`;
    this.draw([{ id: '', version: '', html, has_stop: true, is_in_step: false }]);
  }

  draw(parts: Part[]): void {
    this.blocks = new Map(parts.map(part => [part.id, this.drawn(part)]));
    const blocks: Element[] = [...this.blocks.values()];
    [...this.node.children].filter(child => !blocks.includes(child)).forEach(child => child.remove());
    blocks.forEach((block, n) => {
      if (this.node.children[n] !== block) {
        this.node.insertBefore(block, this.node.children[n] ?? null);
      }
    });
  }

  private drawn(part: Part): HTMLElement {
    const block = this.blocks.get(part.id) ?? blockFor(part);
    if (part.html && block.dataset.version !== part.version) {
      block.dataset.version = part.version;
      block.firstElementChild?.replaceChildren(sanitize(part.html, this.sanitizer));
    }
    return block;
  }
}

function blockFor(part: Part): HTMLElement {
  const block = document.createElement('div');
  block.className = 'widget-html'; // by which agentnb/render/live.css knows a part
  block.classList.toggle('agentnb-in-step', part.is_in_step);
  block.append(document.createElement('div'));
  if (part.has_stop) {
    const stop = block.appendChild(document.createElement('button')); // live.ts acts on it
    Object.assign(stop, { className: 'agentnb-stop', textContent: 'Stop', title: 'Interrupt the kernel' });
  }
  return block;
}
