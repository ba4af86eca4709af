/** Draws a saved run: Python's HTML, sanitised, with buttons added. It needs no kernel. */

import { Clipboard } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { addIcon, copyIcon, type LabIcon } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import { addCheck, insertCode, type Owner, ownerOf } from './cells';
import { restoreSections } from './live';
import { redrawCode, sanitize } from './sanitize';

export const MIME_TYPE = 'application/vnd.agentnb.run+json';

// Whole paths, so that no button is put inside an element that could clip or cover its code.
const RUN = ':scope > div.agentnb.mathjax_ignore'; // as in run.css, which wraps long lines
const ANSWERS = `${RUN} > details.agentnb-attempt > div.agentnb-answer`;
const SUGGESTIONS = `${RUN} > div[class="agentnb-warning"] > div[class="agentnb-suggestion"]`;
const DRAFTED_TESTS = `${RUN} > details.agentnb-tests > pre`;

export class RunRenderer extends Widget implements IRenderMime.IRenderer {
  constructor(
    private readonly sanitizer: IRenderMime.ISanitizer,
    private readonly notebooks: INotebookTracker
  ) {
    super();
    this.addClass('agentnb-run');
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const html = model.data['text/html'];
    if (typeof html === 'string') {
      this.node.replaceChildren(sanitize(html, this.sanitizer));
      this.addAnswerButtons();
      this.addSuggestionButtons(taskOf(model.data[MIME_TYPE]));
    } else {
      this.node.textContent = 'This saved run has lost its HTML. Run its cell again.';
    }
    return Promise.resolve();
  }

  protected onAfterAttach(): void {
    restoreSections(this.node);
  }

  private addAnswerButtons(): void {
    for (const block of this.node.querySelectorAll(ANSWERS)) {
      block.className = 'agentnb-answer';
      const code = redrawCode(block);
      const passed = block.parentElement?.classList.contains('agentnb-passed');
      const label = passed ? 'Insert code below' : 'Insert failing code below';
      const insert = this.cellButton(label, addIcon, owner => insertCode(owner, code));
      insert.classList.toggle('agentnb-primary', passed);
      const copy = button('Copy', copyIcon, () => {
        Clipboard.copyToSystem(code);
        copy.focus();
        acknowledge(copy, 'Copied', 'Copy');
      });
      block.append(actions(insert, copy));
    }
  }

  private addSuggestionButtons(task: string): void {
    const drafted = this.node.querySelector(DRAFTED_TESTS);
    const tests = drafted ? redrawCode(drafted.cloneNode(true) as Element) : '';
    for (const block of this.node.querySelectorAll(SUGGESTIONS)) {
      const check = redrawCode(block);
      const add = this.cellButton('Add this check', addIcon, owner => {
        if (addCheck(owner, task, check, tests)) {
          acknowledge(add, 'Added', 'Add this check');
        }
      });
      block.append(actions(add));
    }
  }

  /** The cell is looked up at the click, since cells move. */
  private cellButton(label: string, icon: LabIcon, act: (owner: Owner) => void): HTMLButtonElement {
    const made = button(label, icon, () => {
      const owner = ownerOf(this.node, this.notebooks);
      if (owner) {
        act(owner);
      }
    });
    made.classList.add('agentnb-needs-cell');
    return made;
  }
}

function taskOf(record: unknown): string {
  const task = (record as { task?: unknown } | null)?.task;
  return typeof task === 'string' ? task : '';
}

function button(label: string, icon: LabIcon, act: () => void): HTMLButtonElement {
  const made = document.createElement('button');
  const text = document.createElement('span');
  text.textContent = label;
  text.ariaLive = 'polite';
  made.className = 'agentnb-button';
  made.append(icon.element({ tag: 'span' }), text);
  made.addEventListener('click', act);
  return made;
}

function acknowledge(pressed: HTMLButtonElement, word: string, label: string): void {
  const text = pressed.lastElementChild as HTMLElement;
  text.textContent = word;
  setTimeout(() => (text.textContent = label), 2000);
}

function actions(...buttons: HTMLButtonElement[]): HTMLElement {
  const row = document.createElement('div');
  row.className = 'agentnb-actions';
  row.append(...buttons);
  return row;
}
