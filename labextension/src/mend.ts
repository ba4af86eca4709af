/** What `%agent fix` did not send of a cell, and where that belongs in the mended code. */

import { isCheckCell, LONG_STRING } from './syntax';

/** Blank lines count for nothing in `sent`. */
export interface BrokenCell {
  sent: string[];
  magics: { lines: string[]; after: number }[]; // `after` counts the sent lines above
  tests: string[];
}

const SENT = /^(`{3,})python\n([^]*?)\n?^\1$/m;
// agentnb/notebook/commands/fix.py decides what is a magic. This only tells one from a line that was added since.
const MAGIC = /^\s*([^=]+= *)?[!%]|^\s*\?|\?\s*$/;
const CELL_MAGIC = /^\s*%%/;
const CONTINUATION = /^\s*([)\]}]|(else|elif|except|finally)\b)/;

/** Nothing, unless this is the cell whose code the task holds. */
export function takenApart(source: string, task: string): BrokenCell | undefined {
  const sent = (SENT.exec(task)?.[2] ?? '').split('\n').filter(line => line.trim());
  const lines = withoutMargin(source);
  const magics: BrokenCell['magics'] = [];
  let after = 0;
  for (const [n, line] of lines.entries()) {
    const open = magics.at(-1)?.lines;
    if (open?.at(-1)?.endsWith('\\')) {
      open.push(line);
    } else if ((after ? line.trimEnd() : line.trim()) === sent[after]?.trimEnd()) {
      after++;
    } else if (MAGIC.test(line) && (after < sent.length || !/^\s*(#|assert\b|expect\()/.test(line))) {
      magics.push({ lines: [line], after });
    } else if (line.trim()) {
      const tests = lines.slice(n);
      return after && after === sent.length && isCheckCell(source) ? { sent, magics, tests } : undefined;
    }
  }
  return after && after === sent.length ? { sent, magics, tests: [] } : undefined;
}

/** Nothing, if a magic stood in a block that the code no longer has. */
export function putTogether({ sent, magics, tests }: BrokenCell, code: string): string | undefined {
  const lines = code.trimEnd().split('\n');
  const kept = keptAt(sent, lines);
  const above = [...lines, ''].map((): string[] => []);
  let at = 0;
  for (const { lines: magic, after } of magics) {
    const first = magic[0] ?? '';
    const depth = CELL_MAGIC.test(first) ? 0 : indentOf(first);
    at = CELL_MAGIC.test(first) ? 0 : Math.max(at, placeOf(after, depth, sent, lines, kept));
    const before = [...lines.slice(0, at), ...(above[at] ?? [])].findLast(line => line.trim()) ?? '';
    if (indentOf(before) < depth && !before.trimEnd().endsWith(':')) {
      return undefined;
    }
    above[at]?.push(...magic);
  }
  return [...above.flatMap((inserted, n) => [...inserted, ...lines.slice(n, n + 1)]), ...tests].join('\n');
}

/** Beside a line that the model kept, or else after as many of the rewritten statements as before. */
function placeOf(after: number, depth: number, sent: string[], lines: string[], kept: number[]): number {
  const [was, is] = [starts(sent, depth), starts(lines, depth)];
  const anchor = kept.findLastIndex((at, n) => n < after && at >= 0);
  const from = (kept[anchor] ?? -1) + 1;
  const next = kept[after] ?? -1;
  if (after === sent.length && after && !depth) {
    return lines.length;
  }
  if (anchor === after - 1 && (depth || !after || is.includes(from))) {
    return from;
  }
  if (is.includes(next)) {
    return next;
  }
  const to = kept.find((at, n) => n >= after && is.includes(at)) ?? lines.length;
  const passed = was.filter(n => n > anchor && n < after).length;
  return Math.min(to, is.filter(n => n >= from)[passed] ?? to);
}

/** The lines at which a statement starts, at this depth or further out. */
function starts(lines: string[], depth: number): number[] {
  const hidden = (text: string) => text.replace(/\n.*/g, '\n)');
  const bare = lines.join('\n').replace(LONG_STRING, hidden).split('\n');
  const isStart = (line: string, n: number) =>
    line.trim() &&
    indentOf(line) <= depth &&
    !CONTINUATION.test(line) &&
    !/^\s*@|[,\\([{]$/.test(bare[n - 1] ?? '');
  return bare.flatMap((line, n) => (isStart(line, n) ? [n] : []));
}

/** For each old line, its place among the new or else -1, by their longest common subsequence. */
function keptAt(old: string[], fresh: string[]): number[] {
  let row = [...fresh, ''].map((): [number, number][] => []);
  for (const [n, line] of old.entries()) {
    const next: typeof row = [[]];
    for (const [at, other] of fresh.entries()) {
      const [left = [], up = [], diagonal = []] = [next[at], row[at + 1], row[at]];
      const longest = left.length >= up.length ? left : up;
      const isKept = line.trimEnd() === other.trimEnd() && diagonal.length >= longest.length;
      next.push(isKept ? [...diagonal, [n, at]] : longest);
    }
    row = next;
  }
  const places = new Map(row.at(-1));
  return old.map((_, n) => places.get(n) ?? -1);
}

/** The kernel takes any margin off the body of a `%%check`. */
function withoutMargin(source: string): string[] {
  const lines = source.trimEnd().split('\n');
  const body = isCheckCell(source) ? lines.findIndex(line => /^\s*%%check/.test(line)) + 1 : lines.length;
  const margin = Math.min(...lines.slice(body).flatMap(line => (line.trim() ? [indentOf(line)] : [])));
  return lines.map((line, n) => (n < body ? line : line.slice(margin)));
}

function indentOf(line: string): number {
  return line.length - line.trimStart().length;
}
