/** Accepting a run's drift. */

import type { IRenderMime } from '@jupyterlab/rendermime';

import type { Owner } from './cells';
import { button, row } from './controls';
import { command } from './requests';

const ACCEPTED = 'agentnb_accepted'; // in the output's metadata, so that it is saved with the notebook

/** The button, with room for why it failed, or else what the kernel answered to it. */
export function acceptRow(
  model: IRenderMime.IMimeModel,
  step: string,
  withOwner: (act: (owner: Owner) => void) => void
): HTMLElement {
  const said = Object.assign(document.createElement('p'), { role: 'status' });
  const answer = model.metadata[ACCEPTED];
  if (typeof answer === 'string') {
    said.textContent = answer;
    return said;
  }
  const send = ({ panel }: Owner) => {
    accept.disabled = true; // a busy kernel answers only in its turn
    said.textContent = 'Waiting for the kernel…';
    command(panel, `accept ${step}`).then(
      printed => model.setData({ metadata: { ...model.metadata, [ACCEPTED]: printed } }),
      (error: Error) => {
        accept.disabled = false;
        said.textContent = `Not accepted. ${error.message}`;
      }
    );
  };
  const accept = button({ label: 'Accept', act: () => withOwner(send) });
  accept.classList.add('agentnb-needs-cell');
  said.textContent = 'Makes this data the baseline.';
  return row(accept, said);
}
