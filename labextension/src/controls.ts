/** The buttons and the box that are added to a run. */

export interface Action {
  label: string;
  act: () => void;
}

export function button({ label, act }: Action): HTMLButtonElement {
  const made = document.createElement('button');
  Object.assign(made, { className: 'agentnb-button', textContent: label, ariaLive: 'polite' });
  made.addEventListener('click', () => act());
  return made;
}

export function acknowledge(pressed: HTMLButtonElement, word: string, label: string): void {
  pressed.textContent = word;
  setTimeout(() => (pressed.textContent = label), 2000);
}

export function box(label: string, act: (words: string) => void): HTMLFormElement {
  const form = document.createElement('form');
  const input = form.appendChild(document.createElement('input'));
  form.className = 'agentnb-box agentnb-needs-cell';
  input.placeholder = `${label}…`;
  input.title = input.ariaLabel = `${label}, and press Enter`;
  input.autocomplete = 'off';
  form.addEventListener('submit', event => {
    event.preventDefault();
    const words = input.value.trim();
    if (words) {
      input.value = '';
      act(words);
    }
  });
  return form;
}

export function row(...controls: HTMLElement[]): HTMLElement {
  const made = document.createElement('div');
  made.className = 'agentnb-actions';
  made.append(...controls);
  return made;
}
