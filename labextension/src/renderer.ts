/** Draws a saved run: Python's HTML, sanitised, with buttons added. It needs no kernel. */

import { Clipboard } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime';
import {
  addIcon,
  checkIcon,
  codeIcon,
  copyIcon,
  type LabIcon,
  runIcon,
  usersIcon
} from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import * as actions from './actions';
import { type Owner, ownerOf } from './cells';
import { acknowledge, box, button, row } from './controls';
import { restoreSections } from './live';
import { redrawCode, sanitize } from './sanitize';
import { stepComment } from './steps';

export const MIME_TYPE = 'application/vnd.agentnb.run+json';

// Whole paths, so that no button is put inside an element that could clip or cover its code.
const RUN = ':scope > div.agentnb.mathjax_ignore'; // as in run.css, which wraps long lines
const ANSWERS = `${RUN} > details.agentnb-attempt > div.agentnb-answer`;
const WARNINGS = `${RUN} > div[class="agentnb-warning"]`;
const STRENGTH = `${RUN} > details[class="agentnb-strength"]`;
const SUGGESTIONS = [WARNINGS, STRENGTH, `${STRENGTH} > details[class="agentnb-aside agentnb-gaps"]`]
  .map(parent => `${parent} > div[class="agentnb-suggestion"]`)
  .join(', ');
const REFINEMENTS = `${WARNINGS} > div[class="agentnb-refinement"]`;
const DRAFTED_TESTS = `${RUN} > details.agentnb-tests > pre`;
const EDITS = `${RUN} > div[class="agentnb-edit"]`;
const PLAIN = `${RUN} > details.agentnb-plain > div`;
const FIX = 'Fix this cell, and keep what it means to do.'; // how `%agent fix` starts its task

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
      const saved = this.savedRun(model.data[MIME_TYPE]);
      const passing = this.addAnswerButtons(saved);
      this.addSuggestionButtons(saved);
      this.addRefinementButtons(saved);
      this.addApplyButton(saved, passing);
      this.addLastRow(saved, passing);
    } else {
      this.node.textContent = 'This saved run has lost its HTML. Run its cell again.';
    }
    return Promise.resolve();
  }

  protected onAfterAttach(): void {
    restoreSections(this.node);
  }

  private savedRun(record: unknown): actions.SavedRun {
    const text = (name: string) => {
      const value = (record as Record<string, unknown> | null)?.[name];
      return typeof value === 'string' ? value : '';
    };
    const drafted = this.node.querySelector(DRAFTED_TESTS);
    return {
      task: text('task'),
      tests: text('tests_by') === 'user' ? `${text('tests')}\n${text('hidden')}` : '',
      drafted: drafted ? redrawCode(drafted.cloneNode(true) as Element) : '',
      unchecked: text('tests_by') === 'nobody'
    };
  }

  /** Returns the code that passed, if any did. */
  private addAnswerButtons(saved: actions.SavedRun): string {
    let passing = '';
    for (const block of this.node.querySelectorAll(ANSWERS)) {
      block.className = 'agentnb-answer';
      const code = redrawCode(block);
      const passed = block.parentElement?.classList.contains('agentnb-passed') ?? false;
      const label = passed ? 'Insert code below' : 'Insert failing code below';
      const insert = this.cellButton(label, addIcon, owner => actions.insertCode(owner, saved, code, passed));
      insert.classList.toggle('agentnb-primary', passed);
      const copy = button('Copy', copyIcon, () => {
        Clipboard.copyToSystem(code);
        copy.focus();
        acknowledge(copy, 'Copied', 'Copy');
      });
      block.append(row(insert, ...(passed ? [this.runButton(saved, code)] : []), copy));
      passing = passed ? code : passing;
    }
    return passing;
  }

  private addSuggestionButtons(saved: actions.SavedRun): void {
    for (const block of this.node.querySelectorAll(SUGGESTIONS)) {
      const check = redrawCode(block);
      const add = this.cellButton('Add this check', addIcon, owner => {
        if (actions.addCheck(owner, saved, check)) {
          acknowledge(add, 'Added', 'Add this check');
        }
      });
      block.append(row(add));
    }
  }

  /** It sends the words that stand beside it, and no others. */
  private addRefinementButtons(saved: actions.SavedRun): void {
    for (const block of this.node.querySelectorAll(REFINEMENTS)) {
      const words = redrawCode(block).replace(/\s+/g, ' ');
      block.firstElementChild?.removeAttribute('class');
      const send = this.cellButton('Send to the model', runIcon, owner =>
        actions.refine(owner, saved, words)
      );
      block.append(row(send));
    }
  }

  private addApplyButton(saved: actions.SavedRun, code: string): void {
    const block = this.node.querySelector(EDITS);
    const names = [...(block?.querySelectorAll('.agentnb-preview > p > strong') ?? [])]
      .map(name => name.textContent)
      .filter(name => /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name));
    const step = stepComment(code)?.step ?? '';
    const apply = this.cellButton('Apply', checkIcon, owner => actions.apply(owner, saved, names, step));
    apply.classList.add('agentnb-primary');
    block?.append(row(apply));
  }

  private addLastRow(saved: actions.SavedRun, code: string): void {
    const asked = this.node.querySelector('.agentnb-question');
    const refine = box(asked ? 'Answer, and press Enter' : 'Ask for a change, and press Enter', words =>
      this.withOwner(owner => actions.refine(owner, saved, words))
    );
    const buttons = [];
    const plain = this.node.querySelector(PLAIN);
    if (code) {
      const insert = this.cellButton('Insert code below', addIcon, owner =>
        actions.insertCode(owner, saved, code, true)
      );
      buttons.push(insert, this.runButton(saved, code));
      buttons.forEach(made => made.classList.add('agentnb-when-folded'));
    }
    if (code && saved.task.startsWith(FIX)) {
      const replace = (owner: Owner) => actions.replaceBroken(owner, saved, code);
      buttons.push(this.cellButton('Replace the broken cell', codeIcon, replace));
    } else if (plain) {
      const whole = redrawCode(plain);
      const replace = (owner: Owner) => actions.replaceWithCode(owner, saved, whole);
      buttons.push(this.cellButton('Replace with code', codeIcon, replace));
    }
    if (code && plain && !saved.task.startsWith(FIX) && !this.node.querySelector('.agentnb-second')) {
      buttons.push(this.cellButton('Second opinion', usersIcon, owner => actions.consult(owner, saved)));
    }
    this.node.append(row(refine, ...buttons));
  }

  private runButton(saved: actions.SavedRun, code: string): HTMLButtonElement {
    return this.cellButton('Insert and run', runIcon, owner => actions.insertAndRun(owner, saved, code));
  }

  private cellButton(label: string, icon: LabIcon, act: (owner: Owner) => void): HTMLButtonElement {
    const made = button(label, icon, () => this.withOwner(act));
    made.classList.add('agentnb-needs-cell');
    return made;
  }

  /** The cell is looked up at the click, since cells move. */
  private withOwner(act: (owner: Owner) => void): void {
    const owner = ownerOf(this.node, this.notebooks);
    if (owner) {
      act(owner);
    }
  }
}
