/** What the extension adds to the kernel's widgets while a run is in progress. */

import type { INotebookTracker } from '@jupyterlab/notebook';

import { ownerOf } from './cells';

/** For each output area, the sections that the user opened or closed during its run. */
const choices = new WeakMap<Element, Map<string, boolean>>();

/** Widgets come and go, so their events are caught on the way down. */
export function listen(notebooks: INotebookTracker): void {
  const onClick = ({ target }: MouseEvent) => {
    if (!(target instanceof Element)) {
      return;
    }
    if (target.closest('.agentnb-live .agentnb-stop')) {
      void ownerOf(target, notebooks)?.panel.sessionContext.session?.kernel?.interrupt();
    }
    const section = target.closest('.agentnb-live summary')?.closest('details');
    const area = target.closest('.jp-OutputArea');
    if (section && area) {
      choices.set(
        area,
        (choices.get(area) ?? new Map<string, boolean>()).set(titleOf(section), !section.open)
      );
    }
  };
  // In a notebook, Enter would start editing the cell instead of pressing what has the focus.
  const onKey = (event: KeyboardEvent) => {
    const { target } = event;
    const plain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.altKey);
    const ours =
      target instanceof HTMLElement && target.matches('.agentnb summary, .agentnb-button, .agentnb-stop');
    if (target instanceof HTMLInputElement && target.matches('.agentnb-box > *')) {
      if (event.key === 'Enter' && !event.isComposing) {
        // Shift+Enter would run the cell without what was typed.
        event.stopPropagation();
        event.preventDefault();
        target.form?.requestSubmit();
      }
    } else if (ours && plain && ['Enter', ' '].includes(event.key)) {
      event.stopPropagation();
    } else if (ours && plain && event.key === 'ArrowDown' && target.ariaHasPopup) {
      event.stopPropagation();
      event.preventDefault();
      target.click();
    }
  };
  window.addEventListener('click', onClick, true);
  window.addEventListener('keydown', onKey, true);
}

/** Carry those choices over to the finished run, which replaces the widgets. */
export function restoreSections(run: Element): void {
  const area = run.closest('.jp-OutputArea');
  const chosen = area && choices.get(area);
  if (chosen) {
    for (const section of run.querySelectorAll('details')) {
      const isOpen = chosen.get(titleOf(section));
      section.open = isOpen ?? section.open;
      if (isOpen) {
        section.closest('.agentnb-workings')?.setAttribute('open', '');
      }
    }
    choices.delete(area);
  }
}

function titleOf(section: HTMLDetailsElement): string {
  const summary = section.querySelector('summary');
  const isLook = section.classList.contains('agentnb-look'); // all of which have one heading
  const step = section.closest('.agentnb-step')?.firstElementChild?.textContent ?? '';
  return step + (((isLook ? null : summary?.querySelector('strong')) ?? summary)?.textContent ?? '');
}
