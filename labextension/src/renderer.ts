/** Draws a saved run: Python's HTML, sanitised, with buttons added. It needs no kernel. */

import { Clipboard } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime';
import {
  addIcon,
  checkIcon,
  codeIcon,
  copyIcon,
  editIcon,
  type LabIcon,
  listIcon,
  runIcon,
  usersIcon
} from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import * as actions from './actions';
import { stepOutputs } from './carry';
import { type Owner, ownerOf } from './cells';
import { acknowledge, box, button, row } from './controls';
import { acceptRow } from './drift';
import { restoreSections } from './live';
import { MIME_TYPE } from './outputs';
import { planCells, turnIntoCells } from './plan';
import { adopt, offerToRemember } from './readings';
import { inPlace, replaceBroken, replaceWithCode } from './replace';
import { redrawCode, redrawLine, sanitize } from './sanitize';

// Whole paths, so that no button is put inside an element that could clip or cover its code.
const RUN = ':scope > div.agentnb.mathjax_ignore'; // as in run.css, which wraps long lines
const ANSWERS = `${RUN} > details.agentnb-attempt > div.agentnb-answer`;
const WARNINGS = `${RUN} > div[class="agentnb-warning"]`;
const STRENGTH = `${RUN} > details[class="agentnb-strength"]`;
const SUGGESTIONS = [WARNINGS, STRENGTH, `${STRENGTH} > details[class="agentnb-aside agentnb-gaps"]`]
  .map(parent => `${parent} > div[class="agentnb-suggestion"]`)
  .join(', ');
const REFINEMENTS = `${WARNINGS} > div[class="agentnb-refinement"]`;
const BY_THE_MODEL = '# Written by the model'; // as in agentnb/cell/suite.py
const DRAFTED_TESTS = `${RUN} > details.agentnb-tests > pre`;
const EDITS = `${RUN} > div[class="agentnb-edit"]`;
const DRIFT = `${RUN} > div.agentnb-drift`;
const FIXABLE = `${RUN} > div.agentnb-fix`;
const NEEDS_PLAN = `${RUN} > div.agentnb-needs-plan`;
const UNWRITTEN = `${RUN} > div.agentnb-unwritten`;
const STEPS = `${RUN} > div.agentnb-step`;
const PLAN_CELLS = `${RUN} > details[class="agentnb-aside agentnb-cells"] > div[class="agentnb-cell"]`;
const FORM = (name: string) => `${RUN} > details.agentnb-${name} > div`;
// The hint is there if a reading can be adopted.
const READINGS = `${RUN} > div[class="agentnb-readings"]:has(> .agentnb-hint) > div.agentnb-reading`;
const READING_TEXT = ':scope > details:not([class]) > summary:first-child:not([class]) > span';
const NAME = /^[\p{L}_][\p{L}\p{N}_]*$/u;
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
      this.addReadingButtons(saved);
      this.addApplyButton(saved, passing);
      if (saved.step) {
        this.node.querySelector(DRIFT)?.append(acceptRow(model, saved.step, act => this.withOwner(act)));
      }
      if (saved.isCheck) {
        const fix = this.cellButton('Fix with agent', runIcon, owner =>
          actions.runBelow(owner, saved, '%agent fix')
        );
        this.node.querySelector(FIXABLE)?.append(row(fix));
      } else if (saved.isPlan) {
        this.addFlagButton(saved, UNWRITTEN, 'Write it up again', editIcon, '--write-up');
        this.addPlanRow(saved);
      } else {
        this.addFlagButton(saved, NEEDS_PLAN, 'Plan this', listIcon, '--plan');
        this.addLastRow(saved, passing);
      }
    } else {
      this.node.textContent = 'This saved run has lost its HTML. Run its cell again.';
    }
    return Promise.resolve();
  }

  protected onAfterAttach(): void {
    restoreSections(this.node);
    this.withOwner(owner => offerToRemember(owner, this.node));
  }

  private savedRun(record: unknown): actions.SavedRun {
    const field = (name: string) => (record as Record<string, unknown> | null)?.[name];
    const text = (name: string) => [field(name)].find(value => typeof value === 'string') ?? '';
    const names = (values: unknown) =>
      [values].flat().filter((name): name is string => typeof name === 'string' && NAME.test(name));
    const step = (field('step') as { id?: unknown } | null)?.id;
    const edited = this.node.querySelectorAll(`${EDITS} > .agentnb-preview > p > strong`);
    const drafted = this.node.querySelector(DRAFTED_TESTS);
    const isInTheCell = text('tests_by') === 'user' || text('tests').startsWith(BY_THE_MODEL);
    return {
      step: typeof step === 'string' && /^\w+$/.test(step) ? step : '',
      isCheck: text('kind') === 'check',
      isPlan: text('kind') === 'plan',
      hasSuggested: Array.isArray(field('suggested')),
      task: text('task'),
      tests: isInTheCell ? `${text('tests')}\n${text('hidden')}` : '',
      drafted: drafted ? redrawCode(drafted.cloneNode(true) as Element) : '',
      unchecked: text('tests_by') === 'nobody',
      inputs: names(field('input_names')),
      outputs: names(field('output_names')),
      edits: names([...edited].map(name => name.textContent))
    };
  }

  /** Returns the code that was accepted, if any was. */
  private addAnswerButtons(saved: actions.SavedRun): string {
    let passing = '';
    for (const block of this.node.querySelectorAll(ANSWERS)) {
      block.className = 'agentnb-answer';
      const code = redrawCode(block);
      const passed = block.parentElement?.classList.contains('agentnb-passed') ?? false;
      const kind = passed ? '' : block.parentElement?.matches('.agentnb-superseded') ? 'this ' : 'failing ';
      const label = `Insert ${kind}code below`;
      const insert = this.cellButton(label, addIcon, owner => actions.insertCode(owner, saved, code, passed));
      const replace = passed && inPlace(saved).length ? this.replaceButtons(saved, code) : [];
      insert.classList.toggle('agentnb-primary', passed && !replace.length);
      const copy = button('Copy', copyIcon, () => {
        Clipboard.copyToSystem(code);
        copy.focus();
        acknowledge(copy, 'Copied', 'Copy');
      });
      block.append(row(...replace, insert, ...(passed ? [this.runButton(saved, code)] : []), copy));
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

  /** It adds the words that stand beside it, and no others. */
  private addReadingButtons(saved: actions.SavedRun): void {
    for (const block of this.node.querySelectorAll(READINGS)) {
      const words = block.querySelector(READING_TEXT);
      const isDefinition = block.matches('.agentnb-otherwise');
      if (words) {
        const text = redrawLine(words);
        const use = this.cellButton('Use this reading', checkIcon, owner =>
          adopt(owner, saved, text, isDefinition)
        );
        block.append(row(use));
      }
    }
  }

  private addApplyButton(saved: actions.SavedRun, code: string): void {
    const apply = this.cellButton('Apply', checkIcon, owner => actions.apply(owner, saved, code));
    apply.classList.add('agentnb-primary');
    this.node.querySelector(EDITS)?.append(row(apply));
  }

  private addFlagButton(
    saved: actions.SavedRun,
    place: string,
    label: string,
    icon: LabIcon,
    flag: string
  ): void {
    const add = this.cellButton(label, icon, owner => actions.consult(owner, saved, flag));
    add.classList.add('agentnb-primary');
    this.node.querySelector(place)?.append(row(add));
  }

  private addPlanRow(saved: actions.SavedRun): void {
    const cells = planCells(this.node.querySelectorAll(PLAN_CELLS));
    const steps = this.node.querySelectorAll(STEPS);
    const buttons = [];
    if (cells) {
      const turn = this.cellButton('Turn into cells', codeIcon, owner =>
        turnIntoCells(owner, saved, cells, (n, all) => stepOutputs(steps[n], n, all, MIME_TYPE))
      );
      buttons.push(turn);
    }
    this.addBox(saved, 'Steer the plan', buttons);
  }

  /** The box ends the run, unless there is a question for it to stand under. */
  private addBox(saved: actions.SavedRun, invitation: string, buttons: HTMLButtonElement[]): void {
    const asked = this.node.querySelector('.agentnb-question');
    const field = box(`${asked ? 'Answer' : invitation}, and press Enter`, words =>
      this.withOwner(owner => actions.refine(owner, saved, words, asked?.textContent ?? ''))
    );
    if (asked) {
      asked.after(row(field));
    } else {
      this.node.append(row(field, ...buttons));
    }
  }

  private addLastRow(saved: actions.SavedRun, code: string): void {
    const buttons = code ? this.replaceButtons(saved, code) : [];
    if (code) {
      const insert = this.cellButton('Insert code below', addIcon, owner =>
        actions.insertCode(owner, saved, code, true)
      );
      const inserts = [insert, this.runButton(saved, code)];
      const leading = inPlace(saved).length ? buttons.splice(0) : [];
      buttons.unshift(...leading, ...inserts);
      [...leading, ...inserts].forEach(made => made.classList.add('agentnb-when-folded'));
    }
    const isStep = code && this.node.querySelector(FORM('plain')) && !saved.task.startsWith(FIX);
    const consult = (label: string, icon: LabIcon, flag: string) =>
      buttons.push(this.cellButton(label, icon, owner => actions.consult(owner, saved, flag)));
    if (isStep && !saved.hasSuggested && this.node.querySelector('.agentnb-preview, .agentnb-value, table')) {
      consult('Suggest checks', listIcon, '--suggest');
    }
    if (isStep && !this.node.querySelector('.agentnb-second')) {
      consult('Second opinion', usersIcon, '--second-opinion');
    }
    this.addBox(saved, this.node.querySelector(ANSWERS) ? 'Ask for a change' : 'Say more', buttons);
  }

  /** A change in place should have one owner, so there it is the main button. */
  private replaceButtons(saved: actions.SavedRun, inserted: string): HTMLButtonElement[] {
    if (saved.task.startsWith(FIX)) {
      return [
        this.cellButton('Replace the broken cell', codeIcon, owner => replaceBroken(owner, saved, inserted))
      ];
    }
    const insertApplies = !!this.node.querySelector('.agentnb-unappliable');
    const replacing = (label: string, ...forms: string[]) => {
      const [plain = '', applied = ''] = forms.map(name => {
        const block = this.node.querySelector(FORM(name));
        return block ? redrawCode(block) : '';
      });
      const act = (owner: Owner) =>
        replaceWithCode(owner, saved, { inserted, plain, applied, insertApplies });
      return plain ? [this.cellButton(label, codeIcon, act)] : [];
    };
    const [replace] = replacing('Replace with code', 'plain', 'applied');
    const [checked] = replacing('as %%check', 'checked', 'checked-applied');
    replace?.classList.toggle('agentnb-primary', inPlace(saved).length > 0);
    checked?.classList.add('agentnb-joined');
    return replace ? [replace, ...(checked ? [checked] : [])] : [];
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
