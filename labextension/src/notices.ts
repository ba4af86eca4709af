/** The outputs that the extension itself gives a cell, in the place of a run or above one. */

import type { ICodeCellModel } from '@jupyterlab/cells';
import type { IOutput } from '@jupyterlab/nbformat';
import type { INotebookTracker } from '@jupyterlab/notebook';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import { cellOf, isLocked, ownerOf, warn } from './cells';
import { button, row } from './controls';
import { progressed, ProgressView } from './progress';

export const NOTICE_TYPE = 'application/vnd.agentnb.notice+json';

const RUNNING = 'Running. The result will appear here.';
const CUT_OFF = 'This run was cut off when its kernel stopped. Run the cell again.';
const EARLIER = 'No new run was made, so this is still the earlier run:';
const OTHER_TEXT = 'The run below is not of the text above. When it ran, this cell read:';

export function running(): IOutput {
  return display({ 'text/plain': RUNNING, [NOTICE_TYPE]: {} }, 'live');
}

export function cutOff(): IOutput {
  return { output_type: 'display_data', data: { 'text/plain': CUT_OFF }, metadata: {} };
}

/** The saved text is left alone: the user may have thrown the other away on purpose. */
export function otherText(source: string): IOutput {
  return display({ 'text/plain': `${OTHER_TEXT}\n\n${source}`, [NOTICE_TYPE]: { source } }, 'note');
}

export function earlier(): IOutput {
  return display({ 'text/plain': EARLIER }, 'earlier');
}

export function isEarlier(output: object): boolean {
  return markOf(output) === 'earlier';
}

/** The kernel's widgets carry the same mark. */
export function isLive(output: object): boolean {
  return markOf(output) === 'live';
}

function isNote(output: object): boolean {
  return markOf(output) === 'note';
}

function markOf(output: { metadata?: { agentnb?: unknown } }): unknown {
  return output.metadata?.agentnb;
}

function display(data: Record<string, string | Record<string, string>>, mark: string): IOutput {
  return { output_type: 'display_data', data, metadata: { agentnb: mark } };
}

export class NoticeRenderer extends Widget implements IRenderMime.IRenderer {
  constructor(
    private readonly sanitizer: IRenderMime.ISanitizer,
    private readonly notebooks: INotebookTracker
  ) {
    super();
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const source = (model.data[NOTICE_TYPE] as { source?: unknown } | null)?.source;
    if (typeof source === 'string') {
      const text = document.createElement('pre');
      this.addClass('jp-RenderedText');
      text.textContent = `${OTHER_TEXT}\n\n${source}`;
      const restore = button({ label: 'Restore this text', act: () => this.restore(source) });
      this.node.replaceChildren(text, row(restore));
    } else {
      const view = new ProgressView(this.node, this.sanitizer, RUNNING);
      progressed.connect((_, { cell, parts }) => {
        const owner = ownerOf(this.node, this.notebooks);
        if (owner && cellOf(owner)?.model === cell && parts.length) {
          view.draw(parts);
        }
      }, this);
    }
    return Promise.resolve();
  }

  private restore(source: string): void {
    const owner = ownerOf(this.node, this.notebooks);
    const cell = owner && cellOf(owner);
    if (!cell || isLocked(cell)) {
      warn('This cell is locked. Copy the text instead.');
      return;
    }
    const { sharedModel, outputs } = cell.model as ICodeCellModel;
    sharedModel.setSource(source);
    outputs.fromJSON(outputs.toJSON().filter(output => !isNote(output)));
  }
}
