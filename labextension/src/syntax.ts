/** The parts of our cells. agentnb/cell/parse.py and check.py decide; this follows them without parsing Python. */

export type Part = 'magic' | 'prose' | 'code' | 'rule' | 'tests';

export const RULE =
  /^\s*(?:#+\s*(?=[-\u2014\u2013]+\s*hidden))?(?:-{3,}|[\u2014\u2013]-*)\s*(hidden(?: (?:test|check)s?)?|(?:test|check)s?)?:?[\s\u2014\u2013-]*$/i;
const CHECK = /^\s*(assert\b(?!( [A-Za-z]+){3})|expect\(|def test_|with pytest\.|@pytest\.)/;
const LONGEST_QUESTION = 500; // characters
export const LONG_STRING = /("""|''')[^]*?\1/g;
const SETUP = /^\s*($|#|import \w|from \S+ import |[\w, ]+ = )/;

export function isAgentCell(source: string): boolean {
  return /^(\s*#.*\n)*\s*%%agent(\s|$)/.test(source);
}

export function isCheckCell(source: string): boolean {
  return /^([ \t]*(#.*|%%time[ \t]*)?\n)*[ \t]*%%check(\s|$)/.test(source);
}

/** The command of a cell that is one `%agent` line, such as "retry". */
export function commandOf(source: string): string | undefined {
  return /^\s*%agent +(\w+).*\s*$/.exec(source)?.[1];
}

export function isExplain(source: string): boolean {
  return /^\s*%agent[ \t]+explain\b/.test(source);
}

/** Text to put into a cell's source. */
export interface Insertion {
  at: number;
  text: string;
}

/** They go before any comment on the line, after which they would not count. */
export function withFlags(source: string, flags: string[]): Insertion {
  const line = /^[ \t]*%%agent(?:[^\S\n]+(?!#)(?:"[^"\n]*"|'[^'\n]*'|\S)+)*/m.exec(source);
  const added = flags.filter(flag => !`${line?.[0]} `.includes(` ${flag} `));
  return { at: line ? line.index + line[0].length : 0, text: added.map(flag => ` ${flag}`).join('') };
}

/** Words join the task as its last line, after any question that they answer. A check joins the tests. */
export function withRefinement(source: string, words: string, drafted: string, question = ''): Insertion {
  if (CHECK.test(words)) {
    return withCheck(source, words, drafted);
  }
  const lines = source.split('\n');
  const task = lines.slice(0, testsStart(lines)).join('\n').trimEnd();
  // The question is the model's. agentnb/cell/mentions.py takes a name in backticks for the user's.
  const plain = question
    .replace(/`|Answer:/g, '')
    .replace(/\s+/g, ' ')
    .trim()
    .slice(0, LONGEST_QUESTION);
  const line = plain ? `Asked: ${plain} Answer: ${words}` : words;
  return { at: task.length, text: RULE.test(words) ? '' : `\n${line}` };
}

/** The part of each line. */
export function partsOf(lines: string[]): Part[] {
  const magic = lines.findIndex(line => /^\s*%%(agent|check)/.test(line));
  const isCheck = isCheckCell(lines.slice(0, magic + 1).join('\n'));
  const start = isCheck ? codeEnd(lines) : testsStart(lines);
  return lines.map((line, n) =>
    n <= magic ? 'magic' : n < start ? (isCheck ? 'code' : 'prose') : RULE.test(line) ? 'rule' : 'tests'
  );
}

/** What to insert, and where, so that `check` ends the visible tests. */
export function withCheck(source: string, check: string, drafted: string): Insertion {
  const lines = source.split('\n');
  const visible = lines.slice(0, hiddenStart(lines));
  // Bulleted checks are tests too, which a new rule below them would turn into the task's text.
  const plain = visible.map(line =>
    line.replace(/^(\s*)(?:[-*+\u2022]|\d+[.)])\s+(?:\[[ xX]\]\s+)?`?/, '$1')
  );
  const parts = partsOf(plain.map((line, n) => (CHECK.test(line) ? line : (visible[n] ?? ''))));
  const tests = plain.filter((line, n) => parts[n] === 'tests' && line.trim());
  const indent = /^\s*/.exec(tests.find(line => !line.includes('```')) ?? '')?.[0] ?? '';
  const indented = check.replace(/^/gm, indent);
  const present = `\n${tests.join('\n')}\n`.includes(`\n${indented}\n`);
  // The model's tests come along, or one check of the user's would replace them all.
  const added = tests.length ? [indented] : [parts.includes('rule') ? '' : '---', drafted, check];
  const text = present ? '' : `\n${added.filter(Boolean).join('\n')}`;
  return { at: visible.join('\n').trimEnd().length, text };
}

function hiddenStart(lines: string[]): number {
  const found = lines.findIndex(line => /^hidden/i.test(RULE.exec(line)?.[1] ?? ''));
  return found < 0 ? lines.length : found;
}

/** At the first rule that is in no string, or else above the closing lines that only check. */
function codeEnd(all: string[]): number {
  const text = all.join('\n').replace(LONG_STRING, found => found.replace(/^.*/gm, ' "'));
  const unquoted = text.split('\n');
  const lines = unquoted.slice(0, hiddenStart(unquoted));
  const rule = lines.findIndex(line => RULE.test(line));
  const code = lines.findLastIndex(line => /^[^\s#)\]}]/.test(line) && !CHECK.test(line));
  const check = lines.findIndex((line, n) => n > code && /^\S/.test(line) && CHECK.test(line));
  return [rule, check].find(n => n >= 0) ?? lines.length;
}

function testsStart(all: string[]): number {
  const lines = all.slice(0, hiddenStart(all));
  const rules = lines.flatMap((line, n) => (RULE.test(line) ? [n] : []));
  if (rules.length) {
    // Earlier rules, with no check after them, are the task's own Markdown.
    const holdsCheck = (rule: number, n: number) =>
      lines.slice(rule, rules[n + 1]).some(line => CHECK.test(line));
    return rules.find(holdsCheck) ?? Math.max(...rules);
  }
  const check = lines.findIndex(line => CHECK.test(line));
  return check < 0 ? lines.length : lines.slice(0, check).findLastIndex(line => !SETUP.test(line)) + 1;
}
