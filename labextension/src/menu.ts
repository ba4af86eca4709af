/** A button that opens one of JupyterLab's own menus, which lies outside the notebook and its shortcuts. */

import { ellipsesIcon } from '@jupyterlab/ui-components';
import { CommandRegistry } from '@lumino/commands';
import { Menu } from '@lumino/widgets';

import { type Action, button } from './controls';

const LABEL = 'More actions';

/** It opens with the focus on its first item. */
class KeyboardMenu extends Menu {
  protected onActivateRequest(): void {
    this.activateNextItem();
  }
}

/** A line parts the groups. */
export function menuButton(...groups: Action[][]): HTMLButtonElement {
  let wasOpen = false; // a press closes the menu, and its click must not open it again
  const opener = button({
    label: '',
    act: () => {
      if (!wasOpen) {
        open(opener, groups);
      }
      wasOpen = false;
    }
  });
  Object.assign(opener, { ariaLabel: LABEL, title: LABEL, ariaHasPopup: 'menu', ariaExpanded: 'false' });
  opener.replaceChildren(ellipsesIcon.element({ tag: 'span' }));
  opener.addEventListener('pointerdown', () => (wasOpen = opener.ariaExpanded === 'true'));
  opener.addEventListener('pointerleave', () => (wasOpen = false));
  return opener;
}

function open(opener: HTMLButtonElement, groups: Action[][]): void {
  const commands = new CommandRegistry();
  const menu = new (opener.matches(':focus-visible') ? KeyboardMenu : Menu)({ commands });
  menu.addClass('jp-ThemedContainer');
  menu.contentNode.ariaLabel = LABEL;
  for (const group of groups) {
    for (const { label, act } of group) {
      commands.addCommand(label, { label, execute: act });
      menu.addItem({ command: label });
    }
    menu.addItem({ type: 'separator' }); // Lumino hides those that part nothing
  }
  menu.aboutToClose.connect(() => {
    opener.focus({ preventScroll: true });
    setTimeout(() => {
      opener.ariaExpanded = 'false';
      menu.dispose();
    });
  });
  menu.node.addEventListener('keydown', event => {
    event.preventDefault(); // Lumino does so too, but not once the menu has closed
    if (event.key === 'Tab') {
      menu.close();
    } else if (event.key === ' ') {
      menu.triggerActiveItem();
    }
  });
  const { right, bottom } = opener.getBoundingClientRect();
  opener.ariaExpanded = 'true';
  menu.open(right, bottom + 2, { horizontalAlignment: 'right' });
}
