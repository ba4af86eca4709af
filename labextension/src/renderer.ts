/** Draws a saved run: Python's HTML, sanitised, with buttons added. It needs no kernel. */

import { Clipboard, Notification } from '@jupyterlab/apputils';
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import * as actions from './actions';
import { stepOutputs } from './carry';
import { type Owner, ownerOf } from './cells';
import { acknowledge, type Action, box, button, row } from './controls';
import { acceptRow } from './drift';
import { restoreSections } from './live';
import { menuButton } from './menu';
import { MIME_TYPE } from './outputs';
import * as parts from './parts';
import { planCells, turnIntoCells } from './plan';
import { adopt, offerToRemember } from './readings';
import { inPlace, replaceBroken, replaceWithCode } from './replace';
import { redrawCode, redrawLine, sanitize } from './sanitize';

const BY_THE_MODEL = '# Written by the model'; // as in agentnb/cell/suite.py
const NAME = /^[\p{L}_][\p{L}\p{N}_]*$/u;
const FIX = 'Fix this cell, and keep what it means to do.'; // how `%agent fix` starts its task

/** What a run offers beside its status. */
interface Offer {
  invitation?: string; // of the box
  main?: Action;
  isAwaited?: boolean; // whether the work is left undone without the main action
  menu?: Action[][];
}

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
      this.addButtonsBesideDoubts(saved, model);
      this.addControls(saved, saved.isPlan ? this.planOffer(saved) : this.offer(saved));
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
    const edited = this.node.querySelectorAll(parts.EDITED);
    const drafted = this.node.querySelector(parts.DRAFTED_TESTS);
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

  /** Each acts on the text that stands beside it, and on no other. */
  private addButtonsBesideDoubts(saved: actions.SavedRun, model: IRenderMime.IMimeModel): void {
    for (const block of this.node.querySelectorAll(parts.SUGGESTIONS)) {
      const check = redrawCode(block);
      const add = this.addButton(block, 'Add this check', owner => {
        if (actions.addCheck(owner, saved, check)) {
          acknowledge(add, 'Added', 'Add this check');
        }
      });
    }
    for (const block of this.node.querySelectorAll(parts.REFINEMENTS)) {
      const words = redrawCode(block).replace(/\s+/g, ' ');
      block.firstElementChild?.removeAttribute('class');
      this.addButton(block, 'Send to the model', owner => actions.refine(owner, saved, words));
    }
    for (const block of this.node.querySelectorAll(parts.READINGS)) {
      const words = block.querySelector(parts.READING_TEXT);
      if (words) {
        const [text, isDefinition] = [redrawLine(words), block.matches('.agentnb-otherwise')];
        this.addButton(block, 'Use this reading', owner => adopt(owner, saved, text, isDefinition));
      }
    }
    for (const block of this.node.querySelectorAll(parts.UNWRITTEN)) {
      this.addButton(block, 'Write it up again', owner => actions.consult(owner, saved, '--write-up'));
    }
    if (saved.step) {
      this.node.querySelector(parts.DRIFT)?.append(acceptRow(model, saved.step, act => this.withOwner(act)));
    }
  }

  /** Returns the code that was accepted, if any was. Each other attempt gets buttons of its own. */
  private takeAnswers(saved: actions.SavedRun): string {
    let accepted = '';
    for (const block of this.node.querySelectorAll(parts.ANSWERS)) {
      block.className = 'agentnb-answer';
      const code = redrawCode(block);
      if (block.parentElement?.matches('.agentnb-passed')) {
        accepted = code;
      } else {
        const label = `Insert ${block.parentElement?.matches('.agentnb-superseded') ? 'this' : 'failing'} code`;
        this.addButton(block, label, owner => actions.insertCode(owner, saved, code, false)).after(
          button(copying(code))
        );
      }
    }
    return accepted;
  }

  private offer(saved: actions.SavedRun): Offer {
    const has = (selector: string) => !!this.node.querySelector(selector);
    const flag = (label: string, added: string) =>
      this.action(label, owner => actions.consult(owner, saved, added));
    if (saved.isCheck) {
      const fix = this.action('Fix with agent', owner => actions.runBelow(owner, saved, '%agent fix'));
      return has(parts.FIXABLE) ? { main: fix, isAwaited: true } : {};
    }
    const code = this.takeAnswers(saved);
    const invitation = has(parts.ANSWERS) ? 'Ask for a change' : 'Say more';
    if (!code) {
      return {
        invitation,
        ...(has(parts.NEEDS_PLAN) && { main: flag('Plan this', '--plan'), isAwaited: true })
      };
    }
    const isFix = saved.task.startsWith(FIX);
    const insert = this.action('Insert code', owner => actions.insertCode(owner, saved, code, true));
    const run = this.action('Insert and run', owner => actions.insertAndRun(owner, saved, code));
    const replace = isFix
      ? [this.action('Replace the broken cell', owner => replaceBroken(owner, saved, code))]
      : this.replacements(saved, code);
    const checks = [];
    if (has(parts.FORM('plain')) && !isFix) {
      if (!saved.hasSuggested && has('.agentnb-preview, .agentnb-value, table')) {
        checks.push(flag('Suggest checks', '--suggest'));
      }
      if (!has('.agentnb-second')) {
        checks.push(flag('Second opinion', '--second-opinion'));
      }
    }
    const apply = has(parts.EDITS) && this.action('Apply', owner => actions.apply(owner, saved, code));
    // A change in place should have one owner, and a mended cell is meant to take the broken one's place.
    const main = apply || ((isFix || inPlace(saved).length) && replace[0]) || insert;
    const menu = [[insert, run, ...replace, copying(code)].filter(other => other !== main), checks];
    return { invitation, main, isAwaited: !!apply || isFix, menu };
  }

  private replacements(saved: actions.SavedRun, inserted: string): Action[] {
    const insertApplies = !!this.node.querySelector('.agentnb-unappliable');
    const replacing = (label: string, ...forms: string[]) => {
      const [plain = '', applied = ''] = forms.map(name => {
        const block = this.node.querySelector(parts.FORM(name));
        return block ? redrawCode(block) : '';
      });
      const act = (owner: Owner) =>
        replaceWithCode(owner, saved, { inserted, plain, applied, insertApplies });
      return plain ? [this.action(label, act)] : [];
    };
    return [
      ...replacing('Replace with code', 'plain', 'applied'),
      ...replacing('Replace with %%check', 'checked', 'checked-applied')
    ];
  }

  private planOffer(saved: actions.SavedRun): Offer {
    const cells = planCells(this.node.querySelectorAll(parts.PLAN_CELLS));
    const steps = this.node.querySelectorAll(parts.STEPS);
    const main =
      cells &&
      this.action('Turn into cells', owner =>
        turnIntoCells(owner, saved, cells, (n, all) => stepOutputs(steps[n], n, all, MIME_TYPE))
      );
    return { invitation: 'Steer the plan', main };
  }

  /** They share the line of the status, unless there is a question for the box to stand under. */
  private addControls(saved: actions.SavedRun, { invitation, main, isAwaited, menu }: Offer): void {
    const asked = this.node.querySelector(parts.QUESTION);
    const controls = row();
    controls.classList.add('agentnb-controls', 'agentnb-needs-cell');
    if (invitation) {
      const send = (words: string) =>
        this.withOwner(owner => actions.refine(owner, saved, words, asked?.textContent ?? ''));
      controls.append(box(asked ? 'Answer' : invitation, send));
    }
    if (main) {
      controls.appendChild(button(main)).classList.add(isAwaited ? 'agentnb-awaited' : 'agentnb-main');
    }
    if (menu) {
      controls.append(menuButton(...menu));
    }
    const workings = this.node.querySelector(parts.WORKINGS);
    if (asked) {
      asked.after(controls);
    } else if (workings) {
      workings.before(controls);
    } else {
      this.node.append(controls);
    }
  }

  private addButton(block: Element, label: string, act: (owner: Owner) => void): HTMLButtonElement {
    const made = button(this.action(label, act));
    made.classList.add('agentnb-needs-cell');
    block.append(row(made));
    return made;
  }

  private action(label: string, act: (owner: Owner) => void): Action {
    return { label, act: () => this.withOwner(act) };
  }

  /** The cell is looked up at the click, since cells move. */
  private withOwner(act: (owner: Owner) => void): void {
    const owner = ownerOf(this.node, this.notebooks);
    if (owner) {
      act(owner);
    }
  }
}

function copying(code: string): Action {
  const act = () => {
    const focused = document.activeElement as HTMLElement | null;
    Clipboard.copyToSystem(code);
    focused?.focus({ preventScroll: true });
    Notification.success('Copied', { autoClose: 1500 });
  };
  return { label: 'Copy code', act };
}
