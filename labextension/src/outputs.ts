/** What a cell shows: a run's record, and plain text for `%agent explain`. */

import type { Cell, ICodeCellModel } from '@jupyterlab/cells';
import { type IOutput, isError, isStream, type MultilineString } from '@jupyterlab/nbformat';

export const MIME_TYPE = 'application/vnd.agentnb.run+json';

const HALF = 10_000; // characters kept at each end
const COLOURS = /\x1b\[[\d;]*[a-z]/gi;

export function outputText(cell: Cell): string {
  const text = (cell.model as ICodeCellModel).outputs.toJSON().map(textOf).join('\n').replace(COLOURS, '');
  if (text.length <= 2 * HALF) {
    return text;
  }
  // No word is cut, since the kernel would not know half a key for a secret.
  const head = text.slice(0, HALF).replace(/(^|\s)\S*$/, '');
  const tail = text.slice(-HALF).replace(/^\S*\s?/, '');
  return `${head}\n[… ${text.length - head.length - tail.length} characters …]\n${tail}`;
}

function textOf(output: IOutput): string {
  if (isError(output)) {
    return output.traceback.join('\n');
  }
  const data = output.data as Record<string, MultilineString> | undefined;
  const text = isStream(output) ? output.text : data?.['text/plain'];
  return [text ?? []].flat().join('').trimEnd();
}
